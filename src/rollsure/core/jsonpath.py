"""JSONPath in both dialects that annotations are written in: kubectl's and RFC 9535's.

kubectl's is evaluated here, since its unions, filters and escapes mean things that no RFC 9535
query does. Whatever it cannot express goes to python-jsonpath. A step that does not fit the object
(an index out of range, a filter on a string) finds nothing: status fills in over time.
"""

import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

from rollsure.core.errors import InputError

_Step = Callable[[list[Any]], list[Any]]

_LONGEST = 4096
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
# Atomic groups, since a possessive repeat of a group matches wrongly before Python 3.11.5.
_NAME = r"""(?>(?:\\.|[^\s.,\[\]$@{}\\()!<>=&|"'])+)"""
_OPERAND = rf"(?:{_QUOTED}|(?:\[(?:{_QUOTED}|[^\]'\"?])*\]|\\.|[^\s\[\]()!<>=&|'\"\\])+)"
_SEGMENT = re.compile(
    rf"(?P<descend>\.\.(?!\.))(?P<below>{_NAME})?|\.(?P<name>{_NAME}|)"
    rf"|\[\?\(\s*(?P<left>{_OPERAND})\s*(?:(?P<sign>[!<>=]=|[<>])\s*(?P<right>{_OPERAND})\s*)?\)\]"
    rf"|\[(?P<union>(?:{_QUOTED}|[^\]'\"?])+)\]|\s+"
)
_SLICE = re.compile(r"(-?[0-9]+)?:(-?[0-9]+)?(?::([1-9][0-9]*)?)?")
_ACTION = re.compile(rf"\{{((?:{_QUOTED}|[^{{}}'\"])*)\}}")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[0-3][0-7]{2}|.)", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_GO_JSON_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}


class _NotKubectlError(Exception):
    """The expression is outside kubectl's dialect."""


@dataclass(frozen=True, slots=True)
class Path:
    expression: str
    _step: _Step = field(compare=False, repr=False)

    def find(self, obj: Any) -> list[Any]:
        return self._step([obj])

    def __str__(self) -> str:
        return self.expression


def compile(expression: str) -> Path:
    """Reads one path. The braces, the `$` and the leading dot are all optional."""
    text = expression.strip()
    if braced := _ACTION.fullmatch(text):
        text = braced[1].strip()
    if not text or len(text) > _LONGEST:
        raise _unreadable(expression[:80], "it is too long" if text else "it is empty")
    text = text[1:] if text[0] in "$@" else text if text[0] in ".[" else f".{text}"
    try:
        return Path(expression, _kubectl_path(text))
    except _NotKubectlError:
        return Path(expression, _standard_path(text, expression))


def to_text(value: Any) -> str:
    """One result as kubectl prints it: a string bare, a collection as compact JSON."""
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**63):
        return _float(value, plain=range(-4, 6), exponent_digits=2)
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(key)}:{_json(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_json, value)) + "]"
    if isinstance(value, float):
        return _float(value, plain=range(-6, 21), exponent_digits=1)
    return json.dumps(value, ensure_ascii=False).translate(_GO_JSON_ESCAPES)


def _float(value: float, *, plain: range, exponent_digits: int) -> str:
    exact = Decimal(repr(value)).normalize()
    if (power := exact.adjusted()) in plain:
        return f"{exact:f}"
    return f"{exact.scaleb(-power):f}e{power:+0{exponent_digits + 1}}"


def render(template: str, obj: Any) -> str:
    """Fills in a `-o jsonpath=` template: text, `{.path}`, `{"\\n"}`, `{range ...}...{end}`."""
    return "".join(_fill(_parse_template(template), obj))


@dataclass(frozen=True, slots=True)
class _Range:
    path: Path
    body: "list[str | Path | _Range]"


def _parse_template(template: str) -> list[str | Path | _Range]:
    bodies: list[list[str | Path | _Range]] = [[]]
    for index, piece in enumerate(_ACTION.split(template)):
        action = piece.strip()
        if index % 2 == 0:
            if "{" in piece:
                raise _unreadable(template, "a { is not closed")
            bodies[-1].append(piece)
        elif re.fullmatch(_QUOTED, action):
            bodies[-1].append(_unquote(action))
        elif action == "end":
            if len(bodies) == 1:
                raise _unreadable(template, "an {end} has no {range}")
            bodies.pop()
        elif re.match(r"range\b", action):
            if len(bodies) > 100:
                raise _unreadable(template, "its ranges nest too deeply")
            loop = _Range(compile(action.removeprefix("range")), [])
            bodies[-1].append(loop)
            bodies.append(loop.body)
        else:
            is_literal = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?|true|false", action)
            bodies[-1].append(action if is_literal else compile(action or "$"))
    return bodies[0]


def _fill(parts: list[str | Path | _Range], obj: Any) -> Iterator[str]:
    for part in parts:
        if isinstance(part, _Range):
            for item in part.path.find(obj):
                yield from _fill(part.body, item)
        else:
            yield part if isinstance(part, str) else " ".join(map(to_text, part.find(obj)))


