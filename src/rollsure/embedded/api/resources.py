"""Resource requests and limits of pods. Amounts are in thousandths, so sums are exact and quick."""

import math
from fractions import Fraction
from functools import lru_cache

from rollsure.core import quantities, workloads
from rollsure.core.objects import Object

Amounts = dict[str, int]


@lru_cache(maxsize=4096)
def milli(quantity: str) -> int:
    return math.ceil(quantities.parse(quantity) * 1000)


def amounts(listed: Object | None) -> Amounts:
    return {name: milli(quantity) for name, quantity in listed.items()} if listed else {}


@lru_cache(maxsize=4096)
def to_text(name: str, amount: int) -> str:
    is_bytes = name.endswith(("memory", "storage")) or "hugepages-" in name
    return quantities.to_text(Fraction(amount, 1000), binary=is_bytes and amount % 1024000 == 0)


def add(total: Amounts, more: Amounts, times: int = 1) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount * times


def of_pod(spec: Object, part: str = "requests") -> Amounts:
    """Returns the most that a pod needs at once.

    Init containers run one at a time, beside the sidecars that started before them.
    """
    running: Amounts = {}
    peak: Amounts = {}
    for container in spec.get("initContainers", ()):
        needed = _of(container, part)
        if container.get("restartPolicy") == "Always":
            add(running, needed)
        else:
            add(needed, running)
            _raise(peak, needed)
    for container in spec["containers"]:
        add(running, _of(container, part))
    _raise(running, peak)
    running.update(_of(spec, part))
    add(running, amounts(spec.get("overhead")))
    return running


def qos_class(spec: Object) -> str:
    found = [one.get("resources") or {} for one in workloads.containers(spec)]
    if not any(found):
        return "BestEffort"
    pairs = [
        (one.get("requests", {}).get(name), one.get("limits", {}).get(name))
        for one in found
        for name in ("cpu", "memory")
    ]
    if not any(map(any, pairs)):
        return "BestEffort"
    is_fixed = all(limit and request == limit for request, limit in pairs)
    return "Guaranteed" if is_fixed else "Burstable"


def _of(holder: Object, part: str) -> Amounts:
    resources = holder.get("resources")
    return amounts(resources.get(part)) if resources else {}


def _raise(total: Amounts, floor: Amounts) -> None:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
