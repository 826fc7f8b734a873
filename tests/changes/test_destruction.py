"""The one decision on whatever destroys something."""

import ast
import base64
from pathlib import Path

import pytest

import rollsure
from rollsure.changes.destruction import Delete, Evidence, Purpose, Replace, Update, review
from rollsure.changes.ownership import Release
from rollsure.core.objects import Ref
from tests.builders import claim, config_map, job, obj, pod, service, template, workload
from tests.cluster.applying import namespace, within

SHOP = Release("shop", "shop")
INSISTS = {"rollsure/rollback": "true"}


def ours(item):
    return SHOP.mark(within("shop", item))


def secret(annotations=None, **values):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return ours(obj("v1", "Secret", "keys", annotations, data=data))


def reasons(*doomed, purpose=Purpose.PRUNE, **known):
    known.setdefault("recorded", {Ref.of(item): [item] for item in doomed})
    decision = review([Delete(item, purpose) for item in doomed], Evidence(release=SHOP, **known))
    assert len(decision.deletable) + len(decision.kept) == len(doomed)
    return {str(ref): reason for ref, reason in decision.kept}


def with_pods(kind, **pod_spec):
    pods = {"template": template("user", 1, pod_spec)}
    spec = {"jobTemplate": {"spec": pods}} if kind == "CronJob" else {**pods, "replicas": 0}
    return obj("batch/v1" if kind == "CronJob" else "apps/v1", kind, "user", spec=spec)


def ingress(annotations=None, **spec):
    return obj("networking.k8s.io/v1", "Ingress", "user", annotations, spec=spec)


def widget(**spec):
    return obj("x.test/v1", "Widget", "user", spec=spec)


KEYS = {"name": "keys"}
USERS = [
    ingress(tls=[{"secretName": "keys"}]),
    ingress({"nginx.ingress.kubernetes.io/auth-secret": "keys"}),
    obj("v1", "ServiceAccount", "user", imagePullSecrets=[KEYS]),
    obj("v1", "ServiceAccount", "user", secrets=[KEYS]),
    with_pods("Deployment", volumes=[{"name": "v", "csi": {"nodePublishSecretRef": KEYS}}]),
    with_pods("StatefulSet", volumes=[{"name": "v", "azureFile": {"secretName": "keys"}}]),
    with_pods("DaemonSet", volumes=[{"name": "v", "projected": {"sources": [{"secret": KEYS}]}}]),
    with_pods("CronJob", imagePullSecrets=[KEYS]),
    with_pods("Deployment", initContainers=[{"name": "i", "envFrom": [{"secretRef": KEYS}]}]),
    widget(auth={"existingSecret": "keys"}),
    widget(listeners=[{"tls": {"certificateRefs": [{"kind": "Secret", **KEYS}]}}]),
]


@pytest.mark.parametrize("user", USERS, ids=lambda user: user["kind"])
def test_a_secret_stays_while_anything_in_its_namespace_names_it(user):
    needed = {"Secret/keys": f"{user['kind']}/user needs it"}
    assert reasons(secret(), staying=[within("shop", user)]) == needed
    assert reasons(secret(), staying=[within("other", user)]) == {}


def test_a_user_in_another_namespace_counts_if_it_gives_the_namespace():
    user = within("other", widget(secretRef={**KEYS, "namespace": "shop"}))
    assert reasons(secret(), staying=[user]) == {"Secret/keys": "Widget/user needs it"}


def test_a_namespace_beside_a_secret_name_may_mean_something_else():
    user = widget(secretName="keys", namespace="shop")
    assert reasons(secret(), staying=[within("other", user)])
    assert reasons(secret(), staying=[within("shop", widget(secretName="keys", namespace="vault"))])


def test_an_annotation_that_gives_a_namespace_and_a_name_may_mean_a_config_map():
    user = within("other", ingress({"example.com/custom-headers": "shop/settings"}))
    assert reasons(ours(config_map()), staying=[user])
    assert not reasons(ours(config_map()), staying=[within("shop", ingress({"team": "settings"}))])


def test_a_rollback_that_keeps_an_account_keeps_its_rights_and_a_prune_does_not():
    rbac = "rbac.authorization.k8s.io/v1"
    subjects = [{"kind": "ServiceAccount", "name": "runner"}]
    role = {"kind": "Role", "name": "runner"}
    doomed = [
        ours(obj("v1", "ServiceAccount", "runner")),
        ours(obj(rbac, "RoleBinding", "runner", subjects=subjects, roleRef=role)),
        ours(obj(rbac, "Role", "runner")),
    ]
    staying = [within("shop", with_pods("Deployment", serviceAccountName="runner"))]
    assert len(reasons(*doomed, purpose=Purpose.UNDO, staying=staying)) == 3
    assert reasons(*doomed, staying=staying).keys() == {"ServiceAccount/runner"}


@pytest.mark.parametrize(
    "other",
    [
        workload(name="keys"),
        workload(envFrom=[{"configMapRef": KEYS}]),
        workload(env=[{"name": "keys", "value": "keys"}]),
        widget(ref={"kind": "ConfigMap", **KEYS}),
        pod(envFrom=[{"secretRef": KEYS}]) | {"status": {"phase": "Succeeded"}},
    ],
)
def test_an_equal_name_or_a_finished_pod_keeps_nothing(other):
    assert reasons(secret(), staying=[within("shop", other)]) == {}


