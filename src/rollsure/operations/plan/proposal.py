"""The steps that a deploy would take, found as deploy finds them, but with no lock and no write."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from rollsure.changes import content, drift, fields, history, hooks, object_plan, order, record
from rollsure.changes.object_plan import ObjectPlan
from rollsure.changes.ownership import Release
from rollsure.changes.record import Summary
from rollsure.cluster.protocol import ApiError, Cluster, Listed, Query
from rollsure.cluster.snapshot import Snapshot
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
from rollsure.diagnosis import services
from rollsure.operations import reading, resolve
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.deploy import compare, endpoints, prune, reruns
from rollsure.operations.options import DeployOptions
from rollsure.operations.release.identify import identify
from rollsure.operations.release.records import Records
from rollsure.operations.report import FailedError
from rollsure.operations.resolve import Resolved

Estimate = Callable[[Object, Object | None], Object]
"""What applying a body to a live object would give, worked out with no server."""


class Reader:
    """The protocol's reads and dry runs alone. A dry run that RBAC refuses is estimated."""

    def __init__(self, cluster: Cluster, estimate: Estimate) -> None:
        self._cluster, self._estimate = cluster, estimate
        self.namespace, self.now, self.sleep = cluster.namespace, cluster.now, cluster.sleep
        self.resources, self.get, self.list = cluster.resources, cluster.get, cluster.list
        self.estimated: set[Ref] = set()

    async def apply(self, obj: Object, *, force: bool = False, dry_run: bool) -> Object:
        try:
            return await self._cluster.apply(obj, force=force, dry_run=True)
        except ForbiddenError:
            self.estimated.add(Ref.of(obj))
        live = await self.get(Ref.of(obj))
        found = self._estimate(obj, live)
        return content.with_value(found, ("metadata", "managedFields"), fields.entries(live))

    async def create(self, obj: Object, *, dry_run: bool) -> Object:
        try:
            return await self._cluster.create(obj, dry_run=True)
        except ForbiddenError:
            return self._estimate(obj, None)


@dataclass(kw_only=True)
class Proposal:
    release: Release
    manifests: Sequence[Manifest]
    live: Mapping[Ref, Object]
    hidden: Sequence[Manifest]
    """Those whose live object may not be read."""
    past: Sequence[Summary] = ()
    is_install: bool = False
    steps: Sequence[ObjectPlan] = ()
    rejected: dict[Ref, Cause] = field(default_factory=dict)
    emptied: Sequence[Cause] = ()
    obstacle: RollsureError | None = None
    """What a person must settle first. The steps are as if they had."""
    doomed: Sequence[Object] = ()
    dropped: Mapping[Ref, str] = field(default_factory=dict)
    """What the manifests no longer name, and why it stays."""
    unread: list[str] = field(default_factory=list)


async def propose(
    context: Context, manifests: Sequence[Manifest], options: DeployOptions, estimate: Estimate
) -> Proposal:
    """From here on, the run's cluster is read-only."""
    if options.prune and not options.release:
        raise InputError("--prune needs --release", fix="Name the release, as deploy would need.")
    reader = Reader(context.cluster, estimate)
    context.cluster = cast(Cluster, reader)
    resolved = await resolve.resolve(
        context, manifests, required_namespace=options.required_namespace
    )
    resolve.warn_if_split(context, manifests, resolved)
    live, hidden = await _read(context, resolved.served_refs)
    wanted = [item.object for item in resolved.manifests]
    release = await identify(context, wanted, live.values(), options.release)
    found = Proposal(
        release=release,
        manifests=resolved.manifests,
        live=live,
        hidden=[item for item in resolved.manifests if Ref.of(item.object) in hidden],
    )
    if hidden:
        found.unread.append(f"{words.listing(sorted(hidden))}: no diff, and no restart foreseen")
    try:
        records = await Records.load(context, release, is_required=True)
    except ForbiddenError:
        records = Records(context, release, None)
        found.unread.append("the release's records: the timeout rests on the forecast")
    found.past = records.past
    found.is_install = history.is_install(found.past, live.values())
    await _find_dropped(context, found, records, options)
    await _find_steps(context, found, records, resolved, options, estimate)
    if not found.rejected:
        found.emptied = await find(context, found.steps, found.doomed)
    if reader.estimated:
        found.unread.append(
            f"the server's dry run of {words.listing(sorted(reader.estimated))}, which takes write "
            "rights: the diff was worked out here, and no admission webhook was asked"
        )
    return found


