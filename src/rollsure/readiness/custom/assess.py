"""Whether a custom resource is ready."""

from collections.abc import Iterable, Sequence

from rollsure.core.objects import Object, conditions, group_kind, is_terminating
from rollsure.readiness.custom import attachments, generations, generic, operators
from rollsure.readiness.custom.rules import KindRule
from rollsure.readiness.custom.wording import one_line
from rollsure.readiness.expressions import Expression
from rollsure.readiness.status import State, Status


def assess(obj: Object, *, rules: Sequence[KindRule] = (), built_in: bool = True) -> Status:
    """Asks the user's rules, then ours for the kind, then the generic rule, until one answers."""
    if is_terminating(obj):
        return Status(State.PROGRESSING, "it is being deleted")
    ours = operators.rules_for(group_kind(obj)) if built_in else ()
    chain = [rule for rule in (*rules, *ours) if rule.covers(obj)]
    # A rule with `ready` always answers, so those after it have no say.
    last = next((i for i, rule in enumerate(chain) if rule.ready is not None), len(chain))
    chain = chain[: last + 1]

    # A suspended object's controller may never catch up, so this comes before staleness.
    if paused := _met(obj, (test for rule in chain for test in rule.suspended)):
        return _answer(State.SUSPENDED, paused)
    if why := generic.suspension(obj):
        return Status(State.SUSPENDED, one_line(why))
    return _judge(obj, chain)


def has_generation_marker(obj: Object) -> bool:
    """Whether the status says which generation it describes. Without that, an answer just after
    an update may be about the spec before it."""
    marks = (*map(generations.of_condition, conditions(obj)), *attachments.generations_seen(obj))
    return any(marks) or generations.of_status(obj) is not None


def _judge(obj: Object, chain: list[KindRule]) -> Status:
    ready = chain[-1].ready if chain else None
    general = generic.judge(obj)
    own_words = () if general.state is State.READY else general.evidence
    if ready != () and (lag := generations.lag(obj, generations.of_status(obj))):
        message = "; ".join((f"its status {lag}", *own_words[:1]))
        return Status(State.PROGRESSING, one_line(message), own_words)
    if failures := _met(obj, (test for rule in chain for test in rule.failed)):
        return _answer(State.FAILED, failures, own_words)
    if ready is None and general.state in (State.FAILED, State.SUSPENDED):
        return general
    needed = (*(test for rule in chain for test in rule.requires), *(ready or ()))
    waits = _met(obj, (test for rule in chain for test in rule.progressing))
    waits += [test.describe(obj) for test in needed if not test.holds(obj)]
    if waits:
        return _answer(State.PROGRESSING, waits, own_words)
    if ready is None and not (general.state is State.UNKNOWN and needed):
        return general
    return _answer(State.READY, [test.describe(obj) for test in needed] or ["nothing to wait for"])


def _met(obj: Object, tests: Iterable[Expression]) -> list[str]:
    return [test.describe(obj) for test in tests if test.holds_anywhere(obj)]


def _answer(state: State, reasons: list[str], own_words: tuple[str, ...] = ()) -> Status:
    more = [text for text in own_words if not any(text in reason for reason in reasons)]
    return Status(state, one_line(reasons[0]), (*reasons, *more))
