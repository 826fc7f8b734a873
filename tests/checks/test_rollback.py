import pytest

from tests.builders import job, obj, pod, service
from tests.checks.support import rules, sound


@pytest.mark.parametrize(
    ("image", "is_mutable"),
    [
        ("app", True),
        ("app:latest", True),
        ("registry.test:5000/team/app", True),
        ("registry.test:5000/team/app:1.2", False),
        ("app:latest-2", False),
        ("app:latest@sha256:" + "a" * 64, False),
        ("app@sha256:" + "a" * 64, False),
    ],
)
def test_an_image_must_name_one_build(image, is_mutable):
    assert rules(sound(image=image)) == ["mutable-image-tag"] * is_mutable


def test_an_init_containers_image_counts():
    app = sound(pod={"initContainers": [{"name": "setup", "image": "busybox"}]})
    assert rules(app) == ["mutable-image-tag"]


def test_some_history_must_be_kept():
    assert rules(sound(spec={"revisionHistoryLimit": 0})) == ["no-revision-history"]
    assert rules(sound(spec={"revisionHistoryLimit": 1})) == []


@pytest.mark.parametrize("key", ["rollsure/skip-await", "pulumi.com/skipAwait"])
def test_skip_await_is_a_warning_on_anything_that_runs_containers(key):
    skip = {key: "true"}
    task = job("true", spec={"activeDeadlineSeconds": 9}, annotations=skip)
    nightly = obj("batch/v1", "CronJob", "n", skip, spec={"jobTemplate": {"spec": task["spec"]}})
    for item in (sound(annotations=skip), pod(annotations=skip), task, nightly):
        assert rules(item) == ["skip-await"]
    assert rules(sound(annotations={key: "ready"})) == ["skip-await"]
    assert rules(sound(annotations={key: "false"}), service(annotations=skip)) == []
