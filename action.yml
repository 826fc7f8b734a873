name: rollsure
description: Deploy to Kubernetes, await the rollout, name the cause of a failure, and roll back.
branding:
  icon: check-circle
  color: green

inputs:
  command:
    description: deploy, wait, rollback or delete.
    default: deploy
  files:
    description: Files or folders of manifests, one a line.
  kustomize:
    description: Kustomization folders, one a line.
  images:
    description: NAME=REF, one a line. NAME is a container's name or an image's repository.
  chart:
    description: A Helm chart, as Helm takes it, in place of files. It needs release.
  version:
    description: The chart's version. By default, the latest.
  values:
    description: Files of values for the chart, one a line. Later ones win.
  set:
    description: KEY=VALUE for the chart, one a line, as for Helm's --set.
  namespace:
    description: By default, the context's.
  context:
    description: The kubeconfig context to use.
  waves:
    description: One wave a line, in order. Each names its targets, with commas between them. A target is a kubeconfig context, a table in rollsure.toml, or a glob.
  wave-soak:
    description: How long a wave must stay ready before the next one starts, as in 10m.
  max-parallel:
    description: How many targets run at a time. By default, 10.
  max-failures:
    description: How many targets after the first wave may fail before the run stops. By default, 0.
  rollback-waves:
    description: true also rolls back the other targets that the run changed, when a failure stops it.
  skip-unreachable:
    description: true goes on without the targets that cannot be reached at the start.
  release:
    description: The release's name. For files, the default is what the live objects carry.
  timeout:
    description: Bounds the wait, as in 5m.
  verify:
    description: true compares the new pods with the old ones. By default, the policy file decides.
  steps:
    description: The canary's sizes in turn, as in 1,25%,50%. It implies verify.
  probes:
    description: Addresses to probe during the rollout, one a line. Each is a URL or service/NAME[:PORT]/PATH.
  smoke-test:
    description: A shell command to run once the release is ready. The release fails if it does.
  args:
    description: Any other arguments, split and quoted as in a shell. Nothing is expanded.
  working-directory:
    description: Where paths and the policy file are looked for.
    default: .
  python:
    description: The Python, 3.11 or later, to install rollsure with.
    default: python3

