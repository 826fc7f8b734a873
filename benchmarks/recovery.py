"""Seconds from a bad deploy to the old version restored, for each tool on the same faults."""

import statistics
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import bench
from tests.builders import http, sh, workload

TIMEOUT = "60s"
STATUS = f"kubectl rollout status deploy/app -n {{ns}} --timeout {TIMEOUT}"
COMMANDS = {
    "rollsure": f"{{rollsure}} deploy -f {{file}} -n {{ns}} --timeout {TIMEOUT}",
    "kubectl": f"kubectl apply -f {{file}} -n {{ns}}; {STATUS} || "
    f"(kubectl rollout undo deploy/app -n {{ns}}; {STATUS}; exit 1)",
    "helm": "helm upgrade --install app {chart} -n {ns} --wait --rollback-on-failure "
    f"--timeout {TIMEOUT}",
}
FAULTS = {
    "missing image": workload(tag=9),
    "missing command": workload(command=["/bin/serve"]),
    "crash at start": workload(command=sh("exit 3")),
    "missing ConfigMap": workload(envFrom=[{"configMapRef": {"name": "settings"}}]),
    "missing service account": workload(pod={"serviceAccountName": "payments"}),
    "private image": workload(image="private.test/app:2"),
    "readiness probe 404": workload(readinessProbe=http("/readyz")),
}


def recover(tool, fault):
    with bench() as place:
        place.write(workload(tag=1))
        place.time(COMMANDS[tool])
        place.write(FAULTS[fault])
        took = place.time(COMMANDS[tool], check=False)
        live = place.kubectl.get("deploy/app")
        image = live["spec"]["template"]["spec"]["containers"][0]["image"]
        is_restored = (
            took.code and image.endswith(":1") and live["status"]["availableReplicas"] == 2
        )
        return took.wall if is_restored else float("inf")


def main():
    for tool in COMMANDS:
        with ThreadPoolExecutor(len(FAULTS)) as pool:
            times = list(pool.map(recover, [tool] * len(FAULTS), FAULTS))
        each = ", ".join(f"{fault} {took:.0f}" for fault, took in zip(FAULTS, times, strict=True))
        print(f"{tool}: median {statistics.median(times):.1f} s ({each})", flush=True)


if __name__ == "__main__":
    main()
