"""The test writes a pod's status in the kubelet's place, in virtual time."""

import asyncio
from datetime import UTC, datetime

from tests.builders import workload
from tests.harness import deploy, with_scenario


@with_scenario
async def test_the_soak_waits_for_a_kubelet_that_reports_late(scenario):
    cluster, said = scenario.cluster, []
    app = workload(spec={"replicas": 1}, pod={"schedulingGates": [{"name": "test"}]})
    run = asyncio.create_task(deploy(cluster, [app], soak=1, on_event=said.append))
    await cluster.sleep(1)
    [held] = cluster.objects(("", "Pod"))

    def report(at, ready, **container):
        container |= {"name": "app", "ready": ready, "image": "app", "imageID": ""}
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": at}
        status = {"phase": "Running", "conditions": [condition], "containerStatuses": [container]}
        # With no version of its own, a loaded object counts as a write.
        metadata = {k: v for k, v in held["metadata"].items() if k != "resourceVersion"}
        cluster.load([held | {"metadata": metadata, "status": status}])

    at = f"{datetime.fromtimestamp(cluster.now() + 1, UTC):%Y-%m-%dT%H:%M:%SZ}"
    await cluster.sleep(25)  # the lag itself
    report(at, True, restartCount=0, state={"running": {"startedAt": at}})
    await cluster.sleep(3)  # past the soak
    assert "s late; soaking" in str(said)
    assert not run.done()
    crash = {"terminated": {"exitCode": 1, "reason": "Error", "startedAt": at, "finishedAt": at}}
    report(at, False, restartCount=2, state=crash)
    result = await run
    assert (result.exit_code, result.cause.code) == (1, "CrashLoop")
