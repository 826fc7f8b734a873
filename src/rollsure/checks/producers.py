"""What in a release could create an object that is missing today."""

import re
from collections.abc import Iterator
from functools import cached_property

from rollsure.checks.release import CheckedRelease
from rollsure.checks.workloads import entries
from rollsure.core import kinds
from rollsure.core.objects import Ref, dig

_ROLES = frozenset(("rbac.authorization.k8s.io", kind) for kind in ("Role", "ClusterRole"))
_WRITES = frozenset({"*", "create", "update", "patch"})
# Custom kinds whose job is to write a Secret, by default one with their own name.
_SECRET_SOURCE = re.compile(r".*Secret|Certificate|SecretProviderClass|OnePasswordItem")
# These route, scale or measure what exists, and make nothing that a pod waits for.
_INERT = re.compile(
    r"(gateway\.networking\.k8s\.io|.*\.istio\.io|keda\.sh|traefik\.io)/.*"
    r"|monitoring\.coreos\.com/(.*Monitor|PrometheusRule)"
)


class Producers:
    def __init__(self, release: CheckedRelease) -> None:
        self._release = release

    def will_make(self, ref: Ref) -> bool:
        if ref.group_kind == kinds.CLAIM:
            stem, _, ordinal = ref.name.rpartition("-")
            return ordinal.isdigit() and (ref.namespace, stem) in self._claim_stems
        return ref.group_kind == kinds.SECRET and (ref.namespace, ref.name) in self._secret_names

    def may_make(self, ref: Ref) -> str:
        """Who might, in words; empty where nothing in the release can."""
        plural = ref.kind.lower() + ("es" if ref.kind.endswith("s") else "s")
        if role := self._writers.get(plural) or self._writers.get("*"):
            return f"a pod that holds {role}"
        if custom := self._custom.get(ref.namespace):
            return f"the controller of {custom}"
        home = Ref(*kinds.NAMESPACE, "", ref.namespace)
        is_new = home in self._release.by_ref and not self._release.live_object(home)
        if is_new and ref.group_kind in kinds.CONFIG:
            return "a controller that fills new namespaces"
        return ""

    @cached_property
    def _claim_stems(self) -> set[tuple[str, str]]:
        return {
            (workload.ref.namespace, f"{dig(template, 'metadata', 'name')}-{workload.ref.name}")
            for workload in self._release.running
            for _, template in entries(workload.spec, "volumeClaimTemplates")
        }

    @cached_property
    def _secret_names(self) -> set[tuple[str, str]]:
        return {
            (subject.ref.namespace, text)
            for subject in self._release.subjects
            if kinds.is_custom(subject.kind) and _SECRET_SOURCE.fullmatch(subject.ref.kind)
            for text in (subject.ref.name, *_texts(subject.spec))
        }

    @cached_property
    def _writers(self) -> dict[str, Ref]:
        """A role of the release for each resource that one may write."""
        return {
            resource: subject.ref
            for subject in self._release.subjects
            if subject.kind in _ROLES
            for _, grant in entries(subject.object, "rules")
            if _WRITES.intersection(_texts(dig(grant, "verbs")))
            for resource in _texts(dig(grant, "resources"))
        }

    @cached_property
    def _custom(self) -> dict[str, Ref]:
        """A custom resource for each namespace, and under "" for the cluster."""
        return {
            namespace: subject.ref
            for subject in self._release.subjects
            if kinds.is_custom(subject.kind)
            and not _SECRET_SOURCE.fullmatch(subject.ref.kind)
            and not _INERT.fullmatch("/".join(subject.kind))
            for namespace in (subject.ref.namespace, "")
        }


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
