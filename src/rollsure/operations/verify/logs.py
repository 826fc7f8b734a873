"""The signal that reads errors and requests from the pods' logs."""

import asyncio
from dataclasses import dataclass, field

from rollsure.cluster.protocol import MOST_LOG_BYTES
from rollsure.core import objects, references, words
from rollsure.core.errors import ForbiddenError, RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.operations import concurrency
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.traffic.signal import Pods
from rollsure.verification.logs import counts, position, reading, sources
from rollsure.verification.logs.counts import Counts
from rollsure.verification.logs.entries import Entry, Splitter
from rollsure.verification.logs.position import Position, Read
from rollsure.verification.readings import INTERVAL, Reading, Sample

SOURCE = "logs"

_LINES_OF_ALL = 24_000
_LINES_OF_ONE = 5_000
_FEW_LINES = 100
_LINES_AT_ONCE = 250
_TIMEOUT = INTERVAL - 1
_LONGEST_GAP = 3.5 * INTERVAL
_FAILURES_TO_WARN = 3
_SECRETS_MAX_AGE = 30.0


@dataclass(slots=True)
class _Log:
    """How far one run of one container has been read."""

    position: Position | None = None
    splitter: Splitter = field(default_factory=Splitter)
    is_busy: bool = False
    """The busy containers share the lines that may be read in one interval."""


@dataclass(slots=True)
class _Pod:
    shown: reading.Shown
    logs: dict[tuple[str, int], _Log] = field(default_factory=dict)
    """By the container's name and its number of restarts."""
    failures: int = 0


class LogSignal:
    def __init__(self, context: Context, tracker: Tracker) -> None:
        self._context = context
        self._tracker = tracker
        self._pods: dict[str, _Pod] = {}
        self._is_forbidden = False
        self._has_answered = False
        self._has_failed = False

    @property
    def looked_for(self) -> str:
        if self._is_forbidden:
            return "The pods' logs could not be read: give this account the right to get pods/log."
        if self._has_failed and not self._has_answered:
            return "The pods' logs could not be read: check that `kubectl logs` works for them."
        return (
            "The pods' logs were searched for errors, stack traces and access log lines: "
            "log each request with its status, or each error with its level, to stdout or stderr."
        )

    async def read(self, pods: Pods) -> Sample:
        if self._is_forbidden:
            return Sample(SOURCE)
        wanted = {objects.uid(pod): pod for pod in pods.all}
        scrub = self._context.redactor.scrub_output
        self._pods = {uid: self._pods.get(uid) or _Pod(reading.Shown(scrub)) for uid in wanted}
        busy = sum(log.is_busy for state in self._pods.values() for log in state.logs.values())
        lines = min(_LINES_OF_ONE, _LINES_OF_ALL // max(1, len(wanted), busy))
        _, found = await concurrency.both(
            self._look_up_secrets(pods),
            concurrency.each(wanted.values(), lambda pod: self._count_pod(pod, lines)),
        )
        readings: dict[str, Reading] = {}
        for (uid, pod), counted in zip(wanted.items(), found, strict=True):
            if counted:
                readings[uid] = reading.of_pod(counted, self._shown(pod, counted))
                await asyncio.sleep(0)
        return Sample(SOURCE, readings)

    async def close(self) -> None:
        self._pods.clear()

    async def _look_up_secrets(self, pods: Pods) -> None:
        """Reads the pods' Secrets, so that the redactor knows their values."""
        secrets = {ref for pod in pods.all for ref in _secrets(pod)}
        if secrets:
            lookup = self._tracker.look_up(secrets, max_age=_SECRETS_MAX_AGE)
            await concurrency.try_within(self._context.cluster, _TIMEOUT, lookup)

    def _shown(self, pod: Object, counted: list[Counts]) -> reading.Shown | None:
        unread = sorted(ref.name for ref in _secrets(pod) if not self._tracker.snapshot.knows(ref))
        if not unread:
            return self._pods[objects.uid(pod)].shown
        if any(one.samples or one.paths for one in counted):
            self._context.warn(
                "log lines and their routes are counted but not shown, since they may hold the "
                f"Secret {words.listing(unread)}, which this account cannot read"
            )
        return None

    async def _count_pod(self, pod: Object, lines: int) -> list[Counts]:
        """Returns the counts of its containers, or nothing if the main one has none."""
        state = self._pods[objects.uid(pod)]
        keys = [(item.name, item.restarts) for item in sources.containers(pod)]
        state.logs = {key: state.logs.get(key) or _Log() for key in keys}
        found = await concurrency.each(
            state.logs.items(), lambda item: self._count(pod, item[0][0], item[1], lines)
        )
        return [one for one in found if one] if found and found[0] else []

    async def _count(self, pod: Object, container: str, log: _Log, lines: int) -> Counts | None:
        if (
            log.position is None
            or self._context.cluster.now() - log.position.read_at > _LONGEST_GAP
        ):
            if read := await self._fetch(pod, container, 0.0, position.FEWEST_LINES):
                log.position, log.splitter = position.start(read), Splitter()
            return None
        lines = log.position.lines_to_ask(lines, MOST_LOG_BYTES)
        read = await self._fetch(pod, container, log.position.since, lines)
        if read is None:
            return None
        excerpt = position.advance(log.position, read)
        log.position, log.is_busy = excerpt.position, len(excerpt.lines) > _FEW_LINES
        if excerpt.is_flood:
            self._context.warn(
                f"container {container} logs too much to read it all, "
                "so only a part of its log in each interval is compared"
            )
        entries: list[Entry] = []
        for start in range(0, len(excerpt.lines), _LINES_AT_ONCE):
            entries += log.splitter.split(excerpt.lines[start : start + _LINES_AT_ONCE])
            await asyncio.sleep(0)
        if excerpt.seconds <= 0:
            return None
        return counts.count(entries, sources.CheckedPaths.of(pod), excerpt.seconds)

    async def _fetch(self, pod: Object, container: str, since: float, lines: int) -> Read | None:
        cluster, state = self._context.cluster, self._pods[objects.uid(pod)]
        began = cluster.now()
        try:
            text = await cluster.recent_log(Ref.of(pod), container, since=since, lines=lines)
        except ForbiddenError:
            self._is_forbidden = True
            self._context.warn("no right to read pods/log: the pods' logs are not compared")
            return None
        except RollsureError:
            text = None
        if text is not None:
            self._has_answered, state.failures = True, 0
            return Read(text, began, cluster.now(), lines, is_cut=len(text) >= MOST_LOG_BYTES)
        self._has_failed = True
        state.failures += 1
        if state.failures >= _FAILURES_TO_WARN * len(state.logs):
            self._context.warn(
                "the kubelet does not return the logs of some pods, so those are not compared"
            )
        return None


def _secrets(pod: Object) -> set[Ref]:
    return references.readable_secrets(pod, objects.namespace(pod))
