"""A YAML stream to documents. kubectl cuts it at `---` lines before any parser sees it."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import yaml

from rollsure.core.errors import DAMAGED, InputError, refuse_damaged
from rollsure.manifests import limits, yaml_errors, yaml_lines
from rollsure.manifests.document import Document
from rollsure.manifests.yaml_builder import Builder, CollectionKeyError, Parser

# A byte-order mark sits inside the stream when files were joined with cat.
_SEPARATOR = re.compile("\n\ufeff?---")
_CONTENT = re.compile("^(?!\ufeff?(?:---)?[^\\S\n]*(?:#|$))\ufeff?", re.MULTILINE)
_APPENDED = re.compile(r"^(?=apiVersion: )", re.MULTILINE)
_ITEMS = re.compile(r"^items: *(?:#.*)?\n(?: *(?:#.*)?\n){0,999}( *)- ", re.MULTILINE)
_DOUBLE_QUOTED = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"', re.DOTALL)
_FIELD = re.compile(r"""^[^#\n]*?[\w"']:(?:\s|(?<=":))""", re.MULTILINE)
_COMMENT = re.compile(r"(?<!\S)#.*")
_MOST_REPAIRS = 200


class Chunk(NamedTuple):
    text: str
    file: str
    line: int


def split(text: str, file: str, line: int) -> Iterator[Chunk]:
    """The documents that hold anything. kubectl ends each with a newline, which `|` keeps."""
    if not text.endswith("\n"):
        text += "\n"
    end = 0
    while content := _CONTENT.search(text, end):
        start = content.end()
        line += text.count("\n", end, start)
        if text.startswith("---", start):
            raise InputError(
                f"{file}:{line}: only a comment may follow --- on its line",
                fix="Start the document on the next line. In a template, look for a {{- there.",
            )
        separator = _SEPARATOR.search(text, start)
        end = separator.start() + 1 if separator else len(text)
        yield Chunk(text[start:end], file, line)
        line += text.count("\n", start, end)


def split_appended(text: str, file: str, line: int) -> Iterator[Chunk]:
    """Also parts outputs of `kubectl get` that `>>` joined, of which YAML keeps only the last."""
    for chunk in split(text, file, line):
        is_sorted = chunk.text.startswith("apiVersion: ")
        start = chunk.line
        for part in _APPENDED.split(chunk.text)[1:] if is_sorted else [chunk.text]:
            yield Chunk(part, file, start)
            start += part.count("\n")


def count(chunk: Chunk) -> int:
    """The objects in a document, at a glance, so that too many are refused without parsing."""
    items = _ITEMS.search(chunk.text) if "items:" in chunk.text else None
    if not items:
        return 1
    after = re.compile(r"\n[^\s#-]").search(chunk.text, items.end())
    dashes = re.compile(rf"\n{items[1]}- ").finditer(
        chunk.text, items.start(), after.start() if after else len(chunk.text)
    )
    return sum(1 for _ in islice(dashes, limits.MOST_OBJECTS + 1))


def parse(chunk: Chunk, budget: limits.Budget) -> Document:
    text, file, line = chunk
    left = budget.left
    for _ in range(_MOST_REPAIRS):
        try:
            return _parse(Chunk(text, file, line), budget)
        except CollectionKeyError as error:
            raise yaml_errors._collection_key_error(text, file, line, error.line) from None
        except UnicodeDecodeError:
            raise InputError(
                f"{file}:{line}: this document has a !tag whose % escapes are not UTF-8",
                fix="Put a value that starts with ! in quotes.",
            ) from None
        except yaml.YAMLError as error:
            failure = yaml_errors._explain(error, text, file, line)
            repaired = _repair(text, error)
        if repaired == text:
            break
        text, budget.left = repaired, left
    raise failure


def _parse(chunk: Chunk, budget: limits.Budget) -> Document:
    text, file, line = chunk
    if DAMAGED in text:
        _refuse_damaged_values(chunk)
        text = text.replace(DAMAGED, "\ufffd")
    parser = Parser(text)
    parser.get_event()
    locate = partial(yaml_lines.locate, text, line)
    if isinstance(parser.get_event(), yaml.StreamEndEvent):
        return Document(None, file, line, locate)
    builder = Builder(parser, file, line, budget)
    value = builder.build()
    _refuse_dropped_fields(chunk, parser.get_event().start_mark)
    return Document(value, file, line, locate, builder.item_lines, builder.aliased_nodes > 0)


def _refuse_damaged_values(chunk: Chunk) -> None:
    """Refuses a damaged character in a key or a value. In a comment, it does no harm."""
    for event in yaml.parse(chunk.text, Parser):
        if isinstance(event, yaml.DocumentEndEvent):
            return
        if not isinstance(event, yaml.ScalarEvent):
            continue
        start, end = event.start_mark, event.end_mark
        assert start and end
        written = chunk.text[start.index : end.index]
        if event.style in ("|", ">"):
            written = _COMMENT.sub("", written)  # A script in a block has comments of its own.
        refuse_damaged(written, chunk.file, chunk.line + start.line)


def _refuse_dropped_fields(chunk: Chunk, end: Any) -> None:
    """kubectl ignores what follows a complete document. Losing fields that way is never meant."""
    if end.index < len(chunk.text) and (field := _FIELD.search(chunk.text[end.index :])):
        line = chunk.line + chunk.text.count("\n", 0, end.index + field.start())
        raise InputError(
            f"{chunk.file}:{line}: this follows the end of a document, and would be ignored",
            fix="Put a --- line between objects, and start each top-level key in one column.",
        )


def _repair(text: str, error: yaml.YAMLError) -> str:
    """Respells a scalar that go-yaml takes and libyaml does not."""
    if not (isinstance(error, yaml.MarkedYAMLError) and error.context_mark and error.problem_mark):
        return text
    start = error.context_mark.index
    if "unknown escape" in str(error.problem) and (scalar := _DOUBLE_QUOTED.match(text, start)):
        end = scalar.end()  # "it\'s"
        fixed = re.sub(r"\\(')|(\\.)", r"\1\2", scalar[0], flags=re.DOTALL)
    elif error.problem == "found unexpected ':'":
        end = error.problem_mark.index + 1  # [echo, Done:]
        fixed = "'" + text[start:end].replace("'", "''") + "'"
    else:
        return text
    return text[:start] + fixed + text[end:]
