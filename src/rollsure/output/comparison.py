"""The words and figures of a verification, which every form of output shares."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeGuard

from rollsure.core import durations, words
from rollsure.output.text import columns
from rollsure.verification.result import (
    Result,
    Side,
    SignalResult,
    StepResult,
    Unit,
    WorkloadVerification,
)

RESULTS = {Result.WORSE: "worse", Result.NO_WORSE: "no worse", Result.NO_DATA: "no data"}
_BEFORE = "It was compared with the old pods' figures from before the first write."
_LABELS = {"client-errors": "client errors", "error-logs": "error logs"}
_USUAL_SOURCES = {
    "error-logs": "logs",
    **dict.fromkeys(("errors", "client-errors", "latency", "memory"), "metrics"),
}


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
    """Two or three significant digits. Only a very large or very small number has an exponent."""
    if abs(value) < 1:
        return f"{value:.2g}" if abs(value) < 0.1 else f"{value:.3g}"
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def is_plottable(value: float | None) -> TypeGuard[float]:
    """A query may answer with any number, and sums of the largest would overflow."""
    return value is not None and abs(value) < 1e300


def side_figure(side: Side | None, unit: Unit) -> str:
    return figure(side.value, unit) if side else "-"


def label(signal: SignalResult) -> str:
    return _LABELS.get(signal.name, signal.name)


def source(signal: SignalResult) -> str:
    """Where the figures come from. It is empty if the signal's name implies that."""
    is_implied = _USUAL_SOURCES.get(signal.name, "prometheus") == signal.source.lower()
    return "" if is_implied else signal.source


def short_source(signal: SignalResult, step: StepResult) -> str:
    """The same, but a probe is named by its path alone if no other probe has that path."""
    path = _path(signal.source)
    alike = {one.source for one in step.signals if _path(one.source) == path}
    return path if path and len(alike) == 1 else source(signal)


def _path(address: str) -> str:
    found = re.fullmatch(r"(?:service/|https?://)[^/]+(/.*)", address)
    return found[1] if found else ""


def full_label(signal: SignalResult) -> str:
    return f"{label(signal)} ({source(signal)})" if source(signal) else label(signal)


def short_label(signal: SignalResult, step: StepResult) -> str:
    where = short_source(signal, step)
    if where.startswith("/"):
        where = f"probe {where}"
    return f"{label(signal)} ({where})" if where else label(signal)


def measured(step: StepResult) -> list[SignalResult]:
    """The signals that have a figure, with the worse ones first and the others by source."""
    signals = (signal for signal in step.signals if signal.new or signal.old)
    return sorted(signals, key=lambda signal: (signal.result is not Result.WORSE, source(signal)))


def notable(step: StepResult) -> list[SignalResult]:
    """The same for a place with little room. It leaves out client errors while there are none."""
    return [
        signal
        for signal in measured(step)
        if signal.name != "client-errors"
        or any(side and side.value for side in (signal.new, signal.old))
    ]


def figures(signal: SignalResult) -> str:
    """Such as `20% new, 0.1% old`."""
    sides = ((signal.new, "new"), (signal.old, "old"))
    return ", ".join(f"{figure(side.value, signal.unit)} {name}" for side, name in sides if side)


def verdict(signal: SignalResult, step: StepResult) -> str:
    """A step ends when one signal is shown to be worse. That proves nothing of the others."""
    is_cut_short = step.result is Result.WORSE and signal.result is Result.NO_WORSE
    return "undecided" if is_cut_short else RESULTS[signal.result]


def step_name(step: StepResult) -> str:
    return f"{step.name} of {words.count(step.pods, 'pod')}"


def step_outcome(step: StepResult) -> str:
    took = durations.to_text(round(step.seconds))
    return f"{step_name(step)}: {RESULTS[step.result]} after {took}"


def signal_rows(step: StepResult) -> list[tuple[str, ...]]:
    """For each signal: its name, the new figure, the old figure and its result."""
    return [
        (
            short_label(one, step),
            _sampled(one.new, one),
            _sampled(one.old, one),
            verdict(one, step),
        )
        for one in measured(step)
    ]


def signal_table(step: StepResult) -> list[str]:
    """The same as indented lines of text, or no lines if the step has no figures."""
    if not (rows := signal_rows(step)):
        return []
    old = "OLD (BEFORE)" if step.compared_with == "before" else "OLD"
    return [f"  {line}" for line in columns([("SIGNAL", "NEW", old, "RESULT"), *rows], gap=2)]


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
    """Yields a sentence at a time: why it had no canary or no data, and with what it compared."""
    yield from filter(None, re.split(r"(?<=\.) (?=[A-Z])", workload.note))
    step = workload.deciding_step
    if step and step.compared_with == "before" and step.result is not Result.NO_DATA:
        yield _BEFORE
