"""Finds and deletes the objects that a release's manifests no longer name."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from rollsure.changes import deletion, object_plan
from rollsure.changes.destruction import Delete, Evidence, Purpose
from rollsure.changes.kept import Kept
from rollsure.changes.ownership import Release
from rollsure.changes.rollout_steps import Prune
from rollsure.cluster.protocol import ApiError, Query
from rollsure.core import words
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Object, Ref
from rollsure.operations import reading, resolve
from rollsure.operations.context import Context
from rollsure.operations.deploy import resize
from rollsure.operations.gate import termination
from rollsure.operations.release.deletions import Deletions, store_reasons
from rollsure.operations.release.records import Records
from rollsure.operations.release.session import Session
from rollsure.operations.results import FailedError, Pruned, RollbackStatus, attempt

Scope = tuple[str, str, str]
"""An API version, a kind and a namespace: what one list request covers."""

# These kinds are searched when no record says which kinds the release has used.
_USUAL_KINDS = {
    "v1": "ConfigMap Secret Service ServiceAccount PersistentVolumeClaim Pod",
    "apps/v1": "Deployment StatefulSet DaemonSet",
    "batch/v1": "Job CronJob",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "policy/v1": "PodDisruptionBudget",
    "networking.k8s.io/v1": "Ingress NetworkPolicy",
    "rbac.authorization.k8s.io/v1": "Role RoleBinding",
}


class Dropped(NamedTuple):
    objects: list[Object]
    unlisted: str
    """Names the release's kinds that could not be searched. It is empty if all could."""


def scopes(records: Records, manifests: Iterable[Object]) -> set[Scope]:
    """Returns where the release has, or has had, objects."""
    own = {(ref.api_version, ref.kind, ref.namespace) for ref in map(Ref.of, manifests)}
    return own.union(*(item.scopes for item in records.past))


async def find_dropped(
    context: Context,
    records: Records,
    manifests: Sequence[Object],
    only: Collection[Ref] | None = None,
) -> Dropped:
    """Returns the release's objects that the manifests do not name, or those of them in `only`."""
    named, known = set(map(Ref.of, manifests)), scopes(records, manifests)
    only = records.prunable() if only is None else only
    if only is not None:
        only = set(only) - named
        if records.release.is_helm:
            known = {(ref.api_version, ref.kind, ref.namespace) for ref in only}
        places = {(ref.kind, ref.namespace) for ref in only}
        known = {scope for scope in known if scope[1:] in places}
    guessed = {
        (version, kind, namespace)
        for namespace in {ref.namespace for ref in named} - {""}
        for version, names in _USUAL_KINDS.items()
        for kind in names.split()
    }
    needs_guess = not records.past and only is None
    found = await search(context, records.release, known, named, guessed if needs_guess else ())
    return found._replace(objects=[o for o in found.objects if only is None or Ref.of(o) in only])


async def search(
    context: Context,
    release: Release,
    known: Collection[Scope],
    named: Collection[Ref],
    guessed: Collection[Scope] = (),
) -> Dropped:
    """Returns the release's objects in those scopes, without the `named` ones."""
    known = {await _as_served(context, scope) for scope in sorted(known)}
    queries = [Query(*scope, labels=release.selector) for scope in sorted({*known, *guessed})]
    listed, forbidden = await reading.list_with_refusals(context, queries)
    # Two versions of one kind list the same objects.
    dropped = deletion.dropped({Ref.of(obj): obj for obj in listed}.values(), named, release)
    context.redactor.learn(dropped)
    unlisted = sorted(
        {
            f"{words.plural(query.kind)} in {query.namespace or 'the cluster'}"
            for query in forbidden
            if (query.api_version, query.kind, query.namespace) in known
        }
    )
    return Dropped(dropped, f"no right to list {words.listing(unlisted)}" if unlisted else "")


async def _as_served(context: Context, scope: Scope) -> Scope:
    """A cluster's upgrade may have removed the recorded version, and kept the objects."""
    version, kind, namespace = scope
    if any(resource.kind == kind for resource in await context.cluster.resources(version)):
        return scope
    resource = await resolve.served_as(context, Ref.to(version, kind, "", ""))
    return (resource.api_version, kind, namespace) if resource else scope


async def plan(
    context: Context, records: Records, dropped: Sequence[Object], manifests: Sequence[Object]
) -> Prune:
    """Decides which of the dropped objects can go once those manifests have been applied."""
    requests = [Delete(obj, Purpose.PRUNE) for obj in dropped]
    # A hook Job will have finished by then.
    lasting = [obj for obj in manifests if not object_plan.is_hook_run(obj)]
    deletions = await Deletions.review(context, records, requests, Evidence(), will_be=lasting)
    return Prune(dropped, deletions.decision, resize.sizes_to_restore(dropped, lasting))


async def delete(session: Session, step: Prune, rollback: RollbackStatus) -> Pruned:
    """The release has passed by now, so an object that cannot be deleted is only a warning."""
    context, guard, allowed = session.context, session.lock.write, step.decision.deletable
    removed: list[Ref] = []
    kept: list[Kept] = []

    async def review_and_delete() -> None:
        # They were chosen before the rollout, which may have taken minutes.
        requests = [Delete(obj, Purpose.PRUNE) for obj in allowed]
        deletions = await Deletions.review(context, session.records, requests, Evidence())
        try:
            for wave in deletion.by_stage(allowed):
                deleted = await deletions.delete(guard, wave)
                for ref in map(Ref.of, deleted):
                    removed.append(ref)
                    context.wrote(ref, "deleted")
                timeout = context.policy.prune_timeout
                await termination.await_gone(context, session.tracker, deleted, timeout)
                await resize.after_prune(session, step.sizes, deleted)
        finally:
            kept.extend(deletions.decision.kept)
        await deletions.store_reasons(guard)

    async def work() -> None:
        if allowed:
            # The verdict is stored first, so that a run killed while pruning is not rolled back
            # later.
            await session.store_verdict(None, rollback)
        await store_reasons(context, guard, step.dropped, step.decision.refusals)
        if not allowed:
            return
        context.phase("prune", f"pruning {words.count(len(allowed), 'object')}")
        try:
            await review_and_delete()
        except (FailedError, ApiError, ForbiddenError) as error:
            context.warn(f"pruning is not finished: {error.summary}")

    error = await attempt(work())
    return Pruned(removed=tuple(removed), kept=tuple(kept), error=error)
