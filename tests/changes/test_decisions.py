"""What is sent, in which order, what is kept, and how a change is taken back."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollsure.changes import (
    content,
    deletion,
    history,
    hooks,
    kept,
    object_plan,
    order,
    restarts,
    stuck_pods,
)
from rollsure.changes.object_plan import Action
from rollsure.changes.record import Summary
from rollsure.changes.rollback import reverting_patch
from rollsure.cluster.protocol import ApiError
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import merge_patch
from rollsure.core.objects import Ref
from tests.builders import claim, config_map, crd, job, obj, pod, secret, service, workload
from tests.cluster.applying import namespace, within

TREES = st.dictionaries(
    st.sampled_from("abc"),
    st.recursive(
        st.sampled_from(["x", "y", [1], [2]]),
        lambda inner: st.dictionaries(st.sampled_from("abc"), inner),
        max_leaves=6,
    ),
)


def holding(spec):
    return obj("x.test/v1", "Widget", "w", spec=spec)


def test_saved_output_becomes_a_plain_manifest():
    saved = {**secret(a="1"), "data": {"a": "b2xk", "b": "Mg=="}, "status": {}}
    saved["metadata"] |= {"uid": "u", "resourceVersion": "1", "namespace": "old"}
    untouched = copy.deepcopy(saved)
    assert content.to_apply(saved, "new") == within(
        "new", obj("v1", "Secret", "credentials", data={"a": "MQ==", "b": "Mg=="})
    )
    assert saved == untouched


@given(TREES, TREES)
def test_reverting_gives_back_what_was_there(before, after):
    patch, left = reverting_patch(holding(before), holding(after), holding(after))
    assert (merge_patch.apply(holding(after), patch), left) == (holding(before), [])


def test_reverting_leaves_what_others_have_changed_since():
    before, after = {"a": 1, "b": 1, "c": 1}, {"a": 2, "b": 2, "c": 1, "new": 1}
    current = after | {"b": 3, "c": 3}
    assert reverting_patch(*map(holding, (before, after, current))) == (
        {"spec": {"a": 1, "new": None}},
        ["spec.b"],
    )


@pytest.mark.parametrize(
    ("item", "is_kept"),
    [
        *((item, True) for item in (job(""), claim("x"), namespace("a"), crd("x.test"))),
        (holding({}), True),
        (config_map(annotations={"helm.sh/resource-policy": "keep"}), True),
        (config_map(annotations={"rollsure/rollback": "false"}), True),
        (job("", annotations={"rollsure/rollback": "true"}), False),
        (obj("gateway.networking.k8s.io/v1", "HTTPRoute", "r"), False),
        (obj("monitoring.coreos.com/v1", "Prometheus", "p"), True),
        *((item, False) for item in (workload(), service(), secret())),
    ],
)
def test_what_is_kept(item, is_kept):
    assert bool(kept.reason(item)) == is_kept


def test_a_stateful_set_that_would_take_its_claims_along_is_reverted_but_not_deleted():
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
    database = workload("StatefulSet", spec={"volumeClaimTemplates": [claim("x")], **policy})
    assert kept.reason(database) and not kept.reason(database, deleting=False)


def test_custom_resources_are_deleted_before_their_operator_and_their_crd():
    release = [crd("x.test"), config_map(), workload(), holding({})]
    assert deletion.waves(release, release) == [[item] for item in reversed(release)]


@pytest.mark.parametrize(
    ("events", "on_install", "on_upgrade"),
    [
        ("pre-install", "pre", "never"),
        ("post-install, pre-upgrade", "post", "pre"),
        ("test", "never", "never"),
        ("pre-delete,post-rollback", "never", "never"),
    ],
)
def test_when_a_hook_runs(events, on_install, on_upgrade):
    hook = job("", annotations={"helm.sh/hook": events})
    assert [hooks.timing(hook, is_install=flag) for flag in (True, False)] == [
        on_install,
        on_upgrade,
    ]


def test_hooks_go_by_weight_and_each_wave_awaits_those_before():
    def hook(name, weight):
        marks = {"helm.sh/hook": "pre-install", "helm.sh/hook-weight": weight}
        return job("", name=name, annotations=marks)

    webhook = obj("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "check")
    release = [webhook, workload(), hook("a", "10"), hook("b", "9"), hook("c", "-1")]
    waves = order.waves(release, is_install=True)
    assert [ref.name for wave in waves for ref in wave.members] == ["c", "b", "a", "app", "check"]
    assert [len(wave.awaits) for wave in waves] == [0, 1, 2, 3, 3]


def test_a_dependency_moves_configuration_after_a_workload():
    late = config_map(annotations={order.DEPENDS_ON: "apps/Deployment/app"})
    first, second = order.waves([within("a", late), within("a", workload())], is_install=True)
    assert ([ref.kind for ref in second.members], second.awaits) == (
        ["ConfigMap"],
        {*first.members},
    )


@pytest.mark.parametrize(
    ("live", "expected", "action"),
    [
        (None, workload(), Action.CREATE),
        ({**workload(), "status": {"replicas": 1}}, workload(), Action.NONE),
        (workload(tag=1), workload(), Action.UPDATE),
        (job("a"), job("b"), Action.REPLACE),
        (job("a", {"suspend": True}), job("a"), Action.UPDATE),
    ],
)
def test_what_happens_to_an_object(live, expected, action):
    assert object_plan.action(live, expected) is action


@pytest.mark.parametrize(
    ("status", "said", "is_cured"),
    [
        (403, 'pods "a" is forbidden: serviceaccount "payments" not found', True),
        (403, 'pods "a" is forbidden: serviceaccount "other" not found', False),
        (422, 'ServiceAccount "payments" is invalid', False),
    ],
)
def test_a_refusal_that_names_what_is_yet_to_come_does_not_count(status, said, is_cured):
    arriving = [Ref("", "ServiceAccount", "a", "payments")]
    assert object_plan.awaits_another(ApiError(status, "", said), arriving) == is_cured


def test_new_configuration_concerns_only_those_that_could_start_without_it():
    edited = restarts.changed_keys([(None, config_map(A="1"))])
    for optional in (True, False):
        app = workload(envFrom=[{"configMapRef": {"name": "settings", "optional": optional}}])
        assert bool(restarts.reader_of(app, edited)) == optional


def test_pods_that_serve_are_evicted_singly_and_only_while_the_workload_is_whole():
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    a, b, broken = pod("a") | ready, pod("b") | ready, pod("c")
    assert restarts.next_to_evict([a, b, broken], is_available=False) == [broken]
    assert restarts.next_to_evict([b, a], is_available=False) == []
    assert restarts.next_to_evict([b, a], is_available=True) == [a]


def past(text):
    """`A` is a good deploy of A, `b` a failed one, and `1` a rollback to the first."""
    found = []
    for number, item in enumerate(text, 1):
        restores = int(item) if item.isdigit() else None
        digest = found[restores - 1].digest if restores else item.upper()
        verdict = "failed" if item.islower() else "ready"
        found.append(Summary(number, 0, digest, verdict=verdict, restores=restores))
    return found


@pytest.mark.parametrize(
    ("text", "target"),
    [("AB", 1), ("ABc", 2), ("AbC", 1), ("ABB", 1), ("ABC2", 1), ("AB1C", 3), ("AB1", None)],
)
def test_where_a_rollback_goes(text, target):
    found = history.rollback_target(past(text), to=None, has_drifted=False)
    assert (found and found.number) == target


def test_failures_never_push_out_the_last_good_deploy():
    assert history.numbers_to_keep(past("AB" + "c" * 12)) == {2, *range(5, 15)}


@pytest.mark.parametrize(
    ("live", "is_install"),
    [
        ([], True),
        ([claim("x"), namespace("a")], True),
        ([workload()], False),
        ([holding({})], False),
    ],
)
def test_taking_over_what_runs_is_no_install(live, is_install):
    assert history.is_install([], live) == is_install


@pytest.mark.parametrize(
    ("states", "has_fault", "expected"),
    [
        ("old! old!", True, "app-0"),
        ("old old!", True, "app-1"),
        ("old old!", False, None),
        ("old old", True, None),
        ("new! old!", True, None),
        ("new old!", True, "app-1"),
        ("- old!", True, None),
    ],
)
def test_which_pod_is_in_a_stateful_sets_way(states, has_fault, expected):
    """A pod for each ordinal: its revision, with `!` if it is unready, or `-` if it is missing."""
    database = workload("StatefulSet") | {"status": {"updateRevision": "new"}}
    database["metadata"] |= {"uid": "set", "generation": 1, "resourceVersion": "1"}
    database["status"]["observedGeneration"] = 1
    snapshot = Snapshot()
    for ordinal, state in enumerate(states.split()):
        member = pod(f"app-{ordinal}")
        member["metadata"] |= {
            "uid": str(ordinal),
            "resourceVersion": "1",
            "labels": {"controller-revision-hash": state.rstrip("!")},
            "ownerReferences": [{"uid": "set", "controller": True}],
        }
        member["status"] = {"conditions": [{"type": "Ready", "status": str("!" not in state)}]}
        if state != "-":
            snapshot.put(member)
    found = stuck_pods.blocking_pod(database, snapshot, lambda pod: has_fault)
    assert (found and found["metadata"]["name"]) == expected
