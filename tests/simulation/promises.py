"""What must be true after every command of a sequence. Each function asserts one promise."""

from dataclasses import dataclass

from rollsure.operations.report import Report
from tests.simulation.application import (
    DEPENDENCY,
    EMPTIES_SERVICE,
    SERVES_WORSE,
    SHARED,
    Application,
)
from tests.simulation.observed import Observed
from tests.simulation.others import Disturbance, Facts

NOT_FROM_A_MANIFEST = "written-later"
"""Begins each Secret value that a person or a controller writes."""

_MAY_FAIL_A_GOOD_RELEASE = (
    Disturbance.DEPENDENCY_IS_STUCK,
    Disturbance.WORKER_IS_SICK,
    Disturbance.SCALES_PAST_QUOTA_AT_ONCE,
)


@dataclass(frozen=True)
class Command:
    verb: str
    """deploy, rollback or delete."""
    app: Application
    names_release: bool = True
    prune: bool = False
    canary: bool = False
    verify: bool = False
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
    others: Facts
    is_strict: bool

    @property
    def is_undisturbed(self):
        return self.others.disturbance is None and not self.is_strict

    @property
    def is_good_deploy(self):
        return self.command.verb == "deploy" and not self.command.app.fault

    @property
    def is_refused(self):
        """A good deploy cannot change or loosen an immutable ConfigMap."""
        name = f"{self.command.app.name}-extra"
        is_immutable = (self.before.get("ConfigMap", name) or {}).get("immutable")
        return is_immutable and self.has_failed and self.report.cause.object == f"ConfigMap/{name}"

    def warns(self, *words):
        return any(all(word in text for word in words) for text in self.report.warnings)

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
        if self.others.replicas == 0 and (app.fault or "").startswith(("image", "setting", "Serv")):
            # With no pod, only a crash that was seen shows the fault.
            return self.others.disturbance is Disturbance.SCALES_TO_ZERO_AFTER_CRASH
        if app.fault in SERVES_WORSE:
            return self.has_good_pods_to_compare and self.others.replicas != 0
        if app.fault == "setting is missing":
            # A key that was set by hand is not the manifests' to remove.
            settings = self.after.get("ConfigMap", f"{app.name}-settings") or {"data": {}}
            return not settings["data"].get("mode", "").startswith("by-hand")
        if app.fault == EMPTIES_SERVICE:
            has_served = ("Deployment", app.name) in self.before.serving()
            # In a first deploy it is only named, and a rollback may have made this one the first.
            is_new = not all(self.before.get(kind, app.name) for kind in ("Service", "Deployment"))
            return has_served or self.is_strict or (self.expected.has_just_failed and not is_new)
        return app.fault is not None

    @property
    def has_good_pods_to_compare(self):
        before, name = self.before, self.command.app.name
        own = [
            p for p in before.ready_pods(name) if "rollsure/canary" not in p["metadata"]["labels"]
        ]
        if not own:
            return False
        template = before.get("Deployment", name)["spec"]["template"]
        return not any(map(before.error_share, [*own, template]))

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
    if outcome.others.replicas == 0:
        served -= {("Deployment", command.app.name)}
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
    if not (outcome.is_good_deploy and outcome.report) or outcome.is_refused:
        return
    if outcome.is_strict or outcome.others.disturbance in _MAY_FAIL_A_GOOD_RELEASE:
        return
    assert outcome.has_passed
    if outcome.others.replicas == 0:
        return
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


def a_service_that_selects_nothing_is_named(outcome):
    app = outcome.command.app
    if outcome.command.verb == "deploy" and app.fault == EMPTIES_SERVICE and outcome.has_passed:
        assert outcome.warns(f"Service/{app.name}:") and not outcome.is_strict


def no_pod_is_no_proof(outcome):
    name = outcome.command.app.name
    is_new = outcome.before.image(name) != outcome.after.image(name)
    if outcome.command.verb == "deploy" and outcome.has_passed and is_new:
        is_told = outcome.warns(f"Deployment/{name}:", "no pod has run")
        assert outcome.others.has_run or (is_told and not outcome.is_strict)


def only_a_fault_of_the_run_undoes_it(outcome):
    app, report, disturbance = outcome.command.app, outcome.report, outcome.others.disturbance
    if not (outcome.is_good_deploy and report) or outcome.is_refused or outcome.is_strict:
        return
    if disturbance is Disturbance.DEPENDENCY_IS_STUCK:
        assert outcome.has_failed
        assert outcome.after.image(app.name) == outcome.before.image(app.name)
        return
    assert report.rollback == "none"
    if disturbance is Disturbance.WORKER_IS_SICK:
        assert report.cause.object == f"Deployment/{app.name}-worker"
        has_written = any(item.action not in ("", "unchanged") for item in report.objects)
        assert report.exit_code == 3 or (report.exit_code == 1 and not has_written)
        assert outcome.after.image(app.name) == app.image
    elif disturbance is Disturbance.SCALES_PAST_QUOTA_IN_SOAK:
        assert outcome.warns(f"Deployment/{app.name}:", "quota")


def the_dependency_is_untouched(outcome):
    assert not [str(ref) for _, ref in outcome.writes if ref.name.startswith(DEPENDENCY)]


def other_controllers_keep_their_fields(outcome):
    name, others = outcome.command.app.name, outcome.others
    assert not others.overwritten
    if server := outcome.after.get("Deployment", name):
        assert others.replicas in (None, server["spec"]["replicas"])


def a_rollback_takes_the_failed_image_away(outcome):
    app, report = outcome.command.app, outcome.report
    is_rolled_back = outcome.command.verb == "deploy" and report and report.rollback != "none"
    if is_rolled_back and outcome.before.image(app.name) != app.image:
        assert outcome.after.image(app.name) != app.image


def another_controller_is_no_rival(outcome):
    causes = (outcome.report.cause, outcome.report.rollback_cause) if outcome.report else ()
    assert not {cause.code for cause in causes if cause} & {"Superseded", "FieldConflict", "Drift"}


def a_worse_version_stops_at_its_canary(outcome):
    app, after = outcome.command.app, outcome.after
    if app.fault in SERVES_WORSE and outcome.is_broken_deploy and outcome.is_undisturbed:
        assert not after.error_share(after.get("Deployment", app.name)["spec"]["template"])


def no_canary_outlasts_a_command(outcome):
    name, report = outcome.command.app.name, outcome.report
    is_refused = report and report.exit_code == 2
    if report and not (is_refused or outcome.warns("behind a partition")):
        assert not outcome.after.canaries(name)


ALL = (
    a_worse_version_stops_at_its_canary,
    no_canary_outlasts_a_command,
    the_dependency_is_untouched,
    another_controller_is_no_rival,
    other_controllers_keep_their_fields,
    a_rollback_takes_the_failed_image_away,
    only_a_fault_of_the_run_undoes_it,
    no_pod_is_no_proof,
    a_service_that_selects_nothing_is_named,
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
