"""Finds the change of strategy that lets a blocked rollout finish, by forecasting each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollsure.changes import content
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.core import durations, kinds
from rollsure.core.causes import Code
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis.symptom import Symptom
from rollsure.operations.plan.result import Cure
from rollsure.operations.plan.simulate import Simulate

_ONE_OUT_FIRST = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
_RECREATE = {"type": "Recreate"}
_FIELD = {kinds.DEPLOYMENT: "strategy", kinds.DAEMON_SET: "updateStrategy"}
# The blocks in which an old pod may be what stands in the way, and what is left if it is not.
_OTHERWISE = {
    Code.QUOTA_EXCEEDED: "Raise the quota, or lower the requests or the replicas.",
    Code.UNSCHEDULABLE: "Ask for less of what the evidence names, or add a node that fits.",
    Code.VOLUME_UNAVAILABLE: "Run one replica, or give each pod a volume of its own.",
}


def find(
    plans: Sequence[ObjectPlan], blocked: Mapping[Ref, Symptom], simulate: Simulate
) -> dict[Ref, Cure]:
    """The gentlest that works for each. All that are returned were seen to work together."""
    options = {ref: _candidates(ref, symptom) for ref, symptom in blocked.items()}
    cures: dict[Ref, Cure] = {}
    for turn in range(2):
        trying = {r: found[turn] for r, found in options.items() if r not in cures and found[turn:]}
        while trying:
            chosen = {ref: cure.strategy for ref, cure in cures.items()} | trying
            outcome = simulate([_with(planned, chosen.get(planned.ref)) for planned in plans])
            if all(outcome[ref].is_ready for ref in trying):
                for ref, strategy in trying.items():
                    course = outcome[ref].course
                    cures[ref] = Cure(strategy, course.seconds or 0.0, course.min_available)
                break
            # One that failed may have made the room in which another passed.
            trying = {ref: strategy for ref, strategy in trying.items() if outcome[ref].is_ready}
    return cures


def advice(ref: Ref, symptom: Symptom, cure: Cure | None, replicas: int) -> str:
    if cure:
        setting = "maxSurge: 0 and maxUnavailable: 1"
        setting = "type: Recreate" if cure.strategy == _RECREATE else setting
        cost = f"at least {cure.min_available} of {replicas} available"
        cost = cost if cure.min_available else "an outage"
        return (
            f"Set {setting} in spec.{_FIELD[ref.group_kind]}. It is then forecast to finish in "
            f"{durations.to_text(cure.seconds)}, with {cost}."
        )
    suggests_strategy = "maxUnavailable" in symptom.fix or "Recreate" in symptom.fix
    fix = _OTHERWISE.get(symptom.code, symptom.fix) if suggests_strategy else symptom.fix
    is_stuck = ref.group_kind in kinds.ROLLING and symptom.code is not Code.TIMEOUT
    return f"No change of strategy helps. {fix}" if is_stuck else fix


def _candidates(ref: Ref, symptom: Symptom) -> list[Object]:
    if symptom.code not in _OTHERWISE or ref.group_kind not in _FIELD:
        return []
    if ref.group_kind == kinds.DAEMON_SET:
        return [_ONE_OUT_FIRST]
    # Only Recreate waits until the old pod has let go of a volume.
    return [_RECREATE, _ONE_OUT_FIRST] if "Recreate" in symptom.fix else [_ONE_OUT_FIRST, _RECREATE]


def _with(planned: ObjectPlan, strategy: Object | None) -> ObjectPlan:
    if strategy is None:
        return planned
    expected = content.with_value(
        planned.result, ("spec", _FIELD[planned.ref.group_kind]), strategy
    )
    return replace(
        planned, expected=expected, action=Action.UPDATE if planned.live else Action.CREATE
    )
