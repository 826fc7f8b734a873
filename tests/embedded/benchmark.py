"""Times a forecast: load a running workload, change its image, run to the end.

python -m tests.embedded.benchmark [REPLICAS...]
"""

import json
import sys
import time

from rollsure.embedded import clock
from tests.embedded.builders import cluster, obj, rolling, workload

_CONTAINER = {"readinessProbe": {"httpGet": {"port": 80}}, "resources": {"requests": {"cpu": 0.1}}}
_SERVICE = obj("Service", spec={"selector": {"app": "app"}, "ports": [{"port": 80}]})
_CASES = {
    "Deployment, 25% and 25%": ({}, ()),
    "Deployment, one at a time": ({"strategy": rolling(1, 0)}, ()),
    "Deployment, new pods crash": ({}, ["app:2=crashes"]),
    "StatefulSet": ({"kind": "StatefulSet"}, ()),
}


def cpu_seconds(replicas, spec, assumed):
    old, new = (workload(tag, replicas=replicas, container=_CONTAINER, **spec) for tag in (1, 2))
    there = cluster(on=str(replicas // 20 + 1))
    clock.run(there.apply(_SERVICE))
    clock.run(there.apply(old))
    assert clock.run(there.settle(1e6))
    saved = json.dumps(there.objects())
    del there
    live, timings = json.loads(saved), []
    for _ in range(3):
        start = time.process_time()
        here = cluster(*assumed)
        here.load(live)
        clock.run(here.apply(new))
        assert clock.run(here.settle(1e6))
        timings.append(time.process_time() - start)
    return min(timings)


if __name__ == "__main__":
    sizes = [int(one) for one in sys.argv[1:]] or [100, 1000, 10000]
    print(f"{'CPU seconds, best of 3':28}", *(f"{size:>7}" for size in sizes))
    for title, case in _CASES.items():
        print(f"{title:28}", *(f"{cpu_seconds(size, *case):7.2f}" for size in sizes), flush=True)
