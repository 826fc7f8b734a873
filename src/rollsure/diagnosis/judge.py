"""One look at one object: passed, failed, or not yet."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods
from rollsure.core.causes import Code
from rollsure.core.objects import Object, dig
from rollsure.diagnosis import diagnose, interference, services, soak, state, verdicts
from rollsure.diagnosis.dependencies import EXCUSABLE
from rollsure.diagnosis.symptom import Certainty, Symptom
from rollsure.diagnosis.target import (
    Deadline,
    GateSettings,
    ObjectHistory,
    ObjectResult,
    Outcome,
    Target,
)
from rollsure.readiness import revisions, rollouts
from rollsure.readiness.assess import assess
from rollsure.readiness.status import State, Status

_SILENCE = 15.0


def judge(
    target: Target,
    history: ObjectHistory,
    snapshot: Snapshot,
    terms: GateSettings,
    now: float,
    find_excuses: Callable[[], Mapping[Code, str]] = dict,
) -> ObjectResult:
    """`find_excuses` says which causes something else in the release may be about to cure."""
    obj = snapshot.last_seen(target.ref) or target.applied
    status = _status(obj, target, snapshot, terms)
    if reason := interference.reason(obj, status, target, snapshot):
        return ObjectResult(Outcome.SUPERSEDED, Status(State.UNKNOWN, reason), history)
    if target.was_unhealthy:
        return _as_before(obj, status, target, history, now)
    found = diagnose.symptoms(obj, status, snapshot, now)
    if not target.directives.wait_for and services.needs(obj, terms.backends):
        status, found = _with_endpoints(obj, status, found, target, snapshot, terms)
    excuses = find_excuses() if any(item.code in EXCUSABLE for item in found) else {}
    found = [state.recall(symptom, history, excuses) for symptom in found]
    if soak.soak_seconds(target, terms):
        history = soak.with_lag(history, obj, target, snapshot, now)
    history = state.remember(history, obj, status, found, snapshot, now, excuses)

    patience = {**terms.patience, **target.directives.patience}
    clocks = [
        (due, symptom)
        for symptom in found
        if (due := verdicts.fails_at(symptom, target, history, patience))
    ]
    for due, symptom in clocks:
        if due.at <= now:
            return ObjectResult(Outcome.FAILED, status, history, symptom, clock=due.clock)
    if status.state is State.READY:
        return soak.soaked(obj, status, target, history, snapshot, terms, now)
    shown = next((symptom for symptom in found if not symptom.is_recovered), None)
    is_added_to = soak.only_newcomers_lag(obj, history, snapshot)
    is_usual = shown is None or (is_added_to and shown.usual_until > now)
    if history.has_passed and is_usual and status.state is State.PROGRESSING:
        # Scaled since: its revision is proven, and the new pods show no fault.
        return ObjectResult(Outcome.PASSED, status, history)
    if history.has_passed or (is_added_to and history.ready_since is not None):
        history = verdicts.reprieve(history, now)
    history = replace(history, has_passed=False, ready_since=None)
    if status.state in (State.UNKNOWN, State.SUSPENDED) and not _is_deployment(obj):
        return _in_silence(obj, status, shown, target, history, terms, now)

    revision = revisions.newest(obj, snapshot) if _is_deployment(obj) else None
    end = verdicts.exceeded_progress_deadline(obj, target, revision, has_symptom=bool(shown))
    due = min([end or verdicts.deadline(target, history), *(d for d, _ in clocks)], key=_at)
    if due.at <= now:
        symptom = next(iter(found), None) or _timeout(status, diagnose.last_words(obj, snapshot))
        return ObjectResult(Outcome.FAILED, status, history, symptom, clock=due.clock)
    return ObjectResult(Outcome.WAITING, status, history, shown, due.at, due.clock)


def _at(deadline: Deadline) -> float:
    return deadline.at


def _is_deployment(obj: Object) -> bool:
    return objects.group_kind(obj) == kinds.DEPLOYMENT


def _status(obj: Object, target: Target, snapshot: Snapshot, terms: GateSettings) -> Status:
    status = assess(
        obj, snapshot, directives=target.directives, rules=terms.rules, has_status=target.has_status
    )
    if status.state is State.FAILED and soak.may_be_stale(obj, target):
        return replace(status, state=State.PROGRESSING)
    if status.state is State.READY and soak.runs_old_image(obj, target):
        return Status(State.PROGRESSING, "its container has yet to be replaced")
    if status.state is State.READY and soak.is_soaked_by_pods(obj, target):
        # The pods' watch can be ahead of the controller that counts them.
        new = revisions.active_pods(obj, snapshot)
        if new and sum(map(pods.is_ready, new)) < min(len(new), rollouts.counts(obj).desired):
            return Status(State.PROGRESSING, str(rollouts.counts(obj)))
    return status


def _with_endpoints(
    service: Object,
    status: Status,
    found: list[Symptom],
    target: Target,
    snapshot: Snapshot,
    terms: GateSettings,
) -> tuple[Status, list[Symptom]]:
    empty = services.diagnose(service, terms.backends, snapshot)
    if empty is None:
        return status, found
    is_fault = target.was_served or empty.certainty is Certainty.UNCHANGED
    if not is_fault and status.state is not State.READY:
        return status, found
    if is_fault:
        empty = replace(empty, certainty=Certainty.UNCHANGED)
    return Status(State.PROGRESSING if is_fault else State.UNKNOWN, empty.summary), [empty, *found]


def _in_silence(
    obj: Object,
    status: Status,
    symptom: Symptom | None,
    target: Target,
    history: ObjectHistory,
    terms: GateSettings,
    now: float,
) -> ObjectResult:
    """An object that gives no signal, or is suspended, gets a while to show one."""
    if status.state is State.SUSPENDED and dig(target.applied, "spec", "suspend") is True:
        return ObjectResult(Outcome.PASSED, status, history, warning="it is suspended")
    since = target.began if history.silent_since is None else history.silent_since
    if history.silent_since is None and len(history.messages) > 1:
        since = now
    history = replace(history, silent_since=since)
    due = min(since + _SILENCE, verdicts.deadline(target, history).at)
    clock = f"{_SILENCE:.0f}s without a signal"
    if now < due:
        return ObjectResult(Outcome.WAITING, status, history, due=due, clock=clock)
    if terms.strict:
        clock = f"{clock}, under --strict"
        return ObjectResult(
            Outcome.FAILED, status, history, symptom or _timeout(status), clock=clock
        )
    warning = f"passed without proof that it works: {status.message or 'it shows no status'}"
    return ObjectResult(Outcome.PASSED, status, history, warning=warning)


def _as_before(
    obj: Object, status: Status, target: Target, history: ObjectHistory, now: float
) -> ObjectResult:
    """A rollback is not held to health that the old state never had."""
    is_back = status.state is State.READY or objects.group_kind(obj) not in kinds.SERVING
    if not is_back and target.before is not None:
        counts, earlier = rollouts.counts(obj), rollouts.counts(target.before)
        is_back = rollouts.is_observed(obj) and counts.available >= min(
            earlier.available, counts.desired
        )
    if is_back:
        note = (
            "" if status.state is State.READY else "it was not healthy before, and is no worse now"
        )
        return ObjectResult(Outcome.PASSED, status, history, warning=note)
    due = verdicts.deadline(target, history)
    if due.at <= now:
        return ObjectResult(Outcome.FAILED, status, history, _timeout(status), clock=due.clock)
    return ObjectResult(Outcome.WAITING, status, history, due=due.at, clock=due.clock)


def _timeout(status: Status, doing: tuple[str, ...] = ()) -> Symptom:
    return Symptom(
        Code.TIMEOUT,
        Certainty.AT_DEADLINE,
        f"it was not ready in time: {status.message}",
        (*status.evidence, *doing),
        "Nothing is seen to be wrong. If it is only slow, allow more time with --timeout.",
    )
