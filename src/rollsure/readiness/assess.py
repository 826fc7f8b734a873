"""Picks the readiness rule for an object."""

from collections.abc import Sequence

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects
from rollsure.core.objects import Object, dig
from rollsure.readiness import built_in, claims, rollouts
from rollsure.readiness.custom import assess as custom
from rollsure.readiness.custom.rules import KindRule
from rollsure.readiness.directives import NONE, Directives
from rollsure.readiness.status import State, Status


def is_awaited(obj: Object, directives: Directives = NONE) -> bool:
    """False where being accepted is all there is to it."""
    if directives.skip_await:
        return False
    kind = objects.group_kind(obj)
    has_rule = kind in built_in.RULES or kinds.is_custom(kind)
    return has_rule or bool(directives.wait_for or directives.fail_if)


def assess(
    obj: Object,
    snapshot: Snapshot | None = None,
    *,
    directives: Directives = NONE,
    rules: Sequence[KindRule] = (),
    has_status: bool = True,
) -> Status:
    """`has_status`: whether the kind has a status subresource, so that silence means something."""
    if directives.fail_if and all(item.holds_anywhere(obj) for item in directives.fail_if):
        evidence = tuple(item.describe(obj) for item in directives.fail_if)
        return Status(State.FAILED, "its fail-if condition holds", evidence)
    status = _by_kind(obj, snapshot, rules, has_status)
    if directives.wait_for:
        status = _by_wait_for(obj, directives, status)
    # A finished Job is often deleted by its own time to live.
    is_finished = objects.group_kind(obj) == kinds.JOB and status.state is not State.PROGRESSING
    if objects.is_terminating(obj) and not is_finished:
        return Status(State.PROGRESSING, "being deleted")
    return status


def _by_kind(
    obj: Object, snapshot: Snapshot | None, rules: Sequence[KindRule], has_status: bool
) -> Status:
    kind = objects.group_kind(obj)
    if kind == kinds.CLAIM and snapshot and claims.awaits_first_consumer(obj, snapshot):
        return Status(State.READY, "will be bound when a pod uses it")
    if kind in built_in.RULES:
        return built_in.RULES[kind](obj)
    if not kinds.is_custom(kind):
        return Status(State.READY)
    status = custom.assess(obj, rules=rules)
    return Status(State.READY) if status.state is State.UNKNOWN and not has_status else status


def _by_wait_for(obj: Object, directives: Directives, by_kind: Status) -> Status:
    kind = objects.group_kind(obj)
    is_stale = not rollouts.is_observed(obj) if kind in kinds.SERVING else _lags(obj)
    unmet = [item for item in directives.wait_for if is_stale or not item.holds(obj)]
    if not unmet:
        return Status(State.READY, ", ".join(map(str, directives.wait_for)))
    # A Job or Pod that has failed will never meet a condition.
    if by_kind.state is State.FAILED and kind in (kinds.JOB, kinds.POD):
        return by_kind
    evidence = tuple(item.describe(obj) for item in unmet)
    if is_stale:
        evidence = ("its status describes an earlier generation",)
    return Status(State.PROGRESSING, f"waiting for {', '.join(map(str, unmet))}", evidence)


def _lags(obj: Object) -> bool:
    observed = dig(obj, "status", "observedGeneration")
    return isinstance(observed, int) and 0 < observed < dig(
        obj, "metadata", "generation", default=0
    )
