"""Times `rollsure plan --from`, the whole command, as the number of replicas grows.

    python -m benchmarks.forecast [REPLICAS...]

Each figure is the least of five runs. CPU time is shown, since it holds on a busy machine.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

_RUNS = 5
_ONE_AT_A_TIME = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
# The kind, what is added to its spec, more flags, and whether the rollout finishes.
_CASES = {
    "Deployment, 25% and 25%": ("Deployment", {}, (), True),
    "Deployment, one at a time": ("Deployment", _ONE_AT_A_TIME, (), True),
    "Deployment, new pods crash": ("Deployment", {}, ("--assume", "app:2=crashes"), False),
    "StatefulSet": ("StatefulSet", {}, (), True),
}


def _manifests(kind: str, spec: dict[str, object], replicas: int, tag: int) -> str:
    labels = {"app": "app"}
    container = {
        "name": "app",
        "image": f"app:{tag}",
        "readinessProbe": {"httpGet": {"port": 80}},
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template, **spec}
    service = {"selector": labels, "ports": [{"port": 80}]}
    items = [
        {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "app"}, "spec": spec},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "app"}, "spec": service},
    ]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def _cpu_so_far() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _seconds(folder: Path, case: str, replicas: int) -> float:
    kind, spec, flags, finishes = _CASES[case]
    old, new = folder / "old.json", folder / "new.json"
    for tag, path in enumerate((old, new), 1):
        path.write_text(_manifests(kind, spec, replicas, tag))
    command = [sys.executable, "-m", "rollsure", "plan", "-f", str(new), "--from", str(old)]
    # An installed package is compiled once, whatever this shell says.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
    timings = []
    for _ in range(_RUNS):
        before = _cpu_so_far()
        done = subprocess.run(
            [*command, *flags, "-o", "json"], capture_output=True, check=False, env=env
        )
        timings.append(_cpu_so_far() - before)
        steps = json.loads(done.stdout)["workloads"][0]["steps"]
        if steps[0] != [replicas, 0] or (steps[-1] == [0, replicas]) != finishes:
            sys.exit(f"{case}: the forecast is wrong: {steps[0]} to {steps[-1]}")
    return min(timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replicas", nargs="*", type=int, default=[100, 1000])
    sizes = parser.parse_args().replicas
    print(f"{'CPU seconds':28}", *(f"{size:>7}" for size in sizes), "  last ratio")
    with tempfile.TemporaryDirectory() as folder:
        for case in _CASES:
            found = [_seconds(Path(folder), case, size) for size in sizes]
            ratio = f"{found[-1] / found[-2]:12.1f}" if len(found) > 1 else ""
            print(f"{case:28}", *(f"{seconds:7.2f}" for seconds in found), ratio, flush=True)


if __name__ == "__main__":
    main()
