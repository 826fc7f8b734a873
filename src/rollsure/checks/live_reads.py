"""The live reads that `check --live` needs. Nothing else is read from the cluster."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rollsure.checks import provisioning
from rollsure.checks.finding import CheckSettings
from rollsure.checks.references import needs_of
from rollsure.checks.release import CheckedRelease, LiveState, Scope
from rollsure.core import kinds
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Ref
from rollsure.core.selectors import Selector


@dataclass(frozen=True, slots=True)
class LiveReads:
    named: dict[Scope, set[str]]  # these objects
    whole: set[Scope]  # every object in these scopes
    pods: dict[str, list[Selector]]  # by namespace, the pods that these match


def needed_for(manifests: Sequence[Manifest], namespace: str) -> LiveReads:
    release = CheckedRelease(manifests, namespace, CheckSettings(), LiveState())
    serving = [one for one in release.workloads if one.kind in kinds.SERVING]
    claims = [ref for _, _, ref, _ in provisioning.claims(release)]
    refs: list[Ref] = [
        *(one.ref for one in (*serving, *release.of_kind(kinds.NAMESPACE))),
        *(need.ref for workload in release.running for need in needs_of(workload)),
        *claims,
    ]
    named = defaultdict(set)
    for ref in refs:
        named[ref.group_kind, ref.namespace].add(ref.name)
    whole: set[Scope] = {
        (kind, workload.ref.namespace)
        for workload in release.rolling
        for kind in (kinds.SERVICE, kinds.AUTOSCALER)
    }
    if claims:
        whole |= {(kinds.STORAGE_CLASS, ""), (kinds.VOLUME, "")}
    if provisioning.balancers(release):
        whole |= {(kinds.SERVICE, ""), (kinds.NODE, ""), (kinds.API_SERVICE, "")}
    pods = defaultdict(list)
    for route in release.routes:
        if not route.backends:
            pods[route.namespace].append(route.selector)
    return LiveReads(dict(named), whole, dict(pods))
