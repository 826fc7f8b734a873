"""The signal of a probe: it sends the probe's requests to new and old pods apart."""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from rollsure.cluster.snapshot import Snapshot
from rollsure.core import objects, pods
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.traffic_budget import Answer
from rollsure.operations.context import Context
from rollsure.operations.traffic.probe_run import Pacer, ProbeRun
from rollsure.operations.traffic.signal import Pods
from rollsure.verification.readings import Durations, Reading, Reply, Sample, StatusClass

# From 1 ms to about a minute, each a fifth above the one before.
_BUCKETS = tuple(round(0.001 * 2 ** (step / 4), 6) for step in range(65))
# The rate is shared among the pods, so many old ones would leave a canary too few requests.
_ENOUGH_OLD_PODS = 4
# A pod may stop serving a moment before the watch says that it is being deleted.
_WATCH_LAG = 0.5


@dataclass(slots=True)
class _Pod:
    """A pod that gets requests, and what it has answered since the last reading."""

    pod: Object
    is_new: bool
    since: float
    requests: Counter[Reply] = field(default_factory=Counter)
    durations: list[float] = field(default_factory=list)


class ProbeSignal:
    def __init__(
        self, context: Context, snapshot: Snapshot, run: ProbeRun, rate: Callable[[], float]
    ) -> None:
        """`rate` gives the requests per second for all the pods together."""
        assert run.service and run.settings.service
        self._context, self._snapshot, self._run, self._rate = context, snapshot, run, rate
        self._service, self._route = run.service, run.settings.service.path.partition("?")[0]
        self._pacer = Pacer(context.cluster)
        self._pods: dict[str, _Pod] = {}
        self._turns = itertools.count()

    @property
    def is_sending(self) -> bool:
        return bool(self._pods)

    @property
    def looked_for(self) -> str:
        return (
            f"The probe {self._run.settings.shown} got too few replies from the pods: "
            "check that the API server can reach them, or raise --probe-rate."
        )

    async def read(self, pods: Pods) -> Sample:
        now = self._context.cluster.now()
        readings = {uid: self._take(one, now) for uid, one in self._pods.items() if one.requests}
        new = [*pods.new, *pods.warming]
        old = sorted(pods.old, key=lambda pod: objects.uid(pod) not in self._pods)
        chosen = [(pod, True) for pod in new]
        chosen += [(pod, False) for pod in old[: max(_ENOUGH_OLD_PODS, len(new))]]
        self._pods = {
            objects.uid(pod): self._pods.get(objects.uid(pod)) or _Pod(pod, is_new, now)
            for pod, is_new in chosen
        }
        self._pacer.start(self._request, self._rate)
        return Sample(self._run.settings.shown, readings)

    async def close(self) -> None:
        self._pods = {}
        await self._pacer.cancel()

    def _take(self, one: _Pod, now: float) -> Reading:
        took = one.durations
        buckets = {edge: float(sum(seconds <= edge for seconds in took)) for edge in _BUCKETS}
        reading = Reading(
            seconds=now - one.since,
            requests=dict(one.requests),
            durations={self._route: Durations(len(took), sum(took), buckets)} if took else {},
        )
        one.since, one.requests, one.durations = now, Counter(), []
        return reading

    async def _request(self) -> None:
        context, run = self._context, self._run
        if not (serving := [one for one in self._pods.values() if self._is_serving(one.pod)]):
            return
        one, at = serving[next(self._turns) % len(serving)], context.elapsed
        reply = await self._service.send_to_pod(one.pod, is_new=one.is_new)
        took = context.elapsed - at
        is_success = run.expectation.is_success(Answer(reply.status))
        if not is_success:
            await context.cluster.sleep(_WATCH_LAG)
            if self._is_leaving(one.pod):
                return
        answer = self._service.answer_of(reply)
        if one.is_new:
            run.has_reached_new_pods = bool(run.has_reached_new_pods or answer)
        if answer is None:
            return
        if is_success:
            one.durations.append(took)
        elif one.is_new and run.expectation.fault(answer):
            run.failed_by_pod[objects.name(one.pod)] += 1
        one.requests[self._reply(answer)] += 1
        run.record(at, took, answer, is_new_pods=one.is_new)

    def _reply(self, answer: Answer) -> Reply:
        status_class = StatusClass.SERVER_ERROR
        if self._run.expectation.is_success(answer):
            status_class = StatusClass.SUCCESS
        elif 400 <= answer.status < 500:
            status_class = StatusClass.CLIENT_ERROR
        return Reply(answer.fault or str(answer.status), self._route, status_class)

    def _is_serving(self, pod: Object) -> bool:
        return not self._is_leaving(pod) and pods.is_ready(self._snapshot.get(Ref.of(pod)) or {})

    def _is_leaving(self, pod: Object) -> bool:
        # A StatefulSet's new pod has the name of the one that it replaces.
        now = self._snapshot.get(Ref.of(pod))
        return now is None or objects.uid(now) != objects.uid(pod) or objects.is_terminating(now)
