"""Finds the team's policy file, applies flags over it, and lists the settings in force."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rollsure.core import causes
from rollsure.core.errors import MARK_DAMAGED, InputError, refuse_damaged
from rollsure.core.objects import Object
from rollsure.operations.policy import READERS, RolloutPolicy

VARIABLE = "ROLLSURE_POLICY"
_NAMES = ("rollsure.toml", ".rollsure.toml", "pyproject.toml")
_REPOSITORY_MARKS = (".git", ".hg", ".jj")
_LARGEST = 2**20
# A pyproject.toml that does not mention rollsure is not parsed, so its errors are not reported.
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
    """Returns the policy in that file. The default is the file that the command line would use."""
    return combine(find(path).settings)


def load_with_patience(items: Sequence[str]) -> RolloutPolicy:
    """Returns the default file's policy, with those CODE=DURATION items added."""
    policy = load()
    return replace(policy, patience={**policy.patience, **causes.parse_patience(items)})


def find(path: str | os.PathLike[str] | None = None) -> PolicyFile:
    """Returns an empty PolicyFile if no file is named and none is found."""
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


def flag_setting(name: str, value: Any, flag: str) -> Setting:
    """Checks a flag's value for that field of the policy."""
    try:
        checked = READERS[name](causes.parse_patience(value) if name == "patience" else value)
    except InputError as error:
        raise InputError(f"{flag}: {error.summary}", fix=error.fix) from None
    return Setting(name, checked, flag)


def check_names() -> list[str]:
    """Returns the names of the checks that a policy can ignore."""
    from rollsure.checks.run import RULES

    return [rule.name for rule in RULES]


def overlay(settings: Iterable[Setting], flags: Iterable[Setting]) -> list[Setting]:
    """Flags come last, and so win. `--timeout` also clears the create and update timeouts."""
    flags = list(flags)
    narrower = [
        Setting(name, None, flag.source)
        for flag in flags
        if flag.name == "timeout"
        for name in ("create_timeout", "update_timeout")
    ]
    return [*settings, *narrower, *flags]


def combine(settings: Iterable[Setting]) -> RolloutPolicy:
    """A later setting replaces an earlier one, or adds to it if it holds rules."""
    values: dict[str, Any] = {}
    for name, value, _ in settings:
        if name in values and isinstance(value, Mapping | frozenset):
            value = values[name] | value
        elif name in values and name in ("kinds", "metrics"):
            value = values[name] + value
        values[name] = value
    return RolloutPolicy(**values)


def in_force(settings: Sequence[Setting]) -> Iterator[tuple[str, Any, str]]:
    """Yields a key, value and source for each field, or for each item if it is a collection."""
    policy = combine(settings)
    for field in READERS:
        name, own = field.replace("_", "-"), [one for one in settings if one.name == field]
        if field == "patience":
            latest = {code: (one.value[code], one.source) for one in own for code in one.value}
            rows = [(f"{name}.{code}", *row) for code, row in latest.items()]
        elif field == "ignore_checks":
            sources = {check: one.source for one in own for check in sorted(one.value)}
            rows = [(name, check, source) for check, source in sources.items()]
        elif field == "kinds":
            rules = [(rule, one.source) for one in own for rule in one.value]
            rows = [(name, f"{rule.kind}.{rule.group}", source) for rule, source in rules]
        elif field == "targets":
            rows = [(name, target, one.source) for one in own for target in one.value]
        elif field == "metrics":
            rows = [(name, metric.name, one.source) for one in own for metric in one.value]
        else:
            values = _shown(field, getattr(policy, field))
            rows = [(name, value, own[-1].source if own else "default") for value in values]
        yield from rows or [(name, None, "default")]


def _shown(field: str, value: Any) -> list[Any]:
    """Returns the value of each row for that field. It leaves out what may hold a token."""
    if field == "smoke_test" and value:
        return ["(not shown)"]
    if field == "probe":
        return [_without_credentials(address) for address in value]
    if field == "prometheus" and value:
        return [_without_credentials(value)]
    return [",".join(value) or None] if field == "steps" else [value]


def _without_credentials(address: str) -> str:
    """The query goes too, since it may hold a token."""
    return re.split("[?#]", re.sub("(?<=//).*@", "", address))[0]


def to_json(file: PolicyFile, settings: Sequence[Setting]) -> Object:
    from rollsure.operations.report import SCHEMA

    rows = in_force(settings)
    listed = [{"name": name, "value": value, "source": source} for name, value, source in rows]
    return {"schema": SCHEMA, "file": file.name or None, "settings": listed}


# These use os.path, because pathlib is slow to load and nearly every command runs them.
def _candidates() -> Iterator[str]:
    """Yields the possible files, nearest first.

    The search ends at the repository's root, or below a folder that is open to all, like /tmp.
    """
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
    import json

    from rollsure.api import policy_toml

    text = data.decode(json.detect_encoding(data), MARK_DAMAGED).lstrip("\ufeff")
    # Text pasted from a web page brings no-break spaces.
    decoded = re.sub("\r\n?", "\n", text).replace("\xa0", " ")
    without_comments = re.sub(r"""("[^"\n]*"|'[^'\n]*')|#.*""", r"\1", decoded)
    refuse_damaged(without_comments, name)
    found = policy_toml.read(decoded, name, is_shared=_is_shared(name))
    return None if found is None else PolicyFile(name, tuple(map(Setting._make, found)))
