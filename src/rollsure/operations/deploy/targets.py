"""Describes each object of a deploy to the gate: its role, its deadline, and what came before."""

import math
from collections.abc import Iterable, Iterator, Mapping

from rollsure.changes import history, restarts
from rollsure.changes.failed_runs import FailedRuns
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.changes.record import Summary
from rollsure.changes.rollback import Change
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, references, workloads
from rollsure.core.causes import REGRESSIONS, Code
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis import blame, ingresses, no_pods
from rollsure.diagnosis.target import EarlierFailure, EarlierFault, Role, Target
from rollsure.operations import timeouts
from rollsure.operations.deploy.plan import DeployPlan
from rollsure.operations.release.session import Session
from rollsure.readiness import directives, revisions
from rollsure.readiness.assess import assess, is_awaited


class Targets:
    def __init__(self, session: Session, plan: DeployPlan, changes: Mapping[Ref, Change]) -> None:
        """Is made before the first write. `changes` grows as the deploy writes."""
        self._context, self._plan, self._changes = session.context, plan, changes
        self._has_writes = bool(plan.writes)
        self._changed_workloads = {p.ref for p in plan.writes if workloads.template(p.body)}
        records = session.records
        failed = history.failed_since_last_deploy(records.past)
        self._failed_runs = FailedRuns.of(list(records.readable(failed)))
        self._earlier_faults = self._find_faults(session.tracker.snapshot)

    def last_good(self, ref: Ref) -> Object | None:
        """The object as it was before this run, and before the failed runs that led up to it."""
        return self._failed_runs.last_good(ref, self._plan.objects[ref].live)

    def of(self, planned: ObjectPlan, written: Object, at: float, began: float) -> Target:
        """`at` is when the object was written, and `began` is when --timeout began."""
        change, annotated = self._changes.get(planned.ref), directives.read(planned.body)
        policy, is_new = self._context.policy, planned.live is None
        role = Role.UNCHANGED if planned.action is Action.NONE else Role.CHANGED
        last_good, config_changes = self.last_good(planned.ref), self._config_changes(planned)
        # Such a run is an attempt to fix that workload, and has no other change worth keeping.
        is_only_change = bool(config_changes) and self._changed_workloads <= {planned.ref}
        is_suspended, asks_for_that = (dig(o, "spec", "suspend") for o in (written, planned.body))
        return Target(
            applied=written,
            role=Role.DEPENDENCY if planned.is_shared else role,
            began=at,
            # A change to another object of the release may fix an unchanged one.
            changed_at=at if self._has_writes else None,
            before=change.before if change else planned.live,
            config_changes=config_changes,
            directives=annotated,
            deadline=timeouts.deadline(annotated, policy, is_new=is_new, written=at, began=began),
            has_status=self._plan.resolved.has_status(planned.body),
            was_served=planned.ref in self._plan.services_at_risk,
            file=planned.manifest.file,
            line=planned.manifest.line,
            replicas=_own_size(planned, written),
            last_good=last_good,
            is_unchanged=self._is_unchanged(last_good, written),
            is_left_by_failed_run=self._is_left_by_failed_run(planned.ref, written),
            earlier_fault=None if is_only_change else self._earlier_faults.get(planned.ref),
            earlier_failure=self._earlier_failure(planned.manifest.object),
            is_suspended_by_server=bool(is_suspended and not asks_for_that),
        )

    def of_service(self, service: Object) -> Target:
        """The target for reporting on a Service, which may be outside the release."""
        planned, now = self._plan.objects.get(Ref.of(service)), self._context.cluster.now()
        if planned is None:
            return Target(service, now, role=Role.DEPENDENCY)
        return self.of(planned, service, now, now)

    def of_dependencies(self, live: Iterable[Object], began: float) -> Iterator[Target]:
        """Yields the targets for objects outside the release, if they are of an awaited kind."""
        policy, now = self._context.policy, self._context.cluster.now()
        for obj in live:
            annotated = directives.read_leniently(obj)
            deadline = timeouts.deadline(annotated, policy, is_new=False, written=now, began=began)
            if is_awaited(obj, annotated):
                yield Target(
                    applied=obj,
                    role=Role.DEPENDENCY,
                    began=now,
                    directives=annotated,
                    deadline=deadline,
                    was_served=Ref.of(obj) in self._plan.services_at_risk,
                )

    def unverified(self) -> dict[Ref, Summary | None]:
        """The workloads that run the new version already, from a run that did not pass.

        Each comes with the run in which verification found that version worse, if there was one.
        """
        found = {}
        for ref, planned in self._plan.objects.items():
            if ref.group_kind not in kinds.ROLLING or not self.last_good(ref):
                continue
            has_pods = not planned.rolls and self._is_left_by_failed_run(ref, planned.result)
            if has_pods or (planned.restarts and self._has_files_of_failed_run(planned)):
                runs = self._failed_runs.failures_of(planned.manifest.object, self._plan.manifests)
                found[ref] = next((run for run in runs if run.cause in REGRESSIONS), None)
        return found

    def _has_files_of_failed_run(self, planned: ObjectPlan) -> bool:
        """Whether the old pods mount all that is new, so that a canary would be no worse."""
        plans, named = self._plan.objects, references.of(workloads.pod_spec(planned.result))
        if restarts.reader_of(planned.result, restarts.config_edits(list(plans.values()))):
            return False
        mounted = {item.ref(planned.ref.namespace) for item in named if item.via == "volume"}
        states = ((self.last_good(ref), plans[ref].live) for ref in mounted & plans.keys())
        return bool(restarts.changed_keys((was, live) for was, live in states if was and live))

    def _is_left_by_failed_run(self, ref: Ref, written: Object) -> bool:
        last_good = self.last_good(ref)
        return ref in self._failed_runs.before and (
            last_good is None or revisions.template(last_good) != revisions.template(written)
        )

    def _find_faults(self, snapshot: Snapshot) -> dict[Ref, EarlierFault]:
        """What is broken already. A fault may be an interrupted run's, which this one resumes."""
        if not (self._has_writes or self._plan.inherited):
            return {}
        now, rules, found = self._context.cluster.now(), self._context.policy.kinds, {}
        inherited = {change.ref: change.at for change in self._plan.inherited}
        resumed_at = min(inherited.values(), default=math.inf)
        for ref, planned in self._plan.objects.items():
            live, annotated = snapshot.get(ref) or planned.live, directives.read(planned.body)
            if live is None or not is_awaited(live, annotated):
                continue
            status = assess(live, snapshot, directives=annotated, rules=rules)
            fault = blame.earlier_fault(live, status, snapshot, now)
            # What that run wrote is not inherited once it has served.
            has_served = ref in self._failed_runs.before and ref not in inherited
            if fault and (has_served or fault.since < int(min(resumed_at, now + 1))):
                found[ref] = fault
        return found

    def _is_unchanged(self, last_good: Object | None, written: Object) -> bool:
        pairs = [(last_good, written)]
        for ref, _ in ingresses.backends(written):
            if planned := self._plan.objects.get(ref):
                pairs.append((self.last_good(ref), planned.result))
        return all(old is not None and blame.has_same_spec(old, new) for old, new in pairs)

    def _earlier_failure(self, workload: Object) -> EarlierFailure | None:
        failures = self._failed_runs.failures_of(workload, self._plan.manifests)
        found = next((s for s in failures if s.cause in no_pods.CRASHES), None)
        return EarlierFailure(found.number, Code(found.cause)) if found else None

    def _config_changes(self, planned: ObjectPlan) -> tuple[str, ...]:
        named = references.of(workloads.pod_spec(planned.body))
        read = sorted({item.ref(planned.ref.namespace) for item in named})
        changes = filter(None, map(self._changes.get, read))
        edited = restarts.changed_keys((c.before, c.after) for c in changes if c.before)
        return restarts.describe(edited)


def _own_size(planned: ObjectPlan, written: Object) -> int | None:
    """A manifest with no `replicas` does not answer for a scale-up since the run began."""
    if planned.live is None or dig(planned.body, "spec", "replicas") is not None:
        return None
    return min(workloads.replicas(planned.live), workloads.replicas(written))
