"""What a user types: assumptions about images, and nodes."""

import pytest

from rollsure.core.errors import InputError
from rollsure.embedded import assumptions, nodes
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import EmbeddedCluster


@pytest.mark.parametrize(
    ("pattern", "image", "matches"),
    [
        ("app:1", "app:1", True),
        ("app:1", "app:10", False),
        ("app", "app:10", True),
        ("app", "app-worker:1", False),
        ("app:latest", "app", True),
        ("app", "app:1@sha256:ab", True),
        ("app:1", "app:1@sha256:ab", True),
        ("host:5000/app", "host:5000/app:2", True),
        ("host", "host:5000/app", False),
        ("nginx", "docker.io/library/nginx:1", True),
        ("*/api:1.2.*", "registry.test/shop/api:1.2.0", True),
        ("*", "anything", True),
    ],
)
def test_an_assumption_names_a_reference_a_repository_or_a_glob(pattern, image, matches):
    assert Assumption.parse(f"{pattern}=missing").matches(image) is matches


def test_the_later_assumption_wins():
    given = [Assumption.parse("*=crashes"), Assumption.parse("app=starts-in:1m30s")]
    assert assumptions.about("app:1", given) == Assumption("app", "starts", 90)
    assert assumptions.about("db:1", given).behaviour == "crashes"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("app", "IMAGE=BEHAVIOUR"),
        ("=missing", "IMAGE=BEHAVIOUR"),
        ("app=crash", "'crash'"),
        ("app=starts-in", "'starts-in'"),
        ("app=starts-in:20", "no unit"),
        ("app=starts-in:-1s", "negative"),
    ],
)
def test_a_bad_assumption_is_named(text, named):
    with pytest.raises(InputError, match=named):
        Assumption.parse(text)


def test_nodes_come_in_pools():
    found = nodes.parse("2", "count=1,cpu=4,nvidia.com/gpu=1,label=pool=a,taint=k=v:NoSchedule")
    assert [one["metadata"]["name"] for one in found] == ["node-1", "node-2", "node-3"]
    assert found[2]["metadata"]["labels"]["pool"] == "a"
    assert found[2]["spec"]["taints"] == [{"key": "k", "value": "v", "effect": "NoSchedule"}]
    assert found[2]["status"]["allocatable"].items() >= {("cpu", "4"), ("nvidia.com/gpu", "1")}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "count"),
        ("0", "count"),
        ("99999", "count"),
        ("cpus=4", "'cpus'"),
        ("memory=16GB", "16GB"),
        ("cpu=-1", "negative"),
        ("label=pool", "KEY=VALUE"),
        ("taint=k=v", "EFFECT"),
    ],
)
def test_a_bad_node_description_is_named(text, named):
    with pytest.raises(InputError, match=named):
        nodes.parse(text)


def test_a_bad_node_manifest_or_namespace_is_bad_input():
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}
    with pytest.raises(InputError, match=r"capacity\.cpu"):
        EmbeddedCluster(nodes=[{**node, "status": {"capacity": {"cpu": "many"}}}])
    with pytest.raises(InputError, match="RFC 1123"):
        EmbeddedCluster(namespace="Shop")
