"""`KindRule`, the rule for one custom kind, and its `[[kinds]]` form in rollsure.toml."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Self

from rollsure.core.errors import InputError
from rollsure.core.objects import GroupKind, Object, group_kind
from rollsure.readiness.expressions import Expression, parse

_TESTS = ("ready", "requires", "progressing", "failed", "suspended")
_KEYS = ("group", "kind", "when", *_TESTS)
_OTHER_NAMES = {
    "apiVersion": "group",
    "apiGroup": "group",
    "wait-for": "ready",
    "healthy": "ready",
    "fail-if": "failed",
    "degraded": "failed",
    "paused": "suspended",
}
_EXAMPLE = 'For example: group = "example.com", kind = "Database", ready = "condition=Ready".'


@dataclass(frozen=True, slots=True)
class KindRule:
    group: str
    kind: str
    """Both may hold `*`."""
    ready: tuple[Expression, ...] | None = None
    """Ready when all hold, so at once if empty. None leaves the answer to the next rule."""
    requires: tuple[Expression, ...] = ()
    """Not ready until all hold; unlike `ready`, they are not enough."""
    progressing: tuple[Expression, ...] = ()
    failed: tuple[Expression, ...] = ()
    suspended: tuple[Expression, ...] = ()
    """For these three, any one is enough."""
    when: tuple[Expression, ...] = ()
    """The rule is only for objects of which all these hold."""

    def names(self, kind: GroupKind) -> bool:
        return fnmatchcase(kind[0], self.group) and fnmatchcase(kind[1].lower(), self.kind.lower())

    def covers(self, obj: Object) -> bool:
        return self.names(group_kind(obj)) and all(test.holds(obj) for test in self.when)

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        if not isinstance(table, Mapping):
            raise InputError(f"a [[kinds]] entry must be a table, not {table!r}", fix=_EXAMPLE)
        for key in table:
            if key not in _KEYS:
                raise InputError(f"[[kinds]] has an unknown key {key!r}", fix=_suggest(str(key)))
        group, kind = _name(table, "group"), _name(table, "kind")
        where = f"[[kinds]] {kind}.{group}"
        if not any(key in table for key in _TESTS):
            raise InputError(f"{where} tests nothing", fix=f"Give one of {', '.join(_TESTS)}.")
        tests = {key: _tests(where, key, table[key]) for key in _KEYS[2:] if key in table}
        return cls(group, kind, **tests)


def _suggest(key: str) -> str:
    from difflib import get_close_matches

    names = {name: name for name in _KEYS} | _OTHER_NAMES
    close = get_close_matches(key.lower(), names, n=1)
    return f"Did you mean {names[close[0]]!r}?" if close else f"The keys are {', '.join(_KEYS)}."


def _name(table: Mapping[str, Any], key: str) -> str:
    value = table.get(key)
    if value is None:
        raise InputError(f"a [[kinds]] entry has no {key}", fix=_EXAMPLE)
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"[[kinds]] {key} must be a name, not {value!r}", fix=_EXAMPLE)
    value = value.strip()
    if key == "group" and "/" in value:
        fix = f"Leave out the version: group = {value.partition('/')[0]!r}."
        raise InputError(f"[[kinds]] group {value!r} is not an API group", fix=fix)
    if key == "kind" and ("." in value or "/" in value):
        raise InputError(f"[[kinds]] kind {value!r} is not a kind alone", fix=_EXAMPLE)
    return value.lower() if key == "group" else value


def _tests(where: str, key: str, value: Any) -> tuple[Expression, ...]:
    if key == "ready" and value is True:
        return ()
    texts = [value] if isinstance(value, str) else value
    if not (isinstance(texts, list) and texts and all(isinstance(text, str) for text in texts)):
        raise InputError(
            f"{where}: {key} must be an expression or a list of them, not {value!r}",
            fix=f'For example: {key} = "jsonpath={{.status.phase}}={key.title()}".',
        )
    try:
        return tuple(expression for text in texts for expression in parse(text))
    except InputError as error:
        raise InputError(f"{where}: {key}: {error.summary}", fix=error.fix) from None
