"""Finds the team's policy file, and lays flags over it."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from rollsure.core import text
from rollsure.core.errors import InputError
from rollsure.operations.policy import RolloutPolicy

VARIABLE = "ROLLSURE_POLICY"
_NAMES = ("rollsure.toml", ".rollsure.toml", "pyproject.toml")
_REPOSITORY_MARKS = (".git", ".hg", ".jj")
_LARGEST = 2**20
# Most pyproject.toml files say nothing of us, and their faults are not ours to report.
_MENTION = re.compile(rb"""tool\W{1,5}rollsure|^\s*["']?rollsure["']?\s*(\.|=\s*\{)""", re.M)


class Setting(NamedTuple):
    name: str
    """A field of RolloutPolicy."""
    value: Any
    source: str
    """`file:line`, or a flag."""


class PolicyFile(NamedTuple):
    name: str = ""
    settings: tuple[Setting, ...] = ()


def load(path: str | os.PathLike[str] | None = None) -> RolloutPolicy:
    """The policy in that file; with none, in the one that the command line would use."""
    return combine(find(path).settings)


def find(path: str | os.PathLike[str] | None = None) -> PolicyFile:
    """An empty PolicyFile where none is named and none is found."""
    if named := os.fspath(path or os.environ.get(VARIABLE, "")):
        found = _parse(named, _read(named))
        if found is None:
            raise InputError(f"{named} has no [tool.rollsure] table", fix="Add one to it.")
        return found
    for candidate in _candidates():
        data = _read(candidate)
        is_ours = not _is_shared(candidate) or _MENTION.search(data.replace(b"\0", b""))
        if is_ours and (found := _parse(candidate, data)):
            return found
    return PolicyFile()


def overlay(settings: Iterable[Setting], flags: Iterable[Setting]) -> list[Setting]:
    """Flags come last, and so win. `--timeout` also sets aside the narrower timeouts."""
    flags = list(flags)
    narrower = [
        Setting(name, None, flag.source)
        for flag in flags
        if flag.name == "timeout"
        for name in ("create_timeout", "update_timeout")
    ]
    return [*settings, *narrower, *flags]


def combine(settings: Iterable[Setting]) -> RolloutPolicy:
    """A later setting replaces an earlier one, or adds to it where the field is a collection."""
    values: dict[str, Any] = {}
    for name, value, _ in settings:
        if name in values and isinstance(value, Mapping | frozenset):
            value = values[name] | value
        elif name in values and isinstance(value, tuple):
            value = values[name] + value
        values[name] = value
    return RolloutPolicy(**values)


# os.path throughout: pathlib is slow to load, and every command comes this way.
def _candidates() -> Iterator[str]:
    """Nearest first, up to the repository's root. A folder open to all, like /tmp, ends it too."""
    folder = ""
    while True:
        names = (os.path.join(folder, name) for name in _NAMES)
        yield from filter(os.path.lexists, names)
        marks = (os.path.join(folder, mark) for mark in _REPOSITORY_MARKS)
        parent = os.path.join(folder, os.pardir)
        try:
            above = os.stat(parent)
            is_top = os.path.samestat(above, os.stat(folder or os.curdir))
        except OSError:
            return
        if is_top or above.st_mode & stat.S_ISVTX or any(map(os.path.exists, marks)):
            return
        folder = parent


def _is_shared(name: str) -> bool:
    return os.path.basename(name) == "pyproject.toml"


def _read(name: str) -> bytes:
    try:
        with open(name, "rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise InputError(
            f"cannot read the policy file {name}: {str(error.strerror).lower()}",
            fix=f"Name a readable TOML file with --policy or {VARIABLE}.",
        ) from None
    if len(data) > _LARGEST:
        raise InputError(f"{name} is over 1 MiB", fix="Check that it is the policy file.")
    return data


def _parse(name: str, data: bytes) -> PolicyFile | None:
    from rollsure.api import policy_toml

    # Text pasted from a web page brings no-break spaces.
    decoded = re.sub("\r\n?", "\n", text.decode(data, name)).replace("\xa0", " ")
    found = policy_toml.read(decoded, name, is_shared=_is_shared(name))
    return None if found is None else PolicyFile(name, tuple(map(Setting._make, found)))
