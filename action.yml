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
  namespace:
    description: By default, the context's.
  context:
    description: The kubeconfig context to use.
  release:
    description: By default, what the live objects carry.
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
        INPUT_NAMESPACE: ${{ inputs.namespace }}
        INPUT_CONTEXT: ${{ inputs.context }}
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

        try:
            words = shlex.split(f"{os.environ['INPUT_COMMAND']}\n{os.environ['INPUT_ARGS']}")
        except ValueError as error:
            print(f"::error::cannot read the input args: {error}")
            sys.exit(2)
        for flag in "filename kustomize image namespace context release timeout steps probe".split():
            lines = map(str.strip, os.environ[f"INPUT_{flag.upper()}"].splitlines())
            words += [f"--{flag}={line}" for line in lines if line]
        verify = os.environ["INPUT_VERIFY"].strip().lower()
        if verify not in ("", "true", "false"):
            print("::error::the input verify must be true or false")
            sys.exit(2)
        if verify:
            words.append("--verify" if verify == "true" else "--no-verify")
        if smoke_test := os.environ["INPUT_SMOKE_TEST"].strip():
            words.append(f"--smoke-test={smoke_test}")
        folder = tempfile.mkdtemp(prefix="rollsure-reports.", dir=os.environ["RUNNER_TEMP"])
        words += [f"--report={folder}/report.{ending}" for ending in ("json", "html")]
        with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
            print(f"reports={folder}", file=outputs)
        os.execv(sys.executable, [sys.executable, "-I", "-m", "rollsure", *words])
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
        print(f"verdict={report['verdict']}")
        print(f"rollback={report['rollback']}")
        print(f"cause={report['cause']['code'] if report['cause'] else ''}")
        END
