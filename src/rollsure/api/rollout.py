"""kubectl's rollout verbs and edits. Each imports its operation late."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from rollsure.api.client import Client, CommonOptions, arguments, several
from rollsure.api.release import pairs, who
from rollsure.core.errors import InputError

if TYPE_CHECKING:
    from rollsure.changes.edits import Edit
    from rollsure.operations.options import Probe
    from rollsure.operations.report import Report
    from rollsure.operations.rollout.history import WorkloadHistory
    from rollsure.operations.rollout.result import VerbResult


async def status(
    objects: str | Sequence[str],
    *,
    selector: str = "",
    watch: bool = True,
    revision: int = 0,
    **common: Unpack[CommonOptions],
) -> Report:
    """Watch a rollout until it is done, or sure to fail. The policy's timeout is for each."""
    from rollsure.operations.rollout.status import status

    policy = Client(common).policy()
    verb = partial(status, watch=watch, revision=revision, timeout=policy.timeout, policy=policy)
    return await _reported(verb, objects, selector, common)


async def history(
    objects: str | Sequence[str], *, selector: str = "", **common: Unpack[CommonOptions]
) -> list[WorkloadHistory]:
    """Each workload's revisions, with what each changed and how it fared."""
    from rollsure.api import outcomes
    from rollsure.operations.rollout.history import history
    from rollsure.operations.rollout.targets import Targets

    client, targets = Client(common), Targets(arguments(objects), selector)
    async with client.open() as cluster:
        await outcomes.require(cluster, targets)
        outcome = await history(cluster, targets, rated=True, emit=client.emit)
    if outcome.errors:
        raise outcome.errors[0]
    return outcome.results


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
    from rollsure.operations.rollout.undo import undo

    verb = partial(
        undo,
        to_revision=to_revision,
        last_good=last_good,
        dry_run="server" if dry_run else "none",
        wait=wait,
        policy=Client(common).policy(),
    )
    return await _reported(verb, objects, selector, common, is_dry=dry_run)


async def pause(
    objects: str | Sequence[str], *, selector: str = "", **common: Unpack[CommonOptions]
) -> Report:
    """Pause a Deployment, so that several edits make one rollout when it is resumed."""
    from rollsure.operations.rollout.pause_resume_restart import pause

    return await _reported(pause, objects, selector, common)


async def resume(
    objects: str | Sequence[str],
    *,
    selector: str = "",
    wait: bool = False,
    **common: Unpack[CommonOptions],
) -> Report:
    """Resume a Deployment. With `wait`, a failure takes the staged edits back."""
    from rollsure.operations.rollout.pause_resume_restart import resume

    verb = partial(resume, wait=wait, actor=(await who()).actor, policy=Client(common).policy())
    return await _reported(verb, objects, selector, common)


async def restart(
    objects: str | Sequence[str],
    *,
    selector: str = "",
    wait: bool = False,
    probe: Probe | None = None,
    **common: Unpack[CommonOptions],
) -> Report:
    """Replace a workload's pods. With `wait` or `probe`, it is taken back if the new ones fail."""
    from rollsure.operations.rollout.pause_resume_restart import restart

    wait = wait or probe is not None
    verb = partial(
        restart, wait=wait, probe=probe, actor=(await who()).actor, policy=Client(common).policy()
    )
    return await _reported(verb, objects, selector, common)


async def set_image(
    objects: str | Sequence[str],
    images: Mapping[str, str],
    *,
    selector: str = "",
    dry_run: bool = False,
    change_cause: str | None = None,
    **common: Unpack[CommonOptions],
) -> Report:
    """Set images by container name, await the rollout, and put the old ones back if it fails."""
    from rollsure.changes.edits import SetImage
    from rollsure.changes.images import parse

    if not (parsed := parse(pairs(images, "images"))):
        raise InputError("images is empty", fix='Give one, as in {"api": "registry/api:1.2"}.')
    return await _edit(SetImage(parsed), objects, selector, dry_run, change_cause, common)


async def set_env(
    objects: str | Sequence[str],
    env: Mapping[str, str] | None = None,
    *,
    remove: str | Sequence[str] = (),
    containers: str = "*",
    selector: str = "",
    dry_run: bool = False,
    change_cause: str | None = None,
    **common: Unpack[CommonOptions],
) -> Report:
    """Set or remove variables, await the rollout, and put the old ones back if it fails."""
    from rollsure.changes.edits import SetEnv

    if any("=" in name for name in several(remove)):
        raise InputError("remove takes names, with no = in them")
    if not (items := [*pairs(env or {}, "env"), *(f"{name}-" for name in several(remove))]):
        raise InputError("there is no variable to set or remove", fix="Give env or remove.")
    change = replace(SetEnv.parse(items), containers=containers)
    return await _edit(change, objects, selector, dry_run, change_cause, common)


async def set_resources(
    objects: str | Sequence[str],
    *,
    requests: Mapping[str, str] | None = None,
    limits: Mapping[str, str] | None = None,
    containers: str = "*",
    selector: str = "",
    dry_run: bool = False,
    change_cause: str | None = None,
    **common: Unpack[CommonOptions],
) -> Report:
    """Set requests and limits, await the rollout, and put the old ones back if it fails."""
    from rollsure.changes.edits import SetResources

    amounts = pairs(limits or {}, "limits"), pairs(requests or {}, "requests")
    change = SetResources.parse(",".join(amounts[0]), ",".join(amounts[1]), containers)
    return await _edit(change, objects, selector, dry_run, change_cause, common)


async def scale(
    objects: str | Sequence[str],
    replicas: int,
    *,
    current_replicas: int | None = None,
    selector: str = "",
    dry_run: bool = False,
    **common: Unpack[CommonOptions],
) -> Report:
    """Set the number of replicas, await them, and go back to the old number if they fail."""
    from rollsure.changes.edits import Scale

    return await _edit(Scale(replicas, current_replicas), objects, selector, dry_run, None, common)


async def _edit(
    change: Edit,
    objects: str | Sequence[str],
    selector: str,
    dry_run: bool,
    change_cause: str | None,
    common: CommonOptions,
) -> Report:
    from rollsure.operations.rollout.edit import EditOptions, edit
    from rollsure.operations.rollout.targets import Targets

    client, named = Client(common), arguments(objects)
    if len(named) == 1 and "/" not in named[0] and not selector:
        raise InputError(f"{named[0]!r} names no object", fix="Write KIND/NAME, or add a selector.")
    origin = await who(change_cause=change_cause)
    options = EditOptions(dry_run="server" if dry_run else "none", origin=origin)
    targets, policy = Targets(named, selector), client.policy()
    async with client.open() as cluster:
        return await edit(
            cluster, targets, change, options=options, policy=policy, emit=client.emit
        )


async def _reported(
    verb: Callable[..., Awaitable[VerbResult[Any]]],
    objects: str | Sequence[str],
    selector: str,
    common: CommonOptions,
    *,
    is_dry: bool = False,
) -> Report:
    from rollsure.api import outcomes
    from rollsure.operations.rollout.targets import Targets

    client, targets = Client(common), Targets(arguments(objects), selector)
    async with client.open() as cluster:
        return await outcomes.reported(cluster, verb, targets, client.emit, is_dry=is_dry)
