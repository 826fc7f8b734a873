"""Says what a single line of a log holds, whatever its format."""

import re
from typing import NamedTuple

from rollsure.verification.logs import access, fields, levels
from rollsure.verification.logs.access import Request
from rollsure.verification.logs.fields import Fields
from rollsure.verification.logs.levels import Level

LONGEST = 2000
"""Only this many characters of a line of plain text are looked at."""

_COLOR = re.compile(r"\x1b\[[0-9;]{0,24}+[A-Za-z]")
_FIRST_PAIR = re.compile(r"[\w.@-]{1,40}+=")
_LEVEL_IN_CUT_JSON = re.compile(r'"(?:level|severity|log\.level)": ?"(\w{1,16})"')
_HAS_FIELDS = re.compile(r"(?:level|lvl|severity|[sS]tatus|[cC]ode)=")


class Line(NamedTuple):
    level: Level | None
    request: Request | None = None
    fields: Fields | None = None


def without_colors(text: str) -> str:
    return _COLOR.sub("", text) if "\x1b" in text else text


def parse(text: str) -> Line:
    if text[0] == "{":
        if (found := fields.of_json(text)) is not None:
            return _structured(found)
        if cut := _LEVEL_IN_CUT_JSON.search(text, 0, LONGEST):
            return Line(levels.of_word(cut[1]))
    text = text[:LONGEST]
    if _FIRST_PAIR.match(text) and (found := fields.of_logfmt(text)):
        return _structured(found)
    if request := access.parse(text):
        header = text.partition(request.target or "\n")[0]
        return Line(None if request.has_agent else levels.of_text(header), request)
    level = levels.of_text(text)
    if found := _trailing_fields(text):
        found = {"message": text, **found}
        return Line(level or fields.level(found), fields.request(found), found)
    return Line(level)


def _structured(found: Fields) -> Line:
    request = fields.request(found)
    if request is None and "status" not in found and (message := fields.text(found, "message")):
        request = access.parse(message[:LONGEST])
    return Line(fields.level(found), request, found)


def _trailing_fields(text: str) -> Fields | None:
    """Returns the fields that follow a plain header, as zap, zerolog and lograge write them."""
    if text[-1] == "}" and (start := text.find('{"')) > 0:
        return fields.of_json(text[start:])
    return fields.of_logfmt(text) if "=" in text and _HAS_FIELDS.search(text) else None