def test_what_is_kept_keeps_what_it_names():
    account = ours(obj("v1", "ServiceAccount", "runner", imagePullSecrets=[KEYS]))
    user = within("shop", with_pods("CronJob", serviceAccountName="runner"))
    assert reasons(secret(), account) == {}
    assert reasons(secret(), account, staying=[user]) == {
        "Secret/keys": "ServiceAccount/runner needs it",
        "ServiceAccount/runner": "CronJob/user needs it",
    }


def test_a_service_stays_for_an_ingress():
    user = within("shop", ingress(defaultBackend={"service": {"name": "app"}}))
    assert reasons(ours(service()), staying=[user]) == {"Service/app": "Ingress/user needs it"}


def test_what_is_not_this_releases_is_never_deleted():
    theirs = Release("blog", "shop").mark(within("shop", config_map()))
    for purpose in Purpose:
        assert "the release blog" in reasons(theirs, purpose=purpose)["ConfigMap/settings"]


@pytest.mark.parametrize("copies", [[], [secret(cert="")], [secret(cert="first")]])
def test_data_that_no_record_holds_stays(copies):
    live = secret(cert="issued")
    found = reasons(live, recorded={Ref.of(live): copies})
    assert found == {"Secret/keys": "no record holds its data under cert"}


def test_an_object_whose_users_could_not_be_listed_stays_unless_the_failed_deploy_made_it():
    unsearched = {Ref.of(secret()): "there is no right to list Pods"}
    assert "no right to list Pods" in reasons(secret(), unsearched=unsearched)["Secret/keys"]
    assert reasons(secret(), purpose=Purpose.UNDO, unsearched=unsearched) == {}


def test_the_ways_to_insist():
    known = {"staying": [within("shop", USERS[0])], "recorded": {}}
    assert reasons(secret(cert="issued"), purpose=Purpose.DELETE, **known)
    assert not reasons(secret(cert="issued"), purpose=Purpose.DELETE_DATA, **known)
    assert not reasons(secret(INSISTS, cert="issued"), **known)


def test_delete_never_takes_a_marked_object_along_with_its_namespace():
    marked = ours(config_map(annotations={"helm.sh/resource-policy": "keep"}))
    doomed = [SHOP.mark(namespace("shop")), SHOP.mark(namespace("b")), marked]
    found = reasons(*doomed, purpose=Purpose.DELETE_DATA)
    assert found.keys() == {"Namespace/shop", "ConfigMap/settings"}


def test_a_password_is_kept_for_as_long_as_its_claims_exist():
    notes = {
        "rollsure/kept-because": "the data of StatefulSet/db may need it",
        "rollsure/kept-for-claims": "data-db-0",
    }
    its_claim = Ref.of(ours(claim("standard", "data-db-0")))
    assert reasons(secret(notes), claims=[its_claim])
    assert reasons(secret(notes), claims=None)
    assert not reasons(secret(notes), claims=[])


def test_a_stored_reason_that_is_no_longer_true_keeps_nothing():
    assert reasons(secret({"rollsure/kept-because": "Ingress/user needs it"})) == {}


def test_only_the_pods_of_the_releases_own_workloads_are_replaced():
    owner, victim = Ref.of(ours(job(""))), ours(pod())
    assert review([Replace(victim, owner)], Evidence(members={owner})).deletable == [victim]
    assert review([Replace(victim, owner)], Evidence()).deletable == []


def left_alone(live, wanted, last, *, has_record=True, **how):
    ref = Ref.of(live)
    copies = {"recorded": {ref: [last]}, "last_applied": {ref: last}} if last else {}
    evidence = Evidence(release=SHOP, has_record=has_record, **copies)
    refusal = review([Update(live, wanted, **how)], evidence).refusals.get(ref)
    return [path[-1] for path in refusal.paths] if refusal else []


@pytest.mark.parametrize(
    ("value", "how", "stays"),
    [
        ("first", {}, True),
        ("", {}, True),
        ("second", {}, False),
        ("second", {"is_rollback": True}, True),
        ("second", {"has_record": False}, True),
        ("first", {"is_forced": True}, False),
    ],
)
def test_a_rotated_value_is_replaced_only_by_a_new_one(value, how, stays):
    found = left_alone(secret(key="rotated"), secret(key=value), secret(key="first"), **how)
    assert found == ["key"] * stays


def test_a_rotated_value_stays_when_the_releases_records_are_gone():
    assert left_alone(secret(key="rotated"), secret(key="first"), None) == ["key"]


def database(replicas, when_scaled="Delete"):
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled}}
    spec = {"replicas": replicas, "volumeClaimTemplates": [claim("standard")], **policy}
    return ours(workload("StatefulSet", spec=spec))


def test_claims_are_scaled_away_only_by_a_deploy_that_lowers_the_count():
    assert not left_alone(database(3), database(1), last=database(3))
    assert "replicas" in left_alone(database(3), database(1), last=database(1))
    assert "replicas" in left_alone(database(4), database(1), last=database(2))
    assert "replicas" in left_alone(database(3), database(1), last=database(3), is_rollback=True)
    assert not left_alone(database(3, "Retain"), database(1, "Retain"), last=None, is_rollback=True)


def test_no_other_module_sends_a_delete_or_an_eviction():
    """`writes.py` takes only what `review` has allowed, which mypy holds it to."""
    operations = Path(rollsure.__file__).parent / "operations"
    senders = {
        path.name
        for path in operations.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in ("delete", "evict")
        if ast.unparse(node.value).endswith("cluster")
    }
    # The lock and the records are rollsure's own.
    assert senders == {"writes.py", "lock.py", "records.py"}
