"""kubectl's rollout verbs. Each imports its operation late, so that `status` starts quickly.

The methods of `Workloads` behave as kubectl does, and the command line prints their results. The
public functions call the same methods, but refuse a missing object first, and return a Report.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Unpack

from rollsure.api.client import Client, CommonOptions, arguments
from rollsure.cluster.protocol import EDIT_MANAGER, ApiError
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object
from rollsure.operations.rollout.result import Done, DryRun, OnDone, PatchVerb, VerbResult, ignore
from rollsure.operations.rollout.targets import Targets

if TYPE_CHECKING:
    from rollsure.api.verify import Probes
    from rollsure.operations.report import Report
    from rollsure.operations.rollout.history import WorkloadHistory
    from rollsure.operations.rollout.result import Reportable
    from rollsure.operations.rollout.status_lines import Line

# A caller of `Workloads` needs these for its arguments and results.
__all__ = ["EDIT_MANAGER", "Done", "DryRun", "PatchVerb", "VerbResult", "Workloads"]


class Workloads(Targets):
    """The objects that a verb acts on. An error on one of them does not stop the others."""

    __slots__ = ()

    async def read(self, **common: Unpack[CommonOptions]) -> list[Object]:
        """Unlike the verbs, this raises if an object is missing or if nothing matches."""
        from rollsure.operations.context import Context
        from rollsure.operations.rollout.edit import read

        async with Client(common).open() as cluster:
            return await read(Context(cluster), self)

    async def status(
        self,
        *,
        watch: bool = True,
        revision: int = 0,
        timeout: float | None = None,
        on_line: Callable[[Line], None] = ignore,
        **common: Unpack[CommonOptions],
    ) -> VerbResult[Line]:
        from rollsure.operations.rollout.status import status

        client = Client(common)
        async with client.open() as cluster:
            return await status(cluster, self, client.context, watch, revision, timeout, on_line)

    async def history(
        self, *, revision: int = 0, rated: bool = False, **common: Unpack[CommonOptions]
    ) -> VerbResult[WorkloadHistory]:
        from rollsure.operations.rollout.history import history

        client = Client(common)
        async with client.open() as cluster:
            context = client.context(cluster, needs_policy=False)
            return await history(context, self, revision=revision, rated=rated)

    async def undo(
        self,
        *,
        to_revision: int = 0,
        last_good: bool = False,
        dry_run: DryRun = "none",
        wait: bool = False,
        on_done: OnDone = ignore,
        **common: Unpack[CommonOptions],
    ) -> VerbResult[Done]:
        from rollsure.operations.rollout.undo import undo

        client = Client(common)
        async with client.open() as cluster:
            context = client.context(cluster)
            return await undo(context, self, to_revision, last_good, dry_run, wait, on_done)

    async def patch(
        self,
        verb: PatchVerb,
        *,
        wait: bool = False,
        verify: bool | None = None,
        probe: Probes | None = None,
        manager: str = EDIT_MANAGER,
        on_done: OnDone = ignore,
        **common: Unpack[CommonOptions],
    ) -> VerbResult[Done]:
        """Pauses, resumes or restarts the workloads. `verify` or a probe implies `wait`."""
        from rollsure.operations.context import Context
        from rollsure.operations.rollout.pause_resume_restart import patch

        # An empty string is a mistake to report, as when a variable is not set.
        client, wait = Client(common), bool(wait or verify or probe not in (None, [], ()))
        policy, probes = None if verb == "pause" else client.policy(), []
        if wait and verb == "restart":
            from rollsure.api.verify import chosen_policy, chosen_probes

            policy = chosen_policy(client.whole_policy(), verify)
            probes = chosen_probes(probe, policy)
        async with client.open() as cluster:
            actor = await _actor() if wait else ""
            context = Context(cluster, policy, client.emit)
            return await patch(context, self, verb, wait, probes, actor, manager, on_done)


async def _actor() -> str:
    from rollsure.api import origin

    return (await origin.detect_in_thread()).actor


def server_reason(error: RollsureError) -> str:
    """Returns the API server's reason, such as "NotFound", or "" if the error is not its own."""
    return error.reason or str(error.status) if isinstance(error, ApiError) else ""


