"""Why a workload rolls or does not, and how long to give a deploy. Pure."""

import math
from collections.abc import Sequence

from rollsure.changes.object_plan import ObjectPlan
from rollsure.changes.record import Summary
from rollsure.core import durations, kinds, words, workloads
from rollsure.core.objects import Object, dig, group_kind
from rollsure.operations.plan.result import Course, Timeout
from rollsure.readiness import rollouts

_MARGIN = 3
# A forecast knows nothing of slow pulls, which a short rollout would not have time for.
_LEAST_FROM_A_FORECAST = 60


def reason(planned: ObjectPlan, course: Course) -> str:
    if planned.live is None:
        return "it is new"
    if planned.rolls:
        why = (
            "configuration that it reads changes"
            if planned.restarts
            else "its pod template changes"
        )
        if rollouts.is_on_delete(planned.result):
            return f"{why}, but OnDelete replaces no pod"
        return why
    before, after = workloads.replicas(planned.live), workloads.replicas(planned.result)
    if before != after:
        return f"it scales from {before} to {after}"
    if course.steps and course.steps[0][0] and len(course.steps) > 1:
        return "a rollout that is under way goes on"
    return "its pod template is unchanged"


def strategy(workload: Object) -> str:
    kind = group_kind(workload)
    found = dig(workload, "spec", "strategy") or dig(workload, "spec", "updateStrategy") or {}
    if found.get("type", "RollingUpdate") != "RollingUpdate" or kind not in kinds.ROLLING:
        return str(found.get("type", ""))
    if kind == kinds.DEPLOYMENT:
        limits = workloads.rolling_limits(workload)
        return f"surge {limits.surge}, unavailable {limits.unavailable}"
    settings = dig(found, "rollingUpdate", default={}).items()
    return words.listing(f"{name} {value}" for name, value in settings if value)


def timeout(past: Sequence[Summary], forecast: float) -> Timeout:
    healthy = [one for one in past if (one.verdict, one.action) == ("ready", "deploy")]
    took = (healthy[-1].seconds or 0.0) if healthy else 0.0
    if took and took >= forecast:
        last = f"deploy {healthy[-1].number}, {durations.to_text(took)}"
        return Timeout(math.ceil(_MARGIN * took), f"three times the last healthy rollout ({last})")
    why = "the last healthy deploy was shorter" if took else "no healthy rollout is on record"
    seconds = max(_LEAST_FROM_A_FORECAST, math.ceil(_MARGIN * forecast))
    return Timeout(seconds, f"three times the forecast, and at least a minute; {why}")
