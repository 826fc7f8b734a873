"""The rule for a kind that has none of its own."""

from rollsure.core.objects import Object, dig
from rollsure.readiness.custom import conditions
from rollsure.readiness.custom.signals import Says
from rollsure.readiness.custom.wording import one_line
from rollsure.readiness.status import State, Status

_STATES = {
    Says.TERMINAL: State.FAILED,
    Says.SUSPENDED: State.SUSPENDED,
    Says.READY: State.READY,
    Says.FINE: State.READY,
}


def judge(obj: Object) -> Status:
    signals = list(conditions.read(obj, conditions.entries(dig(obj, "status", "conditions"))))
    if not signals:
        return Status(State.UNKNOWN, "its status gives no sign of readiness")
    first = min(signals, key=lambda signal: signal.says.value)
    return Status(_STATES.get(first.says, State.PROGRESSING), one_line(first.text), (first.text,))
