"""The words and figures of a verification, which every form of output shares."""

from collections.abc import Iterable, Iterator

from rollsure.core import durations, words
from rollsure.verification.result import (
    Result,
    Side,
    SignalResult,
    StepResult,
    Unit,
    WorkloadVerification,
)

RESULTS = {Result.WORSE: "worse", Result.NO_WORSE: "no worse", Result.NO_DATA: "no data"}
BEFORE = "compared with the old pods' figures from before the first write"
_LABELS = {"client-errors": "client errors", "error-logs": "error logs"}
_USUAL_SOURCES = ("metrics", "logs", "prometheus")


def figure(value: float, unit: Unit) -> str:
    match unit:
        case "share":
            return f"{_number(value * 100)}%"
        case "seconds":
            return f"{_number(value)} s" if value >= 1 else f"{_number(value * 1000)} ms"
        case "per-request":
            return f"{_number(value)}/req"
        case "per-second":
            return f"{_number(value)}/s"
        case "bytes":
            return f"{_number(value / 2**20)} MiB"
    return _number(value)


def _number(value: float) -> str:
    """Three significant digits. Only a very large or very small number has an exponent."""
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def side_figure(side: Side | None, unit: Unit) -> str:
    return figure(side.value, unit) if side else "-"


def label(signal: SignalResult) -> str:
    return _LABELS.get(signal.name, signal.name)


def full_label(signal: SignalResult) -> str:
    """The signal's name, and its source unless the name implies it."""
    is_implied = signal.source in _USUAL_SOURCES or not signal.source
    return label(signal) if is_implied else f"{label(signal)} ({signal.source})"


def measured(step: StepResult) -> list[SignalResult]:
    """The signals that have a figure, with the worse ones first."""
    signals = (signal for signal in step.signals if signal.new or signal.old)
    return sorted(signals, key=lambda signal: signal.result is not Result.WORSE)


def both_sides(signal: SignalResult) -> str:
    """Such as `errors 20% new, 0.1% old`."""
    sides = ((signal.new, "new"), (signal.old, "old"))
    figures = [f"{figure(side.value, signal.unit)} {name}" for side, name in sides if side]
    return f"{full_label(signal)} {', '.join(figures)}"


def step_name(step: StepResult) -> str:
    return f"{step.name} of {words.count(step.pods, 'pod')}"


def step_outcome(step: StepResult) -> str:
    took = durations.to_text(round(step.seconds))
    return f"{step_name(step)}: {RESULTS[step.result]} after {took}"


def signal_rows(step: StepResult) -> list[tuple[str, ...]]:
    """For each signal: its name, the new figure, the old figure and its result."""
    return [
        (full_label(one), _sampled(one.new, one), _sampled(one.old, one), RESULTS[one.result])
        for one in measured(step)
    ]


def _sampled(side: Side | None, signal: SignalResult) -> str:
    text = side_figure(side, signal.unit)
    return f"{text} of {side.samples:.0f}" if side and signal.unit == "share" else text


def by_urgency(workloads: Iterable[WorkloadVerification]) -> list[WorkloadVerification]:
    order = (Result.WORSE, Result.NO_DATA, Result.NO_WORSE)
    return sorted(workloads, key=lambda workload: order.index(workload.result))


def outcome(workload: WorkloadVerification) -> str:
    """Such as `worse in errors, at the canary of 2 pods`, or `no worse in errors and latency`."""
    result, step = workload.result, workload.deciding_step
    if step is None or result is Result.NO_DATA:
        return RESULTS[result]
    names = list(dict.fromkeys(label(one) for one in step.signals if one.result is result))
    text = f"{RESULTS[result]} in {words.listing(names, most=5)}" if names else RESULTS[result]
    return f"{text}, at the {step_name(step)}" if result is Result.WORSE else text


def remarks(workload: WorkloadVerification) -> Iterator[str]:
    """Says why there was no canary or no data, and if the old figures are from earlier."""
    step = workload.deciding_step
    if step and step.compared_with == "before" and step.result is not Result.NO_DATA:
        yield BEFORE
    if workload.note:
        yield workload.note
