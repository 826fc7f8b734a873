"""Which release an object belongs to, and which other tools claim it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rollsure.changes import content, fields
from rollsure.core import kinds, objects, words, workloads
from rollsure.core.errors import InputError, OwnedElsewhereError
from rollsure.core.objects import Object, Ref

LABEL = "rollsure/release"
HOME = "rollsure/release-namespace"
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_SHARED = (kinds.NAMESPACE, kinds.CRD)


@dataclass(frozen=True, slots=True)
class Release:
    name: str
    namespace: str
    """Where its lock and records are."""

    def __post_init__(self) -> None:
        if len(self.name) > 63 or not _NAME.fullmatch(self.name):
            raise InputError(
                f"{self.name!r} cannot name a release",
                fix="Use at most 63 lower-case letters, digits, dots and hyphens.",
            )

    def mark(self, obj: Object) -> Object:
        marked = content.with_value(obj, ("metadata", "labels", LABEL), self.name)
        # Releases in two namespaces may share a name.
        if objects.namespace(obj) == self.namespace:
            return marked
        return content.with_value(marked, ("metadata", "annotations", HOME), self.namespace)

    def holds(self, obj: Object) -> bool:
        return _marked(obj) == (self.name, self.namespace)


def _marked(obj: Object) -> tuple[str, str] | None:
    name = objects.labels(obj).get(LABEL)
    return (name, objects.annotations(obj).get(HOME, objects.namespace(obj))) if name else None


def identify(
    wanted: Sequence[Object], live: Iterable[Object], *, name: str | None, namespace: str
) -> Release:
    """The release given, else the one the live objects carry, else one named for a manifest."""
    first = min(
        wanted,
        key=lambda obj: (
            objects.group_kind(obj) not in kinds.SERVING,
            not workloads.template(obj),
            not objects.namespace(obj),
            objects.name(obj),
            objects.namespace(obj),
        ),
    )
    live = list(live)
    own = [obj for obj in live if objects.group_kind(obj) not in _SHARED]
    has_own = any(objects.group_kind(obj) not in _SHARED for obj in wanted)
    marks = {
        Ref.of(obj): mark
        for obj in (own if has_own else live)
        if (mark := _marked(obj)) and name in (None, mark[0])
    }
    # With several, the rest are then refused as another release's.
    found = marks.get(Ref.of(first)) or min(marks.values(), default=None)
    if found and (name is None or found[1] == namespace or Ref.of(first) in marks):
        return Release(found[0], found[1] or namespace)
    used = {objects.namespace(obj) for obj in wanted} - {""}
    home = namespace if namespace in used or not used else objects.namespace(first) or min(used)
    derived = re.sub(r"[^a-z0-9]+", "-", objects.name(first).lower())[:63].strip("-")
    return Release(name if name is not None else derived or "release", home)


class Claim(NamedTuple):
    """Another tool's mark on an object."""

    owner: str
    managers: tuple[str, ...] = ()
    after_adoption: str = ""


_ARGO = ("argocd-controller", "argocd-application-controller")
_FLUX = ("kustomize-controller", "helm-controller")


def claim(live: Object, release: Release) -> Claim | None:
    if release.holds(live):
        return None
    labels, annotations = objects.labels(live), objects.annotations(live)
    managers = {entry.get("manager") for entry in fields.entries(live)}
    if name := labels.get("kustomize.toolkit.fluxcd.io/name") or labels.get(
        "helm.toolkit.fluxcd.io/name"
    ):
        return Claim(f"Flux ({name})", _FLUX, "Stop Flux reconciling it, or Flux will undo this.")
    tracking = annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    if (name := tracking or labels.get("argocd.argoproj.io/instance")) or managers & set(_ARGO):
        advice = "Remove it from the Application, or Argo CD will undo this."
        return Claim(f"Argo CD ({name})" if name else "Argo CD", _ARGO, advice)
    if name := annotations.get("meta.helm.sh/release-name"):
        namespace = annotations.get("meta.helm.sh/release-namespace", objects.namespace(live))
        advice = (
            "`helm uninstall` would still delete it. Remove Helm's record instead: "
            f"kubectl delete secret -n {namespace} -l owner=helm,name={name}"
        )
        return Claim(f"the Helm release {name}", ("helm",), advice)
    if (mark := _marked(live)) and objects.group_kind(live) != kinds.NAMESPACE:
        where = "" if mark[1] == release.namespace else f" in namespace {mark[1]}"
        return Claim(f"the release {mark[0]}{where}")
    return None


def marked_for(wanted: Object, live: Object | None, release: Release, *, adopt: bool) -> Object:
    """Several releases may hold one Namespace. It keeps the mark of the first."""
    mark = _marked(live) if live and objects.group_kind(live) == kinds.NAMESPACE else None
    return (Release(*mark) if mark and mark[1] and not adopt else release).mark(wanted)


def refuse(claims: Mapping[Ref, Claim]) -> OwnedElsewhereError:
    first, found = next(iter(claims.items()))
    others = f" and {words.count(len(claims) - 1, 'other object')}" if len(claims) > 1 else ""
    return OwnedElsewhereError(
        f"{first}{others} belong{'' if others else 's'} to {found.owner}",
        evidence=[f"{ref}: {item.owner}" for ref, item in list(claims.items())[:10]],
        fix="Deploy it with its owner, or take it over with --adopt.",
        subject=str(first),
    )


def replaced_secret_keys(live: Object, wanted: Object) -> list[str]:
    """A chart that makes up a password makes up another each time it is rendered."""
    if objects.group_kind(live) != kinds.SECRET:
        return []
    new = content.data(wanted)
    return sorted(key for key, value in content.data(live).items() if new.get(key) != value)
