"""A failed run, in which every text from outside is the one given."""

from dataclasses import replace

from rollsure.changes.kept import Kept
from rollsure.checks.finding import Finding, Severity
from rollsure.core.causes import Cause
from rollsure.core.objects import Ref
from rollsure.diagnosis.traffic import ProbeReport, Sample
from rollsure.operations import events
from rollsure.operations.report import Report
from rollsure.operations.results import ObjectReport
from rollsure.readiness.rollouts import Counts
from rollsure.readiness.status import State
from rollsure.verification.result import (
    Point,
    Result,
    Side,
    SignalResult,
    StepResult,
    WorkloadVerification,
)

# What a container might log, and each format would obey.
AWKWARD = (
    "\x1b[2J\x1b]0;title\x07\x00\ud800\uffff[bold red]:smile:[/]"
    " \n::error::forged\r::stop-commands::x"
    ' ##[error]y %0A ]]> <script>document.title="ran"</script><img src=x> "\' &amp;'
    " \n```\n# heading | a \\| b `` [link](x) [[ATTACHMENT|x]]"
)


def ref(name="api", namespace="shop", kind="Deployment"):
    return Ref("apps", kind, namespace, name)


def progress(at, which=None, updated=1, old=3, available=3, state=State.PROGRESSING, desired=3):
    counts = Counts(desired, updated, old, available)
    return events.Progress(at, which or ref(), state, str(counts), counts, "--timeout 5m", 300)


def signal(name, new, old, *, unit="share", source="metrics", result="no-worse", began=0):
    """`new` and `old` are the figures of each interval."""

    def side(values, pods):
        known = [value for value in values if value is not None]
        return Side(sum(known) / len(known), 100 * pods * len(known), pods) if known else None

    points = [Point(began + 5 * n, *pair) for n, pair in enumerate(zip(new, old, strict=True), 1)]
    return SignalResult(
        name=name,
        source=source,
        unit=unit,
        result=Result(result),
        new=side(new, 2),
        old=side(old, 4),
        timeline=tuple(points),
    )


def step(*signals, name="canary", pods=2, began=0, seconds=20, **others):
    result = Result.of_all(one.result for one in signals)
    return StepResult(
        name=name, pods=pods, began=began, seconds=seconds, result=result, signals=signals, **others
    )


def verified(*steps, which=None, note=""):
    return WorkloadVerification(ref=which or ref(), steps=steps, note=note)


def verified_run(text="the queue", name="api"):
    """A failed run in which the second step of the canary was worse."""
    quiet, slow = [0, 0.01, 0, 0], [0.02, 0.03, 0.02, 0.02]
    first = step(signal("errors", quiet, quiet), pods=1)
    second = step(
        signal("latency", slow, slow, unit="seconds", began=25),
        signal("errors", [0.1, None, 0.2, 0.3], quiet, result="worse", began=25),
        signal(text, [1, 2, 3, 4], [None] * 4, unit="number", source=text, began=25),
        began=25,
    )
    workload = verified(first, second, which=ref(name), note=text)
    unseen = verified(step(name="rollout"), which=ref("web"), note="no pod served a request")
    *run, finished = failed_run(text, name)
    report = replace(finished.report, verification=(unseen, workload), seconds=50)
    return [*run, events.Compared(45, workload, is_final=True), events.Finished(50, report)]


def failed_run(text="the database refused", name="api"):
    """Its events. The last holds the report."""
    api, web = ref(name), ref("web")
    cause = Cause("CrashLoop", str(api), text, (text,), text, (text,), "", "k8s/api.yaml", 7)
    samples = [Sample(at / 10, 0.002, text if 40 <= at < 45 else "") for at in range(120)]
    report = Report(
        verdict="failed",
        exit_code=1,
        seconds=12,
        rollback="done",
        cause=cause,
        objects=(
            ObjectReport(web, State.READY, text, "configured"),
            ObjectReport(api, State.FAILED, text, "configured", cause),
            ObjectReport(ref("web", "other"), State.UNKNOWN, "not applied"),
        ),
        kept=(Kept(ref("migrate", kind="Job"), text),),
        restored=(api, web),
        warnings=(text,),
        findings=(Finding("no-prestop", Severity.WARNING, api, "k8s/api.yaml", 9, text, text),),
        probe=ProbeReport.of("http://127.0.0.1/", samples, [], []),
        release="shop",
    )
    return [
        events.Checked(0, report.findings),
        events.Phase(0, "apply", text),
        events.Notice(0, text, is_warning=True),
        events.Written(0.1, api, "configured"),
        progress(1, api),
        progress(4, api, old=2, available=2),
        events.Probed(5, 50, 5),
        events.Diagnosed(5, api, cause),
        events.Phase(8, "rollback", "rolling back"),
        progress(9, api, updated=3, old=1),
        progress(11, api, updated=3, old=0, state=State.READY),
        events.Finished(12, report),
    ]
