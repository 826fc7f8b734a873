"""The Deployment controller's arithmetic: the size that each ReplicaSet should have next. Pure."""

from collections.abc import Sequence
from typing import NamedTuple


class ReplicaSetSize(NamedTuple):
    """A ReplicaSet, as far as sizing goes. Groups sort oldest first."""

    created: str
    name: str
    size: int
    available: int = 0
    desired: int | None = None  # the Deployment's replicas when this was last resized
    most: int = 0  # and those plus the surge


class ReplicaLimits(NamedTuple):
    replicas: int
    surge: int
    unavailable: int


Resize = tuple[str, int]


def new_size(target: ReplicaLimits, size: int, total: int) -> int:
    """The new ReplicaSet's size in a rolling update, where all sizes now add up to `total`."""
    if size >= target.replicas:
        return target.replicas
    return size + max(0, min(target.replicas + target.surge - total, target.replicas - size))


def roll(target: ReplicaLimits, new: ReplicaSetSize, old: Sequence[ReplicaSetSize]) -> list[Resize]:
    """One step of a rolling update: grow the new, or else shrink the old."""
    active = sorted(group for group in old if group.size)
    total = new.size + sum(group.size for group in active)
    if (size := new_size(target, new.size, total)) != new.size:
        return [(new.name, size)]
    least = target.replicas - target.unavailable
    budget = total - least - (new.size - new.available)
    if budget <= 0:
        return []
    steps: list[Resize] = []
    sizes = {group.name: group.size for group in active}
    for group in active:
        if budget and group.available > group.size:  # its status is behind its size
            return steps
        if (cut := min(budget, group.size - group.available)) > 0:
            budget -= cut
            sizes[group.name] -= cut
            steps.append((group.name, sizes[group.name]))
    spare = new.available + sum(group.available for group in active) - least
    for name, size in sizes.items():
        if (cut := min(spare, size)) > 0:
            spare -= cut
            steps.append((name, size - cut))
    return steps


def is_scaling_event(target: ReplicaLimits, groups: Sequence[ReplicaSetSize]) -> bool:
    return any(group.size and group.desired not in (None, target.replicas) for group in groups)


def scale(
    target: ReplicaLimits,
    new: ReplicaSetSize | None,
    old: Sequence[ReplicaSetSize],
    *,
    rolling: bool,
    pods: int,
) -> list[Resize]:
    """The scaling pass. `pods` is the Deployment's `status.replicas`."""
    groups = [*old, new] if new else list(old)
    active = [group for group in groups if group.size]
    if len(active) <= 1:
        only = active[0] if active else new or max(old, default=None)
        return [(only.name, target.replicas)] if only and only.size != target.replicas else []
    if new and new.size == new.desired == new.available == target.replicas:
        return [(group.name, 0) for group in old if group.size]
    return _in_proportion(target, active, pods) if rolling else []


def _in_proportion(target: ReplicaLimits, active: list[ReplicaSetSize], pods: int) -> list[Resize]:
    allowed = target.replicas + target.surge if target.replicas else 0
    left = allowed - sum(group.size for group in active)
    is_growing = left > 0
    ordered = sorted(sorted(active, reverse=is_growing), key=lambda group: -group.size)
    sizes = []
    for group in ordered:
        before = group.most or pods
        fair = (2 * group.size * allowed + before) // (2 * before) if before else group.size
        want = (fair if allowed else 0) - group.size
        granted = (min if is_growing else max)(want, left) if left else 0
        left -= granted
        sizes.append(group.size + granted)
    sizes[0] = max(0, sizes[0] + left)
    return [(group.name, size) for group, size in zip(ordered, sizes, strict=True)]
