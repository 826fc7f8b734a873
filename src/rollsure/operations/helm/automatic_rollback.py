"""The automatic rollback of a Helm release, with the hooks and the revision that Helm adds."""

from collections.abc import Mapping, Sequence

from rollsure.changes import history as run_history
from rollsure.changes.helm import history, revision
from rollsure.changes.helm.hooks import Hooks
from rollsure.changes.helm.revision import Revision, Status
from rollsure.changes.rollback import Change
from rollsure.core.objects import Object, Ref
from rollsure.operations.deploy import hook_edits
from rollsure.operations.deploy.plan import DeployPlan
from rollsure.operations.deploy.run_hooks import HookRunner
from rollsure.operations.helm import session as helm_session
from rollsure.operations.helm.options import HelmOptions
from rollsure.operations.helm.records import HelmRecords
from rollsure.operations.options import DeployOptions
from rollsure.operations.release.session import Session
from rollsure.operations.results import Applied, RunResult, attempt
from rollsure.operations.rollback import automatic


class AutomaticRollback:
    """Adds what Helm does around a rollback: the target's hooks, and a revision that records it."""

    def __init__(
        self, session: Session, records: HelmRecords, helm: HelmOptions, options: DeployOptions
    ) -> None:
        self._session, self._records, self._helm, self._options = session, records, helm, options
        self._uninstalls = False
        self._target: tuple[Revision, Hooks, HookRunner] | None = None

    async def begin(self, plan: DeployPlan, applied: Applied) -> Sequence[Change]:
        if not self._session.context.policy.rollback:
            return applied.changes
        restored = {ref: planned.live for ref, planned in plan.objects.items()}
        restored |= {change.ref: change.before for change in applied.changes}
        if plan.summary.is_install:
            # A killed install may have served since, and then it stays.
            self._uninstalls = not history.is_still_installed(
                self._session.release, restored.values()
            )
        target = history.deployed(self._records.revisions)
        if target is None or not self._returns_to(target, restored):
            return applied.changes
        staying = [planned.live for planned in plan.objects.values() if planned.live]
        hooks = Hooks("rollback", helm_session.hooks_to_run(target, self._helm), staying)
        runner = HookRunner(self._session, hooks, self._options)
        self._target = target, hooks, runner
        changes = {change.ref: change for change in applied.changes}
        async with hook_edits.noting(self._session, hooks.before, plan.members, changes):
            await runner.run(hooks.before)
        return list(changes.values())

    def _returns_to(self, target: Revision, restored: Mapping[Ref, Object | None]) -> bool:
        """What was live may be a later revision that failed, and that nobody rolled back."""
        records = self._records
        shown = [item for item in run_history.on_show(records.past) if item.number >= target.number]
        if len(shown) < 2:
            return True
        bodies = [body for _, body in records.readable(shown)]
        return bool(bodies) and not history.shows_later_run(bodies[0], bodies[1:], restored)

    async def finish(self, result: RunResult) -> tuple[RunResult, Revision | None]:
        """Returns the revision that records the rollback, if there has been one."""
        pending, now = self._records.pending, self._session.context.cluster.now
        if pending is None or result.rollback.cause or result.rollback.error:
            return result, None
        if self._uninstalls:
            # Helm's next `upgrade --install` must install, with the hooks of an install.
            text = revision.failure_description("install", self._session.release, "rolled back")
            return result, pending.as_number(pending.number + 1, now()).as_uninstalled(text, now())
        if self._target is None:
            return result, None
        target, hooks, runner = self._target
        if error := await attempt(runner.run(hooks.after)):
            return result.with_rollback(automatic.stopped_by(error, result.rollback)), None
        restored = target.as_rollback(pending.number + 1, Status.DEPLOYED, now())
        return result, restored.with_runs(runner.runs)
