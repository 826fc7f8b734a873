from pathlib import Path

import pytest

from rollsure.api.rehearse import rehearse
from rollsure.manifests.read import read
from rollsure.operations.plan.result import Version
from rollsure.operations.policy import RolloutPolicy
from tests.builders import crd, obj, workload
from tests.plan.support import READS_CONFIG, manifests

CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "manifests"


def versions(*lists):
    return [Version(f"v{number}", manifests(one)) for number, one in enumerate(lists, 1)]


@pytest.mark.parametrize(
    ("behaviour", "code"),
    [("missing", "ImageNotFound"), ("crashes", "CrashLoop"), ("never-ready", "ReadinessFailing")],
)
def test_a_broken_image_is_named_and_rolled_back(behaviour, code):
    found = rehearse(versions([workload(tag=1)], [workload()]), assume=[f"*:2={behaviour}"])
    assert [one.report.verdict for one in found.deploys] == ["ready", "failed"]
    assert (found.exit_code, found.report.cause.code, found.report.rollback) == (1, code, "done")


def test_it_stops_at_the_first_failure_unless_told_to_go_on():
    three = versions(*([workload(tag=tag)] for tag in (1, 2, 3)))
    stopped = rehearse(three, assume=["*:2=missing"])
    assert (stopped.exit_code, stopped.skipped) == (1, ("v3",))
    whole = rehearse(three, assume=["*:2=missing"], keep_going=True)
    assert (whole.exit_code, len(whole.deploys), whole.skipped) == (0, 3, ())


def test_missing_configuration_and_room_fail_as_they_would():
    assert rehearse(versions([workload(**READS_CONFIG)])).report.cause.code == "MissingConfig"
    large = versions([workload(resources={"requests": {"cpu": "3"}})])
    assert rehearse(large).exit_code == 0
    assert rehearse(large, nodes=["count=1,cpu=4"]).report.cause.code == "Unschedulable"


def test_what_is_not_modelled_is_named_and_neither_fails_nor_stalls():
    awaited = {"rollsure/wait-for": "condition=Ready"}
    after = {"config.kubernetes.io/depends-on": "shop.test/Widget/w"}
    release = [
        crd("shop.test"),
        obj("shop.test/v1", "Widget", "w", awaited, spec={}),
        obj("cert-manager.io/v1", "Certificate", "tls", spec={"secretName": "tls"}),
        obj("apiregistration.k8s.io/v1", "APIService", "v1.shop.test", spec={"version": "v1"}),
        workload(annotations=after),
    ]
    found = rehearse(versions(release), policy=RolloutPolicy(soak=0))
    assert (found.exit_code, found.not_modelled) == (0, ("APIService", "Certificate", "Widget"))
    assert found.report.seconds < 10


def test_a_namespace_that_is_only_named_and_an_idle_assumption_are_told_of():
    app = workload()
    app["metadata"]["namespace"] = "shop"
    found = rehearse(versions([app]), assume=["registry.test/ap=missing"])
    assert (found.exit_code, found.unused) == (0, ("registry.test/ap",))
    assert found.assumed[-1] == "these namespaces exist: shop"


@pytest.mark.skipif(not CORPUS.is_dir(), reason="there is no corpus")
def test_other_projects_manifests_rehearse_to_ready():
    folders = sorted(CORPUS.iterdir())
    verdicts = {one.name: rehearse([Version("", read([one]))]).report.verdict for one in folders}
    assert verdicts == dict.fromkeys(["guestbook", *verdicts], "ready")
