"""The Services that have pods behind them now, and that the release would leave with none."""

from collections.abc import Sequence
from dataclasses import replace

from rollsure.changes.steps import Step
from rollsure.cluster.protocol import Listed, Query
from rollsure.cluster.snapshot import Snapshot
from rollsure.core.causes import Cause
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import services
from rollsure.operations import endpoints, reading
from rollsure.operations.run import Run


async def find(run: Run, steps: Sequence[Step], doomed: Sequence[Object]) -> list[Cause]:
    by_ref = {step.ref: step for step in steps}
    backends = services.Backends((step.result for step in steps), leaving=map(Ref.of, doomed))
    at_risk = await endpoints.at_risk(run, steps, doomed, backends)
    snapshot = Snapshot(step.result for step in steps if step.live)
    for namespace in sorted({ref.namespace for ref in at_risk}):
        for query in (Query("apps/v1", "ReplicaSet", namespace), Query("v1", "Pod", namespace)):
            if (listed := await reading.try_list(run, query)) is None:
                break
            snapshot.replace(query, Listed(listed, ""))
    found = []
    for ref, live in at_risk.items():
        step = by_ref.get(ref)
        if symptom := services.diagnose(step.result if step else live, backends, snapshot):
            cause = Cause(symptom.code, str(ref), symptom.summary, symptom.evidence, symptom.fix)
            if step:
                cause = replace(cause, file=step.manifest.file, line=step.manifest.line)
            found.append(run.scrubbed(cause))
    return found