async def status(
    objects: str | Sequence[str],
    *,
    selector: str = "",
    watch: bool = True,
    revision: int = 0,
    **common: Unpack[CommonOptions],
) -> Report:
    """Watch a rollout until it is done, or sure to fail. Each object gets the policy's timeout."""
    common["policy"] = policy = Client(common).policy()
    verb = partial(Workloads.status, watch=watch, revision=revision, timeout=policy.timeout)
    return await _report(verb, objects, selector, common)


async def history(
    objects: str | Sequence[str], *, selector: str = "", **common: Unpack[CommonOptions]
) -> list[WorkloadHistory]:
    """List each workload's revisions, with what each changed and whether it worked."""
    workloads = Workloads(arguments(objects), selector)
    async with Client(common).open() as cluster:
        common["_cluster"] = cluster
        await workloads.read(**common)
        result = await workloads.history(rated=True, **common)
    if result.errors:
        raise result.errors[0]
    return result.results


async def undo(
    objects: str | Sequence[str],
    *,
    selector: str = "",
    to_revision: int = 0,
    last_good: bool = False,
    dry_run: bool = False,
    wait: bool = False,
    **common: Unpack[CommonOptions],
) -> Report:
    """Go back to the revision before, to `to_revision`, or to the latest that worked."""
    common["policy"] = Client(common).policy()
    mode: DryRun = "server" if dry_run else "none"
    verb = partial(
        Workloads.undo, to_revision=to_revision, last_good=last_good, dry_run=mode, wait=wait
    )
    return await _report(verb, objects, selector, common, is_dry_run=dry_run)


async def pause(
    objects: str | Sequence[str], *, selector: str = "", **common: Unpack[CommonOptions]
) -> Report:
    """Pause a Deployment, so that several edits make one rollout when it is resumed."""
    return await _report(partial(Workloads.patch, verb="pause"), objects, selector, common)


async def resume(
    objects: str | Sequence[str],
    *,
    selector: str = "",
    wait: bool = False,
    **common: Unpack[CommonOptions],
) -> Report:
    """Resume a Deployment. With `wait`, a failure takes the staged edits back."""
    common["policy"] = Client(common).policy()
    verb = partial(Workloads.patch, verb="resume", wait=wait)
    return await _report(verb, objects, selector, common)


async def restart(
    objects: str | Sequence[str],
    *,
    selector: str = "",
    wait: bool = False,
    verify: bool | None = None,
    probe: Probes | None = None,
    **common: Unpack[CommonOptions],
) -> Report:
    """Replace a workload's pods. With `wait`, `verify` or `probe`, a failure is taken back."""
    common["policy"] = Client(common).whole_policy()
    verb = partial(Workloads.patch, verb="restart", wait=wait, verify=verify, probe=probe)
    return await _report(verb, objects, selector, common)


async def _report(
    verb: Callable[..., Awaitable[Reportable]],
    objects: str | Sequence[str],
    selector: str,
    common: CommonOptions,
    *,
    is_dry_run: bool = False,
) -> Report:
    """Runs a method of `Workloads`. The last event is one Finished, with the returned report."""
    from rollsure.operations import events
    from rollsure.operations.context import Context
    from rollsure.operations.rollout.result import to_report

    client, workloads = Client(common), Workloads(arguments(objects), selector)
    warnings: list[str] = []

    def pass_on(event: events.Event) -> None:
        if isinstance(event, events.Notice) and event.is_warning:
            warnings.append(event.text)
        if not isinstance(event, events.Finished):
            client.emit(event)

    async with client.open() as cluster:
        options = client.connection.common_options(cluster, common.get("policy"), pass_on)
        await workloads.read(**options)
        context = Context(cluster, None, client.emit)
        result = await verb(workloads, **options)
        report = replace(
            to_report(result, context.elapsed, tuple(warnings)),
            is_dry_run=is_dry_run,
            location=context.location,
        )
        context.emit(events.Finished(context.elapsed, report))
    return report
