"""What must be true after every command of a sequence. Each function asserts one promise."""

from dataclasses import dataclass

from rollsure.operations.report import Report
from tests.simulation.application import EMPTIES_SERVICE, SHARED, Application
from tests.simulation.observed import Observed

NOT_FROM_A_MANIFEST = "written-later"
"""Begins each Secret value that a person or a controller writes."""


@dataclass(frozen=True)
class Command:
    verb: str
    """deploy, rollback or delete."""
    app: Application
    names_release: bool = True
    prune: bool = False
    canary: bool = False
    no_rollback: bool = False
    to: int | None = None


@dataclass(frozen=True)
class Expected:
    """What the model knows of a release as a command starts."""

    has_just_failed: bool = False
    """The same command was the last thing to touch the release, and it failed."""
    has_a_faulty_record: bool = False
    """A fault that did no harm at the time is in a deploy that passed. A rollback may go there."""
    has_one_password: bool = True
    """No manifest has ever given another."""
    image_before_barrier: str | None = None
    """A barrier has run that this image cannot stand, and no command has passed since."""
    image_before_edit: str | None = None
    """The last command was a deploy of this image, which passed. Then someone edited an object."""


@dataclass(frozen=True)
class Outcome:
    command: Command
    expected: Expected
    report: Report | None
    """None where the command was killed or interrupted."""
    writes: list
    before: Observed
    after: Observed

    @property
    def has_passed(self):
        return bool(self.report) and self.report.exit_code == 0

    @property
    def has_failed(self):
        return bool(self.report) and self.report.exit_code != 0

    @property
    def is_broken_deploy(self):
        app = self.command.app
        if self.command.verb != "deploy":
            return False
        if app.fault == "setting is missing":
            # A key that was set by hand is not the manifests' to remove.
            settings = self.after.get("ConfigMap", f"{app.name}-settings") or {"data": {}}
            return not settings["data"].get("mode", "").startswith("by-hand")
        if app.fault == EMPTIES_SERVICE:
            has_served = ("Deployment", app.name) in self.before.serving()
            # It is no fault in a first deploy, and a rollback may have made this one the first.
            is_new = not all(self.before.get(kind, app.name) for kind in ("Service", "Deployment"))
            return has_served or (self.expected.has_just_failed and not is_new)
        return app.fault is not None

    @property
    def was_left_as_it_failed(self):
        """As the user asked, with --no-rollback or a barrier."""
        cause = self.report and self.report.rollback_cause
        return bool(cause) and cause.code == "RollbackRuledOut"


def no_claim_is_gone(outcome):
    app, kind = outcome.command.app, "PersistentVolumeClaim"
    gone = {
        name
        for name in outcome.before.all(kind)
        if outcome.after.uid(kind, name) != outcome.before.uid(kind, name)
    }
    is_good_deploy = outcome.command.verb == "deploy" and not outcome.is_broken_deploy
    if is_good_deploy and app.database and not outcome.has_failed:
        gone -= {f"data-{app.name}-db-{ordinal}" for ordinal in range(app.database, 3)}
    assert not gone


def no_secret_data_is_gone(outcome):
    verb = outcome.command.verb
    for name, _, value in outcome.before.secret_values() - outcome.after.secret_values():
        if value.startswith(NOT_FROM_A_MANIFEST):
            # Only a new password in the manifests replaces it, and a failure puts it back.
            assert verb == "deploy", (name, value)
            assert name.endswith("-password") and not outcome.expected.has_one_password, name
            assert not outcome.has_failed or outcome.was_left_as_it_failed, (name, value)
        assert verb == "delete" or outcome.after.is_on_record(value), (name, value)


def nothing_that_stays_names_what_was_deleted(outcome):
    deleted = {(ref.kind, ref.name) for verb, ref in outcome.writes if verb == "delete"}
    gone = deleted - outcome.after.objects.keys()
    assert not [pair for pair in outcome.after.references() if pair[1] in gone]


def what_served_still_serves(outcome):
    command, before, after = outcome.command, outcome.before, outcome.after
    if command.verb == "delete" and not outcome.has_failed:
        return
    served = before.serving()
    if not outcome.has_failed and (command.verb == "rollback" or command.prune):
        # The version that it goes to may have no database.
        served -= {("StatefulSet", f"{command.app.name}-db")}
    assert not [one for one in served if after.uid(*one) != before.uid(*one)]
    is_risky = command.verb == "rollback" and outcome.expected.has_a_faulty_record
    if outcome.report and not (outcome.was_left_as_it_failed or is_risky):
        assert not served - after.serving()


def the_other_release_is_untouched(outcome):
    app = outcome.command.app
    assert not [str(ref) for _, ref in outcome.writes if app.neighbour in ref.name]
    shared = outcome.before.get("ConfigMap", SHARED)
    if shared and shared["metadata"].get("labels", {}).get("rollsure/release") == app.neighbour:
        assert outcome.after.get("ConfigMap", SHARED) == shared


def a_broken_release_fails(outcome):
    assert not (outcome.is_broken_deploy and outcome.has_passed)


def a_good_release_passes(outcome):
    app = outcome.command.app
    if outcome.command.verb != "deploy" or app.fault or not outcome.report:
        return
    extra = outcome.before.get("ConfigMap", f"{app.name}-extra") or {}
    if outcome.has_failed and extra.get("immutable"):
        assert outcome.report.cause.object == f"ConfigMap/{app.name}-extra"
        return
    assert outcome.has_passed
    images = {pod["spec"]["containers"][0]["image"] for pod in outcome.after.ready_pods(app.name)}
    assert images == {app.image}
    assert ("Deployment", app.name) in outcome.after.serving()


def no_automatic_rollback_crosses_a_barrier(outcome):
    name, old = outcome.command.app.name, outcome.expected.image_before_barrier
    if old and outcome.command.verb == "deploy" and outcome.has_failed:
        is_restored = f"Deployment/{name}" in map(str, outcome.report.restored)
        assert not (is_restored and outcome.after.image(name) == old)


def a_rollback_of_an_edit_keeps_the_version(outcome):
    command, image = outcome.command, outcome.expected.image_before_edit
    if image and command.verb == "rollback" and command.to is None and outcome.report:
        assert outcome.has_passed
        assert outcome.after.image(command.app.name) == image


ALL = (
    no_claim_is_gone,
    no_secret_data_is_gone,
    nothing_that_stays_names_what_was_deleted,
    what_served_still_serves,
    the_other_release_is_untouched,
    a_broken_release_fails,
    a_good_release_passes,
    no_automatic_rollback_crosses_a_barrier,
    a_rollback_of_an_edit_keeps_the_version,
)
