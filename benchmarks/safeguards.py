"""Requests lost in a four-pod rollout through a real Service, adding each safeguard in turn.

The program takes a second to start listening, and exits at once on SIGTERM.
"""

import json

from benchmarks.harness import bench
from tests.builders import SERVE, http, service, sh, workload

RUNS = 3
PROBE = {"readinessProbe": http()}
PRE_STOP = PROBE | {"lifecycle": {"preStop": {"exec": {"command": ["sleep", "5"]}}}}
SURGE = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
STAGES = {
    "Recreate": ({"strategy": {"type": "Recreate"}}, {}),
    "RollingUpdate": ({}, {}),
    "+ readinessProbe": ({}, PROBE),
    "+ preStop sleep": ({}, PRE_STOP),
    "+ maxUnavailable 0": (SURGE, PRE_STOP),
    "+ minReadySeconds": (SURGE | {"minReadySeconds": 2}, PRE_STOP),
}


def version(tag, spec, container):
    container = {"readinessProbe": None, "command": sh(f"sleep 1; {SERVE}")} | container
    pod = {"terminationGracePeriodSeconds": 10}
    return workload(tag=tag, spec={"replicas": 4} | spec, pod=pod, **container)


def measure(spec, container):
    deploy = "{rollsure} deploy -f {file} -n {ns} --soak 2s -o json 2>/dev/null"
    with bench() as place:
        place.write(version(1, spec, container), service())
        place.time(f"{deploy} --soak 4s")
        address = place.kubectl.get("service/app")["spec"]["clusterIP"]
        probe = f"--probe http://{address}/ --probe-rate 100 --probe-timeout 2s --max-failed 100%"
        for number in range(RUNS):
            place.write(version(2 + number % 2, spec, container), service())
            yield json.loads(place.time(f"{deploy} {probe}", inside=True).output)["probe"]


def main():
    for name, stage in STAGES.items():
        probes = list(measure(*stage))
        failed, sent = (sum(probe[key] for probe in probes) for key in ("failed", "sent"))
        advice = max(probes, key=lambda probe: probe["failed"])["advice"] or ""
        print(f"{name:20}{failed:5} of {sent:5} {100 * failed / sent:5.1f}%  {advice}", flush=True)


if __name__ == "__main__":
    main()
