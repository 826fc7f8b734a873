"""The commands to run next for an object in trouble, the likeliest cure first."""

import shlex

from rollsure.changes import fields, ownership, stuck_pods
from rollsure.core import kinds, objects, pods
from rollsure.core.causes import Code
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis import owners
from rollsure.diagnosis.symptom import Symptom
from rollsure.diagnosis.triage import Health, Scene, Triage
from rollsure.readiness import revisions

# A revision that has served for longer is not the first suspect.
_SUSPECT_FOR = 3600


def commands(obj: Object, found: Triage, scene: Scene) -> tuple[str, ...]:
    kind, symptom = objects.group_kind(obj), found.symptom
    if kind == kinds.DEPLOYMENT and found.health is Health.PAUSED:
        return (_on(obj, "rollsure", "resume"),)
    if found.health is Health.ROLLING_OUT:
        return (_on(obj, "rollsure", "status" if kind in kinds.ROLLING else "wait"),)
    if symptom is None:
        return ()
    if pod := stuck_pods.pod_in_the_way(obj, scene.snapshot, lambda pod: pod is symptom.pod):
        return (_on(pod, "kubectl", "delete"),)
    way_back = _way_back(obj, found, scene) if kind in kinds.ROLLING else ""
    return tuple(filter(None, (way_back, _closer_look(obj, symptom))))


def _way_back(obj: Object, found: Triage, scene: Scene) -> str:
    snapshot, newest = scene.snapshot, revisions.newest(obj, scene.snapshot)
    target = revisions.previous(obj, snapshot)
    if target is None:
        return ""
    age = scene.moment.now - objects.created(newest or obj)
    # Going back frees no quota, and brings no node back.
    is_own_doing = found.symptom is not None and bool(found.symptom.log_of)
    if found.health is Health.DEGRADED and (age > _SUSPECT_FOR or not is_own_doing):
        return ""
    namespace, notes = objects.namespace(obj), objects.annotations(obj)
    # The release's way back would also drop the hotfixes that came before this one.
    is_hotfix = fields.is_template_edited(obj, objects.created(newest or obj) - 1)
    if not is_hotfix and (release := objects.labels(obj).get(ownership.LABEL)):
        home = notes.get(ownership.HOME, namespace)
        return _line(home, "rollsure", "rollback", "--release", release)
    if release := notes.get("meta.helm.sh/release-name"):
        home = notes.get("meta.helm.sh/release-namespace", namespace)
        return _line(home, "helm", "rollback", release)
    if objects.controller_uid(obj):
        return ""  # its operator would put the template back
    # The revision before may have failed too; one that still serves has not.
    for revision in revisions.of(obj, snapshot):
        own = owners.pods_of(revision, obj, snapshot)
        if revision is not newest and any(map(pods.is_ready, own)):
            target = revision
    undo = _on(obj, "rollsure", "undo", f"--to-revision={revisions.number(target)}", "--wait")
    return f"{_on(obj, 'rollsure', 'resume')} && {undo}" if dig(obj, "spec", "paused") else undo


def _closer_look(obj: Object, symptom: Symptom) -> str:
    namespace, pod = objects.namespace(obj), symptom.pod
    if symptom.code is Code.QUOTA_EXCEEDED:
        return _line(namespace, "kubectl", "describe", "resourcequota")
    if symptom.code is Code.NO_ENDPOINTS:
        return _line(namespace, "kubectl", "get", "pods", "--show-labels")
    for container in pods.containers(pod) if pod else ():
        if container.name == symptom.log_of:
            has_ended = dig(container.status, "state", "terminated")
            previous = ["--previous"] if container.last_exit and not has_ended else []
            return _on(container.pod, "kubectl", "logs", "-c", container.name, *previous)
    return _on(pod or obj, "kubectl", "describe")


def _on(obj: Object, program: str, verb: str, *flags: str) -> str:
    ref = Ref.of(obj)
    group = f".{ref.group}" if kinds.is_custom(ref.group_kind) else ""
    return _line(ref.namespace, program, verb, f"{ref.kind.lower()}{group}/{ref.name}", *flags)


def _line(namespace: str, *words: str) -> str:
    return shlex.join([*words, *(("-n", namespace) if namespace else ())])
