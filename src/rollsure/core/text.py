"""Bytes to text, for files as editors and shells really save them."""

import codecs
import re

from rollsure.core.errors import InputError

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32-LE"),
    (codecs.BOM_UTF32_BE, "UTF-32-BE"),
    (codecs.BOM_UTF8, "UTF-8"),
    (codecs.BOM_UTF16_LE, "UTF-16-LE"),
    (codecs.BOM_UTF16_BE, "UTF-16-BE"),
)
# With no mark, the zero bytes of two leading ASCII characters give UTF-16 away.
_ZEROS: dict[tuple[bool, ...], str] = {
    (False, True, False, True): "UTF-16-LE",
    (True, False, True, False): "UTF-16-BE",
}
_BEFORE_COMMENT = re.compile(r"""(?:[^"'#]|"[^"]*"|'[^']*'|(?<=\S)#){0,9999}(?<!\S)#""")
_STRAY_BYTE = re.compile("[\udc80-\udcff][^\r\n]*")


def decode(data: bytes, name: str) -> str:
    """The text without its byte-order mark. Line ends stay as they are."""
    encoding = _encoding(data)
    try:
        # A tool that adds a mark does not always look for one.
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        if encoding == "UTF-8":
            return _with_legacy_comments(data, name)
        raise _not_text(name, data[: error.start].decode(encoding), encoding) from None


def _with_legacy_comments(data: bytes, name: str) -> str:
    """A Latin-1 letter in a comment does no harm. In a value, any guess could corrupt it."""
    text = data.decode(errors="surrogateescape").lstrip("\ufeff")
    for stray in _STRAY_BYTE.finditer(text):
        start = stray.start()
        if not _BEFORE_COMMENT.match(text[text.rfind("\n", 0, start) + 1 : start]):
            raise _not_text(name, text[:start], "UTF-8")
    return data.decode(errors="replace").lstrip("\ufeff")


def _not_text(name: str, before: str, encoding: str) -> InputError:
    line = before.count("\n") + 1
    return InputError(f"{name}:{line}: this is not {encoding} text", fix="Save the file as UTF-8.")


def _encoding(data: bytes) -> str:
    marked = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    return marked or _ZEROS.get(tuple(byte == 0 for byte in data[:4]), "UTF-8")
