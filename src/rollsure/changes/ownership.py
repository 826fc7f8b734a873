"""Which release an object belongs to, and which other tools claim it."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rollsure.changes import content, fields
from rollsure.cluster.protocol import FIELD_MANAGER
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
        home = None if objects.namespace(obj) == self.namespace else self.namespace
        if home is None and HOME not in objects.annotations(obj):
            return marked
        return content.with_value(marked, ("metadata", "annotations", HOME), home)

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
    used = {objects.namespace(obj) for obj in wanted} - {""}
    # What is cluster-wide may be marked by this release's namesake in another namespace.
    marks = {
        ref: mark
        for ref, mark in marks.items()
        if ref.namespace or mark[1] in (*used, namespace, "") or (not used and name is None)
    }
    # With several, the rest are then refused as another release's.
    found = marks.get(Ref.of(first)) or min(marks.values(), default=None)
    if found and (name is None or found[1] == namespace or Ref.of(first) in marks):
        return Release(found[0], found[1] or namespace)
    home = namespace if namespace in used or not used else objects.namespace(first) or min(used)
    derived = re.sub(r"[^a-z0-9]+", "-", objects.name(first).lower())[:63].strip("-")
    return Release(name if name is not None else derived or "release", home)


class Claim(NamedTuple):
    """Another tool's mark on an object."""

    owner: str
    managers: tuple[str, ...] = ()
    after_adoption: str = ""


class _Tool(NamedTuple):
    title: str
    marks: tuple[tuple[str, str], ...]
    """The labels and annotations whose value names the tool's release."""
    companions: tuple[tuple[str, str], ...]
    managers: tuple[str, ...]
    advice: str


def _flux(key: str) -> tuple[tuple[str, str], ...]:
    return tuple(("labels", f"{kind}.toolkit.fluxcd.io/{key}") for kind in ("kustomize", "helm"))


_HELM_NAMESPACE = "meta.helm.sh/release-namespace"
# Flux and Argo CD come first, since what they install with Helm has Helm's marks too.
_TOOLS = (
    _Tool(
        "Flux",
        _flux("name"),
        _flux("namespace"),
        ("kustomize-controller", "helm-controller"),
        "Stop Flux reconciling it, or Flux will undo this.",
    ),
    _Tool(
        "Argo CD",
        (
            ("annotations", "argocd.argoproj.io/tracking-id"),
            ("labels", "argocd.argoproj.io/instance"),
        ),
        (),
        ("argocd-controller", "argocd-application-controller"),
        "Remove it from the Application, or Argo CD will undo this.",
    ),
    _Tool(
        "Helm",
        (("annotations", "meta.helm.sh/release-name"),),
        (("annotations", _HELM_NAMESPACE),),
        ("helm",),
        "`helm uninstall` would still delete it. Remove Helm's record instead: "
        "kubectl delete secret -n {namespace} -l owner=helm,name={name}",
    ),
)


def claim(live: Object, release: Release) -> Claim | None:
    """A tool that has come to mark one of the release's own objects has a claim, too."""
    is_held = release.holds(live)
    found = [item for tool in _TOOLS if (item := _claim_of(tool, live, is_held=is_held))]
    if found:
        return found[0]._replace(managers=tuple(m for item in found for m in item.managers))
    if not is_held and (mark := _marked(live)) and objects.group_kind(live) != kinds.NAMESPACE:
        where = "" if mark[1] == release.namespace else f" in namespace {mark[1]}"
        return Claim(f"the release {mark[0]}{where}")
    return None


def _claim_of(tool: _Tool, live: Object, *, is_held: bool) -> Claim | None:
    for mark in tool.marks:
        name = objects.dig(live, "metadata", *mark, default="").partition(":")[0]
        if name and not (is_held and fields.would_drop(live, "metadata", *mark)):
            # Terraform and Pulumi run Helm under names of their own.
            writers = fields.managers(live, "metadata", *mark) - {FIELD_MANAGER}
            others = sorted(item for item in writers if not fields.is_by_hand(item))
            namespace = objects.annotations(live).get(_HELM_NAMESPACE, objects.namespace(live))
            advice = tool.advice.format(name=name, namespace=namespace)
            return Claim(f"{tool.title} ({name})", (*tool.managers, *others), advice)
    # Helm's hooks and CRDs carry no mark, nor does all that Argo CD applies.
    is_writer = not fields.managers(live).isdisjoint(tool.managers)
    if is_writer and objects.group_kind(live) != kinds.NAMESPACE:
        return Claim(tool.title, tool.managers, "" if "{" in tool.advice else tool.advice)
    return None


def unmarking(live: Object, wanted: Object) -> Object:
    """The merge patch that takes off what marks an adopted object still has."""
    patch: dict[str, Object] = {}
    for part, key in (mark for tool in _TOOLS for mark in (*tool.marks, *tool.companions)):
        if objects.dig(live, "metadata", part, key) and not objects.dig(
            wanted, "metadata", part, key
        ):
            patch.setdefault(part, {})[key] = None
    return {"metadata": patch} if patch else {}


def is_still_ours(earlier: Object, current: Object | None) -> bool:
    """Whether no one has replaced or taken over what a release marked, since it was read."""
    mark = _marked(earlier)
    return (
        current is not None
        and objects.uid(current) == objects.uid(earlier)
        and _marked(current) == mark
        and (mark is None or claim(current, Release(*mark)) is None)
    )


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


def replaced_secret_keys(live: Object, wanted: Object, folding: Collection[str] = ()) -> list[str]:
    """A chart that makes up a password makes up another each time it is rendered."""
    if objects.group_kind(live) != kinds.SECRET:
        return []
    new = content.data(wanted)
    return sorted(
        key
        for key, value in content.data(live).items()
        if new.get(key) != value
        # What a controller filled in stays.
        and (key in new or fields.would_drop(live, "data", key, folding=folding))
    )
