"""One look at one object: passed, failed, or not yet."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods, workloads
from rollsure.core.causes import Code
from rollsure.core.objects import Object, dig
from rollsure.diagnosis import diagnose, services, verdicts
from rollsure.diagnosis.dependencies import EXCUSABLE
from rollsure.diagnosis.symptom import Certainty, Symptom
from rollsure.diagnosis.target import Deadline, History, Judgement, Outcome, Target, Terms
from rollsure.readiness import revisions, rollouts, soak
from rollsure.readiness.assess import assess
from rollsure.readiness.custom.assess import has_generation_marker
from rollsure.readiness.status import State, Status

_SILENCE = 15.0
_PULL_ERRORS = (Code.IMAGE_NOT_FOUND, Code.IMAGE_PULL_DENIED)


def judge(
    target: Target,
    history: History,
    snapshot: Snapshot,
    terms: Terms,
    now: float,
    find_excuses: Callable[[], Mapping[Code, str]] = dict,
) -> Judgement:
    """`find_excuses` says which causes something else in the release may be about to cure."""
    obj = snapshot.last_seen(target.ref) or target.applied
    status = _status(obj, target, snapshot, terms)
    if reason := _superseded(obj, status, target, snapshot):
        return Judgement(Outcome.SUPERSEDED, Status(State.UNKNOWN, reason), history)
    if target.was_unhealthy:
        return _as_before(obj, status, target, history, now)
    found = diagnose.symptoms(obj, status, snapshot, now)
    if not target.directives.wait_for and services.needs(obj, terms.backends):
        status, found = _with_endpoints(obj, status, found, target, snapshot, terms)
    excuses = find_excuses() if any(item.code in EXCUSABLE for item in found) else {}
    found = [_recall(symptom, history, excuses) for symptom in found]
    history = _remember(history, obj, status, found, snapshot, now, excuses)

    patience = {**terms.patience, **target.directives.patience}
    clocks = [
        (due, symptom)
        for symptom in found
        if (due := verdicts.fails_at(symptom, target, history, patience))
    ]
    for due, symptom in clocks:
        if due.at <= now:
            return Judgement(Outcome.FAILED, status, history, symptom, clock=due.clock)
    if status.state is State.READY:
        return _soaked(obj, status, target, history, snapshot, terms, now)
    shown = next((symptom for symptom in found if not symptom.is_recovered), None)
    if history.has_passed and shown is None and status.state is State.PROGRESSING:
        # Scaled since: its revision is proven, and the new pods show no fault.
        return Judgement(Outcome.PASSED, status, history)
    history = replace(history, has_passed=False, ready_since=None)
    if status.state in (State.UNKNOWN, State.SUSPENDED) and not _is_deployment(obj):
        return _in_silence(obj, status, shown, target, history, terms, now)

    revision = revisions.newest(obj, snapshot) if _is_deployment(obj) else None
    end = verdicts.exceeded_progress_deadline(obj, target, revision, has_symptom=bool(shown))
    due = min([end or verdicts.deadline(target, history), *(d for d, _ in clocks)], key=_at)
    if due.at <= now:
        symptom = next(iter(found), None) or _timeout(status, diagnose.last_words(obj, snapshot))
        return Judgement(Outcome.FAILED, status, history, symptom, clock=due.clock)
    return Judgement(Outcome.WAITING, status, history, shown, due.at, due.clock)


def _at(deadline: Deadline) -> float:
    return deadline.at


def _is_deployment(obj: Object) -> bool:
    return objects.group_kind(obj) == kinds.DEPLOYMENT


def _status(obj: Object, target: Target, snapshot: Snapshot, terms: Terms) -> Status:
    status = assess(
        obj, snapshot, directives=target.directives, rules=terms.rules, has_status=target.has_status
    )
    if status.state is State.FAILED and _may_be_stale(obj, target):
        return replace(status, state=State.PROGRESSING)
    if status.state is State.READY and _is_soaked_by_pods(obj, target):
        # The pods' watch can be ahead of the controller that counts them.
        new = [pod for pod in revisions.new_pods(obj, snapshot) if not pods.is_finished(pod)]
        if new and sum(map(pods.is_ready, new)) < min(len(new), rollouts.counts(obj).desired):
            return Status(State.PROGRESSING, str(rollouts.counts(obj)))
    return status


def _may_be_stale(obj: Object, target: Target) -> bool:
    """A changed custom resource whose status has not moved, and does not say what it describes."""
    return (
        kinds.is_custom(objects.group_kind(obj))
        and target.before is not None
        and dig(target.before, "metadata", "generation") != dig(obj, "metadata", "generation")
        and bool(obj.get("status"))
        and obj.get("status") == target.before.get("status")
        and not has_generation_marker(obj)
    )


def _is_soaked_by_pods(obj: Object, target: Target) -> bool:
    return objects.group_kind(obj) in kinds.SERVING and not target.directives.wait_for


def _superseded(obj: Object, status: Status, target: Target, snapshot: Snapshot) -> str:
    kind, applied = objects.group_kind(obj), target.applied
    has_ended = kind in (kinds.JOB, kinds.POD) and status.state in (State.READY, State.FAILED)
    is_gone = snapshot.get(target.ref) is None or objects.uid(obj) != objects.uid(applied)
    if is_gone or (objects.is_terminating(obj) and not objects.is_terminating(applied)):
        return (
            "" if has_ended and objects.uid(obj) == objects.uid(applied) else "someone deleted it"
        )
    if kind in kinds.SERVING and revisions.template(obj) != revisions.template(applied):
        return "someone changed its pod template"
    is_newly_paused = dig(obj, "spec", "paused") and not dig(applied, "spec", "paused")
    is_held = is_newly_paused and kind == kinds.DEPLOYMENT and status.state is State.SUSPENDED
    return "someone paused it" if is_held else ""


def _with_endpoints(
    service: Object,
    status: Status,
    found: list[Symptom],
    target: Target,
    snapshot: Snapshot,
    terms: Terms,
) -> tuple[Status, list[Symptom]]:
    empty = services.diagnose(service, terms.backends, snapshot)
    if empty is None:
        return status, found
    # Pods for a new Service may come from elsewhere, later: that is no proof of a fault.
    is_fault = target.was_served or "port named" in empty.summary
    if not is_fault and status.state is not State.READY:
        return status, found
    if not is_fault:
        empty = replace(empty, certainty=Certainty.AT_DEADLINE)
    return Status(State.PROGRESSING if is_fault else State.UNKNOWN, empty.summary), [empty, *found]


def _recall(symptom: Symptom, history: History, excuses: Mapping[Code, str]) -> Symptom:
    # An older kubelet's back-off message does not repeat the error that it backs off from.
    is_bare = symptom.code is Code.IMAGE_PULL_FAILING and symptom.evidence[0].count('"') == 2
    if is_bare and history.pull_error and symptom.evidence[0].startswith("Back-off"):
        symptom = history.pull_error
    return replace(symptom, hope=excuses[symptom.code]) if symptom.code in excuses else symptom


def _remember(
    history: History,
    obj: Object,
    status: Status,
    found: list[Symptom],
    snapshot: Snapshot,
    now: float,
    excuses: Mapping[Code, str],
) -> History:
    is_new = status.message not in history.messages
    is_working = objects.group_kind(obj) in (kinds.JOB, kinds.POD) and any(
        item.is_running and item.is_meant_to_exit
        for pod in revisions.new_pods(obj, snapshot)
        for item in pods.containers(pod)
    )
    # Each pod that gets through starts a refusal's clock again.
    restarted = (Code.QUOTA_EXCEEDED, Code.PODS_REJECTED) if is_new else ()
    first_seen = {
        symptom.code: now
        if symptom.hope or symptom.code in restarted
        else history.first_seen.get(symptom.code, now)
        for symptom in found
    }
    return replace(
        history,
        progressed_at=now if is_new or is_working else history.progressed_at,
        messages=history.messages | {status.message} if is_new else history.messages,
        first_seen=first_seen,
        excused_at={**history.excused_at, **dict.fromkeys(excuses, now)},
        pull_error=next((symptom for symptom in found if symptom.code in _PULL_ERRORS), None),
    )


def _soaked(
    obj: Object,
    status: Status,
    target: Target,
    history: History,
    snapshot: Snapshot,
    terms: Terms,
    now: float,
) -> Judgement:
    is_serving_pod = objects.group_kind(obj) == kinds.POD and not pods.is_finished(obj)
    new = revisions.new_pods(obj, snapshot) if workloads.template(obj) else []
    new = [pod for pod in new if not pods.is_finished(pod)]
    if _is_soaked_by_pods(obj, target):
        # Pods that cannot be read are soaked by the workload's counts alone.
        is_due = bool(new) or (rollouts.counts(obj).updated > 0 and target.changed_at is not None)
    else:
        is_due = (is_serving_pod and not target.directives.wait_for) or _may_be_stale(obj, target)
    restarts, seconds = soak.restarts(new), terms.soak if target.soak is None else target.soak
    if not seconds or not is_due or (history.has_passed and restarts <= history.restarts):
        history = replace(history, has_passed=True, restarts=restarts)
        return Judgement(Outcome.PASSED, status, history, warning=status.note)

    since = history.ready_since
    if since is None or restarts > history.restarts:
        since = now - dig(obj, "spec", "minReadySeconds", default=0)
        # Only pods that were ready before the first look are taken at their own word.
        if new and len(history.messages) == 1 and history.ready_since is None:
            since = min(now, soak.ready_since(new))
    until = max(since + seconds, soak.in_doubt_until(new, snapshot))
    history = replace(history, ready_since=since, restarts=restarts, has_passed=until <= now)
    if history.has_passed:
        return Judgement(Outcome.PASSED, status, history, warning=status.note)
    return Judgement(Outcome.SOAKING, status, history, due=until, clock="soak")


def _in_silence(
    obj: Object,
    status: Status,
    symptom: Symptom | None,
    target: Target,
    history: History,
    terms: Terms,
    now: float,
) -> Judgement:
    """An object that gives no signal, or is suspended, gets a while to show one."""
    if status.state is State.SUSPENDED and dig(target.applied, "spec", "suspend") is True:
        return Judgement(Outcome.PASSED, status, history, warning="it is suspended")
    since = target.began if history.silent_since is None else history.silent_since
    if history.silent_since is None and len(history.messages) > 1:
        since = now
    history = replace(history, silent_since=since)
    due = min(since + _SILENCE, verdicts.deadline(target, history).at)
    clock = f"{_SILENCE:.0f}s without a signal"
    if now < due:
        return Judgement(Outcome.WAITING, status, history, due=due, clock=clock)
    if terms.strict:
        clock = f"{clock}, under --strict"
        return Judgement(Outcome.FAILED, status, history, symptom or _timeout(status), clock=clock)
    warning = f"passed without proof that it works: {status.message or 'it shows no status'}"
    return Judgement(Outcome.PASSED, status, history, warning=warning)


def _as_before(
    obj: Object, status: Status, target: Target, history: History, now: float
) -> Judgement:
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
        return Judgement(Outcome.PASSED, status, history, warning=note)
    due = verdicts.deadline(target, history)
    if due.at <= now:
        return Judgement(Outcome.FAILED, status, history, _timeout(status), clock=due.clock)
    return Judgement(Outcome.WAITING, status, history, due=due.at, clock=due.clock)


def _timeout(status: Status, doing: tuple[str, ...] = ()) -> Symptom:
    return Symptom(
        Code.TIMEOUT,
        Certainty.AT_DEADLINE,
        f"it was not ready in time: {status.message}",
        (*status.evidence, *doing),
        "Nothing is seen to be wrong. If it is only slow, allow more time with --timeout.",
    )
