"""The safety rules where they depend on a real API server, which tracks who wrote each field."""

import base64
import json
from functools import partial

import pytest

from tests.builders import claim, config_map, job, mount, obj, rule, secret, service
from tests.cluster.applying import (
    actions,
    command,
    deploy,
    doomed,
    idle,
    named,
    single,
    tag,
    warned,
)

PRUNE = "--release shop --prune"
ROLLBACK = ("rollback", "--release", "shop")
ANNOTATED_PODS = {"spec": {"template": {"metadata": {"annotations": {"inject": "yes"}}}}}
READS = {"envFrom": [{"secretRef": {"name": "credentials"}}]}


def write_secret(kubectl, manager, **values):
    patch = json.dumps({"stringData": values})
    kubectl("patch", "secret/credentials", "--field-manager", manager, "-p", patch)


def value(kubectl, key="key"):
    return base64.b64decode(kubectl.get("secret/credentials")["data"][key]).decode()


def reason(report, name="credentials"):
    [found] = [item["reason"] for item in report["kept"] if item["name"] == name]
    return found


@pytest.mark.parametrize("placeholder", [{}, {"key": ""}])
def test_a_secret_that_a_controller_filled_is_never_emptied_or_deleted(
    rollsure, kubectl, placeholder
):
    deploy(rollsure, idle(1), flags=PRUNE)
    deploy(rollsure, idle(2), secret(**placeholder), flags=PRUNE)
    write_secret(kubectl, "certificate-issuer", key="the-only-copy")
    reports = [
        deploy(rollsure, idle(2), secret(**placeholder), flags=PRUNE),
        command(rollsure, *ROLLBACK),
        deploy(rollsure, idle(3), flags=PRUNE),
    ]
    assert value(kubectl) == "the-only-copy"
    stored = kubectl.get("secret/credentials")["metadata"]["annotations"]["rollsure/kept-because"]
    assert reason(reports[1]) == reason(reports[2]) == stored
    assert "the-only-copy" not in str(reports)


def test_a_rotated_password_stays_until_the_manifests_give_a_new_one(rollsure, kubectl):
    for version in (1, 2):
        deploy(rollsure, idle(version, **READS), secret(key="first"), flags=PRUNE)
    write_secret(kubectl, "kubectl-edit", key="rotated")
    command(rollsure, *ROLLBACK)
    assert (tag(kubectl), value(kubectl)) == (1, "rotated")
    report = deploy(rollsure, idle(3, **READS), secret(key="first"), flags=PRUNE)
    assert (value(kubectl), warned(report, "--force-conflicts")) == ("rotated", True)
    deploy(rollsure, idle(3, **READS), secret(key="second"), doomed(), flags=PRUNE, exits=1)
    assert value(kubectl) == "rotated"
    deploy(rollsure, idle(3, **READS), secret(key="second"), flags=PRUNE)
    assert value(kubectl) == "second"


def test_a_password_that_is_set_back_by_hand_stays(rollsure, kubectl):
    for password in ("first", "second"):
        deploy(rollsure, idle(), secret(key=password))
    write_secret(kubectl, "kubectl-edit", key="first")
    deploy(rollsure, idle(), secret(key="second"))
    assert value(kubectl) == "first"


@pytest.mark.parametrize("placeholder", [{}, {"key": ""}])
def test_a_first_deploy_does_not_empty_what_kubectl_applied(rollsure, kubectl, placeholder):
    kubectl.apply(obj("v1", "Secret", "credentials", data={"key": "cmVhbA=="}))
    for version in (1, 2):
        deploy(rollsure, idle(version), secret(**placeholder))
        assert value(kubectl) == "real"


def test_an_account_stays_for_a_token_that_someone_else_made(rollsure, kubectl):
    deploy(rollsure, idle(), obj("v1", "ServiceAccount", "bot"), flags=PRUNE)
    token = secret(annotations={"kubernetes.io/service-account.name": "bot"})
    kubectl.apply(token | {"type": "kubernetes.io/service-account-token"})
    assert reason(deploy(rollsure, idle(), flags=PRUNE), "bot") == "Secret/credentials needs it"


def ingress():
    backend = {"service": {"name": "other", "port": {"number": 80}}}
    spec = {"defaultBackend": backend, "tls": [{"secretName": "credentials"}]}
    return obj("networking.k8s.io/v1", "Ingress", "user", spec=spec)


def cron_job():
    pods = job("true", pod={"imagePullSecrets": [{"name": "credentials"}]})["spec"]
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": pods}}
    return obj("batch/v1", "CronJob", "user", spec=spec)


CSI = {"driver": "secrets.example.com", "nodePublishSecretRef": {"name": "credentials"}}
USERS = [
    ingress(),
    cron_job(),
    obj("v1", "ServiceAccount", "user", imagePullSecrets=[{"name": "credentials"}]),
    service("user", {"example.com/tls-secret": "credentials"}),
    idle(name="user", **mount(csi=CSI)),
]


@pytest.mark.parametrize("user", USERS, ids=lambda user: user["kind"])
def test_a_secret_is_pruned_only_once_nothing_names_it(rollsure, kubectl, user):
    deploy(rollsure, idle(), secret(key="recorded"), flags=PRUNE)
    kubectl.apply(user)
    assert reason(deploy(rollsure, idle(), flags=PRUNE)) == f"{user['kind']}/user needs it"
    kubectl("delete", user["kind"], "user")
    assert named(deploy(rollsure, idle(), flags=PRUNE)["removed"]) == {"Secret/credentials"}


