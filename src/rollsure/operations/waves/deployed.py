"""What the waves keep of a target's deploy, to look at it again or to undo it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rollsure.changes.helm import history as helm_history
from rollsure.changes.helm.revision import Revision
from rollsure.changes.history import on_show
from rollsure.changes.ownership import Release
from rollsure.changes.record import Summary
from rollsure.core.errors import SupersededError
from rollsure.operations.context import Context
from rollsure.operations.deploy.plan import DeployPlan
from rollsure.operations.helm.records import HelmRecords
from rollsure.operations.release.records import Records
from rollsure.operations.release.session import Session


@dataclass(frozen=True, slots=True, kw_only=True)
class Deployed:
    release: Release
    plan: DeployPlan
    number: int
    """The record of this version: the deploy's own, or else the one that it found."""
    started: float | None
    """When that record's run began, or None if the release has no records."""
    ready_at: float
    """When that record's run passed, on the cluster's clock."""
    earlier_revision: Revision | None
    """For a Helm release, the revision that was deployed before."""
    replicas: dict[str, int]
    """Each workload's size as that record has it."""
    unfinished: frozenset[int]
    """The runs since the last good one whose writes the cluster may still have shown."""

    @classmethod
    def before_write(cls, session: Session, plan: DeployPlan) -> "Deployed":
        """If the deploy then stores a record of its own, `with_own_record` must follow."""
        records = session.records
        last = records.past[-1] if records.past else None
        revisions = records.revisions if isinstance(records, HelmRecords) else ()
        is_found = last and last.verdict == "ready" and not plan.writes
        bodies = [body for _, body in records.readable(records.past[-1:] if is_found else ())]
        return cls(
            replicas=(bodies[0] if bodies else plan.record_body()).replicas,
            release=session.release,
            plan=plan,
            number=last.number if last else 0,
            started=last.started if last else None,
            unfinished=frozenset(s.number for s in on_show(records.past) if s.verdict != "ready"),
            ready_at=(last.ended or last.started) if last else session.context.cluster.now(),
            earlier_revision=helm_history.deployed(revisions),
        )

    def with_own_record(self, number: int, ready_at: float) -> "Deployed":
        return replace(self, number=number, started=self.plan.summary.started, ready_at=ready_at)

    @property
    def records_class(self) -> type[Records]:
        return HelmRecords if self.release.is_helm else Records

    async def require_still_current(self, context: Context) -> None:
        """Another run's version may be healthy, but proves nothing about this one."""
        past = (await self.records_class.load(context, self.release)).past
        own = self._own(past)
        self._refuse_later(
            [i for i in past if not (i.was_undone or (own and i.digest == own.digest))]
        )

    def require_latest(self, past: Sequence[Summary]) -> None:
        self._refuse_later(past)
        self._own(past)

    def _own(self, past: Sequence[Summary]) -> Summary | None:
        found = next(
            (i for i in past if (i.number, i.started) == (self.number, self.started)), None
        )
        if found is None and self.started is not None:
            self._refuse_later(past)
            raise SupersededError(f"someone has since deleted the release {self.release.name}")
        return found

    def _refuse_later(self, past: Sequence[Summary]) -> None:
        for item in (item for item in past if item.number > self.number):
            raise SupersededError(
                f"{item.actor or 'someone'} has since made {self.release.run_name(item.number)} "
                f"of the release {self.release.name}"
            )
