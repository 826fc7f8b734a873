"""The parser's complaints, as the mistake that a person made. They never quote the text."""

import re

import yaml

from rollsure.core.errors import InputError
from rollsure.manifests import limits

RENDER_FIX = "Render it first, for example: helm template NAME CHART | rollsure ... -f -"

_QUOTE = "Put the value in quotes."
_ALIGN = "Line up the keys of one mapping, and the dashes of one list, in one column."
_ADVICE = (
    ("mapping values are not allowed", "Check the indentation; quote a value that holds ': '."),
    ("could not find expected ':'", "Write key: value, with a space after the colon."),
    ("cannot start any token", "Put a value that starts with @, ` or % in quotes."),
    ("escape", "Double the backslash, or use single quotes."),
    ("quoted scalar", "Close the quote."),
    ("flow", "Close the bracket, and separate its items with commas."),
    ("block scalar", "Start the text on the next line, or put the value in quotes."),
    ("block", _ALIGN),
    ("tag", _QUOTE),
    ("anchor", _QUOTE),
    ("alias", _QUOTE),
)
_UNQUOTED_TEMPLATE = re.compile(r"""(?:[^"'#{]|"[^"]*"|'[^']*'|\{(?![{%])){0,999}\{[{%]""")
_SPACE = "[\xa0\u2000-\u200b\u3000]"
# Each breaks a document wherever the parser happens to notice.
_ANYWHERE = (
    ("(?m)^(?:<{7}|>{7}) ", "a merge conflict is unresolved", "Resolve it."),
    ("(?m)^```", "a Markdown code fence is left in", "Remove the lines with ```."),
    (r"\A\s*/[/*]", "JSON and YAML have no // or /* comments", "Remove the comment."),
)


def _explain(error: yaml.YAMLError, text: str, file: str, first_line: int) -> InputError:
    if isinstance(error, yaml.reader.ReaderError):
        line = first_line + text.count("\n", 0, max(text.find(chr(error.character)), 0))
        return InputError(
            f"{file}:{line}: YAML does not allow the control character U+{error.character:04X}",
            fix="Remove it. Colour codes and binary files are the usual sources.",
        )
    assert isinstance(error, yaml.MarkedYAMLError) and error.problem_mark
    lines = text.split("\n")
    found = min(error.problem_mark.line, text.rstrip().count("\n"))
    opened = min(error.context_mark.line, found) if error.context_mark else found
    words = f"{error.problem} {error.context or ''}".strip()
    if "nesting depth" in words:  # libyaml's scanner runs ahead of the builder's own count
        return limits.too_deep(f"{file}:{first_line + found}")
    # These are noticed far below the line that is wrong.
    if re.search("expected ':'|unexpected (end of stream|document indicator)", words):
        found = opened
    for pattern, cause, advice in _ANYWHERE:
        if stray := re.search(pattern, text):
            line = first_line + text.count("\n", 0, stray.end())
            return InputError(f"{file}:{line}: {cause}", fix=advice)
    if mistake := _mistake(lines, found, file, first_line):
        return mistake
    if opened < found and "flow" in words:
        words += f" that starts on line {first_line + opened}"
    fix = next((fix for clue, fix in _ADVICE if clue in words), _ALIGN)
    return InputError(f"{file}:{first_line + found}: invalid YAML: {words}", fix=fix)


def _mistake(lines: list[str], index: int, file: str, first_line: int) -> InputError | None:
    place = f"{file}:{first_line + index}"
    if re.match(r"[ -]*\t", lines[index]):
        return InputError(f"{place}: a tab is used to indent", fix="Indent with spaces.")
    for near in (index, max(index - 1, 0)):
        if re.match(rf"[ -]*(?:[\w./-]+:)?{_SPACE}", lines[near]):
            return InputError(
                f"{file}:{first_line + near}: a non-breaking or other special space is used",
                fix="Type the indentation, and the space after the colon, again as plain spaces.",
            )
        if _UNQUOTED_TEMPLATE.match(lines[near]) or (near == index and "{{" in lines[near]):
            return _unrendered(f"{file}:{first_line + near}")
    return None


def _unrendered(place: str) -> InputError:
    return InputError(f"{place}: a {{{{ }}}} template is not rendered", fix=RENDER_FIX)


def _collection_key_error(text: str, file: str, first_line: int, line: int) -> InputError:
    if re.search(r"\{ ?\{", text.split("\n")[min(line - first_line, text.count("\n"))]):
        return _unrendered(f"{file}:{line}")
    return InputError(f"{file}:{line}: a key is a list or a mapping", fix="Put the key in quotes.")
