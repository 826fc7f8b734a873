"""Finds and deletes what a release no longer names."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from rollsure.changes import deletion, kept, ownership, prune
from rollsure.changes.ownership import Release
from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import Query
from rollsure.core import objects, words
from rollsure.core.errors import ForbiddenError
from rollsure.core.objects import Object, Ref
from rollsure.operations import reading, removal
from rollsure.operations.concurrency import each
from rollsure.operations.removal import Guard
from rollsure.operations.report import FailedError
from rollsure.operations.run import Run
from rollsure.operations.tracker import Tracker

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
    run: Run,
    release: Release,
    scopes: Collection[Scope],
    named: Collection[Ref],
    *,
    has_record: bool = True,
) -> Found:
    guessed = set() if has_record else _usual_scopes({ref.namespace for ref in named})
    label = f"{ownership.LABEL}={release.name}"
    queries = [Query(*scope, labels=label) for scope in sorted(guessed.union(scopes))]
    listed, forbidden = await reading.survey(run, queries)
    # Two versions of one kind list the same objects.
    dropped = prune.dropped({Ref.of(obj): obj for obj in listed}.values(), named, release)
    run.redactor.learn(dropped)
    unlisted = {
        f"{words.plural(query.kind)} in {query.namespace or 'the cluster'}"
        for query in forbidden
        if (query.api_version, query.kind, query.namespace) in scopes
    }
    return Found(dropped, f"no right to list {words.listing(sorted(unlisted))}" if unlisted else "")


async def pods_around(run: Run, doomed: Iterable[Object]) -> tuple[list[Object], set[str]]:
    """The pods that might need those objects, and the namespaces where they may not be listed."""
    namespaces = {objects.namespace(o) for o in doomed if objects.group_kind(o) in kept.NEEDABLE}
    queries = (Query("v1", "Pod", name) for name in sorted(namespaces))
    present, forbidden = await reading.survey(run, queries)
    return present, {query.namespace for query in forbidden}


async def rehearse(run: Run, doomed: Sequence[Object]) -> None:
    """Missing rights should stop the deploy before it writes, not after."""
    await each(
        doomed, lambda obj: run.cluster.delete(Ref.of(obj), uid=objects.uid(obj), dry_run=True)
    )


async def delete(run: Run, tracker: Tracker, guard: Guard, doomed: Sequence[Object]) -> None:
    """The release is proven by now, so trouble here is a warning."""
    run.phase("prune", f"pruning {words.count(len(doomed), 'object')}")
    timeout = min(run.policy.delete_timeout, run.policy.timeout or run.policy.delete_timeout)
    try:
        await _mark_kept(run, guard, doomed)
        for wave in deletion.by_stage(doomed):
            deleted = await removal.delete(run, guard, await _still_doomed(run, wave))
            for ref in map(Ref.of, deleted):
                run.removed.append(ref)
                run.wrote(ref, "deleted")
            await removal.await_gone(run, tracker, deleted, timeout)
    except (FailedError, ApiError, ForbiddenError) as error:
        run.warn(f"pruning is not finished: {error.summary}")


async def _mark_kept(run: Run, guard: Guard, doomed: Sequence[Object]) -> None:
    for ref, reason in kept.keys_to_data(doomed, (item.ref for item in run.kept)).items():
        patch = {"metadata": {"annotations": {prune.KEPT_BECAUSE: reason}}}
        await guard(partial(run.cluster.patch, ref, patch))


async def _still_doomed(run: Run, wave: Sequence[Object]) -> list[Object]:
    """They were chosen before the rollout, which may have taken minutes."""
    live = await reading.read(run, map(Ref.of, wave))
    ours = [live[Ref.of(o)] for o in wave if ownership.is_still_ours(o, live.get(Ref.of(o)))]
    present, unlisted = await pods_around(run, ours)
    reasons = prune.in_use(ours, present, unlisted) | {
        Ref.of(obj): reason for obj in ours if (reason := kept.reason(obj))
    }
    run.kept += [kept.Kept(*item) for item in reasons.items()]
    return [obj for obj in ours if Ref.of(obj) not in reasons]
