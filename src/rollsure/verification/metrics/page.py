"""Splits a metrics page, in the Prometheus text format or OpenMetrics, into its series.

Parsing labels is slow, so it is done apart, only for the series that matter, and once for each.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

MOST_BYTES = 4 << 20
MOST_LINES = 50_000
LONGEST_LABELS = 4096

_SAMPLE = re.compile(
    r"""([a-zA-Z_:][\w:.]*+|(?=\{\s*+"))\s*+"""
    r"""(\{(?:[^"}]++|"(?:[^"\\]++|\\.)*+")*+\}|(?<=\s))\s*+(\S++)(?:\s++[-+\d#]|$)""",
    re.ASCII,
)
_COMMENT = re.compile(r"#\s++(TYPE|HELP)\s++(\S++)\s++(.{1,300})")


class PageError(Exception):
    """The page cannot be used. The message says why, as a clause that begins with "it"."""


class NotMetricsError(PageError):
    """The page is something else, such as the app's own home page."""


class TooLargeError(PageError):
    """The page is over a limit, and is not worth fetching again."""


@dataclass(frozen=True, slots=True)
class Page:
    samples: Mapping[str, Mapping[str, float]]
    """The values by the sample's name, and then by the text of its labels."""
    types: Mapping[str, str]
    help: Mapping[str, str]

    def help_of(self, name: str) -> str:
        """OpenMetrics leaves _total out of a counter's comments."""
        return self.help.get(name) or self.help.get(name.removesuffix("_total"), "")


def split(body: bytes, *, is_cut: bool = False) -> Page:
    """Raises PageError for a page that Prometheus would refuse too, or that is too large."""
    if body[:1024].lstrip().startswith(b"<"):
        raise NotMetricsError("it is HTML, not Prometheus metrics")
    if is_cut:
        raise TooLargeError(f"it is larger than {MOST_BYTES >> 20} MiB")
    if body.count(b"\n") > MOST_LINES:
        raise TooLargeError(f"it has more than {MOST_LINES:,} lines")
    samples: defaultdict[str, dict[str, float]] = defaultdict(dict)
    comments: dict[str, dict[str, str]] = {"TYPE": {}, "HELP": {}}
    for number, padded in enumerate(body.decode(errors="replace").split("\n"), 1):
        line = padded.strip()
        if line.startswith("#"):
            if comment := _COMMENT.match(line):
                comments[comment[1]][comment[2]] = comment[3]
        elif line:
            sample = _SAMPLE.match(line)
            if sample and (value := _number(sample[3])) is not None:
                if len(sample[2]) <= LONGEST_LABELS:
                    samples[sample[1]][sample[2]] = value
            elif samples or comments["TYPE"]:
                raise PageError(f"it is malformed at line {number}")
            else:
                raise NotMetricsError("it is not in the Prometheus text format")
    return Page(dict(samples), comments["TYPE"], comments["HELP"])


def parse_labels(text: str) -> dict[str, str]:
    """Parses the braces of one series. A label with an empty value is no label."""
    from prometheus_client.parser import text_string_to_metric_families

    try:
        [family] = text_string_to_metric_families(f"series{text} 0")
        return {name: value for name, value in family.samples[0].labels.items() if value}
    except (ValueError, IndexError):
        raise PageError("it has a series with malformed labels") from None


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
