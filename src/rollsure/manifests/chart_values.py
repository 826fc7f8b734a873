"""Reads the values that a chart is given, since no output may show them.

Helm may run more than once, so what can be read only once, such as a pipe, is saved to a file.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollsure.core.errors import InputError
from rollsure.core.helm_flags import Argument
from rollsure.manifests import limits, sources, yaml_text

_COMMA = re.compile(r"(?<!\\),")


class ChartValues:
    def __init__(self, folder: Path) -> None:
        """`folder` is for the copies, and only this user may read it."""
        self._folder = folder
        self.found: list[Any] = []
        """Every value that could be read, under its own key."""

    def as_file(self, values: Mapping[str, Any]) -> Argument:
        try:
            text = json.dumps(dict(values), ensure_ascii=False, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(
                "the chart's values hold something that YAML cannot",
                fix="Use only dicts, lists, strings, numbers, booleans and None.",
            ) from None
        return Argument("--values", self._save(text.encode(errors="replace")))

    def read(self, arguments: Iterable[Argument]) -> list[Argument]:
        """Returns the arguments, with each pipe replaced by its copy."""
        return list(map(self._read, arguments))

    def _read(self, argument: Argument) -> Argument:
        flag, text = argument.flag, argument.value or ""
        if flag == "--values":
            paths = [self._lasting(path) for path in text.split(",")]
            self.found += (value for path in paths for value in _documents(path))
            return Argument(flag, ",".join(paths))
        if flag == "--set-file":
            pairs = [(key, self._lasting(path)) for key, path in _assignments(text)]
            self.found += ({key: _text(path)} for key, path in pairs)
            return Argument(flag, ",".join(f"{key}={path}" for key, path in pairs))
        if flag == "--set-json":
            self.found += _json_values(text)
        elif flag == "--set-literal":
            self.found.append(dict([text.partition("=")[::2]]))
        elif flag.startswith("--set"):
            self.found += ({key: value.strip("{}")} for key, value in _assignments(text))
            self.found += ({key: value.replace("\\", "")} for key, value in _assignments(text))
        elif flag == "--password":
            self.found.append({"password": text})
        return argument

    def _lasting(self, path: str) -> str:
        is_stream = path.startswith(("/dev/", "/proc/")) or _is_fifo(path)
        try:
            if path.strip() == "-":
                return self._save(sys.stdin.buffer.read() if sys.stdin else b"")
            return self._save(Path(path).read_bytes()) if is_stream else path
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None

    def _save(self, data: bytes) -> str:
        path = self._folder / f"values-{len(list(self._folder.iterdir())) + 1}.yaml"
        path.write_bytes(data)
        return os.fspath(path)


def _is_fifo(path: str) -> bool:
    with suppress(OSError, ValueError):
        return Path(path).is_fifo()
    return False


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    """A part with no key is an item of a list, or the rest of a value that has a comma in it."""
    key = ""
    for part in _COMMA.split(text):
        name, has_key, value = part.partition("=")
        key = name if has_key else key
        yield key, value if has_key else part


def _json_values(text: str) -> Iterator[Any]:
    with suppress(ValueError, RecursionError):
        yield json.loads(text if text.lstrip().startswith("{") else text.partition("=")[2])
    # It may hold several assignments, or be no JSON at all.
    yield re.findall(r'"((?:[^"\\]|\\.)*)"(?!\s*:)', text)


def _text(path: str) -> str:
    """Helm reports a file that cannot be read."""
    try:
        return sources.read_text(path)
    except (InputError, OSError, ValueError):
        return ""


def _documents(path: str) -> Iterator[Any]:
    with suppress(InputError):
        for chunk in yaml_text.split(_text(path), path, 1):
            yield yaml_text.parse(chunk, limits.Budget()).value
