"""The expressions of `rollsure/wait-for` and `rollsure/fail-if`, as in `kubectl wait --for`."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from rollsure.core import jsonpath, words
from rollsure.core.errors import InputError
from rollsure.core.objects import Object, conditions, dig
from rollsure.readiness import generations
from rollsure.readiness.vocabulary import one_line, quote_condition, scalar

_FORMS = "Write condition=Type[=Status], jsonpath={.path}[=value], or a JSON array of them."
_SHOWN = 5
# A quoted string is one token, so that the brackets and signs within it are only text.
_TOKEN = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.""", re.DOTALL)


class Expression(ABC):
    """One test of an object. Status that describes an earlier generation never passes it."""

    __slots__ = ()

    def holds(self, obj: Object) -> bool:
        """Whether something matches, and every match is as wanted: the test for waiting."""
        outcomes = self.outcomes(obj)
        return bool(outcomes) and all(outcomes)

    def holds_anywhere(self, obj: Object) -> bool:
        """Whether any match is as wanted: the test for failing, where one bad item is enough."""
        return any(self.outcomes(obj))

    @abstractmethod
    def describe(self, obj: Object) -> str:
        """What is wanted, and what is there now."""

    @abstractmethod
    def outcomes(self, obj: Object) -> list[bool]:
        """For each match, whether it is as wanted."""


@dataclass(frozen=True, slots=True)
class ConditionIs(Expression):
    type: str
    status: str = "True"

    def __str__(self) -> str:
        return f"condition={self.type}" + ("" if self.status == "True" else f"={self.status}")

    def describe(self, obj: Object) -> str:
        condition = find_condition(obj, self.type)
        if condition is None:
            others = dict.fromkeys(filter(None, (scalar(c.get("type")) for c in conditions(obj))))
            there = f" (only {one_line(', '.join(others))})" if others else ""
            return f"{self}: there is no {self.type} condition{there}"
        return f"{self}: found {quote_dated(obj, condition)}"

    def outcomes(self, obj: Object) -> list[bool]:
        condition = find_condition(obj, self.type)
        if condition is None or generations.condition_lag(obj, condition):
            return []
        return [scalar(condition.get("status")).casefold() == self.status.casefold()]


def find_condition(obj: Object, type_: str) -> Object | None:
    named = [c for c in conditions(obj) if scalar(c.get("type")).casefold() == type_.casefold()]
    return generations.latest(named) if named else None


def quote_dated(obj: Object, condition: Object) -> str:
    lag = generations.condition_lag(obj, condition)
    return quote_condition(condition) + (f", which {lag}" if lag else "")


@dataclass(frozen=True, slots=True)
class PathIs(Expression):
    source: str
    value: str | None
    """None asks only that the path exists."""
    path: jsonpath.Path = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"jsonpath={self.source}" + ("" if self.value is None else f"={self.value}")

    def describe(self, obj: Object) -> str:
        matches = self._matches(obj)
        if not matches:
            return f"{self}: the path matches nothing"
        if obj.get("kind") == "Secret":
            return f"{self}: found a value, which is not shown"
        shown = ", ".join(one_line(jsonpath.to_text(match)) or '""' for match in matches[:_SHOWN])
        more = words.and_more(len(matches) - _SHOWN)
        stale = len(self._matches(_without_stale_status(obj))) < len(matches)
        age = ", in status of an earlier generation" if stale else ""
        return f"{self}: found {shown}{more}{age}"

    def outcomes(self, obj: Object) -> list[bool]:
        current = self._matches(_without_stale_status(obj))
        outcomes = [
            self.value is None or jsonpath.to_text(match).strip() == self.value for match in current
        ]
        # A stale match is one that is not met yet, not one that is absent.
        return outcomes + [False] * (len(self._matches(obj)) - len(current))

    def _matches(self, obj: Object) -> list[Any]:
        return [match for match in self.path.find(obj) if match is not None]


def _without_stale_status(obj: Object) -> Object:
    if generations.lag(obj, generations.of_status(obj)):
        return {key: value for key, value in obj.items() if key != "status"}
    return {**obj, "status": _blank_stale(obj, obj["status"])} if dig(obj, "status") else obj


def _blank_stale(obj: Object, value: Any, depth: int = 6, *, condition: bool = False) -> Any:
    """Stale conditions become empty mappings, which keeps the indices of the others."""
    if depth and isinstance(value, list):
        return [_blank_stale(obj, item, depth - 1, condition=condition) for item in value]
    if depth and isinstance(value, dict):
        if condition and generations.lag(obj, generations.of_condition(value)):
            return {}
        return {
            key: _blank_stale(obj, item, depth - 1, condition=key == "conditions")
            for key, item in value.items()
        }
    return value


@lru_cache(maxsize=512)
def parse(text: str) -> tuple[Expression, ...]:
    """One expression, or a JSON array of them."""
    text = text.strip()
    if not text.startswith("["):
        return (_parse_one(text),)
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        fix = 'Quote each expression: ["condition=Ready", "jsonpath={.status.phase}=Running"].'
        raise InputError(f"{one_line(text)!r} is not a JSON array: {error}", fix=fix) from None
    if not items or not all(isinstance(item, str) for item in items):
        raise _malformed(text, "the array must hold one or more strings")
    return tuple(_parse_one(item.strip()) for item in items)


def _parse_one(text: str) -> Expression:
    form, _, rest = text.removeprefix("--for=").partition("=")
    match form.strip().lower():
        case "condition":
            return _parse_condition(text, rest)
        case "jsonpath":
            return _parse_path(text, rest.strip())
    raise _malformed(text, "it must start with condition= or jsonpath=")


def _parse_condition(text: str, rest: str) -> ConditionIs:
    type_, equals, status = (_unquote(part.strip()) for part in rest.partition("="))
    if not type_:
        raise _malformed(text, "the condition has no type")
    if equals and not status:
        raise _malformed(text, "there is no status after the second =")
    if re.search(r"[=,!<>{}\n]", type_ + status):
        raise _malformed(text, "it must name one type and at most one status")
    return ConditionIs(type_, status or "True")


def _parse_path(text: str, rest: str) -> PathIs:
    source, value = _split_path(rest)
    if not source.strip("{} "):
        raise _malformed(text, "the path is empty")
    if source.endswith(("!", "<", ">")) or (value or "").startswith("="):
        raise _malformed(text, "only = may follow the path; compare inside a [?(...)] filter")
    if value == "":
        raise _malformed(text, "there is no value after =")
    if value and re.match(r"\{\s*[.$]", value):
        raise _malformed(text, "the value must be literal text, not another path")
    if value and re.search(r"[\s,](condition|jsonpath)=", value):
        raise _malformed(text, "several expressions need a JSON array")
    return PathIs(source, value and _unquote(value), jsonpath.compile(source))


def _split_path(rest: str) -> tuple[str, str | None]:
    """Splits at the first = outside brackets. Quotes pasted from a shell command are dropped."""
    if quoted := re.fullmatch(r"""(['"])(\{.*?\})\1(=.*)?""", rest, re.DOTALL):
        rest = quoted[2] + (quoted[3] or "")
    depth = 0
    for token in _TOKEN.finditer(rest):
        if token[0] == "=" and depth == 0:
            return rest[: token.start()].strip(), rest[token.end() :].strip()
        depth += (token[0] in ("{", "[", "(")) - (token[0] in ("}", "]", ")"))
    return rest, None


def _unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _malformed(text: str, why: str) -> InputError:
    return InputError(f"cannot read the expression {one_line(text)!r}: {why}", fix=_FORMS)
