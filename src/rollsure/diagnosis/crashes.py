"""Containers that started and ended: by themselves, for memory, or at a probe's word."""

import re
from dataclasses import replace

from rollsure.cluster.snapshot import Snapshot, event_time
from rollsure.core import pods, words
from rollsure.core.causes import Code
from rollsure.core.objects import dig
from rollsure.core.pods import Container
from rollsure.diagnosis import startup
from rollsure.diagnosis.symptom import Certainty, Symptom, said

# The kubelet, too, forgets a container's failures once it has run this long.
_FORGIVEN_AFTER = 600
MAY_BE_MEMORY = "it may have been killed at its memory limit of"
_KILLED, _TERMINATED = 137, 143
_EXIT_CODES = {
    0: "it ended without an error, but a container here must keep running",
    126: "the command is not executable",
    127: "the command was not found",
    134: "SIGABRT",
    _KILLED: "SIGKILL",
    139: "SIGSEGV",
    _TERMINATED: "SIGTERM",
}


def diagnose(container: Container, snapshot: Snapshot, now: float) -> Symptom | None:
    ended = container.last_exit
    if not ended or (container.is_meant_to_exit and ended.get("exitCode") == 0):
        return None
    if container.is_running and now - container.started > _FORGIVEN_AFTER:
        return None
    # A finished pod's sidecars are stopped by the kubelet.
    if container.is_init and not container.is_meant_to_exit and pods.is_finished(container.pod):
        return None
    failures = container.restarts + (0 if container.is_running else 1)
    if container.last_run > _FORGIVEN_AFTER:
        failures = 1
    found = (
        _out_of_memory(container)
        or startup.failed_start(container, snapshot)
        or _killed_by_probe(container, snapshot)
        or _crash(container)
    )
    has_outlived = now - container.started > 1.5 * container.last_run + 10
    code = ended.get("exitCode")
    meaning = f" ({_EXIT_CODES[code]})" if code in _EXIT_CODES else ""
    facts = f"exit code {code}{meaning} after {container.last_run:.0f}s"
    return replace(
        found,
        evidence=(*found.evidence, f"{facts}, {words.count(failures, 'failure')} so far"),
        # A run is doomed by what it read when it began.
        at=(container.last_ended - container.last_run) or None,
        failures=failures,
        is_down=not container.is_running,
        is_recovered=container.is_running and bool(container.status.get("ready") or has_outlived),
    )


def _memory_limit(container: Container) -> str:
    own = dig(container.spec, "resources", "limits", "memory")
    return str(own or dig(container.pod, "spec", "resources", "limits", "memory", default=""))


def _out_of_memory(container: Container) -> Symptom | None:
    ended, limit = container.last_exit, _memory_limit(container)
    is_start_starved = ended.get("reason") == "StartError" and re.search(
        r"OOM-killed|memory limit|cannot allocate memory", ended.get("message") or ""
    )
    if ended.get("reason") != "OOMKilled" and not is_start_starved:
        return None
    return Symptom(
        Code.OUT_OF_MEMORY,
        Certainty.THIRD_FAILURE,
        f"{container} was killed at its memory limit of {limit}"
        if limit
        else f"{container} was killed when its node ran out of memory",
        (f"reason {ended.get('reason')}",),
        "Raise resources.limits.memory, or find what now uses more."
        if limit
        else "Set resources.requests.memory to what it needs, so that it gets a node with room.",
        log_of=container.name,
    )


def _probes_that_can_kill(container: Container) -> list[str]:
    """Those that had time to fail for good during the last run."""
    return [
        name
        for name in ("startup", "liveness")
        if (probe := container.spec.get(f"{name}Probe"))
        and container.last_run + 1
        >= pods.probe_allowance(probe) - (probe.get("periodSeconds") or 10)
    ]


def _killed_by_probe(container: Container, snapshot: Snapshot) -> Symptom | None:
    able = _probes_that_can_kill(container)
    began = container.last_ended - container.last_run - 1
    killings = said(
        event
        for event in snapshot.events(container.pod, "Killing")
        if event.get("message", "").startswith(f"Container {container.name} failed ")
        # Repeats may have been dropped, so an old one counts unless the container exited by itself.
        and (event_time(event) >= began or container.last_exit.get("exitCode") in (0, 137, 143))
    )
    named = [name for name in able if any(f"failed {name} probe" in text for text in killings)]
    is_signalled = container.last_exit.get("exitCode") in (_KILLED, _TERMINATED)
    if not named and not (able and is_signalled):
        return None
    name = (named or able)[-1]
    failures = startup.probe_failures(container, snapshot, name)
    if not named and not failures and _memory_limit(container):
        return None
    allowance = pods.probe_allowance(container.spec[f"{name}Probe"])
    return Symptom(
        Code.KILLED_BY_PROBE,
        Certainty.THIRD_FAILURE,
        f"{container} fails its {name} probe and is killed",
        (*killings[:1], f"the probe allows {allowance:.0f}s from the start"),
        "Check the probe's path and port. If the program is slow to start, give it a "
        "startupProbe with a higher failureThreshold.",
        output=failures,
        log_of=container.name,
    )


def _crash(container: Container) -> Symptom:
    message = str(container.last_exit.get("message") or "").strip()
    limit = _memory_limit(container) if container.last_exit.get("exitCode") == _KILLED else ""
    return Symptom(
        Code.CRASH_LOOP,
        Certainty.THIRD_FAILURE,
        f"{container} exits with code {container.last_exit.get('exitCode')}",
        (f"{MAY_BE_MEMORY} {limit}",) if limit else (),
        "Its log should say why. Look first at what has changed.",
        output=(message,) if message else (),
        log_of=container.name,
    )
