import copy
import io
import json
from pathlib import Path

import pytest
import yaml

import rollsure
from rollsure.api import inputs
from tests.builders import config_map, secret, workload


def names(given, **how):
    return [item.object["metadata"]["name"] for item in inputs.load(given, **how)]


def test_paths_text_and_objects_make_one_release(repository):
    Path("a.yaml").write_text(yaml.dump(config_map("a")))
    text, one_line = yaml.dump(config_map("b")), json.dumps(config_map("c"))
    given = [Path("a.yaml"), text, one_line, [config_map("d"), None]]
    assert names(given) == names(iter(given)) == ["a", "b", "c", "d"]
    assert names("a.yaml") == names(repository) == ["a"]
    assert names(text.encode("utf-16")) == names(io.StringIO(text)) == ["b"]


@pytest.mark.parametrize(
    "given", [[], None, "", b"", "\n", [None], {}, [config_map(), []], [config_map(), b""]]
)
def test_a_render_that_came_to_nothing_is_refused(given):
    with pytest.raises(rollsure.InputError):
        inputs.load(given)


def test_an_object_given_in_two_forms_is_refused():
    with pytest.raises(rollsure.InputError, match="settings"):
        inputs.load([config_map(), yaml.dump(config_map())])


def test_broken_text_is_not_quoted():
    with pytest.raises(rollsure.InputError) as raised:
        rollsure.check(json.dumps(secret(password="hunter2-hunter2"))[:-3])
    assert "hunter2" not in repr(vars(raised.value))


def test_the_callers_objects_are_left_alone(cluster):
    given = workload(tag=1)
    before = copy.deepcopy(given)
    assert rollsure.deploy(given, images={"app": "registry.test/app:2"}).ok
    assert given == before


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"prune": "false"}, "prune must be bool, not str"),
        ({"namespace": 7}, "namespace must be str or None"),
        ({"policy": {"soak": 1}}, "policy must be RolloutPolicy or None"),
        ({"probe": [8080]}, "probe must be a Probe, a str or a list of them, not int"),
        ({"verify": "no"}, "verify must be bool or None, not str"),
        ({"timeout": "5m"}, r"policy=RolloutPolicy\(timeout="),
        ({"namepsace": "shop"}, "Did you mean .?namespace"),
        ({"on_event": rollsure.aio.wait}, "plain function"),
    ],
)
def test_a_wrong_argument_reaches_no_cluster(cluster, keywords, said):
    with pytest.raises(TypeError, match=said):
        rollsure.deploy(workload(), **keywords)
    assert not cluster.of("Deployment")


@pytest.mark.parametrize(
    "call",
    [
        lambda: rollsure.wait(),
        lambda: rollsure.wait("deploy/app", manifests=workload()),
        lambda: rollsure.scale("deploy", 0),
        lambda: rollsure.set_image("deploy/app", {}),
        lambda: rollsure.set_env("deploy/app", {"A": None}),
        lambda: rollsure.set_env("deploy/app", {"A=B": "c"}),
        lambda: rollsure.set_env("deploy/app", remove="A=b"),
        lambda: rollsure.rollback("app", to=0),
        lambda: rollsure.Canary(seconds="soon"),
        lambda: rollsure.Probe("http://127.0.0.1/", timeout="0s"),
    ],
)
def test_a_request_that_cannot_be_meant_is_refused_before_connecting(call, monkeypatch):
    monkeypatch.delattr("rollsure.api.client.Connection.open")
    with pytest.raises(rollsure.InputError):
        call()
