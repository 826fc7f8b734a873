"""The steps that the planner gives a rollout."""

from rollsure import Canary
from rollsure.changes import order, rollout_steps
from rollsure.changes.canary import CanaryPolicy
from rollsure.changes.destruction import Decision
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.rollout_steps import Apply, ApplyIrreversible, Await, Prune, RunCanary
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Ref
from tests.builders import config_map, job, mount, obj, service, workload


def planned(wanted, live=None, **fields):
    action = Action.UPDATE if live else Action.CREATE
    return ObjectPlan(Manifest(wanted), wanted, live, action, **fields)


def steps(*plans, canary=None):
    """The steps that write or wait, each as a line."""
    by_ref = {one.ref: one for one in plans}
    waves = order.waves([one.body for one in plans], is_install=False)
    found = rollout_steps.before_waves(by_ref, waves, dependencies=[])
    found += rollout_steps.of_waves(
        by_ref, waves, {}, CanaryPolicy.of(canary, verify=False, steps=())
    )
    lines = []
    for step in found:
        match step:
            case RunCanary(changes):
                for change in changes:
                    copies = "".join(f" with {Ref.of(config)}" for config in change.held_config)
                    lines.append(f"RunCanary {change.ref}{copies}")
            case Apply(refs) | Await(refs) if refs:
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


READS = mount(configMap={"name": "settings"})
EDITED = planned(config_map(level="2"), config_map(level="1"))
UPGRADED = planned(workload(tag=2, **READS), workload(tag=1, **READS))


def cron_job(tag):
    template = {"spec": {"template": workload(tag=tag, **READS)["spec"]["template"]}}
    return obj("batch/v1", "CronJob", "nightly", spec={"jobTemplate": template})


def test_changed_configuration_waits_for_the_canary_and_so_does_a_cron_job_that_reads_it():
    assert steps(EDITED, UPGRADED, planned(cron_job(2), cron_job(1)), canary=Canary()) == [
        "RunCanary Deployment/app with ConfigMap/settings",
        "Apply ConfigMap/settings",
        "Apply CronJob/nightly Deployment/app",
    ]


def test_configuration_that_a_new_workload_reads_is_written_before_the_canary():
    backend = planned(workload(name="backend", **READS))
    assert steps(EDITED, UPGRADED, backend, canary=Canary()) == [
        "Apply ConfigMap/settings",
        "Apply Deployment/backend",
        "RunCanary Deployment/app",
        "Apply Deployment/app",
    ]


def test_a_hook_that_runs_before_the_configuration_does_not_hurry_it():
    hook = job("", pod=READS["pod"], annotations={"helm.sh/hook": "pre-upgrade"})
    lines = steps(EDITED, UPGRADED, planned(hook), canary=Canary())
    assert lines[-3:-1] == [
        "RunCanary Deployment/app with ConfigMap/settings",
        "Apply ConfigMap/settings",
    ]


def test_what_cannot_be_undone_is_written_after_the_verdict_and_before_the_prune():
    locked = planned(config_map(), config_map(), postponed=((("immutable",), True),))
    other = planned(obj("v1", "ServiceAccount", "app"))
    prune = Prune([], Decision([], {}))
    assert rollout_steps.after_verdict({one.ref: one for one in (locked, other)}, prune) == [
        ApplyIrreversible([Ref.of(locked.body)]),
        prune,
    ]
