"""Watch queries: the few that cover a set of objects, their pods and their events."""

from collections import defaultdict
from collections.abc import Iterable

from rollsure.cluster.protocol import Query
from rollsure.core import kinds, objects, selectors, workloads
from rollsure.core.objects import GroupKind, Object, Ref, dig
from rollsure.core.selectors import Selector

# Beyond this, one watch on the whole kind costs less than one for each name.
_MOST_BY_NAME = 3
_PODS = ("v1", "Pod")
_REVISIONS = ("apps/v1", "ControllerRevision")
_CHILDREN: dict[GroupKind, tuple[tuple[str, str], ...]] = {
    kinds.DEPLOYMENT: (("apps/v1", "ReplicaSet"), _PODS),
    kinds.STATEFUL_SET: (_REVISIONS, _PODS),
    kinds.DAEMON_SET: (_REVISIONS, _PODS),
    kinds.REPLICA_SET: (_PODS,),
    kinds.REPLICATION_CONTROLLER: (_PODS,),
    kinds.JOB: (_PODS,),
}


def for_refs(refs: Iterable[Ref]) -> list[Query]:
    names = defaultdict(set)
    for ref in refs:
        names[ref.api_version, ref.kind, ref.namespace].add(ref.name)
    queries = []
    for scope, found in names.items():
        if len(found) <= _MOST_BY_NAME:
            queries += [Query(*scope, fields=f"metadata.name={name}") for name in sorted(found)]
        else:
            queries.append(Query(*scope))
    return queries


def for_children(parents: Iterable[Object]) -> list[Query]:
    wanted = defaultdict(list)
    for obj in parents:
        for child in _CHILDREN.get(objects.group_kind(obj), ()):
            wanted[*child, objects.namespace(obj)].append(_pod_selector(obj))
    return [
        Query(*scope, labels=selectors.to_text(selector))
        for scope, found in wanted.items()
        for selector in selectors.cover(found)
    ]


def for_events(subjects: Iterable[Object]) -> list[Query]:
    namespaces = {
        objects.namespace(obj)
        for obj in subjects
        if objects.group_kind(obj) in (*_CHILDREN, kinds.POD, kinds.CLAIM)
        or dig(obj, "spec", "type") == "LoadBalancer"
    }
    return [Query("v1", "Event", namespace) for namespace in sorted(namespaces)]


def for_events_of(obj: Object) -> Query:
    fields = f"involvedObject.uid={objects.uid(obj)}"
    return Query("v1", "Event", objects.namespace(obj), fields=fields)


def _pod_selector(obj: Object) -> Selector:
    # A Job's own selector holds its UID, which a replacement does not share.
    if objects.group_kind(obj) == kinds.JOB and not dig(obj, "spec", "manualSelector"):
        return selectors.from_labels({"job-name": objects.name(obj)})
    return workloads.selector(obj)
