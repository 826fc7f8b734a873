import pytest

from rollsure.changes.images import override
from rollsure.core import workloads
from rollsure.core.errors import InputError
from rollsure.core.manifest import Manifest
from tests.builders import job, service, workload


def release():
    init = {"initContainers": [{"name": "setup", "image": "host:5000/api@sha256:ab"}]}
    api = workload(name="api", pod=init, image="host:5000/api:1")
    api["spec"]["template"]["spec"]["containers"][0]["name"] = "api"
    found = api, workload(name="cache", image="docker.io/library/redis"), job("true"), service()
    return [Manifest(obj, "all.yaml", line) for line, obj in enumerate(found)]


def images(manifests):
    specs = (workloads.pod_spec(manifest.object) for manifest in manifests)
    return [container["image"] for spec in specs for container in workloads.containers(spec)]


@pytest.mark.parametrize(
    ("items", "changed"),
    [
        ([], {}),
        (["api=new:2"], {1: "new:2"}),
        (["host:5000/api=new:2"], {0: "new:2", 1: "new:2"}),
        (["setup=own:3", "host:5000/api=new:2"], {0: "own:3", 1: "new:2"}),
        (["redis=redis:8", "registry.test/app=job:2"], {2: "redis:8", 3: "job:2"}),
    ],
)
def test_a_name_is_a_container_or_a_repository(items, changed):
    given = release()
    result = override(given, items)
    assert images(result) == [changed.get(i, old) for i, old in enumerate(images(release()))]
    assert given == release()
    assert [(one.file, one.line) for one in result] == [(one.file, one.line) for one in given]


@pytest.mark.parametrize(
    ("items", "said"),
    [
        (["apo=new:2"], "no container has that name"),
        (["host:5000/api:7=new:2"], "no container has that name"),
        (["app=new:2"], "run different images: redis, registry.test/app"),
        (["new:2"], "NAME=IMAGE"),
        (["api="], "NAME=IMAGE"),
        (["api=new:"], "not a whole image reference"),
        (["api=a", "api=b"], "two images"),
    ],
)
def test_a_slip_is_refused(items, said):
    with pytest.raises(InputError, match=said):
        override(release(), items)