def test_what_may_not_be_searched_for_users_is_kept(rollsure, kubectl, account):
    deploy(rollsure, idle(), secret(key="recorded"), flags=PRUNE)
    no_ingresses = account([rule("*", "*", ("", "apps", "batch", "coordination.k8s.io"))])
    report = deploy(rollsure, idle(), flags=f"{PRUNE} --kubeconfig {no_ingresses}")
    assert "ingress" in reason(report).lower()
    assert kubectl.get("secret/credentials")


def test_two_apps_that_ship_one_config_map_stay_two_releases(rollsure, kubectl):
    common = config_map(mode="shared")
    names = [deploy(rollsure, idle(name=name), common)["release"] for name in ("app", "other")]
    assert names == ["app", "other"]
    report = deploy(rollsure, idle(), flags="--release app --prune")
    assert (report["removed"], reason(report, "settings")) == ([], "the release other has it too")
    deploy(rollsure, idle(3, name="other"), config_map(mode="changed"))
    cause = deploy(rollsure, idle(name="third"), config_map(mode="own"), exits=5)["cause"]
    assert cause["code"] == "OwnedElsewhere"
    assert kubectl.get("cm/settings")["data"] == {"mode": "changed"}


@pytest.mark.parametrize(
    "edit",
    [
        ("set", "selector", "service/app", "app=typo"),
        ("label", "service/app", "scrape=no"),
        ("scale", "deploy/app", "--replicas=0"),
        ("patch", "deploy/app", "-p", json.dumps(ANNOTATED_PODS)),
    ],
    ids=["selector", "label", "zero", "annotation"],
)
def test_a_rollback_of_a_hand_edit_keeps_the_version(rollsure, kubectl, edit):
    for version in (1, 2):
        deploy(rollsure, single(version), service(), flags=PRUNE)
    kubectl(*edit)
    assert warned(command(rollsure, *ROLLBACK), "by hand", "--to 1")
    assert (tag(kubectl), kubectl.get("deploy/app")["status"]["readyReplicas"]) == (2, 1)
    assert kubectl.get("service/app")["spec"]["selector"] == {"app": "app"}


def test_a_config_map_becomes_immutable_only_after_the_verdict(rollsure, kubectl):
    deploy(rollsure, idle(), config_map(mode="old"))
    sealed = config_map(mode="new") | {"immutable": True}
    deploy(rollsure, idle(), sealed, doomed(), exits=1)
    live = kubectl.get("cm/settings")
    assert (live["data"], live.get("immutable")) == ({"mode": "old"}, None)
    deploy(rollsure, idle(), sealed)
    live = kubectl.get("cm/settings")
    assert (live["data"], live["immutable"]) == ({"mode": "new"}, True)


def database(replicas, *, is_awaited=False):
    """Its pods cannot start, since no volume is ever made. Its claims exist all the same."""
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [claim("none")],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    }
    notes = None if is_awaited else {"rollsure/skip-await": "true"}
    return single(1, "StatefulSet", spec, name="db", annotations=notes)


def lasting_claims(kubectl):
    """Those that are neither being deleted, nor waiting for the garbage collector."""
    found = [item["metadata"] for item in kubectl.items("pvc")]
    return {
        item["uid"] for item in found if not item.keys() & {"deletionTimestamp", "ownerReferences"}
    }


def test_a_failed_scale_up_is_undone_and_keeps_the_new_claims(rollsure, kubectl):
    deploy(rollsure, database(0, is_awaited=True))
    report = deploy(rollsure, database(2, is_awaited=True), flags="--timeout 5s", exits=1)
    assert (named(report["restored"]), report["kept"]) == ({"StatefulSet/db"}, [])
    spec = kubectl.get("sts/db")["spec"]
    assert (spec["replicas"], kubectl.items("pods"), len(lasting_claims(kubectl))) == (0, [], 2)
    assert spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
    assert actions(deploy(rollsure, database(0, is_awaited=True))) == {
        "StatefulSet/db": "unchanged"
    }


def test_claims_are_scaled_away_only_after_the_verdict(rollsure, kubectl):
    claims = partial(lasting_claims, kubectl)
    deploy(rollsure, database(3))
    kubectl.eventually(lambda: len(claims()) == 3)
    before, generation = claims(), kubectl.get("sts/db")["metadata"]["generation"]
    deploy(rollsure, database(1), doomed(), exits=1)
    assert (claims(), kubectl.get("sts/db")["metadata"]["generation"]) == (before, generation)
    deploy(rollsure, database(1))
    kubectl.eventually(lambda: len(claims()) == 1)


def test_one_rollback_too_many_goes_only_to_a_workload_that_was_there(rollsure, kubectl):
    kubectl.apply(service(selector=None))
    deploy(rollsure, idle(name="new"), service(selector=None), flags="--release new")
    command(rollsure, "rollback", "--release", "new", exits=2)
    assert kubectl.get("deploy/new")

    kubectl.apply(idle(1), config_map(mode="found"))
    failing = [idle(2), config_map(mode="found"), doomed()]
    deploy(rollsure, failing, flags=f"{PRUNE} --no-rollback", exits=3)
    deploy(rollsure, idle(3), flags=PRUNE)
    assert named(command(rollsure, *ROLLBACK)["recreated"]) == {"ConfigMap/settings"}
    assert (tag(kubectl), kubectl.get("cm/settings")["data"]) == (1, {"mode": "found"})
