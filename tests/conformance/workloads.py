"""The other controllers: each kind's status after an install, an upgrade and a broken upgrade."""

from rollsure.core.objects import Ref, conditions, dig
from tests.conformance import driver
from tests.embedded.builders import obj, rolling

_SELECTOR = {"selector": {"matchLabels": {"app": "app"}}}


def _serving(kind, versions, **spec):
    return [
        obj(kind, spec={**_SELECTOR, "template": driver.template(one), **spec}) for one in versions
    ]


def _job(version, command=None, **spec):
    template = driver.template(version)
    template["spec"]["restartPolicy"] = "Never"
    template["spec"]["containers"][0]["command"] = command or ["false"]
    return [obj("Job", spec={"template": template, **spec})]


SEQUENCES = {
    "stateful-set": _serving("StatefulSet", (1, 2, "missing", 2), replicas=2),
    "stateful-set-partition": _serving(
        "StatefulSet", (1, 2), replicas=2, updateStrategy={"rollingUpdate": {"partition": 1}}
    ),
    "stateful-set-on-delete": _serving("StatefulSet", (1, 2), updateStrategy={"type": "OnDelete"}),
    "stateful-set-parallel": _serving(
        "StatefulSet", ("pending-a", "pending-b"), replicas=3, podManagementPolicy="Parallel"
    ),
    "daemon-set": _serving("DaemonSet", (1, "missing", 2)),
    "daemon-set-surge": _serving("DaemonSet", (1, "missing", 2), updateStrategy=rolling(1, 0)),
    "job-completes": _job(1, ["true"], completions=2),
    "job-fails": _job("crashes", backoffLimit=0),
    "job-overruns": _job("pending", activeDeadlineSeconds=1),
    "job-suspended": _job(1, suspend=True),
}


async def run(cluster, space, name, expected=None):
    """The statuses. Each is read once it is the expected one or, with none, once it has held."""
    found = []
    for at, manifest in enumerate(SEQUENCES[name]):
        written = await cluster.apply({**manifest, "metadata": {"name": "app", "namespace": space}})
        found.append(await _status(cluster, Ref.of(written), expected and expected[at]))
        if expected and found[-1] != expected[at]:
            break
    return found


async def _status(cluster, ref, expected):
    status, since = None, cluster.now()
    while status != expected or not status:
        seen = _summary(await cluster.get(ref))
        if seen != status:
            status, since = seen, cluster.now()
        elif cluster.now() - since > (driver.PATIENCE_SECONDS if expected else 10):
            break
        await cluster.sleep(0.3)
    return status


def _summary(found):
    status = dig(found, "status", default={})
    return {
        **{key: value for key, value in status.items() if isinstance(value, int)},
        "is_current": status.get("currentRevision") == status.get("updateRevision"),
        "conditions": [
            f"{one['type']}={one['status']} {one['reason']}: {one['message']}"
            for one in conditions(found)
        ],
    }