def _unreadable(expression: str, cause: str) -> InputError:
    return InputError(
        f"cannot read the JSONPath {expression!r}: {cause}",
        fix='Write it like {.status.phase} or {.status.conditions[?(@.type=="Ready")].status}.',
    )


def _unquote(quoted: str) -> str:
    def plain(escape: re.Match[str]) -> str:
        code = escape[1]
        if len(code) == 1:
            return _ESCAPED.get(code, code)
        return chr(int(code, 8) if code.isdigit() else int(code[1:], 16))

    text = _ESCAPE.sub(plain, quoted[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescape(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name)


def _kubectl_path(text: str) -> _Step:
    steps: list[_Step] = []
    position = 0
    while position < len(text):
        segment = _SEGMENT.match(text, position)
        if not segment:
            raise _NotKubectlError
        position = segment.end()
        if segment["descend"]:
            steps.append(_each(_descendants))
        if (name := segment["below"] or segment["name"]) is not None:
            steps.append(_each(_children if name == "*" else partial(_member, _unescape(name))))
        elif segment["left"]:
            steps.append(_filter(segment["left"], segment["sign"], segment["right"]))
        elif segment["union"]:
            steps.append(_union(segment["union"]))

    def follow(values: list[Any]) -> list[Any]:
        for step in steps:
            values = step(values)
        return values

    return follow


def _each(select: Callable[[Any], Iterable[Any]]) -> _Step:
    return lambda values: [found for value in values for found in select(value)]


def _member(name: str, value: Any) -> list[Any]:
    return [value[name]] if isinstance(value, dict) and name in value else []


def _children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _descendants(value: Any) -> Iterator[Any]:
    if children := _children(value):
        yield value
        for child in children:
            yield from _descendants(child)


def _union(text: str) -> _Step:
    pieces = re.findall(rf"(?:^|,)((?:{_QUOTED}|[^,])*)", text)
    parts = [_selector(piece.strip()) for piece in pieces]
    return lambda values: [found for part in parts for found in part(values)]


def _selector(text: str) -> _Step:
    if text == "*":
        return _each(_children)
    if re.fullmatch(_QUOTED, text):
        # RFC 9535 reads 'a.b' as one key, and kubectl as two steps.
        key = _unquote(text)
        names = [_unescape(name) for name in re.findall(r"(?:\\.|[^.\\])+", text[1:-1])]
        return _each(lambda value: _member(key, value) or _nested(names, value))
    if re.fullmatch(r"-?[0-9]+", text):
        span = slice(int(text), int(text) + 1 or None)
    elif bounds := _SLICE.fullmatch(text):
        span = slice(*(int(bound) if bound else None for bound in bounds.groups()))
    else:
        raise _NotKubectlError
    return _each(lambda value: value[span] if isinstance(value, list) else [])


def _nested(names: list[str], value: Any) -> list[Any]:
    values = [value] if names else []
    for name in names:
        values = _member(name, values[0]) if values else []
    return values


def _filter(left: str, sign: str | None, right: str | None) -> _Step:
    first = _operand(left)
    second = _operand(right) if right else None

    def holds(item: Any) -> bool:
        if not sign or not second:
            return bool(first([item]))
        return any(_compare(a, sign, b) for a in first([item]) for b in second([item]))

    return _each(lambda value: filter(holds, _children(value)))


def _operand(text: str) -> _Step:
    if text[0] in "@.":
        return _kubectl_path(text.removeprefix("@"))
    if re.fullmatch(_QUOTED, text):
        literal: Any = _unquote(text)
    elif re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", text):
        literal = float(text) if "." in text else int(text)
    elif text in ("true", "false"):
        literal = text == "true"
    else:
        raise _NotKubectlError
    return lambda _: [literal]


def _compare(left: Any, sign: str, right: Any) -> bool:
    types = {type(left), type(right)}
    if types == {str} or types <= {int, float}:
        return _COMPARISONS[sign](left, right)
    return sign == ("==" if len(types) == 1 and left == right else "!=")


def _standard_path(text: str, expression: str) -> _Step:
    import jsonpath

    def bracketed(token: re.Match[str]) -> str:
        name = token["name"]
        if name is None or name == "*":
            return token[0]
        return f"{token['descend'] or ''}[{json.dumps(_unescape(name))}]"

    # Names such as app\.kubernetes\.io/name are kubectl's, but people mix the dialects.
    number = r"(?<![\w.\]@$-])-?[0-9]+\.[0-9]+"
    tokens = rf"{_QUOTED}|{number}|(?:(?P<descend>\.\.)|\.)(?P<name>{_NAME})"
    try:
        query = jsonpath.compile(re.sub(tokens, bracketed, f"${text}"), strict=True)
    except jsonpath.JSONPathError as error:
        raise _unreadable(expression, str(error.args[0])) from None
    except (RecursionError, ValueError, OverflowError):
        raise _unreadable(expression, "it is too deep, or a number is too large") from None
    # The library would parse a string as a JSON document.
    return _each(lambda value: query.findall(value) if isinstance(value, dict | list) else [])
