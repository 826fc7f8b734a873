"""One release of 20 objects to many namespaces: `deploy --wave` beside a shell loop of `deploy`.

The first wave has one target, the last a tenth of them, and the second all the others.
"""

import argparse
import json
import secrets
from contextlib import contextmanager

import yaml

from benchmarks.harness import bench
from tests.builders import config_map, service, workload
from tests.lab.waiting import eventually

DEPLOY = "{rollsure} deploy -f {file} -o json"


def release():
    """It has one pod, since the node has room for about a hundred."""
    yield workload(spec={"replicas": 1})
    yield service(clusterIP="None")
    for number in range(18):
        yield config_map(f"settings-{number}", text="x" * 500)


@contextmanager
def namespaces(cluster, count):
    prefix = f"wave-{secrets.token_hex(3)}"
    names = [f"{prefix}-{number}" for number in range(count)]
    for name in names:
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    paths = [f"/api/v1/namespaces/{name}" for name in names]
    eventually(lambda: cluster.request("GET", f"{paths[-1]}/serviceaccounts/default"), 120)
    try:
        yield names
    finally:
        for path in paths:
            cluster.request("DELETE", path)
        # Their clean-up would otherwise be timed as part of the next measurement.
        eventually(lambda: not any(cluster.request("GET", path) for path in paths), 1800, every=2)


def in_waves(place, names, arguments):
    config = yaml.safe_load(place.lab.kubeconfig.read_text())
    (own,) = config["contexts"]
    tables = "".join(f'[targets.{name}]\nnamespace = "{name}"\n' for name in names)
    (place.folder / "rollsure.toml").write_text(tables)
    flags = f"--policy {place.folder}/rollsure.toml --wave-soak {arguments.wave_soak}"
    if arguments.own_contexts:
        config["contexts"] += [{**own, "name": name} for name in names]
        # Its paths may be relative, so the copy stays beside it.
        path = place.lab.kubeconfig.with_name("kubeconfig-waves")
        path.write_text(json.dumps(config))
        flags += f" --kubeconfig {path}"
    last = len(names) - len(names) // 10
    waves = (f"--wave {','.join(wave)}" for wave in (names[:1], names[1:last], names[last:]))
    return f"{DEPLOY} --soak {arguments.soak} {flags} {' '.join(waves)}"


def in_a_loop(place, names, arguments):
    deploy = f"{DEPLOY} --soak {arguments.soak} -n $name"
    return f"for name in {' '.join(names)}; do {deploy} || exit; done"


def measure(tool, count, arguments):
    with bench() as place, namespaces(place.lab, count) as names:
        place.write(list(release()))
        took = place.time(tool(place, names, arguments))
    figures = f"{took.wall:7.1f} s{took.cpu:7.1f} s CPU{took.mib:6.0f} MiB"
    print(f"{tool.__name__:10}{count:5} targets{figures}", flush=True)
    return took


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", type=int, nargs="+", default=[25, 100])
    parser.add_argument("--soak", default="10s")
    parser.add_argument("--wave-soak", default="0s")
    parser.add_argument("--own-contexts", action="store_true", help="share no connections")
    parser.add_argument("--no-loop", action="store_true", help="measure only the waves")
    arguments = parser.parse_args()
    counts = arguments.targets
    timings = [measure(in_waves, count, arguments) for count in counts]
    first, last = timings[0], timings[-1]
    if len(counts) > 1:
        print(
            f"{counts[-1] / counts[0]:.1f} times the targets take {last.cpu / first.cpu:.1f} times "
            f"the CPU and {last.mib / first.mib:.1f} times the memory"
        )
    if not arguments.no_loop:
        loop = measure(in_a_loop, counts[-1], arguments)
        print(
            f"the loop takes {loop.wall / last.wall:.1f} times as long, "
            f"and {loop.cpu / last.cpu:.1f} times the CPU"
        )


if __name__ == "__main__":
    main()
