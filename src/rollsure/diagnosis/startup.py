"""Containers that cannot be started, or that run and never become ready."""

import re

from rollsure.cluster.snapshot import Snapshot, event_time
from rollsure.core import objects, pods
from rollsure.core.causes import Code
from rollsure.core.objects import Object, dig
from rollsure.core.pods import Container
from rollsure.diagnosis.symptom import Certainty, Symptom, said

_USUAL = ("ContainerCreating", "PodInitializing", "CrashLoopBackOff", "", None)
# Refusals that follow from the spec and the image alone, each with its fix.
_HOPELESS = {
    r"runAsNonRoot|non-root policy": "Set securityContext.runAsUser to a number other than 0, "
    "or build the image with a numeric USER.",
    r"no command specified": "Set the container's command, or give the image an ENTRYPOINT.",
    r"unable to find user|no users found": "Use a user that the image has, or a numeric one.",
}
_NO_EXECUTABLE = re.compile(
    r'exec: \\?"[^"]*".*(no such file|executable file not found|permission denied|is a directory)'
)
# Probes fail for a while in most healthy starts.
_USUAL_START = 10


def refused(container: Container, snapshot: Snapshot) -> Symptom | None:
    """The kubelet or the runtime would not create it."""
    reason, message = container.waiting.get("reason"), str(container.waiting.get("message") or "")
    if reason in _USUAL:
        return None
    summary, evidence = f"{container} cannot be started", (f"{reason}: {message}",)
    for pattern, fix in _HOPELESS.items():
        if re.search(pattern, message):
            return Symptom(Code.CANNOT_START, Certainty.AT_ONCE, summary, evidence, fix)
    attempts = [
        event
        for event in snapshot.events(container.pod, "Failed")
        if message and message in event.get("message", "")
    ]
    # These come of a busy node or API server, not of the release.
    is_passing = re.search(r"deadline exceeded|timed out|is reserved|failed to sync", message)
    return Symptom(
        Code.CANNOT_START,
        Certainty.AT_DEADLINE if is_passing else Certainty.THIRD_FAILURE,
        summary,
        evidence,
        "Correct what the message names in the container's spec.",
        at=max(map(event_time, attempts), default=None),
        failures=sum(event.get("count") or 1 for event in attempts),
    )


def failed_start(container: Container, snapshot: Snapshot) -> Symptom | None:
    """It was created, but its process or its postStart hook failed."""
    ended = container.last_exit
    hooks = said(_events_of(container, snapshot, "FailedPostStartHook"), most=1)
    if hooks or container.waiting.get("reason") == "PostStartHookError":
        return Symptom(
            Code.CANNOT_START,
            Certainty.THIRD_FAILURE,
            f"the postStart hook of {container} fails",
            fix="Correct lifecycle.postStart, or remove it.",
            output=hooks or (str(container.waiting.get("message")),),
            log_of=container.name,
        )
    if ended.get("reason") not in ("StartError", "ContainerCannotRun"):
        return None
    message = str(ended.get("message") or "")
    is_missing = bool(_NO_EXECUTABLE.search(message))
    # A volume may yet be given the file.
    mounts = [item.get("mountPath", "") for item in container.spec.get("volumeMounts") or ()]
    could_appear = any(not path.startswith("/var/run/secrets/") for path in mounts)
    return Symptom(
        Code.CANNOT_START,
        Certainty.AT_ONCE if is_missing and not could_appear else Certainty.THIRD_FAILURE,
        f"{container} cannot run its command" if is_missing else f"{container} cannot be started",
        (message,),
        "Check the command against what the image holds."
        if is_missing
        else "Correct what the message names in the container's spec.",
    )


def no_sandbox(pod: Object, snapshot: Snapshot) -> Symptom | None:
    failures = said(snapshot.events(pod, "FailedCreatePodSandBox", "NetworkNotReady"), most=1)
    if not failures or objects.is_true(pod, "PodReadyToStartContainers") or pods.has_run(pod):
        return None
    fix = "Check the node's network plugin and free addresses, and the pod's runtimeClassName."
    summary = "the node cannot set up the pod"
    return Symptom(Code.CANNOT_START, Certainty.AT_DEADLINE, summary, failures, fix)


def unready(container: Container, snapshot: Snapshot) -> Symptom | None:
    if not container.is_running or container.status.get("ready"):
        return None
    is_starting = container.status.get("started") is False and "startupProbe" in container.spec
    name = "startup" if is_starting else "readiness"
    probe = container.spec.get(f"{name}Probe")
    if not probe:
        return _unfinished(container) if container.is_init and container.is_meant_to_exit else None
    delay = pods.probe_allowance(probe) if is_starting else probe.get("initialDelaySeconds") or 0
    return Symptom(
        Code.READINESS_FAILING,
        Certainty.AT_DEADLINE,
        f"{container} runs but does not pass its {name} probe",
        (f"the probe: {_describe(probe)}",),
        "Check that the probe's path and port are what the program serves, and what the "
        "program waits for.",
        output=probe_failures(container, snapshot, name),
        log_of=container.name,
        usual_until=container.started + delay + _USUAL_START,
    )


def _unfinished(container: Container) -> Symptom:
    return Symptom(
        Code.TIMEOUT,
        Certainty.AT_DEADLINE,
        f"{container} has not finished",
        fix="Its log should say what it waits for.",
        log_of=container.name,
        usual_until=container.started + 3 * _USUAL_START,
    )


def closed_gates(pod: Object) -> Symptom | None:
    gates = [gate.get("conditionType") for gate in dig(pod, "spec", "readinessGates", default=())]
    closed = [gate for gate in gates if not objects.is_true(pod, gate)]
    if not closed or not objects.is_true(pod, "ContainersReady"):
        return None
    return Symptom(
        Code.READINESS_FAILING,
        Certainty.AT_DEADLINE,
        f"the readiness gate {closed[0]} is not open",
        said(objects.condition(pod, gate) for gate in closed),
        "Check the controller that sets that condition, often a load balancer's.",
        usual_until=objects.created(pod) + 3 * _USUAL_START,
    )


def probe_failures(container: Container, snapshot: Snapshot, name: str) -> tuple[str, ...]:
    events = _events_of(container, snapshot, "Unhealthy")
    return said(event for event in events if f"{name} probe" in event.get("message", "").lower())


def _events_of(container: Container, snapshot: Snapshot, reason: str) -> list[Object]:
    return [
        event
        for event in snapshot.events(container.pod, reason)
        if dig(event, "involvedObject", "fieldPath", default="").endswith(f"{{{container.name}}}")
    ]


def _describe(probe: Object) -> str:
    if http := probe.get("httpGet"):
        return f"GET {http.get('path', '/')} on port {http.get('port')}"
    if command := dig(probe, "exec", "command"):
        return " ".join(command)
    return f"port {dig(probe, 'tcpSocket', 'port') or dig(probe, 'grpc', 'port')}"
