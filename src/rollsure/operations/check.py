"""`check`: runs every check on manifests, and reads what `--live` needs from the cluster."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rollsure.checks import live_reads, run
from rollsure.checks.finding import Finding, Severity
from rollsure.checks.release import LiveState, Scope
from rollsure.cluster.protocol import ApiError, Cluster, Query
from rollsure.core import kinds, selectors
from rollsure.core.errors import Exit, ForbiddenError, InputError
from rollsure.core.location import Location
from rollsure.core.manifest import Manifest
from rollsure.core.objects import GroupKind, Object, Ref
from rollsure.operations import concurrency
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.report import SCHEMA

_AT_ONCE = 16
# Beyond this many objects of one kind in one namespace, a list is cheaper than gets.
_MOST_GETS = 20
_VERSIONS = {kinds.AUTOSCALER: "v2"}
# An InputError here means a kind that the cluster does not serve.
_REFUSALS = (ForbiddenError, ApiError, InputError)


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckResult:
    verdict: Literal["ready", "failed"]
    """An error fails the check. With a strict policy, a warning does too."""
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...] = ()
    """What could not be read, and so was not checked."""
    location: Location = field(default_factory=Location)
    """The cluster that was read, if one was."""

    @property
    def exit_code(self) -> int:
        return int(Exit.FAILED if self.verdict == "failed" else Exit.READY)

    def to_json(self) -> Object:
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            **self.location.to_json(),
            "findings": [finding.to_json() for finding in self.findings],
            "warnings": list(self.warnings),
        }


def check(
    variants: Iterable[Sequence[Manifest]],
    namespace: str,
    policy: RolloutPolicy,
    live: LiveState | None,
) -> CheckResult:
    """Checks each variant of a release, and gives each finding once."""
    settings = policy.check_settings
    each = (
        run.check(release, namespace=namespace, settings=settings, live=live)
        for release in variants
    )
    found = tuple(dict.fromkeys(finding for listed in each for finding in listed))
    failing = (Severity.ERROR, Severity.WARNING) if policy.strict else (Severity.ERROR,)
    unread = live.unread if live else {}
    return CheckResult(
        verdict="failed" if any(finding.severity in failing for finding in found) else "ready",
        findings=found,
        warnings=tuple(f"not checked: {why}" for why in unread.values()),
    )


async def read_live(cluster: Cluster, manifests: Sequence[Manifest], namespace: str) -> LiveState:
    """Reads what the checks need. A refusal is noted in `unread`, and lost contact is raised."""
    asked = live_reads.needed_for(manifests, namespace)
    reader = _LiveReader(cluster)
    reads = [
        *(reader.named(scope, sorted(names)) for scope, names in asked.named.items()),
        *(reader.whole(scope) for scope in sorted(asked.whole)),
        *(
            reader.whole((kinds.POD, home), selectors.to_text(selector))
            for home, wanted in asked.pods.items()
            for selector in selectors.cover(wanted)
        ),
    ]
    tasks = [asyncio.create_task(read) for read in reads]
    try:
        await asyncio.gather(*tasks)
    finally:
        await concurrency.cancel(tasks)
    return LiveState(dict(sorted(reader.objects.items())), dict(sorted(reader.unread.items())))


class _LiveReader:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self.objects: dict[Ref, Object] = {}
        self.unread: dict[Scope, str] = {}

    async def whole(self, scope: Scope, labels: str = "") -> None:
        try:
            self._keep(await self._list(scope, labels))
        except _REFUSALS as error:
            self.unread[scope] = error.summary

    async def named(self, scope: Scope, names: Sequence[str]) -> None:
        if len(names) > _MOST_GETS:
            try:
                wanted = set(names)
                self._keep([obj for obj in await self._list(scope) if Ref.of(obj).name in wanted])
                return
            except _REFUSALS:
                pass  # A role may allow get but not list.
        kind, namespace = scope
        try:
            for name in names:
                async with self._slots:
                    obj = await self._cluster.get(Ref(*kind, namespace, name, _version(kind)))
                self._keep([obj] if obj else [])
        except _REFUSALS as error:
            self.unread[scope] = error.summary

    async def _list(self, scope: Scope, labels: str = "") -> Sequence[Object]:
        (group, kind), namespace = scope
        api_version = f"{group}/{_version((group, kind))}".removeprefix("/")
        async with self._slots:
            return (await self._cluster.list(Query(api_version, kind, namespace, labels))).objects

    def _keep(self, found: Sequence[Object]) -> None:
        for obj in found:
            ref = Ref.of(obj)
            self.objects[ref] = _keys_only(obj) if ref.group_kind in kinds.CONFIG else obj


def _version(kind: GroupKind) -> str:
    return _VERSIONS.get(kind, "v1")


def _keys_only(obj: Object) -> Object:
    """Removes the values. Annotations go too, because kubectl's last-applied one repeats them."""
    metadata = {key: value for key, value in obj["metadata"].items() if key != "annotations"}
    parts = {part: dict.fromkeys(obj.get(part) or (), "") for part in ("data", "binaryData")}
    return {**obj, "metadata": metadata, **parts}
