"""The steps that a deploy would take, found as deploy finds them, but with no lock and no write."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from rollsure.changes import (
    clashes,
    content,
    history,
    hooks,
    order,
    record,
    steps,
)
from rollsure.changes.ownership import Release
from rollsure.changes.record import Summary
from rollsure.changes.steps import Step
from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import Cluster
from rollsure.core import kinds, objects, words
from rollsure.core.causes import Cause
from rollsure.core.errors import (
    FieldConflictError,
    ForbiddenError,
    InputError,
    OwnedElsewhereError,
    RollsureError,
)
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref
from rollsure.operations import preview, pruning, reading, resolve
from rollsure.operations.concurrency import each
from rollsure.operations.deploy import reruns
from rollsure.operations.forecast import emptied
from rollsure.operations.forecast.reader import Estimate, Reader
from rollsure.operations.options import DeployOptions
from rollsure.operations.records import Records
from rollsure.operations.release.identify import identify
from rollsure.operations.report import FailedError
from rollsure.operations.resolve import Resolved
from rollsure.operations.run import Run


@dataclass(kw_only=True)
class Proposal:
    release: Release
    manifests: Sequence[Manifest]
    live: Mapping[Ref, Object]
    hidden: Sequence[Manifest]
    """Those whose live object may not be read."""
    past: Sequence[Summary] = ()
    is_install: bool = False
    steps: Sequence[Step] = ()
    rejected: dict[Ref, Cause] = field(default_factory=dict)
    emptied: Sequence[Cause] = ()
    obstacle: RollsureError | None = None
    """What a person must settle first. The steps are as if they had."""
    doomed: Sequence[Object] = ()
    dropped: Mapping[Ref, str] = field(default_factory=dict)
    """What the manifests no longer name, and why it stays."""
    unread: list[str] = field(default_factory=list)


async def propose(
    run: Run, manifests: Sequence[Manifest], options: DeployOptions, estimate: Estimate
) -> Proposal:
    """From here on, the run's cluster is read-only."""
    if options.prune and not options.release:
        raise InputError("--prune needs --release", fix="Name the release, as deploy would need.")
    reader = Reader(run.cluster, estimate)
    run.cluster = cast(Cluster, reader)
    resolved = await resolve.resolve(run, manifests, required_namespace=options.required_namespace)
    resolve.warn_if_split(run, manifests, resolved)
    live, hidden = await _read(run, resolved.served_refs)
    wanted = [item.object for item in resolved.manifests]
    release = await identify(run, wanted, live.values(), options.release)
    found = Proposal(
        release=release,
        manifests=resolved.manifests,
        live=live,
        hidden=[item for item in resolved.manifests if Ref.of(item.object) in hidden],
    )
    if hidden:
        found.unread.append(f"{words.listing(sorted(hidden))}: no diff, and no restart foreseen")
    try:
        records = await Records.load(run, release, is_required=True)
    except ForbiddenError:
        records = Records(run, release, None)
        found.unread.append("the release's records: the timeout rests on the forecast")
    found.past = records.past
    found.is_install = history.is_install(found.past, live.values())
    await _find_dropped(run, found, records, options)
    await _find_steps(run, found, records, resolved, options, estimate)
    if not found.rejected:
        found.emptied = await emptied.find(run, found.steps, found.doomed)
    if reader.estimated:
        found.unread.append(
            f"the server's dry run of {words.listing(sorted(reader.estimated))}, which takes write "
            "rights: the diff was worked out here, and no admission webhook was asked"
        )
    return found


async def _read(run: Run, refs: Sequence[Ref]) -> tuple[dict[Ref, Object], set[Ref]]:
    with suppress(ForbiddenError):
        return await reading.read(run, refs), set()
    live: dict[Ref, Object] = {}
    hidden = set()

    async def read_one(ref: Ref) -> None:
        try:
            live.update(await reading.read(run, [ref]))
        except ForbiddenError:
            if ref.group_kind in kinds.SERVING:
                raise
            hidden.add(ref)

    await each(refs, read_one)
    return live, hidden


async def _find_dropped(
    run: Run, found: Proposal, records: Records, options: DeployOptions
) -> None:
    named = {Ref.of(item.object) for item in found.manifests}
    scopes = pruning.scopes_of(named).union(*(item.scopes for item in found.past))
    has_record = bool(found.past)
    dropped, unlisted = await pruning.find(run, found.release, scopes, named, has_record=has_record)
    if options.prune:
        if unlisted:
            found.unread.append(f"what prune would take, with {unlisted}")
        wanted = [item.object for item in found.manifests]
        decision = (await pruning.review(run, records, dropped, wanted)).decision
        found.doomed = decision.deletable
        found.dropped = {item.ref: f"kept: {item.reason}" for item in decision.kept}
    else:
        found.dropped = dict.fromkeys(map(Ref.of, dropped), "it stays, without --prune")


async def _find_steps(
    run: Run,
    found: Proposal,
    records: Records,
    resolved: Resolved,
    options: DeployOptions,
    estimate: Estimate,
) -> None:
    """Deploy stops at the first refusal. A plan notes each, and goes on without that object."""
    hidden = {Ref.of(item.object) for item in found.hidden}
    due = {
        Ref.of(item.object): item
        for item in resolved.manifests
        if hooks.timing(item.object, is_install=found.is_install) != "never"
        and Ref.of(item.object) not in hidden
    }
    # A circle is bad input.
    order.waves([item.object for item in due.values()], is_install=found.is_install)
    leaving = set(map(Ref.of, found.doomed))
    while True:
        rest = replace(resolved, manifests=list(due.values()))
        try:
            drafts = await preview.preview(run, records, rest, found.live, options, leaving=leaving)
            drafts = [_taken_over(step, estimate) for step in drafts]
            digest = record.digest(item.object for item in found.manifests)
            earlier = reruns.earlier_runs(records, drafts, digest)
            found.steps = await reruns.complete(
                run, drafts, earlier, options, is_install=found.is_install
            )
            return
        except (OwnedElsewhereError, FieldConflictError) as error:
            if options.adopt and options.force_conflicts:
                raise
            found.obstacle = error
            options = replace(options, adopt=True, force_conflicts=True)
        except FailedError:
            blamed = {ref: cause for ref in due if (cause := _blame(run, ref))}
            if not blamed:
                raise
            found.rejected |= blamed
            due = {ref: item for ref, item in due.items() if ref not in blamed}


def _blame(run: Run, ref: Ref) -> Cause | None:
    return run.objects[ref].cause if ref in run.objects else None


def _taken_over(step: Step, estimate: Estimate) -> Step:
    """A dry run keeps the fields of kubectl or Helm, which the deploy will take over and drop."""
    is_known = step.ref.group_kind in kinds.ROLLING | kinds.CONFIG
    if not (step.takes_fields and step.live and is_known):
        return step
    owners = clashes.taken(step.live, step.body, step.predecessors)
    base = content.with_value(step.expected or step.live, ("metadata", "managedFields"), owners)
    body = step.body
    if step.leaves_replicas:
        body = content.with_value(body, steps.REPLICAS, objects.dig(step.live, *steps.REPLICAS))
    try:
        return replace(step, expected=estimate(body, base))
    except ApiError:
        return step
