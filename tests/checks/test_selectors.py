import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollsure.checks.release import LabelIndex
from rollsure.core import kinds, selectors
from tests.builders import obj, pod, service
from tests.checks.support import autoscaler, cluster, only, placed, relabelled, rules, sound


def labelled(name="app", selector=None, **labels):
    return relabelled(sound(name=name), labels, selector)


def test_a_selector_must_match_its_template():
    finding = only("selector-mismatch", labelled(app="api", selector={"app": "web"}))
    assert "asks for app=web, and the template has app=api" in finding.message
    assert rules(sound(spec={"selector": None})) == ["selector-mismatch"]


def test_a_replication_controllers_selector_defaults_to_its_labels():
    controller = sound("ReplicationController", {"selector": None}) | {"apiVersion": "v1"}
    assert rules(controller) == []


def test_a_patch_with_no_containers_is_left_alone():
    assert rules(obj("apps/v1", "Deployment", "app", spec={"replicas": 3})) == []


def test_a_selector_may_not_differ_from_the_live_one():
    live = cluster(sound())
    finding = only("selector-changed", labelled(app="app", tier="web"), live=live)
    assert "from app=app to app=app,tier=web" in finding.message
    assert rules(labelled(app="app", tier="web", selector={"app": "app"}), live=live) == []


@pytest.mark.parametrize(
    ("name", "key", "value", "moves"),
    [
        ("app", "version", "v1", True),
        ("app", "app.kubernetes.io/version", "1.2.3", True),
        ("app", "helm.sh/chart", "app-0.1.0", True),
        ("app", "git-sha", "4f2a9c1", True),
        ("app-v1", "version", "v1", False),
        ("app-v1-2", "version", "1.2", False),
        ("app", "version", "stable", False),
        ("app", "conversion", "2", False),
    ],
)
def test_a_version_label_does_not_belong_in_a_selector(name, key, value, moves):
    assert rules(labelled(name, app="app", **{key: value})) == ["version-in-selector"] * moves


def test_nor_in_a_services():
    app = labelled(app="app", version="2", selector={"app": "app"})
    front = service(selector={"app": "app", "version": "2"})
    assert only("version-in-selector", app, front).object.kind == "Service"


def test_the_wider_of_two_overlapping_selectors_is_named():
    finding = only("shared-selector", sound(), labelled("canary", app="app", track="canary"))
    assert (finding.object.name, "Deployment/canary" in finding.message) == ("app", True)
    assert rules(sound(), placed(labelled("twin", app="app"), "other")) == []


def test_a_service_that_selects_nothing_is_shown_the_near_miss():
    finding = only("service-selects-nothing", sound(), service(selector={"app": "ap"}))
    assert finding.fix.startswith("Deployment/app has app=app")
    front = service("front", selector={"app": "a", "tier": "wbe"})
    finding = only("service-selects-nothing", labelled(app="a", tier="web"), front)
    assert finding.fix.startswith("Deployment/app has tier=web")


def test_pods_that_no_built_in_template_shows_in_full_still_count():
    first = {"app": "app", "statefulset.kubernetes.io/pod-name": "app-0"}
    assert rules(sound("StatefulSet"), service(selector=first)) == []
    rollout = obj("argoproj.io/v1alpha1", "Rollout", "app", spec=sound()["spec"])
    assert rules(rollout, service()) == []


def test_the_cluster_settles_whether_a_service_has_pods():
    rule = "service-selects-nothing"
    assert rules(service(), live=cluster(pod())) == []
    assert "unless" not in only(rule, service(), live=cluster()).message
    unread = cluster(unread=[(kinds.POD, "default")])
    assert only(rule, service(), live=unread) == only(rule, service())
    assert "unless" in only(rule, service()).message


def test_live_pods_do_not_count_if_the_release_relabels_them():
    before = labelled(app="app", tier="web", selector={"app": "app"})
    running = pod()
    running["metadata"]["labels"]["tier"] = "web"
    front, live = service(selector={"tier": "web"}), cluster(before, running)
    assert rules(sound(), front, live=live) == ["service-selects-nothing"]
    # Here the label was put on the pod while it ran, as leader election does.
    assert rules(sound(), front, live=cluster(sound(), running)) == []


def test_replicas_belong_to_the_autoscaler():
    assert rules(sound(), autoscaler()) == ["replicas-under-autoscaler"]
    assert rules(sound(spec={"replicas": None}), autoscaler()) == []
    assert rules(sound(), autoscaler(kind="StatefulSet")) == []
    keda = obj("keda.sh/v1alpha1", "ScaledObject", "k", spec={"scaleTargetRef": {"name": "app"}})
    assert rules(sound(), keda) == ["replicas-under-autoscaler"]
    live = cluster(autoscaler(), sound(spec={"replicas": 7}))
    assert "from 7 pods to 2" in only("replicas-under-autoscaler", sound(), live=live).message


WORDS = st.sampled_from("abc")
REQUIREMENTS = st.builds(
    selectors.Requirement,
    WORDS,
    st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist"]),
    st.lists(WORDS, max_size=3).map(tuple),
)


@given(
    st.lists(st.tuples(WORDS, st.dictionaries(WORDS, WORDS))), st.lists(REQUIREMENTS, max_size=3)
)
def test_the_index_finds_what_trying_everything_would(items, selector):
    index = LabelIndex((home, labels, at) for at, (home, labels) in enumerate(items))
    assert sorted(index.matching("a", tuple(selector))) == [
        at
        for at, (home, labels) in enumerate(items)
        if home == "a" and selectors.matches(selector, labels)
    ]
