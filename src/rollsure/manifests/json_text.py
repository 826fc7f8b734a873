"""JSON input: parses a stream of JSON values into documents."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from operator import methodcaller
from typing import Any, NamedTuple, NoReturn

from rollsure.core.errors import InputError, refuse_damaged
from rollsure.core.manifest import FieldPath
from rollsure.manifests import limits, scalars
from rollsure.manifests.documents import Document

_SPACE = re.compile(r"[ \t\n]*")
_PUNCTUATION = re.compile(r"[ \t\n,:]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_OPENING = re.compile(r'\{\s*(?:"|//|/\*)')


def _number(digits: str) -> int | float:
    return scalars.to_json(int(digits) if len(digits.lstrip("-")) < 20 else float(digits))


def _not_json(word: str) -> NoReturn:
    raise ValueError(word)


_DECODER = json.JSONDecoder(
    parse_int=_number,
    parse_float=lambda digits: scalars.to_json(float(digits)),
    parse_constant=_not_json,
)

# This decoder keeps nothing of an object but its items.
_SKIMMER = json.JSONDecoder(object_hook=methodcaller("get", "items"))


class Rest(NamedTuple):
    """The text after the JSON values. kubectl reads it as YAML."""

    text: str
    line: int
    error: InputError | None = None


def parse(text: str, file: str) -> tuple[list[Document], Rest]:
    documents: list[Document] = []
    end, line = 0, 1
    if not re.match(r"\s*\{", text):
        return documents, Rest(text, line)
    if text.count('"metadata"') > limits.MOST_OBJECTS:
        limits.check_count(_count(text), file)
    while (start := _skip(_SPACE, text, end)) < len(text):
        first_line = line + text.count("\n", end, start)
        try:
            value, stop = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise limits.too_deep(f"{file}:{first_line}") from None
        except ValueError as error:
            return documents, Rest(text[end:], line, _explain(error, text, start, file))
        if not isinstance(value, dict | None):
            return documents, Rest(text[end:], line)
        documents.append(_document(value, text[start:stop], file, first_line))
        limits.check_count(len(documents), file)
        end, line = stop, first_line + text.count("\n", start, stop)
    return documents, Rest("", line)


def _count(text: str) -> int:
    """Counts the objects, so that too many are refused before they fill the memory."""
    count = end = 0
    with suppress(ValueError, RecursionError):  # The real parse explains these.
        while count <= limits.MOST_OBJECTS:
            items, end = _SKIMMER.raw_decode(text, _skip(_SPACE, text, end))
            count += len(items) if isinstance(items, list) else 1
    return count


def _explain(error: ValueError, text: str, start: int, file: str) -> InputError | None:
    if not isinstance(error, json.JSONDecodeError) or not _OPENING.match(text, start):
        return None
    return InputError(
        f"{file}:{error.lineno}: invalid JSON at column {error.colno}: "
        + re.sub(r"( starting)? at$", "", error.msg[0].lower() + error.msg[1:]),
        fix="Check the commas, quotes and brackets there. JSON has no comments.",
    )


def _document(value: Any, text: str, file: str, line: int) -> Document:
    refuse_damaged(text, file, line)
    items = value.get("items") if value else None
    limits.check_count(len(items) if isinstance(items, list) else 1, file)
    if text.count("{") + text.count("[") > limits.DEEPEST and _is_too_deep(value):
        raise limits.too_deep(f"{file}:{line}")
    if _SURROGATE.search(text):
        value = json.loads(scalars.replace_surrogates(json.dumps(value, ensure_ascii=False)))
    item_lines = []
    if items and isinstance(items, list):
        listed = _parts(text, 0, 0)["items"]
        item_lines = [line + part.line for part in _parts(text, *listed[1:]).values()]
    return Document(value, file, line, partial(_locate, text, line), item_lines)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.DEEPEST):
        level = [
            part
            for collection in level
            for part in (collection.values() if isinstance(collection, dict) else collection)
            if isinstance(part, (dict, list))
        ]
    return bool(level)


class _Part(NamedTuple):
    line: int  # This is the line of its key, counted from the document's first line.
    value_start: int
    value_line: int


def _locate(text: str, first_line: int, path: FieldPath) -> int:
    part = _Part(0, 0, 0)
    for step in path:
        parts = _parts(text, part.value_start, part.value_line)
        if step not in parts:
            break
        part = parts[step]
    return first_line + part.line


@lru_cache(maxsize=32)
def _parts(text: str, start: int, line: int) -> dict[str | int, _Part]:
    return dict(_scan(text, start, line)) if text[start] in "{[" else {}


def _scan(text: str, start: int, line: int) -> Iterator[tuple[str | int, _Part]]:
    counted, position, index = start, start + 1, 0
    while text[position := _skip(_PUNCTUATION, text, position)] not in "}]":
        key_line = line = line + text.count("\n", counted, position)
        key, counted = index, position
        if text[start] == "{":
            key, position = _DECODER.raw_decode(text, position)
            position = _skip(_PUNCTUATION, text, position)
        yield key, _Part(key_line, position, line + text.count("\n", counted, position))
        position, index = _DECODER.raw_decode(text, position)[1], index + 1


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