async def _read(context: Context, refs: Sequence[Ref]) -> tuple[dict[Ref, Object], set[Ref]]:
    with suppress(ForbiddenError):
        return await reading.read(context, refs), set()
    live: dict[Ref, Object] = {}
    hidden = set()

    async def read_one(ref: Ref) -> None:
        try:
            live.update(await reading.read(context, [ref]))
        except ForbiddenError:
            if ref.group_kind in kinds.SERVING:
                raise
            hidden.add(ref)

    await each(refs, read_one)
    return live, hidden


async def _find_dropped(
    context: Context, found: Proposal, records: Records, options: DeployOptions
) -> None:
    named = {Ref.of(item.object) for item in found.manifests}
    scopes = prune.scopes_of(named).union(*(item.scopes for item in found.past))
    has_record = bool(found.past)
    dropped, unlisted = await prune.find(
        context, found.release, scopes, named, has_record=has_record
    )
    if options.prune:
        if unlisted:
            found.unread.append(f"what prune would take, with {unlisted}")
        wanted = [item.object for item in found.manifests]
        decision = (await prune.review(context, records, dropped, wanted)).decision
        found.doomed = decision.deletable
        found.dropped = {item.ref: f"kept: {item.reason}" for item in decision.kept}
    else:
        found.dropped = dict.fromkeys(map(Ref.of, dropped), "it stays, without --prune")


async def _find_steps(
    context: Context,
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
            drafts = await compare.plan_objects(
                context, records, rest, found.live, options, leaving=leaving
            )
            drafts = [_taken_over(planned, estimate) for planned in drafts]
            digest = record.digest(item.object for item in found.manifests)
            earlier = reruns.earlier_runs(records, drafts, digest)
            found.steps = await reruns.complete(
                context, drafts, earlier, options, is_install=found.is_install
            )
            return
        except (OwnedElsewhereError, FieldConflictError) as error:
            if options.adopt and options.force_conflicts:
                raise
            found.obstacle = error
            options = replace(options, adopt=True, force_conflicts=True)
        except FailedError:
            blamed = {ref: cause for ref in due if (cause := _blame(context, ref))}
            if not blamed:
                raise
            found.rejected |= blamed
            due = {ref: item for ref, item in due.items() if ref not in blamed}


def _blame(context: Context, ref: Ref) -> Cause | None:
    return context.objects[ref].cause if ref in context.objects else None


def _taken_over(planned: ObjectPlan, estimate: Estimate) -> ObjectPlan:
    """A dry run keeps the fields of kubectl or Helm, which the deploy will take over and drop."""
    is_known = planned.ref.group_kind in kinds.ROLLING | kinds.CONFIG
    if not (planned.takes_fields and planned.live and is_known):
        return planned
    owners = drift.taken(planned.live, planned.body, planned.predecessors)
    base = content.with_value(
        planned.expected or planned.live, ("metadata", "managedFields"), owners
    )
    body = planned.body
    if planned.leaves_replicas:
        body = content.with_value(
            body, object_plan.REPLICAS, objects.dig(planned.live, *object_plan.REPLICAS)
        )
    try:
        return replace(planned, expected=estimate(body, base))
    except ApiError:
        return planned


async def find(
    context: Context, steps: Sequence[ObjectPlan], doomed: Sequence[Object]
) -> list[Cause]:
    by_ref = {planned.ref: planned for planned in steps}
    backends = services.Backends((planned.result for planned in steps), leaving=map(Ref.of, doomed))
    at_risk = await endpoints.at_risk(context, steps, doomed, backends)
    snapshot = Snapshot(planned.result for planned in steps if planned.live)
    for namespace in sorted({ref.namespace for ref in at_risk}):
        for query in (Query("apps/v1", "ReplicaSet", namespace), Query("v1", "Pod", namespace)):
            if (listed := await reading.try_list(context, query)) is None:
                break
            snapshot.replace(query, Listed(listed, ""))
    found = []
    for ref, live in at_risk.items():
        planned = by_ref.get(ref)
        if symptom := services.diagnose(planned.result if planned else live, backends, snapshot):
            cause = Cause(symptom.code, str(ref), symptom.summary, symptom.evidence, symptom.fix)
            if planned:
                cause = replace(cause, file=planned.manifest.file, line=planned.manifest.line)
            found.append(context.scrubbed(cause))
    return found
