"""Reads the text of a log as the signal does, without a cluster."""

from rollsure.core.objects import format_time
from rollsure.verification.logs import counts, reading
from rollsure.verification.logs.entries import Splitter
from rollsure.verification.logs.sources import CheckedPaths

START = 1_800_000_000


def stamped(text, start=START, step=0.0001):
    lines = text.strip("\n").split("\n")
    return [f"{format_time(start + n * step, micro=True)} {line}" for n, line in enumerate(lines)]


def counted(text, pod=None, seconds=5.0, step=0.0001):
    entries = Splitter().split(stamped(text, step=step))
    return counts.count(entries, CheckedPaths.of(pod or {}), seconds)


def read(text, scrub=str, **arguments):
    return reading.of_pod([counted(text, **arguments)], reading.Shown(scrub))


def errors(found):
    return sum(one.lines for one in found.error_lines.values())


def samples(found):
    return [one.sample for one in found.error_lines.values()]


def requests(found):
    return {f"{reply.status} {reply.route}".strip(): n for reply, n in found.requests.items()}
