"""Runs the `helm` program, and turns its failures into errors that quote no value."""

import asyncio
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rollsure.core import words
from rollsure.core.errors import (
    ChartError,
    ForbiddenError,
    InputError,
    KindNotServedError,
    LockHeldError,
    RollsureError,
    UnreachableError,
)
from rollsure.core.redaction import Redactor, mask_url_passwords

_OLDEST = (3, 13)
# Helm's own limit of 5 requests a second would take minutes for a large chart. It passes its
# defaults on to a plugin, so those count as not set.
_RATE_LIMITS = {"HELM_QPS": ("", "0.00"), "HELM_BURST_LIMIT": ("", "100")}
_MOST_LINES, _WIDTH = 12, 600
# A template's path and a value's key say where to look. They stay, even if a value is part of them.
_PLACE = re.compile(r"""([^\s"'(]*/templates/[^\s"')]*|<\.[\w.]+>|(?<=at )'/[^']*')""")
# Helm's messages are made of these words. To mask one would hide nothing, and garble the message.
_HELM_WORDS = re.compile(
    "chart|default|error|failed|file|found|install|line|name|object|release|required|string"
    "|template|type|upgrade|values?|version",
    re.IGNORECASE,
)
# Go prints a whole map like this, and a post-renderer may quote a whole object.
_QUOTED_MAP = re.compile(r"map\[.*")
_QUOTED_OBJECT = re.compile(r"[\[{].*")
_ERRORS: tuple[tuple[str, type[RollsureError], str], ...] = (
    ("another operation .* is in progress", LockHeldError, "Let it end, then run this again."),
    ("(?i)kubernetes cluster unreachable", UnreachableError, "Run this again."),
    (" is forbidden: User ", ForbiddenError, "Give this account that right. Helm needs it too."),
    (
        "resource mapping not found|no matches for kind",
        KindNotServedError,
        "Install the CRD of that kind first, or put it in the chart's crds/ folder.",
    ),
    (
        "invalid ownership metadata",
        ChartError,
        "To take the object over, or to hand a release back to Helm, use Helm 3.17 or later.",
    ),
    ("specifications of the schema", ChartError, "Correct those values."),
    (
        "/templates/|(?i:parse error)",
        ChartError,
        "Correct the template or its values. `helm template --debug` shows more, values included.",
    ),
    ("missing in charts/", ChartError, "Run `helm dependency build`, or add --dependency-update."),
)
_OTHER_FIX = "Check the chart's path or name, its --version and its values."


class Output(NamedTuple):
    text: str
    warnings: list[str]


class HelmProgram:
    def __init__(self, environment: Mapping[str, str], values: Iterable[str] = ()) -> None:
        """No message will show any of the `values`."""
        self._environment = {
            **environment,
            **{k: "1000" for k, unset in _RATE_LIMITS.items() if environment.get(k, "") in unset},
            # With that set, Helm would print the manifests in its errors.
            "HELM_DEBUG": "false",
        }
        self._redactor = Redactor()
        self.hide(values)
        # Helm tells a plugin where it is.
        name = environment.get("HELM_BIN") or "helm"
        if (path := shutil.which(name, path=environment.get("PATH"))) is None:
            raise InputError(
                f"{name} is not on the PATH, and rollsure needs it to render a chart",
                fix="Install Helm 3.13 or later, or set HELM_BIN to its path.",
            )
        self._path = path

    def hide(self, values: Iterable[str]) -> None:
        self._redactor.learn_values(text for text in values if not _HELM_WORDS.fullmatch(text))

    async def version(self) -> tuple[int, int]:
        """Raises if Helm is too old to render against a cluster."""
        text = (await self.run(["version", "--short"], "tell its version")).text
        found = re.search(r"v(\d+)\.(\d+)", text)
        version = (int(found[1]), int(found[2])) if found else (0, 0)
        if version < _OLDEST:
            raise InputError(
                f"{self._path} is {found[0] if found else 'not Helm'}, "
                "and rollsure needs Helm 3.13 or later",
                fix="Upgrade Helm, or set HELM_BIN to a later one.",
            )
        return version

    async def run(self, arguments: Sequence[str], purpose: str) -> Output:
        """`purpose` completes the words "Helm could not"."""
        pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        try:
            process = await asyncio.create_subprocess_exec(
                self._path,
                *arguments,
                stdin=nothing,
                stdout=pipe,
                stderr=pipe,
                env=self._environment,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "an argument holds a null character"
            raise InputError(f"{self._path} could not be started: {reason}") from None
        try:
            out, err = (data.decode(errors="replace") for data in await process.communicate())
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode:
            raise self._error(err, purpose, process.returncode)
        lines = (line for line in err.splitlines() if re.search("(?i)warn", line))
        # rollsure has created the CRDs by then, so Helm's warning about them does not hold.
        return Output(out, [self._masked(line) for line in lines if "contains CRDs" not in line])

    def _error(self, stderr: str, purpose: str, status: int) -> RollsureError:
        start = re.search(r"^Error: ((UPGRADE|INSTALLATION) FAILED: )?", stderr, re.MULTILINE)
        message = stderr[start.end() if start else 0 :].strip()
        if re.search("(?i)post.?render", message.partition("\n")[0]):
            message = "\n".join(
                _QUOTED_OBJECT.sub("...", line) for line in message.splitlines()[:2]
            )
        lines = self._masked(message).splitlines()
        first, *rest = [
            words.shorten(line.strip(), _WIDTH)
            for line in lines
            if line.strip() and not line.startswith("Use --debug")
        ] or [f"it ended with status {status}"]
        known = ((kind, fix) for sign, kind, fix in _ERRORS if re.search(sign, message))
        kind, fix = next(known, (ChartError, _OTHER_FIX))
        return kind(
            f"Helm could not {purpose}: {first}", evidence=words.capped(rest, _MOST_LINES), fix=fix
        )

    def _masked(self, text: str) -> str:
        parts = _PLACE.split(mask_url_passwords(_QUOTED_MAP.sub("...", text), "..."))
        parts[::2] = map(self._redactor.scrub, parts[::2])
        return "".join(parts)
