"""Builds the failure of a probe: the workload to blame, its log, and what the release changed."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from rollsure.changes import canary, content
from rollsure.core import objects, pods, workloads
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import traffic, traffic_ports
from rollsure.diagnosis.symptom import Certainty, Symptom
from rollsure.diagnosis.traffic import Burst, ProbeReport
from rollsure.operations import concurrency
from rollsure.operations.context import Context
from rollsure.operations.gate.evidence import EvidenceCollector
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.results import FailedError
from rollsure.operations.traffic.probe_run import ProbeRun
from rollsure.readiness import revisions

_MOST_BURSTS = 5
# Requests go on failing while the log is read, so the rollback does not wait long for it.
_EVIDENCE_TIMEOUT = 5.0


class FailureBuilder:
    def __init__(self, context: Context, tracker: Tracker, before: Iterable[Object]) -> None:
        """`before` are the workloads as they were before the run."""
        self._context, self._snapshot = context, tracker.snapshot
        self._evidence = EvidenceCollector(context, tracker)
        self._before = {Ref.of(obj): obj for obj in before}
        self.changes: dict[Ref, tuple[str, ...]] = {}
        """What changed outside the pod template, by workload."""

    async def build(self, run: ProbeRun, report: ProbeReport, refs: Sequence[Ref]) -> FailedError:
        largest = sorted(report.bursts, key=lambda burst: -burst.failed)[:_MOST_BURSTS]
        suspect = _suspect(run, largest)
        workload = self._blame(run, refs, suspect)
        blamed = Ref.of(workload) if workload else next(iter(refs), None)
        cause = Cause(
            Code.PROBE_FAILED,
            str(blamed or ""),
            _summary(run, report),
            tuple(str(burst) for burst in report.bursts if burst in largest),
            traffic.advice(report.bursts),
        )
        if workload:
            with suppress(RollsureError, TimeoutError):
                explaining = self._explain(cause, run, workload, suspect)
                cause = await concurrency.within(
                    self._context.cluster, _EVIDENCE_TIMEOUT, explaining
                )
            noted = self.changes.get(_stable(workload), ())
            cause = replace(cause, changed=tuple(dict.fromkeys((*cause.changed, *noted))))
        return FailedError(self._context.scrubbed(cause), blamed)

    def _blame(self, run: ProbeRun, refs: Sequence[Ref], suspect: str) -> Object | None:
        """Prefers one behind the Service, then a canary, then the suspect's, then a changed one."""

        def rank(obj: Object) -> tuple[bool, bool, int, bool]:
            name, before = objects.name(obj), self._before.get(Ref.of(obj))
            return (
                run.service is None or run.service.selects(obj),
                canary.is_canary(obj),
                len(name) if suspect.startswith(name) else 0,
                before is None or revisions.template(before) != revisions.template(obj),
            )

        return max(filter(None, map(self._snapshot.get, refs)), key=rank, default=None)

    async def _explain(self, cause: Cause, run: ProbeRun, workload: Object, suspect: str) -> Cause:
        def rank(pod: Object) -> tuple[bool, bool, float]:
            return objects.name(pod) == suspect, pods.is_ready(pod), -objects.created(pod)

        started = filter(pods.has_run, revisions.active_pods(workload, self._snapshot))
        pod, container = max(started, key=rank, default=None), ""
        if pod:
            port = run.service.pod_port(pod, is_new=True) if run.service else None
            container = traffic_ports.serving_container(pod, port)
        symptom = Symptom(
            Code.PROBE_FAILED,
            Certainty.AT_ONCE,
            cause.summary,
            cause.evidence,
            cause.fix,
            pod=pod,
            log_of=container,
        )
        before = self._before.get(_stable(workload))
        if before and canary.is_canary(workload):
            workload = _without_canary_labels(workload)
        explained = await self._evidence.explain(workload, symptom, before=before)
        # A pod is named only to say whose log follows.
        has_log = len(explained.evidence) > len(cause.evidence) + 1
        return explained if has_log else replace(explained, evidence=cause.evidence)


def _suspect(run: ProbeRun, largest: Sequence[Burst]) -> str:
    """Names the pod that the failures point to, or for an outage its workload."""
    if failing := run.failed_by_pod.most_common(1):
        return failing[0][0]
    return largest[0].subject if largest else ""


def _summary(run: ProbeRun, report: ProbeReport) -> str:
    summary, last = report.summary, run.stretch
    if last and last.sent < report.sent and run.settings.is_share:
        summary += f", and {last.failed} of the last {last.sent} did"
    return f"{summary}; --max-failed is {run.settings.max_failed}"


def _stable(workload: Object) -> Ref:
    """Names the workload that a canary stands for. Any other stands for itself."""
    return canary.made_for(workload) if canary.is_canary(workload) else Ref.of(workload)


def _without_canary_labels(workload: Object) -> Object:
    """The labels that rollsure gave a canary's pods are no change of the release."""
    labels = objects.labels(workloads.template(workload))
    kept = {key: value for key, value in labels.items() if not key.startswith("rollsure/canary")}
    return content.with_value(workload, ("spec", "template", "metadata", "labels"), kept)
