"""Finds and deletes what a release no longer names."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from rollsure.changes import deletion, hooks, object_plan, ownership
from rollsure.changes.destruction import Delete, Evidence, Purpose
from rollsure.changes.ownership import Release
from rollsure.cluster.protocol import ApiError, Query
from rollsure.core import objects, words
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Object, Ref
from rollsure.operations import reading
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.gate import termination
from rollsure.operations.release.deletions import Deletions
from rollsure.operations.release.records import Records
from rollsure.operations.release.session import Session
from rollsure.operations.report import FailedError

Scope = tuple[str, str, str]

# Where to look when there is no record of the kinds that the release has used.
_USUAL = {
    "v1": "ConfigMap Secret Service ServiceAccount PersistentVolumeClaim Pod",
    "apps/v1": "Deployment StatefulSet DaemonSet",
    "batch/v1": "Job CronJob",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "policy/v1": "PodDisruptionBudget",
    "networking.k8s.io/v1": "Ingress NetworkPolicy",
    "rbac.authorization.k8s.io/v1": "Role RoleBinding",
}


class Found(NamedTuple):
    dropped: list[Object]
    unlisted: str
    """Says which of the release's kinds could not be searched; empty where all could."""


def scopes_of(refs: Iterable[Ref]) -> set[Scope]:
    return {(ref.api_version, ref.kind, ref.namespace) for ref in refs}


def holding(refs: Iterable[Ref], scopes: Iterable[Scope]) -> set[Scope]:
    """The scopes in which those objects would be listed, under any version."""
    places = {(ref.kind, ref.namespace) for ref in refs}
    return {scope for scope in scopes if scope[1:] in places}


def _usual_scopes(namespaces: Iterable[str]) -> set[Scope]:
    return {
        (version, kind, namespace)
        for namespace in filter(None, namespaces)
        for version, names in _USUAL.items()
        for kind in names.split()
    }


async def find(
    context: Context,
    release: Release,
    scopes: Collection[Scope],
    named: Collection[Ref],
    *,
    has_record: bool = True,
) -> Found:
    guessed = set() if has_record else _usual_scopes({ref.namespace for ref in named})
    label = f"{ownership.LABEL}={release.name}"
    queries = [Query(*scope, labels=label) for scope in sorted(guessed.union(scopes))]
    listed, forbidden = await reading.survey(context, queries)
    # Two versions of one kind list the same objects.
    dropped = deletion.dropped({Ref.of(obj): obj for obj in listed}.values(), named, release)
    context.redactor.learn(dropped)
    unlisted = {
        f"{words.plural(query.kind)} in {query.namespace or 'the cluster'}"
        for query in forbidden
        if (query.api_version, query.kind, query.namespace) in scopes
    }
    return Found(dropped, f"no right to list {words.listing(sorted(unlisted))}" if unlisted else "")


async def review(
    context: Context, records: Records, dropped: Sequence[Object], manifests: Sequence[Object]
) -> Deletions:
    """Which of the dropped objects can go once those manifests have been applied."""
    requests = [Delete(obj, Purpose.PRUNE) for obj in dropped]
    # A hook Job will have finished by then.
    lasting = [obj for obj in manifests if not (hooks.is_hook(obj) and object_plan.runs_once(obj))]
    return await Deletions.review(context, records, requests, Evidence(), will_be=lasting)


async def rehearse(context: Context, doomed: Sequence[Object]) -> None:
    """Missing rights should stop the deploy before it writes, not after."""
    await each(
        doomed, lambda obj: context.cluster.delete(Ref.of(obj), uid=objects.uid(obj), dry_run=True)
    )


async def delete(session: Session, planned: Deletions) -> None:
    """The release is proven by now, so trouble here is a warning."""
    context, guard, doomed = session.context, session.lock.write, planned.decision.deletable
    await planned.store_reasons(guard)
    if not doomed:
        return
    context.phase("prune", f"pruning {words.count(len(doomed), 'object')}")
    timeout = min(
        context.policy.delete_timeout, context.policy.timeout or context.policy.delete_timeout
    )
    try:
        # They were chosen before the rollout, which may have taken minutes.
        requests = [Delete(obj, Purpose.PRUNE) for obj in doomed]
        deletions = await Deletions.review(context, session.records, requests, Evidence())
        try:
            for wave in deletion.by_stage(doomed):
                deleted = await deletions.delete(guard, wave)
                for ref in map(Ref.of, deleted):
                    context.removed.append(ref)
                    context.wrote(ref, "deleted")
                await termination.await_gone(context, session.tracker, deleted, timeout)
        finally:
            context.kept += deletions.decision.kept
        await deletions.store_reasons(guard)
    except (FailedError, ApiError, ForbiddenError) as error:
        context.warn(f"pruning is not finished: {error.summary}")
