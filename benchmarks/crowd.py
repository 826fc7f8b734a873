"""A one-Deployment deploy beside 5,000 unrelated pods and 20,000 events; and an idle wait."""

import asyncio

from benchmarks.harness import bench
from benchmarks.latency import DEPLOY, mean_deploys
from rollsure.api.client import Connection
from rollsure.operations.concurrency import each
from tests.builders import obj, pod, workload

PODS, EVENTS = 5000, 20000


async def fill(place):
    """No scheduler has that name, so the pods cost the node nothing."""
    pods = [pod(f"other-{number}", spec={"schedulerName": "none"}) for number in range(PODS)]
    about = {"kind": "Pod", "namespace": place.namespace}
    events = [
        obj(
            "v1",
            "Event",
            f"e{n}",
            involvedObject=about | {"name": f"other-{n % PODS}"},
            reason="Noise",
        )
        for n in range(EVENTS)
    ]
    for item in (*pods, *events):
        item["metadata"]["namespace"] = place.namespace
    async with Connection(kubeconfig=str(place.lab.kubeconfig)).open() as cluster:
        await each([*pods, *events], cluster.create)


def main():
    with bench() as quiet, bench() as crowded:
        asyncio.run(fill(crowded))
        alone, beside = mean_deploys((quiet, DEPLOY), (crowded, DEPLOY))
        print(
            f"deploy: {alone:.2f} s alone, {beside:.2f} s in the crowd, {beside / alone:.2f} times"
        )

        commands = (
            "kubectl get pods -A -o json >/dev/null",
            "{rollsure} why -A >/dev/null; [ $? -le 1 ]",
        )
        peer, own = crowded.medians(*commands, runs=3)
        print(f"why -A: {own:.2f} s, {own / peer:.2f} times kubectl get pods -A -o json")

        crowded.write(workload(spec={"replicas": 1}, pod={"schedulerName": "none"}))
        short, long = (crowded.time(f"{DEPLOY} --timeout {n}s", check=False).cpu for n in (2, 32))
        print(f"idle wait: {100 * (long - short) / 30:.2f}% of a core")


if __name__ == "__main__":
    main()
