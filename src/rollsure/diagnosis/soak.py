"""Whether an object that looks ready has been so for long enough to be believed."""

from dataclasses import replace

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods
from rollsure.core.objects import Object, dig
from rollsure.diagnosis.target import GateSettings, ObjectHistory, ObjectResult, Outcome, Target
from rollsure.readiness import revisions, rollouts, soak
from rollsure.readiness.custom.assess import has_generation_marker
from rollsure.readiness.status import Status

# The gate looks every five seconds, unless it is out of contact or busy with something else.
_ATTENTIVE = 8.0


def soaked(
    obj: Object,
    status: Status,
    target: Target,
    history: ObjectHistory,
    snapshot: Snapshot,
    terms: GateSettings,
    now: float,
) -> ObjectResult:
    is_serving_pod = objects.group_kind(obj) == kinds.POD and not pods.is_finished(obj)
    new = revisions.active_pods(obj, snapshot)
    if is_soaked_by_pods(obj, target):
        # Pods that cannot be read are soaked by the workload's counts alone.
        is_due = bool(new) or (rollouts.counts(obj).updated > 0 and target.changed_at is not None)
    else:
        is_due = (is_serving_pod and not target.directives.wait_for) or may_be_stale(obj, target)
    history = replace(history, ready_pods=frozenset(map(objects.uid, new)))
    restarts, seconds = soak.restarts(new), soak_seconds(target, terms)
    if not seconds or not is_due or (history.has_passed and restarts <= history.restarts):
        history = replace(history, has_passed=True, restarts=restarts)
        return ObjectResult(Outcome.PASSED, status, history, warning=status.note)

    since = history.ready_since
    if since is None or restarts > history.restarts:
        since = now - dig(obj, "spec", "minReadySeconds", default=0)
        # Only pods that were ready before the first look are taken at their own word.
        if new and len(history.messages) == 1 and history.ready_since is None:
            since = min(now, soak.ready_since(new))
    until = max(since + seconds, soak.in_doubt_until(new, snapshot))
    if (tried := soak.untried_until(new)) > max(until, now):
        until, status = tried, replace(status, message=f"{status.message}, liveness probe untried")
    until += history.lag
    if history.lag and until > now:
        status = replace(status, message=f"{status.message}, reported {history.lag:.0f}s late")
    history = replace(history, ready_since=since, restarts=restarts, has_passed=until <= now)
    if history.has_passed:
        return ObjectResult(Outcome.PASSED, status, history, warning=status.note)
    return ObjectResult(Outcome.SOAKING, status, history, due=until, clock="soak")


def with_lag(
    history: ObjectHistory, obj: Object, target: Target, snapshot: Snapshot, now: float
) -> ObjectHistory:
    """Notes how late the pods' status comes: a starved kubelet's runs far behind its containers."""
    ready = filter(pods.is_ready, revisions.active_pods(obj, snapshot))
    found = {(objects.uid(pod), soak.ready_since([pod])) for pod in ready} - history.reported
    # The pods of a revision that is taken up again are no news.
    news = (at for _, at in found if at > target.began)
    # After a gap, all that is known is that the news had not come by the last look.
    came = now if now - history.looked_at <= _ATTENTIVE else history.looked_at
    lag = max(history.lag, soak.lag(news, came))
    return replace(history, looked_at=now, reported=history.reported | found, lag=lag)


def soak_seconds(target: Target, terms: GateSettings) -> float:
    return terms.soak if target.soak is None else target.soak


def only_newcomers_lag(obj: Object, history: ObjectHistory, snapshot: Snapshot) -> bool:
    """It was ready, and no pod of that time has turned unready: it was scaled, or lost a pod."""
    return bool(history.ready_pods) and all(
        pods.is_ready(pod)
        for pod in revisions.new_pods(obj, snapshot)
        if objects.uid(pod) in history.ready_pods
    )


def runs_old_image(obj: Object, target: Target) -> bool:
    """A bare pod's image changes in place, and at first its status is the old container's."""
    if objects.group_kind(obj) != kinds.POD or target.before is None or pods.is_finished(obj):
        return False
    earlier = {item.name: item for item in pods.containers(target.before) if item.is_running}
    return any(
        (old := earlier.get(item.name))
        and old.spec.get("image") != item.spec.get("image")
        and old.restarts == item.restarts
        for item in pods.containers(obj)
    ) and objects.uid(obj) == objects.uid(target.before)


def is_soaked_by_pods(obj: Object, target: Target) -> bool:
    return objects.group_kind(obj) in kinds.SERVING and not target.directives.wait_for


def may_be_stale(obj: Object, target: Target) -> bool:
    """A changed custom resource whose status has not moved, and does not say what it describes."""
    return (
        kinds.is_custom(objects.group_kind(obj))
        and target.before is not None
        and dig(target.before, "metadata", "generation") != dig(obj, "metadata", "generation")
        and bool(obj.get("status"))
        and obj.get("status") == target.before.get("status")
        and not has_generation_marker(obj)
    )
