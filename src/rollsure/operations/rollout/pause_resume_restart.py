"""`pause`, `resume` and `restart`: each patches one field, and the last two can be gated."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rollsure.changes import rollout_verbs
from rollsure.changes.rollback import Change
from rollsure.cluster.protocol import EDIT_MANAGER, ApiError, Cluster
from rollsure.core.errors import ForbiddenError, InputError, SupersededError
from rollsure.core.objects import Object, Ref
from rollsure.operations import events
from rollsure.operations.context import Context
from rollsure.operations.options import ProbeSettings
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.rollout import patching
from rollsure.operations.rollout.patching import Write
from rollsure.operations.rollout.result import Done, OnDone, VerbResult, ignore
from rollsure.operations.rollout.targets import Targets, find, qualified


async def pause(
    cluster: Cluster,
    targets: Targets,
    *,
    manager: str = EDIT_MANAGER,
    emit: events.Emit | None = None,
    on_done: OnDone = ignore,
) -> VerbResult[Done]:
    patcher = _Patcher(Context(cluster, None, emit), "paused", on_done)
    return await patcher.send(await patcher.plan(targets, rollout_verbs.pause, manager))


async def resume(
    cluster: Cluster,
    targets: Targets,
    *,
    wait: bool = False,
    actor: str = "",
    manager: str = EDIT_MANAGER,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
    on_done: OnDone = ignore,
) -> VerbResult[Done]:
    """With `wait`, a failure takes back every edit that was staged during the pause."""
    patcher = _Patcher(Context(cluster, policy, emit), "resumed", on_done)
    writes = await patcher.plan(targets, rollout_verbs.resume, manager)
    if not wait:
        return await patcher.send(writes)
    from rollsure.operations.rollout import history

    for index, write in enumerate(writes):
        running = await history.running_revision(patcher.context, write.live)
        writes[index] = replace(write, rollback_state=partial(_before_staging, running))
    return await patcher.gate(writes, actor)


async def restart(
    cluster: Cluster,
    targets: Targets,
    *,
    wait: bool = False,
    probe: ProbeSettings | None = None,
    actor: str = "",
    manager: str = EDIT_MANAGER,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
    on_done: OnDone = ignore,
) -> VerbResult[Done]:
    """A probe implies `wait`."""
    patcher = _Patcher(Context(cluster, policy, emit), "restarted", on_done)
    writes = await patcher.plan(
        targets, lambda obj: rollout_verbs.restart(obj, cluster.now()), manager
    )
    return await (patcher.gate(writes, actor, probe) if wait or probe else patcher.send(writes))


def _before_staging(running: Object | None, paused: Object) -> Object:
    resumed = rollout_verbs.resume(paused)
    return rollout_verbs.before_staging(resumed, running) if running else resumed


class _Patcher:
    """Patches each object, and collects the results and errors."""

    def __init__(self, context: Context, action: str, on_done: OnDone) -> None:
        self.context, self._action, self._on_done = context, action, on_done
        self._result = VerbResult[Done](context.cluster.namespace)

    async def plan(
        self, targets: Targets, revise: Callable[[Object], Object], manager: str
    ) -> list[Write]:
        found = await find(self.context.cluster, targets)
        self._result.errors += found.errors
        writes = []
        for obj in found.objects:
            try:
                revise(obj)
                writes.append(Write(obj, revise, manager))
            except InputError as error:
                await self._refuse(Ref.of(obj), error)
        return writes

    async def send(self, writes: list[Write]) -> VerbResult[Done]:
        for write in writes:
            try:
                self._written(await patching.send(self.context, write))
            except InputError as error:
                await self._refuse(write.ref, error)
            except (ApiError, ForbiddenError) as error:
                self._result.errors.append(patching.as_kubectl_error("failed to patch", error))
            except SupersededError as error:
                self._result.errors.append(error)
        return self._result

    async def gate(
        self, writes: list[Write], actor: str, probe: ProbeSettings | None = None
    ) -> VerbResult[Done]:
        from rollsure.operations.rollout.gated import write_and_gate

        if writes:
            work = write_and_gate(self.context, writes, self._written, actor=actor, probe=probe)
            self._result.report = await self.context.conclude(work)
        return self._result

    def _written(self, change: Change) -> None:
        self._result.results.append(done := Done(change.after, self._action))
        self._on_done(done)

    async def _refuse(self, ref: Ref, error: InputError) -> None:
        summary = f"{await qualified(self.context.cluster, ref)} {error.summary}"
        self._result.errors.append(InputError(summary, fix=error.fix))
