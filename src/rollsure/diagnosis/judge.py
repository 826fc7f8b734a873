"""The gate's decision for one object: passed, failed, superseded or still waiting."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods
from rollsure.core.causes import Code
from rollsure.core.objects import Object, dig
from rollsure.diagnosis import deadlines, diagnose, services, soak
from rollsure.diagnosis.containers import MAY_BE_MEMORY
from rollsure.diagnosis.symptom import Certainty, Symptom
from rollsure.diagnosis.target import GateSettings, ObjectHistory, ObjectResult, Outcome, Target
from rollsure.readiness import revisions, rollouts
from rollsure.readiness.assess import assess
from rollsure.readiness.status import State, Status

_SIGNAL_TIMEOUT = 15.0
_PULL_ERRORS = (Code.IMAGE_NOT_FOUND, Code.IMAGE_PULL_DENIED)


def judge(
    target: Target,
    history: ObjectHistory,
    snapshot: Snapshot,
    terms: GateSettings,
    now: float,
    find_grace: Callable[[], Mapping[Code, str]] = dict,
) -> ObjectResult:
    """Judges one object now. The result holds the history to pass to the next call.

    `find_grace` gives the causes that get grace, because another object may soon fix them.
    """
    obj = snapshot.last_seen(target.ref) or target.applied
    status = _status(obj, target, snapshot, terms)
    if reason := _changed_by_others(obj, status, target, snapshot):
        return ObjectResult(Outcome.SUPERSEDED, Status(State.UNKNOWN, reason), history)
    if target.was_unhealthy:
        return _judge_unhealthy_rollback(obj, status, target, history, now)
    found = diagnose.symptoms(obj, status, snapshot, now)
    if not target.directives.wait_for and services.needs(obj, terms.backends):
        status, found = _with_endpoints(obj, status, found, target, snapshot, terms)
    grace = find_grace() if any(item.code in deadlines.MAY_GET_GRACE for item in found) else {}
    found = [_with_history(symptom, history, grace) for symptom in found]
    if soak.soak_seconds(target, terms):
        history = soak.with_lag(history, obj, target, snapshot, now)
    history = _next_history(history, obj, status, found, snapshot, now, grace)

    patience = {**terms.patience, **target.directives.patience}
    symptom_deadlines = [
        (due, symptom)
        for symptom in found
        if (due := deadlines.fails_at(symptom, target, history, patience))
    ]
    for due, symptom in symptom_deadlines:
        if due.at <= now:
            return ObjectResult(Outcome.FAILED, status, history, symptom, clock=due.clock)
    if status.state is State.READY:
        return soak.soaked(obj, status, target, history, snapshot, terms, now)
    shown = next((symptom for symptom in found if not symptom.is_recovered), None)
    is_added_to = soak.only_added_pods_are_unready(obj, history, snapshot)
    is_usual = shown is None or (is_added_to and shown.usual_until > now)
    if history.has_passed and is_usual and status.state is State.PROGRESSING:
        # It was scaled after it passed, and the added pods show no fault.
        return ObjectResult(Outcome.PASSED, status, history)
    if history.has_passed or (is_added_to and history.ready_since is not None):
        history = deadlines.grant_grace(history, now)
    history = replace(history, has_passed=False, ready_since=None)
    is_deployment = objects.group_kind(obj) == kinds.DEPLOYMENT
    if status.state in (State.UNKNOWN, State.SUSPENDED) and not is_deployment:
        return _without_signal(status, shown, target, history, terms, now)

    revision = revisions.newest(obj, snapshot) if is_deployment else None
    end = deadlines.exceeded_progress_deadline(obj, target, revision, has_symptom=bool(shown))
    candidates = [end or deadlines.deadline(target, history), *(d for d, _ in symptom_deadlines)]
    due = min(candidates, key=lambda deadline: deadline.at)
    if due.at <= now:
        symptom = next(iter(found), None) or _timeout(status, diagnose.pod_activity(obj, snapshot))
        return ObjectResult(Outcome.FAILED, status, history, symptom, clock=due.clock)
    return ObjectResult(Outcome.WAITING, status, history, shown, due.at, due.clock)


def _status(obj: Object, target: Target, snapshot: Snapshot, settings: GateSettings) -> Status:
    status = assess(
        obj,
        snapshot,
        directives=target.directives,
        rules=settings.rules,
        has_status=target.has_status,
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
    settings: GateSettings,
) -> tuple[Status, list[Symptom]]:
    empty = services.diagnose(service, settings.backends, snapshot)
    if empty is None:
        return status, found
    is_fault = target.was_served or empty.certainty is Certainty.UNCHANGED
    if not is_fault and status.state is not State.READY:
        return status, found
    if is_fault:
        empty = replace(empty, certainty=Certainty.UNCHANGED)
    return Status(State.PROGRESSING if is_fault else State.UNKNOWN, empty.summary), [empty, *found]


def _without_signal(
    status: Status,
    symptom: Symptom | None,
    target: Target,
    history: ObjectHistory,
    settings: GateSettings,
    now: float,
) -> ObjectResult:
    """Judges an object that is suspended or gives no signal. It gets a short time to give one."""
    if status.state is State.SUSPENDED and dig(target.applied, "spec", "suspend") is True:
        return ObjectResult(Outcome.PASSED, status, history, warning="it is suspended")
    since = history.silent_since
    if since is None:
        since = now if len(history.messages) > 1 else target.began
    history = replace(history, silent_since=since)
    due = min(since + _SIGNAL_TIMEOUT, deadlines.deadline(target, history).at)
    timeout = f"{_SIGNAL_TIMEOUT:.0f}s without a signal"
    if now < due:
        return ObjectResult(Outcome.WAITING, status, history, due=due, clock=timeout)
    if settings.strict:
        cause = symptom or _timeout(status)
        timeout = f"{timeout}, under --strict"
        return ObjectResult(Outcome.FAILED, status, history, cause, clock=timeout)
    warning = f"passed without proof that it works: {status.message or 'it shows no status'}"
    return ObjectResult(Outcome.PASSED, status, history, warning=warning)


def _judge_unhealthy_rollback(
    obj: Object, status: Status, target: Target, history: ObjectHistory, now: float
) -> ObjectResult:
    """Judges a rollback to an unhealthy state. It needs only to be as healthy as that was."""
    if status.state is State.READY:
        return ObjectResult(Outcome.PASSED, status, history)
    is_back = objects.group_kind(obj) not in kinds.SERVING
    if not is_back and target.before is not None:
        counts, earlier = rollouts.counts(obj), rollouts.counts(target.before)
        enough = min(earlier.available, counts.desired)
        is_back = rollouts.is_observed(obj) and counts.available >= enough
    if is_back:
        note = "it was not healthy before, and is no worse now"
        return ObjectResult(Outcome.PASSED, status, history, warning=note)
    due = deadlines.deadline(target, history)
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


def _with_history(symptom: Symptom, history: ObjectHistory, grace: Mapping[Code, str]) -> Symptom:
    """The symptom, with its grace and with the details that only an earlier look saw."""
    # An older kubelet's back-off message does not repeat the error that it backs off from.
    is_bare = symptom.code is Code.IMAGE_PULL_FAILING and symptom.evidence[0].count('"') == 2
    if is_bare and history.pull_error and symptom.evidence[0].startswith("Back-off"):
        symptom = history.pull_error
    # The runtime can miss the kernel's notice on a short run; then only the signal is left.
    earlier = history.out_of_memory
    if earlier and any(line.startswith(MAY_BE_MEMORY) for line in symptom.evidence):
        symptom = replace(symptom, code=earlier.code, summary=earlier.summary, fix=earlier.fix)
    return replace(symptom, grace=grace[symptom.code]) if symptom.code in grace else symptom


def _next_history(
    history: ObjectHistory,
    obj: Object,
    status: Status,
    found: list[Symptom],
    snapshot: Snapshot,
    now: float,
    grace: Mapping[Code, str],
) -> ObjectHistory:
    is_new = status.message not in history.messages
    is_working = objects.group_kind(obj) in (kinds.JOB, kinds.POD) and any(
        item.is_running and item.is_meant_to_exit
        for pod in revisions.new_pods(obj, snapshot)
        for item in pods.containers(pod)
    )
    # Each pod that is admitted restarts the wait for a refusal.
    restarted = (Code.QUOTA_EXCEEDED, Code.PODS_REJECTED) if is_new else ()
    first_seen = {
        symptom.code: now
        if symptom.grace or symptom.code in restarted
        else history.first_seen.get(symptom.code, now)
        for symptom in found
    }
    return replace(
        history,
        progressed_at=now if is_new or is_working else history.progressed_at,
        messages=history.messages | {status.message} if is_new else history.messages,
        first_seen=first_seen,
        had_grace_at={**history.had_grace_at, **dict.fromkeys(grace, now)},
        pull_error=next((symptom for symptom in found if symptom.code in _PULL_ERRORS), None),
        out_of_memory=next(
            (s for s in found if s.code is Code.OUT_OF_MEMORY), history.out_of_memory
        ),
    )


def _changed_by_others(obj: Object, status: Status, target: Target, snapshot: Snapshot) -> str:
    """How someone else changed the object since it was applied, or "" if nobody did."""
    kind, applied = objects.group_kind(obj), target.applied
    has_ended = kind in (kinds.JOB, kinds.POD) and status.state in (State.READY, State.FAILED)
    is_replaced = objects.uid(obj) != objects.uid(applied)
    is_gone = is_replaced or snapshot.get(target.ref) is None
    if is_gone or (objects.is_terminating(obj) and not objects.is_terminating(applied)):
        return "" if has_ended and not is_replaced else "someone deleted it"
    if kind in kinds.SERVING and revisions.template(obj) != revisions.template(applied):
        return "someone changed its pod template"
    is_newly_paused = dig(obj, "spec", "paused") and not dig(applied, "spec", "paused")
    is_held = is_newly_paused and kind == kinds.DEPLOYMENT and status.state is State.SUSPENDED
    return "someone paused it" if is_held else ""
