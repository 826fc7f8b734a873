import asyncio
from itertools import pairwise

import pytest

from rollsure import events
from rollsure.core import kinds
from tests.embedded.builders import reason, ref, virtual
from tests.harness import (
    Heard,
    pause,
    running,
    status,
)
from tests.rollout.builders import KINDS, app, versions, workload


@pytest.mark.parametrize("kind", KINDS)
@virtual
async def test_it_follows_a_rollout_to_its_end_without_repeating_a_line(kind):
    cluster, said = await running(workload(1, kind)), []
    await cluster.apply(workload(2, kind))
    outcome = await status(cluster, app(kind), on_line=said.append)
    assert outcome.ok
    assert [line.is_done for line in said] == [False] * (len(said) - 1) + [True]
    assert len(said) > 1
    assert all(one != other for one, other in pairwise(said))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("tag", "code"), [(9, "ImageNotFound"), (8, "CrashLoop")])
@virtual
async def test_it_fails_early_with_the_cause(kind, tag, code):
    cluster = await running(workload(1, kind))
    await cluster.apply(workload(tag, kind))
    began = cluster.now()
    (error,) = (await status(cluster, app(kind))).errors
    assert error.code == code
    assert cluster.now() - began < 60


@virtual
async def test_it_has_no_deadline_of_its_own():
    cluster = await running(workload(1, "StatefulSet"), assume=["app:5=starts-in:20m"])
    await cluster.apply(workload(5, "StatefulSet"))
    assert (await status(cluster, app("StatefulSet"))).ok


@pytest.mark.parametrize(
    ("timeout", "line"),
    [
        (30, "timed out waiting for the condition"),
        (None, 'deployment "app" exceeded its progress deadline'),
    ],
)
@virtual
async def test_a_timeout_ends_it_with_kubectls_line_and_the_cause(timeout, line):
    cluster = await running(workload(1))
    await cluster.apply(workload(6))
    (error,) = (await status(cluster, app(), timeout=timeout)).errors
    assert (error.summary, error.code) == (line, "ReadinessFailing")


@pytest.mark.parametrize("watch", [True, False])
@virtual
async def test_a_deadline_that_passed_before_it_began_counts(watch):
    cluster = await running(*versions(1, 6, progressDeadlineSeconds=10))
    (error,) = (await status(cluster, app(), watch=watch)).errors
    assert "exceeded its progress deadline" in error.summary


@virtual
async def test_an_earlier_rollouts_deadline_is_ignored():
    everything = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    spec = {"progressDeadlineSeconds": 10, "strategy": everything}
    cluster = await running(*versions(1, 9, **spec))
    assert reason(await cluster.get(ref("Deployment"))) == "ProgressDeadlineExceeded"
    await cluster.apply(workload(1, **spec))
    assert (await status(cluster, app())).ok


@virtual
async def test_without_watching_it_succeeds_as_kubectl_does_and_tells_the_cause():
    cluster, heard = await running(*versions(1, 9)), Heard()
    outcome = await status(cluster, app(), watch=False, on_event=heard)
    assert outcome.ok
    assert not outcome.results[0].is_done
    assert [e.cause.code for e in heard if isinstance(e, events.Diagnosed)] == ["ImageNotFound"]


@pytest.mark.parametrize(("revision", "is_ok"), [(0, True), (2, False)])
@virtual
async def test_it_follows_a_newer_rollout_unless_pinned_to_a_revision(revision, is_ok):
    cluster = await running(*versions(1, 6))
    watching = asyncio.create_task(status(cluster, app(), revision=revision))
    await cluster.sleep(5)
    await cluster.apply(workload(3))
    outcome = await watching
    assert outcome.ok == is_ok
    assert is_ok or "running revision (3)" in outcome.errors[0].summary


@virtual
async def test_a_deleted_object_ends_it():
    cluster = await running(*versions(1, 6))
    watching = asyncio.create_task(status(cluster, app()))
    await cluster.sleep(5)
    await cluster.delete(
        ref("Deployment"), uid=cluster.objects(kinds.DEPLOYMENT)[0]["metadata"]["uid"]
    )
    assert [error.summary for error in (await watching).errors] == ["object has been deleted"]


@virtual
async def test_a_paused_rollout_is_named():
    cluster = await running(workload(1))
    await pause(cluster, app())
    await cluster.apply(workload(2))
    (error,) = (await status(cluster, app(), timeout=60)).errors
    assert error.code == "Paused"
