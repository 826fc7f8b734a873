"""What the report still says when a run is interrupted at an awkward moment."""

import asyncio

import pytest

from rollsure import Canary
from tests.builders import claim, workload
from tests.harness import Heard, deploy, with_scenario


async def interrupted(scenario, manifest, verb, is_the_moment, **arguments):
    """Cancels a deploy during a write, and returns the report's only object."""
    send, heard = getattr(scenario.cluster, verb), Heard()

    async def write(subject, **options):
        if not options.get("dry_run") and is_the_moment(subject) and not task.cancelling():
            task.cancel()
            await scenario.cluster.sleep(1)
        return await send(subject, **options)

    setattr(scenario.cluster, verb, write)
    task = asyncio.create_task(deploy(scenario.cluster, [manifest], on_event=heard, **arguments))
    with pytest.raises(asyncio.CancelledError):
        await task
    [item] = heard[-1].report.objects
    return item


@with_scenario
async def test_a_scale_down_that_may_have_deleted_claims_is_not_reported_as_ready(scenario):
    def database(replicas):
        policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
        spec = {"replicas": replicas, "volumeClaimTemplates": [claim("standard")], **policy}
        return workload("StatefulSet", spec=spec)

    def scales_down(body):
        return body["kind"] == "StatefulSet" and body["spec"]["replicas"] == 1

    await scenario.deploy(database(3))
    item = await interrupted(scenario, database(1), "apply", scales_down)
    assert (item.state.value, item.message) == ("unknown", "sent, with no reply")


@with_scenario
async def test_a_failed_canarys_cause_outlives_an_interrupt_during_its_removal(scenario):
    def is_canary(ref):
        return "-canary-" in ref.name

    await scenario.deploy(workload())
    item = await interrupted(scenario, workload(tag=8), "delete", is_canary, canary=Canary())
    assert (item.ref.name, item.state.value, item.cause.code) == ("app", "failed", "CrashLoop")
