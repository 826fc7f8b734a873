"""What one command in waves did, as the clusters and the shared log have it."""

import re
from dataclasses import dataclass
from functools import cached_property

from rollsure import Report, RolloutPolicy
from rollsure.operations.report import TargetReport
from tests.simulation.application import Application
from tests.simulation.fleet import APP, Site
from tests.simulation.observed import RECORD, Observed
from tests.simulation.wave_troubles import OF_THE_WIRE, Trouble
from tests.simulation.wire import Entry


@dataclass(frozen=True)
class WaveCommand:
    verb: str
    """deploy or rollback."""
    app: Application
    policy: RolloutPolicy
    prune: bool = False


@dataclass(frozen=True)
class Known:
    """What the model knows of a target as a command starts."""

    passed: Application | None = None
    """The latest version that is known to have passed here, and has not been undone."""
    floor: Application | None = None
    """What `passed` was before the latest release. No rollback may go further back."""
    is_settled: bool = True
    """No run has been left halfway, or as it failed, since one passed."""
    is_edited: bool = False
    is_rolled_back: bool = False
    """`rollback` has passed here, and nothing has happened since."""


@dataclass(frozen=True, eq=False)
class TargetOutcome:
    site: Site
    known: Known
    trouble: Trouble | None
    is_sick: bool
    """The version's image, which is good elsewhere, does not start on this cluster."""
    entries: list[Entry]
    before: Observed
    after: Observed
    report: TargetReport | None

    def __repr__(self):
        return self.site.name

    @cached_property
    def writes(self):
        return [entry for entry in self.entries if entry.is_write]

    @cached_property
    def changes(self):
        return [entry for entry in self.writes if entry.is_change]

    @cached_property
    def turns(self):
        """The writes from each taking of the lock to its release, or else to the last write."""
        turns = [[]]
        for entry in self.writes:
            turns[-1].append(entry)
            if entry.is_lock and entry.what == "delete":
                turns.append([])
        return list(filter(None, turns))

    def first(self, *whats):
        return next((entry for entry in self.entries if entry.what in whats), None)

    def revert_of(self, app):
        """The write that took this version's image away again, or None."""
        writes = [entry for entry in self.writes if entry.is_to_server]
        start = next((i for i, entry in enumerate(writes) if entry.image == app.image), len(writes))
        return next((entry for entry in writes[start:] if entry.image != app.image), None)

    def had(self, app):
        known = self.known
        return known.passed == app and known.is_settled and not known.is_edited

    @property
    def has_sound_wire(self):
        return self.trouble not in OF_THE_WIRE

    @property
    def is_disturbed(self):
        return self.first("disturbed") is not None


@dataclass(frozen=True)
class WaveOutcome:
    command: WaveCommand
    targets: list[TargetOutcome]
    log: list[Entry]
    death: str | None
    """killed, interrupted, or None."""
    report: Report | None
    """An interrupted command has one too."""
    has_one_password: bool
    is_split: bool
    """The release went out again over someone else's deploy, so its last run is only a part."""

    @property
    def is_deploy(self):
        return self.command.verb == "deploy"

    @cached_property
    def writes(self):
        return [entry for entry in self.log if entry.is_write]

    @property
    def failed(self):
        """The targets that the run has counted as failed."""
        return [target for target in self.targets if target.first("failed")]

    def stops_at(self, failed):
        is_in_first = any(target.site.wave == 1 for target in failed)
        return is_in_first or len(failed) > self.command.policy.max_failures


def contents(observed):
    """What the manifests decide of each object that a rollback puts back."""
    found = {}
    for (kind, name), obj in observed.objects.items():
        if kind in ("Deployment", "StatefulSet"):
            found[kind, name] = obj["spec"]["replicas"], obj["spec"]["template"]["spec"]
        elif kind in ("ConfigMap", "Secret") and obj.get("type") != RECORD:
            found[kind, name] = obj.get("data")
        elif kind == "Service":
            found[kind, name] = obj["spec"]["selector"]
        elif kind in ("Ingress", "CronJob"):
            found[kind, name] = obj["spec"]
    return {key: value for key, value in found.items() if not key[1].endswith("-hook")}


def version(observed):
    """The numbers of the server's image and of its settings. Each is None if it has none."""
    settings = (observed.get("ConfigMap", f"{APP}-settings") or {}).get("data", {})
    found = (
        re.search(r":(\d+)$", observed.image(APP) or ""),
        re.fullmatch(r"mode-(\d+)", settings.get("mode", "")),
    )
    return tuple(match and int(match[1]) for match in found)
