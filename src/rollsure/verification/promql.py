"""Fills in the variables of a PromQL query, and finds how far back the query looks."""

import re
from collections.abc import Iterable

VARIABLES = ("pods", "namespace", "workload")

_VARIABLE = re.compile(r"\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))")
_STRING_OR_COMMENT = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|#.*)""")
_PODS_AS_TEXT = re.compile(r"""=\s*["'`]\$\{?pods\b""")
_RANGE = re.compile(r"\[\s*([0-9][0-9a-z.]*)\s*[\]:]")
_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?)(ms|[smhdwy]|)")
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000}


def variables(query: str) -> set[str]:
    """The names after a dollar sign. In label_replace, one may name a group of its own pattern."""
    code = _without_comments(query)
    found = {braced or bare for braced, bare in _VARIABLE.findall(code)}
    return {name for name in found if name in VARIABLES or f"<{name}>" not in code}


def compares_pods_as_text(query: str) -> bool:
    return bool(_PODS_AS_TEXT.search(_without_comments(query)))


def fill(query: str, *, pods: Iterable[str], namespace: str, workload: str) -> str:
    """A namespace's or a workload's name has no character that a PromQL string must escape."""
    pattern = f"(?:{'|'.join(map(_as_pattern, sorted(pods)))})"

    def fill_part(part: str) -> str:
        # Between backticks, a backslash stands for itself.
        quoted = pattern if part.startswith("`") else pattern.replace("\\", "\\\\")
        values = {"pods": quoted, "namespace": namespace, "workload": workload}
        return _VARIABLE.sub(lambda found: values.get(found[1] or found[2], found[0]), part)

    return "".join(map(fill_part, _STRING_OR_COMMENT.split(query)))


def longest_range(query: str) -> float | None:
    """The seconds of the longest range, such as 60 for rate(x[1m]). None if there is no range."""
    ranges = _RANGE.findall(_STRING_OR_COMMENT.sub("", query))
    return max(map(_seconds, ranges), default=None)


def _seconds(duration: str) -> float:
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION.findall(duration))


def _as_pattern(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]", lambda found: f"\\x{{{ord(found[0]):x}}}", name)


def _without_comments(query: str) -> str:
    return "".join(part for part in _STRING_OR_COMMENT.split(query) if not part.startswith("#"))
