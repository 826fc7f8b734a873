"""A rollout that would finish, but only after one of the gate's clocks has failed it."""

import math
from itertools import groupby, pairwise

from rollsure.changes.object_plan import ObjectPlan
from rollsure.core import durations, kinds
from rollsure.core.causes import Code
from rollsure.diagnosis import verdicts
from rollsure.diagnosis.symptom import Certainty, Symptom
from rollsure.operations import timeouts
from rollsure.operations.plan.result import Course
from rollsure.operations.plan.simulate import Ending
from rollsure.operations.policy import RolloutPolicy
from rollsure.readiness import directives, rollouts


def diagnose(planned: ObjectPlan, ending: Ending, policy: RolloutPolicy) -> Symptom | None:
    found, seconds = directives.read(planned.body), ending.course.seconds
    if not seconds or found.skip_await:
        return None
    pause = _longest_pause(ending.course)
    stalls = f"it makes no progress for {durations.to_text(pause)}"
    own = rollouts.progress_deadline(ending.object)
    if planned.ref.group_kind == kinds.DEPLOYMENT and planned.rolls and pause > own:
        return _late(
            f"{stalls}, and progressDeadlineSeconds is {own}",
            f"Raise progressDeadlineSeconds well above {math.ceil(pause)}.",
        )
    deadline = timeouts.deadline(
        found, policy, is_new=planned.live is None, written=ending.began, began=0.0
    )
    if deadline and ending.began + seconds > deadline.at:
        return _late(
            f"it takes {durations.to_text(seconds)}, which outlasts {deadline.clock}",
            "Raise that timeout, or replace more pods at a time.",
        )
    if not deadline and pause > verdicts.WITHOUT_PROGRESS:
        return _late(
            f"{stalls}, and the gate allows {durations.to_text(verdicts.WITHOUT_PROGRESS)}",
            "Give it a --timeout, which replaces that limit.",
        )
    return None


def _longest_pause(course: Course) -> float:
    """Terminating pods count nowhere, so their going is no progress."""
    states = groupby(course.timeline, key=lambda m: (m.old, m.new, m.new_ready, m.available))
    times = [next(same).at for _, same in states]
    return max((later - earlier for earlier, later in pairwise(times)), default=0.0)


def _late(summary: str, fix: str) -> Symptom:
    return Symptom(Code.TIMEOUT, Certainty.AT_DEADLINE, summary, fix=fix)
