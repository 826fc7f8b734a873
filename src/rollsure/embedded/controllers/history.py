"""The ControllerRevisions of StatefulSets and DaemonSets."""

from collections.abc import Collection

from rollsure.core import kinds
from rollsure.core.objects import Object, annotations, dig, labels
from rollsure.embedded.api import registry
from rollsure.embedded.api.server import ApiServer
from rollsure.embedded.api.store import with_metadata
from rollsure.embedded.controllers.pods import adopt, owned_by

REVISION_LABEL = "controller-revision-hash"
_HASH_LABELS = {"StatefulSet": "controller.kubernetes.io/hash", "DaemonSet": REVISION_LABEL}


def revision_template(revision: Object) -> Object:
    found = dig(revision, "data", "spec", "template", default={})
    return {key: value for key, value in found.items() if key != "$patch"}


def list_revisions(server: ApiServer, owner: Object) -> list[Object]:
    keys = server.store.dependents(owner["metadata"]["uid"])
    found = (server.store.get(key) for key in keys if key[0] == kinds.CONTROLLER_REVISION)
    return sorted(filter(None, found), key=lambda one: one["revision"])


def current_revision(server: ApiServer, owner: Object, name: str = "") -> Object:
    """The revision that has the owner's template, made if need be, and numbered highest."""
    adopt(server, owner, kinds.CONTROLLER_REVISION)
    template, known = owner["spec"]["template"], list_revisions(server, owner)
    number = known[-1]["revision"] + 1 if known else 1
    for one in reversed(known):
        if revision_template(one) == template:
            return one if one is known[-1] else server.store.put(one, revision=number)
    hash_ = name.rpartition("-")[2] or registry.template_hash(template)
    revision = {
        "apiVersion": "apps/v1",
        "kind": "ControllerRevision",
        "metadata": {
            "labels": {**labels(template), _HASH_LABELS[owner["kind"]]: hash_},
            "name": f"{owner['metadata']['name']}-{hash_}",
            "namespace": owner["metadata"]["namespace"],
            "ownerReferences": owned_by(owner),
        },
        "data": {"spec": {"template": {"$patch": "replace", **template}}},
        "revision": number,
    }
    return server.store.put(
        server.store.with_uid(with_metadata(revision, annotations=annotations(owner)))
    )


def truncate_history(server: ApiServer, owner: Object, in_use: Collection[str]) -> None:
    """`in_use` holds names or hashes."""
    unused = [
        one
        for one in list_revisions(server, owner)
        if one["metadata"]["name"] not in in_use and labels(one).get(REVISION_LABEL) not in in_use
    ]
    for one in unused[: max(0, len(unused) - owner["spec"]["revisionHistoryLimit"])]:
        server.delete(one)