outputs:
  verdict:
    description: ready, failed or unknown.
    value: ${{ steps.result.outputs.verdict }}
  cause:
    description: The root cause's code, such as ImageNotFound. Empty if there is none.
    value: ${{ steps.result.outputs.cause }}
  rollback:
    description: none, done or failed.
    value: ${{ steps.result.outputs.rollback }}
  targets:
    description: With waves, a JSON object that gives each target's wave, verdict, rollback and cause by its name.
    value: ${{ steps.result.outputs.targets }}
  reports:
    description: A folder that holds report.json and report.html.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    - id: install
      name: Install rollsure
      shell: bash
      env:
        INPUT_PYTHON: ${{ inputs.python }}
      run: |
        venv=$(mktemp -d "$RUNNER_TEMP/rollsure.XXXXXX")
        "$INPUT_PYTHON" -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
        echo "python=$venv/bin/python" >> "$GITHUB_OUTPUT"

    - id: gate
      name: Run rollsure
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_FILENAME: ${{ inputs.files }}
        INPUT_KUSTOMIZE: ${{ inputs.kustomize }}
        INPUT_IMAGE: ${{ inputs.images }}
        INPUT_CHART: ${{ inputs.chart }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_VALUES: ${{ inputs.values }}
        INPUT_SET: ${{ inputs.set }}
        INPUT_NAMESPACE: ${{ inputs.namespace }}
        INPUT_CONTEXT: ${{ inputs.context }}
        INPUT_WAVE: ${{ inputs.waves }}
        INPUT_WAVE_SOAK: ${{ inputs.wave-soak }}
        INPUT_MAX_PARALLEL: ${{ inputs.max-parallel }}
        INPUT_MAX_FAILURES: ${{ inputs.max-failures }}
        INPUT_ROLLBACK_WAVES: ${{ inputs.rollback-waves }}
        INPUT_SKIP_UNREACHABLE: ${{ inputs.skip-unreachable }}
        INPUT_RELEASE: ${{ inputs.release }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_VERIFY: ${{ inputs.verify }}
        INPUT_STEPS: ${{ inputs.steps }}
        INPUT_PROBE: ${{ inputs.probes }}
        INPUT_SMOKE_TEST: ${{ inputs.smoke-test }}
        INPUT_ARGS: ${{ inputs.args }}
      # A cancelled job signals only the step's own process, so rollsure must become that process.
      run: |
        exec "$PYTHON" -I - <<'END'
        import os, shlex, sys, tempfile

        HELM = {"deploy": "upgrade --install", "rollback": "rollback", "delete": "uninstall"}

        def refuse(message):
            print(f"::error::{message}")
            sys.exit(2)

        def lines(name):
            found = map(str.strip, os.environ[f"INPUT_{name.upper().replace('-', '_')}"].splitlines())
            return [line for line in found if line]

        def flags(names):
            return [f"--{name}={line}" for name in names.split() for line in lines(name)]

        def for_chart(command):
            """Returns the command with its flags, and the arguments that come last."""
            if flags("filename kustomize"):
                refuse("give either the input chart, or files and kustomize: a chart is a release of its own")
            if lines("image"):
                refuse("a chart takes no images: put the image in the input set or values")
            if command not in HELM:
                refuse("with a chart, the input command must be deploy, rollback or delete")
            if not lines("release"):
                refuse("a chart needs the input release, which names the Helm release")
            for name in ("chart", "version", "release"):
                if len(lines(name)) > 1:
                    refuse(f"the input {name} must be one line")
            start = ["helm", *HELM[command].split()]
            if command != "deploy":
                return start, ["--", *lines("release")]
            # Helm would quote such a line, and it may be part of a password.
            if not all("=" in line for line in lines("set")):
                refuse("each line of the input set must be KEY=VALUE: put a longer value in a file of values")
            return start + flags("version values set"), ["--", *lines("release"), *lines("chart")]

        try:
            words, args = (shlex.split(os.environ[f"INPUT_{name}"]) for name in ("COMMAND", "ARGS"))
        except ValueError as error:
            refuse(f"cannot read the input args: {error}")
        if lines("chart"):
            words, last = for_chart(" ".join(words))
            words += args
        elif flags("version values set"):
            refuse("the inputs version, values and set need the input chart")
        else:
            words, last = words + args + flags("filename kustomize image release"), []
        words += flags("namespace context timeout steps probe wave wave-soak max-parallel max-failures")
        for name in ("verify", "rollback-waves", "skip-unreachable"):
            switch = " ".join(lines(name)).lower()
            if switch not in ("", "true", "false"):
                refuse(f"the input {name} must be true or false")
            if switch:
                words.append(f"--{name}" if switch == "true" else f"--no-{name}")
        if smoke_test := os.environ["INPUT_SMOKE_TEST"].strip():
            words.append(f"--smoke-test={smoke_test}")
        folder = tempfile.mkdtemp(prefix="rollsure-reports.", dir=os.environ["RUNNER_TEMP"])
        words += [f"--report={folder}/report.{ending}" for ending in ("json", "html")]
        with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
            print(f"reports={folder}", file=outputs)
        os.execv(sys.executable, [sys.executable, "-I", "-m", "rollsure", *words, *last])
        END

    - id: result
      name: Read the report
      if: always() && steps.gate.outputs.reports != ''
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        REPORTS: ${{ steps.gate.outputs.reports }}
      run: |
        "$PYTHON" -I - >> "$GITHUB_OUTPUT" <<'END'
        import json, os

        try:
            with open(f"{os.environ['REPORTS']}/report.json", encoding="utf-8") as file:
                report = json.load(file)
        except (OSError, ValueError):
            report = {"verdict": "unknown", "rollback": "none", "cause": None}

        def brief(found):
            cause = found["cause"]["code"] if found["cause"] else ""
            return {"verdict": found["verdict"], "rollback": found["rollback"], "cause": cause}

        targets = {one["name"]: {"wave": one["wave"], **brief(one)} for one in report.get("targets", ())}
        for name, value in {**brief(report), "targets": json.dumps(targets)}.items():
            print(f"{name}={value}")
        END
