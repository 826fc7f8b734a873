"""The result of `rehearse`: how a series of deploys went on a cluster that runs no containers."""

from collections.abc import Sequence
from dataclasses import dataclass

from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object
from rollsure.operations.report import Report


@dataclass(frozen=True, slots=True)
class Version:
    """The manifests of one deploy, and what to call them."""

    name: str
    manifests: Sequence[Manifest]


@dataclass(frozen=True, slots=True)
class Rehearsed:
    name: str
    report: Report


@dataclass(frozen=True, slots=True, kw_only=True)
class Rehearsal:
    deploys: tuple[Rehearsed, ...]
    skipped: tuple[str, ...] = ()
    """The versions that were not deployed, since an earlier one failed."""
    assumed: tuple[str, ...] = ()
    """One sentence for each assumption that was made."""
    unused: tuple[str, ...] = ()
    """The assumptions that matched no image."""
    not_modelled: tuple[str, ...] = ()

    @property
    def report(self) -> Report:
        return self.deploys[-1].report

    @property
    def exit_code(self) -> int:
        return self.report.exit_code

    def to_json(self) -> Object:
        return {
            **self.report.to_json(),
            "containers_ran": False,
            "assumed": list(self.assumed),
            "unused_assumptions": list(self.unused),
            "not_modelled": list(self.not_modelled),
            "deploys": [{"path": item.name, **item.report.to_json()} for item in self.deploys],
            "skipped": list(self.skipped),
        }
