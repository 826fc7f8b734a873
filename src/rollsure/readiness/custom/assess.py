"""Whether a custom resource is ready."""

from collections.abc import Sequence

from rollsure.core.objects import Object, conditions, group_kind
from rollsure.readiness.custom import generations, generic
from rollsure.readiness.custom.rules import KindRule
from rollsure.readiness.status import State, Status


def assess(obj: Object, *, rules: Sequence[KindRule] = (), built_in: bool = True) -> Status:
    if lag := generations.lag(obj, generations.of_status(obj)):
        return Status(State.PROGRESSING, f"its status {lag}")
    for rule in rules:
        if rule.covers(group_kind(obj)):
            for state, tests in ((State.SUSPENDED, rule.suspended), (State.FAILED, rule.failed)):
                if met := [test.describe(obj) for test in tests if test.holds_anywhere(obj)]:
                    return Status(state, met[0], tuple(met))
            if rule.ready is not None:
                unmet = [test.describe(obj) for test in rule.ready if not test.holds(obj)]
                return Status(State.PROGRESSING, unmet[0]) if unmet else Status(State.READY)
    return generic.judge(obj)


def has_generation_marker(obj: Object) -> bool:
    marked = any(map(generations.of_condition, conditions(obj)))
    return marked or generations.of_status(obj) is not None
