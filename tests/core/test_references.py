import pytest

from rollsure.core import references
from rollsure.core.objects import Ref
from rollsure.core.references import Reference


def variable(**source):
    return {"env": [{"name": "PLAIN", "value": "1"}, {"name": "VALUE", "valueFrom": source}]}


def volume(mount=None, **source):
    container = {"volumeMounts": [{"name": "data", **(mount or {})}]}
    return {"containers": [container], "volumes": [{"name": "data", **source}]}


CASES = {
    "a key in a variable": (
        {"containers": [variable(configMapKeyRef={"name": "a", "key": "k"})]},
        [Reference("ConfigMap", "a", "env", "k")],
    ),
    "an optional key in an init container": (
        {"initContainers": [variable(secretKeyRef={"name": "a", "key": "k", "optional": True})]},
        [Reference("Secret", "a", "env", "k", optional=True)],
    ),
    "a whole object that two containers read": (
        {"containers": [{"envFrom": [{"secretRef": {"name": "a"}}]}] * 2},
        [Reference("Secret", "a", "envFrom")],
    ),
    "a Secret volume": (volume(secret={"secretName": "a"}), [Reference("Secret", "a", "volume")]),
    "the listed keys of a volume": (
        volume(configMap={"name": "a", "items": [{"key": "k"}, {"key": "l"}]}),
        [Reference("ConfigMap", "a", "volume", "k"), Reference("ConfigMap", "a", "volume", "l")],
    ),
    "a subPath mount": (
        volume({"subPath": "k"}, configMap={"name": "a"}),
        [Reference("ConfigMap", "a", "subPath")],
    ),
    "a projected volume": (
        volume(projected={"sources": [{"secret": {"name": "a"}}, {"downwardAPI": {}}]}),
        [Reference("Secret", "a", "volume")],
    ),
    "a claim, even under subPath": (
        volume({"subPath": "k"}, persistentVolumeClaim={"claimName": "a"}),
        [Reference("PersistentVolumeClaim", "a", "volume")],
    ),
    "a pull secret, which a pod can do without": (
        {"imagePullSecrets": [{"name": "a"}, {}]},
        [Reference("Secret", "a", "imagePullSecrets", optional=True)],
    ),
    "an account under its old field name": (
        {"serviceAccount": "a"},
        [Reference("ServiceAccount", "a", "serviceAccountName")],
    ),
    "nothing in a field of the pod": (
        {"containers": [variable(fieldRef={"fieldPath": "metadata.name"})]},
        [],
    ),
    "nothing in null lists": (
        {"containers": [{"env": None, "envFrom": None, "volumeMounts": None}], "volumes": None},
        [],
    ),
}


@pytest.mark.parametrize(("spec", "expected"), CASES.values(), ids=CASES)
def test_a_pod_spec_names(spec, expected):
    assert references.of(spec) == expected


@pytest.mark.parametrize(
    ("via", "expected"), [("env", True), ("envFrom", True), ("subPath", True), ("volume", False)]
)
def test_only_a_whole_volume_follows_changes(via, expected):
    assert Reference("ConfigMap", "a", via).is_read_once is expected


@pytest.mark.parametrize(
    ("key", "found", "expected"),
    [
        ("", None, False),
        ("", {}, True),
        ("k", None, False),
        ("k", {"data": None}, False),
        ("k", {"data": {"other": "v"}}, False),
        ("k", {"data": {"k": ""}}, True),
        ("k", {"binaryData": {"k": "dg=="}}, True),
        ("k", {"stringData": {"k": "v"}}, True),
    ],
)
def test_a_reference_needs_its_object_and_its_key(key, found, expected):
    assert Reference("Secret", "a", "env", key).is_met_by(found) is expected


def test_a_reference_points_into_the_namespace_of_its_pod():
    assert Reference("Secret", "a", "env").ref("shop") == Ref.to("v1", "Secret", "shop", "a")
