"""The `@rule` decorator, which declares a check in its topic's file. `run.py` collects them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rollsure.checks.finding import Severity
from rollsure.checks.release import CheckedRelease
from rollsure.checks.workloads import Subject
from rollsure.core.manifest import FieldPath


class Fault(NamedTuple):
    """One problem that a rule has found in one object."""

    subject: Subject
    path: FieldPath
    message: str
    fix: str
    severity: Severity | None = None  # This replaces the rule's severity for this one case.


Finder = Callable[[CheckedRelease], Iterable[Fault]]


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    severity: Severity
    summary: str
    find: Finder = field(repr=False)


def rule(name: str, severity: Severity, summary: str) -> Callable[[Finder], Rule]:
    return lambda find: Rule(name, severity, summary, find)
