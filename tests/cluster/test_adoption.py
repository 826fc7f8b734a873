"""Taking over from the real Helm, and from the marks of Argo CD, Flux and another release."""

import base64
import json
import subprocess

import pytest

from tests.builders import config_map, job
from tests.cluster.applying import (
    actions,
    command,
    container,
    deploy,
    idle,
    managers,
    tag,
    warned,
)

PASSWORD = """apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: {{ .Values.password | default (randAlphaNum 16) | quote }}
"""


def hook(name, events, weight=0, **data):
    return config_map(name, {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight)}, **data)


@pytest.fixture
def helm(lab, ns, rollsure):
    def run(verb, objects, *flags):
        chart = rollsure.folder / "chart"
        (chart / "templates").mkdir(parents=True, exist_ok=True)
        (chart / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
        (chart / "templates/secret.yaml").write_text(PASSWORD)
        text = "".join(f"---\n{json.dumps(item, indent=1)}\n" for item in objects)
        (chart / "templates/rest.yaml").write_text(text)
        args = [lab.helm, verb, "shop", chart, "-n", ns, *flags]
        done = subprocess.run(args, env=lab.environment(), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_release_that_helm_installed_is_adopted_with_its_password(rollsure, kubectl, helm):
    def chart(version, **extra):
        return [
            idle(version, **extra),
            hook("a-second", "pre-install,pre-upgrade", 5, V=str(version)),
            hook("b-first", "pre-upgrade", -5),
            hook("last", "post-upgrade"),
            hook("once", "pre-install", V=str(version)),
            job("false", name="smoke", annotations={"helm.sh/hook": "test"}),
        ]

    def pipe(text, *flags, exits=0):
        return command(rollsure, "deploy", "-f", "-", *flags, stdin=text, exits=exits)

    helm("install", chart(1, env=[{"name": "OLD", "value": "1"}]))
    password = kubectl.get("secret/db")["data"]["password"]
    rendered = helm("template", chart(2))
    cause = pipe(rendered, exits=5)["cause"]
    assert (cause["code"], "Helm" in cause["summary"]) == ("OwnedElsewhere", True)
    assert "its value for password" in pipe(rendered, "--adopt", exits=5)["cause"]["summary"]
    assert tag(kubectl) == 1

    rendered = helm(
        "template", chart(2), "--set", f"password={base64.b64decode(password).decode()}"
    )
    assert warned(pipe(rendered, "--adopt"), "kubectl delete secret", "name=shop")
    assert kubectl.get("secret/db")["data"]["password"] == password
    assert (tag(kubectl), container(kubectl).get("env")) == (2, None)
    live = kubectl.get("deploy/app")
    assert managers(live) == {"rollsure"}
    assert "meta.helm.sh/release-name" not in live["metadata"]["annotations"]
    assert kubectl.get("cm/once")["data"] == {"V": "1"}
    assert kubectl.get("job/smoke") is None
    in_order = ("cm/b-first", "cm/a-second", "secret/db", "cm/last")
    written = [int(kubectl.get(name)["metadata"]["resourceVersion"]) for name in in_order]
    assert written == sorted(written)
    assert set(actions(pipe(rendered)).values()) == {"unchanged"}


def test_marked_objects_are_refused_until_adopted(rollsure, kubectl):
    argo = config_map("argo", {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:x/argo"}, OLD="1")
    flux = config_map("flux", A="0")
    flux["metadata"]["labels"] = {"kustomize.toolkit.fluxcd.io/name": "apps"}
    kubectl.apply(argo, flags=["--field-manager=argocd-controller"])
    kubectl.apply(flux, flags=["--server-side", "--field-manager=kustomize-controller"])
    deploy(rollsure, config_map("theirs", A="0"), config_map("late"), flags="--release other")
    kubectl("annotate", "cm/late", "meta.helm.sh/release-name=moved", "note=mine")
    wanted = [config_map(name, A="1") for name in ("argo", "flux", "theirs", "late")]

    assert deploy(rollsure, wanted, flags="--release shop", exits=5)["cause"]["evidence"] == [
        "ConfigMap/argo: Argo CD (shop)",
        "ConfigMap/flux: Flux (apps)",
        "ConfigMap/late: Helm (moved)",
    ]
    cause = deploy(rollsure, wanted[2], flags="--release shop", exits=5)["cause"]
    assert cause["evidence"] == ["ConfigMap/theirs: the release other"]
    deploy(rollsure, wanted, flags="--release shop --adopt")
    for name in ("argo", "flux", "theirs", "late"):
        live = kubectl.get(f"cm/{name}")
        assert live["data"] == {"A": "1"}
        assert live["metadata"]["labels"] == {"rollsure/release": "shop"}
    assert kubectl.get("cm/late")["metadata"]["annotations"] == {"note": "mine"}
    assert set(actions(deploy(rollsure, wanted)).values()) == {"unchanged"}
