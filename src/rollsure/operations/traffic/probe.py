"""The probe sends requests at a steady rate during a rollout, and fails it if too many fail."""

import asyncio
import errno
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from rollsure.changes import canary
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object, Ref, dig
from rollsure.core.version import __version__
from rollsure.diagnosis import traffic
from rollsure.diagnosis.traffic import Phase, ProbeReport, Sample, Span
from rollsure.operations import concurrency, events
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.options import ProbeSettings
from rollsure.operations.results import FailedError, GateResult
from rollsure.operations.traffic.signal import Signal
from rollsure.readiness import revisions, rollouts

_BASELINE, _TROUBLED_BASELINE, _AT_THE_END = 1.0, 3.0, 2.0
_FEWEST = 5
_POLL_EVERY = 0.1
# This is long enough for a burst to show its shape, and short enough to limit the damage.
_BEFORE_FAILING = 1.5
_ROUTING_TAKES = 15.0
_LOCAL_FAULTS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)
_FAULTS = {
    errno.ECONNREFUSED: "connection refused",
    errno.ECONNRESET: "connection reset",
    errno.EHOSTUNREACH: "no route to host",
    errno.ENETUNREACH: "no route to host",
}

Send = Callable[[], Awaitable[str | None]]
"""Returns "" for an answer, the fault for a failure, and None if this machine was at fault."""


class PodPhases:
    """Notes when each pod starts and stops serving, so that failed requests can be explained."""

    def __init__(self, snapshot: Snapshot, workloads: Iterable[Ref]) -> None:
        self._snapshot = snapshot
        self.workloads = list(workloads)
        self._closed: list[Span] = []
        self._open: dict[tuple[Phase, str], Span] = {}
        self._ready_at_first: set[str] | None = None
        self._has_served: set[Ref] = set()

    @property
    def all(self) -> list[Span]:
        return [*self._closed, *self._open.values()]

    @property
    def stopping(self) -> list[Object]:
        return [span.subject for span in self._open.values() if span.phase == "stopping"]

    def update(self, at: float) -> None:
        now: dict[tuple[Phase, str], Object] = {}
        for ref in self.workloads:
            workload = self._snapshot.last_seen(ref)
            owned = revisions.pods(workload, self._snapshot) if workload else []
            serving = [
                pod for pod in owned if pods.is_ready(pod) and not objects.is_terminating(pod)
            ]
            now |= {("starting", objects.uid(pod)): pod for pod in serving}
            now |= {("stopping", objects.uid(p)): p for p in owned if objects.is_terminating(p)}
            if serving:
                self._has_served.add(ref)
            elif (
                workload
                and ref in self._has_served
                and canary.LABEL not in objects.labels(workload)
            ):
                now["outage", str(ref)] = workload
        if self._ready_at_first is None:
            self._ready_at_first = {uid for phase, uid in now if phase == "starting"}
        for key in self._open.keys() - now.keys():
            self._closed.append(self._open.pop(key)._replace(end=at))
        for (phase, uid), subject in now.items():
            if phase != "starting" or uid not in self._ready_at_first:
                self._open.setdefault((phase, uid), Span(phase, subject, at))


class AlreadyFailingError(RollsureError):
    code = "EndpointFailing"


