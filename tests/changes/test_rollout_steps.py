"""The steps that the planner gives a rollout."""

from rollsure import Canary
from rollsure.changes import order, rollout_steps
from rollsure.changes.destruction import Decision
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.rollout_steps import Apply, ApplyIrreversible, Await, Prune, RunCanary
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Ref
from tests.builders import config_map, job, obj, service, workload


def planned(wanted, live=None, **fields):
    action = Action.UPDATE if live else Action.CREATE
    return ObjectPlan(Manifest(wanted), wanted, live, action, **fields)


def steps(*plans, canary=None):
    """The steps that write or wait, each as a line."""
    by_ref = {one.ref: one for one in plans}
    waves = order.waves([one.body for one in plans], is_install=False)
    found = rollout_steps.before_waves(by_ref, waves, dependencies=[])
    found += rollout_steps.of_waves(by_ref, waves, {}, canary)
    lines = []
    for step in found:
        match step:
            case Apply(refs) | Await(refs) | RunCanary(refs) if refs:
                lines.append(f"{type(step).__name__} {' '.join(sorted(map(str, refs)))}")
    return lines


def test_a_hook_is_awaited_before_the_rest_is_applied():
    hook = job("", annotations={"helm.sh/hook": "pre-upgrade"})
    assert steps(planned(workload()), planned(hook)) == [
        "Apply Job/migrate",
        "Await Job/migrate",
        "Apply Deployment/app",
    ]


def test_a_service_with_a_new_selector_waits_for_the_canary():
    upgrade = [
        planned(workload(tag=2), workload(tag=1)),
        planned(service(selector={"app": "new"}), service()),
        planned(config_map()),
    ]
    assert steps(*upgrade) == ["Apply ConfigMap/settings Service/app", "Apply Deployment/app"]
    assert steps(*upgrade, canary=Canary()) == [
        "Apply ConfigMap/settings",
        "RunCanary Deployment/app",
        "Apply Service/app",
        "Apply Deployment/app",
    ]


def test_a_service_that_is_only_taken_over_is_written_before_the_canary():
    taken_over = planned(service(), service(), predecessors=frozenset({"helm"}))
    assert steps(planned(workload(tag=2), workload(tag=1)), taken_over, canary=Canary()) == [
        "Apply Service/app",
        "RunCanary Deployment/app",
        "Apply Deployment/app",
    ]


def test_what_cannot_be_undone_is_written_after_the_verdict_and_before_the_prune():
    locked = planned(config_map(), config_map(), postponed=((("immutable",), True),))
    other = planned(obj("v1", "ServiceAccount", "app"))
    prune = Prune([], Decision([], {}))
    assert rollout_steps.after_verdict({one.ref: one for one in (locked, other)}, prune) == [
        ApplyIrreversible([Ref.of(locked.body)]),
        prune,
    ]
