"""The shape of a rule. A topic's file declares each with `@rule`; `run` collects them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rollsure.checks.finding import Severity
from rollsure.checks.release import CheckedRelease
from rollsure.checks.workloads import Subject
from rollsure.core.manifest import FieldPath


class Fault(NamedTuple):
    subject: Subject
    path: FieldPath
    message: str
    fix: str
    severity: Severity | None = None  # where this case is surer, or less sure, than its rule


Finder = Callable[[CheckedRelease], Iterable[Fault]]


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    severity: Severity
    summary: str
    find: Finder = field(repr=False)


def rule(name: str, severity: Severity, summary: str) -> Callable[[Finder], Rule]:
    return lambda find: Rule(name, severity, summary, find)