class Prober:
    """The gate's `Monitor` for --probe."""

    def __init__(
        self,
        context: Context,
        tracker: Tracker,
        probes: Sequence[ProbeSettings],
        subjects: Iterable[Object],
        *,
        is_read_only: bool = False,
        verified: Sequence[Object] = (),
        planned: Iterable[Object] = (),
    ) -> None:
        """`subjects` are the live objects, and the manifests of those that are new.

        `planned` are the objects as the run will leave them, since it may change a Service's ports.
        """
        self._context, self._probe, self._is_read_only = context, probes[0], is_read_only
        workloads = [obj for obj in subjects if objects.group_kind(obj) in kinds.SERVING]
        self._is_served = not workloads or any(rollouts.counts(obj).available for obj in workloads)
        self._phases = PodPhases(tracker.snapshot, map(Ref.of, workloads))
        self._samples: list[Sample] = []
        self._baseline: list[Sample] = []
        self._failed = 0
        self._changes: dict[Ref, tuple[str, ...]] = {}
        self._usual_share = 0.0
        self._loops: list[asyncio.Task[None]] = []
        self._requests: set[asyncio.Task[None]] = set()
        self.failure: FailedError | None = None
        self.report: ProbeReport | None = None

    def added_to(self, result: GateResult) -> GateResult:
        return replace(result, probes=(self.report,) if self.report else ())

    def add_workload(self, ref: Ref) -> None:
        self._phases.workloads.append(ref)

    def note_changes(self, ref: Ref, changed: Sequence[str], *, canary: Ref | None = None) -> None:
        """Adds changes outside the template, such as a ConfigMap's, to a failure of `ref`."""
        self._changes[canary or ref] = tuple(changed)

    def signals(self, workload: Object) -> list[Signal]:
        """Returns a signal for each probe of a Service that this verified workload is behind."""
        return []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """If no pod serves yet, nothing is sent until `finish`."""
        async with sender(self._probe) as self._send:
            try:
                if self._is_served:
                    await self._begin()
                yield
            finally:
                await concurrency.cancel([*self._loops, *self._requests])
                self.report = self.report or self._report()

    async def _begin(self) -> None:
        """Takes the baseline, then goes on sending until `finish`."""
        await self._send_for(_BASELINE)
        if self._failed:
            await self._send_for(_TROUBLED_BASELINE - _BASELINE)
        self._baseline, self._samples, failed, self._failed = self._samples, [], self._failed, 0
        self._usual_share = traffic.usual_share(self._baseline)
        if failed:
            fault = next(sample.fault for sample in self._baseline if sample.fault)
            self._context.warn(
                f"{self._probe.shown} is failing already ({failed} of {len(self._baseline)}: "
                f"{fault}); failures at that rate are not held against this release"
            )
        self._start()

    async def finish(self) -> None:
        """Goes on until the last old pod has exited, then judges."""
        cluster = self._context.cluster
        if not self._loops:
            await self._await_first_answer()
            self._start()
        least = cluster.now() + _AT_THE_END
        while cluster.now() < least or any(map(self._is_still_due, self._phases.stopping)):
            if not self._probe.is_share and self._is_over_budget():
                break
            await cluster.sleep(_POLL_EVERY)
        await concurrency.cancel(self._loops)
        await asyncio.gather(*self._requests)
        await self.judge()
        last = sorted(self._samples)[-_FEWEST:]
        if self._usual_share and last and all(sample.fault for sample in last):
            self._report_never_answered()

    async def judge(self) -> None:
        """Sets `failure` if too many requests have failed. The gate's next `wait` raises it."""
        if self._is_over_budget():
            self.failure = self._failure()

    def _report_never_answered(self) -> None:
        summary = f"{self._probe.shown} failed from the start and still does, so it proves nothing"
        if self._is_read_only or self._context.policy.strict:
            raise AlreadyFailingError(summary, fix="Check the URL, and what serves it.")
        self._context.warn(summary)

    def _start(self) -> None:
        self._phases.update(self._context.elapsed)
        self._loops = [
            asyncio.create_task(self._send_for(float("inf"))),
            asyncio.create_task(self._supervise()),
        ]

    async def _await_first_answer(self) -> None:
        """Waits for an answer, as a new Service is routed a moment after its pods are ready."""
        ends = self._context.cluster.now() + _ROUTING_TAKES
        while await self._send() != "" and self._context.cluster.now() < ends:
            await self._context.cluster.sleep(0.25)

    async def _send_for(self, seconds: float) -> None:
        cluster, gap = self._context.cluster, 1 / self._probe.per_second
        due = began = cluster.now()
        while due - began < max(seconds, min(_FEWEST * gap, 5 * seconds)):
            request = asyncio.create_task(self._request())
            self._requests.add(request)
            request.add_done_callback(self._requests.discard)
            # After a stall, go on from now: catching up would be a flood.
            due = max(due + gap, cluster.now() - 0.25)
            await cluster.sleep(max(0.0, due - cluster.now()))
        await asyncio.gather(*self._requests)

    async def _request(self) -> None:
        at = self._context.elapsed
        fault = await self._send()
        if fault is None:
            self._context.warn("this machine ran out of connections: lower --probe-rate")
            return
        self._samples.append(Sample(at, self._context.elapsed - at, fault))
        self._failed += bool(fault)

    async def _supervise(self) -> None:
        context, told_at, over_since = self._context, 0, None
        while True:
            await context.cluster.sleep(_POLL_EVERY)
            self._phases.update(context.elapsed)
            if int(context.elapsed) > told_at:
                told_at = int(context.elapsed)
                context.emit(events.Probed(context.elapsed, len(self._samples), self._failed))
            # A percentage can be judged only at the end.
            is_over = not self._probe.is_share and self._is_over_budget()
            over_since = (over_since or context.elapsed) if is_over else None
            if over_since and context.elapsed - over_since >= _BEFORE_FAILING:
                self.failure = self._failure()
                return

    def _is_over_budget(self) -> bool:
        sent = len(self._samples)
        # Early on, a flaky endpoint may fail several in a row by chance.
        usual = self._usual_share * max(sent, len(self._baseline))
        return self._failed > self._probe.allowed(sent) + usual

    def _is_still_due(self, pod: Object) -> bool:
        due = objects.parse_time(dig(pod, "metadata", "deletionTimestamp"))
        return self._context.cluster.now() < due + 5

    def _report(self) -> ProbeReport:
        return ProbeReport.of(self._probe.shown, self._samples, self._baseline, self._phases.all)

    def _failure(self) -> FailedError:
        # The report shows what the verdict rests on, not what was still in flight.
        report = self.report = self.report or self._report()
        blamed = next(iter(self._phases.workloads), None)
        largest = sorted(report.bursts, key=lambda burst: -burst.failed)[:5]
        if largest and largest[0].subject:
            owners = [
                ref for ref in self._phases.workloads if largest[0].subject.startswith(ref.name)
            ]
            blamed = max(owners, key=lambda ref: len(ref.name), default=blamed)
        cause = Cause(
            Code.PROBE_FAILED,
            str(blamed or ""),
            f"{report.summary}; --max-failed is {self._probe.max_failed}",
            tuple(str(burst) for burst in report.bursts if burst in largest),
            traffic.advice(report.bursts),
        )
        return FailedError(cause, blamed)


@asynccontextmanager
async def sender(probe: ProbeSettings) -> AsyncIterator[Send]:
    """Sends each request on a new connection, and with no proxy, which would hide faults."""
    import aiohttp

    connector = aiohttp.TCPConnector(limit=0, force_close=True, ssl=probe.verifies_tls)
    async with aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=probe.timeout, ceil_threshold=float("inf")),
        headers={"User-Agent": f"rollsure/{__version__}", **probe.headers},
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    ) as client:
        # aiohttp repeats a GET when its connection drops, which would hide the failure.
        client._retry_connection = False

        async def send() -> str | None:
            try:
                async with client.get(probe.url, allow_redirects=False) as response:
                    async for _ in response.content.iter_any():
                        pass
                    return f"HTTP {response.status}" if response.status >= 500 else ""
            except TimeoutError:
                return "timed out"
            except aiohttp.ClientSSLError:
                return "TLS failed"
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError):
                return "connection closed early"
            except OSError as error:
                if error.errno in _LOCAL_FAULTS:
                    return None
                return _FAULTS.get(error.errno or 0, "no connection")
            except (aiohttp.ClientError, ValueError):
                return "no valid reply"

        yield send
