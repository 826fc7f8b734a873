"""Bytes to text, for files as editors and shells really save them."""

import codecs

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


def decode(data: bytes, name: str) -> str:
    """The text without its byte-order mark. Line ends stay as they are."""
    encoding = _encoding(data)
    try:
        # A tool that adds a mark does not always look for one.
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{name}:{line}: this is not {encoding} text", fix="Save the file as UTF-8."
        ) from None


def _encoding(data: bytes) -> str:
    marked = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    return marked or _ZEROS.get(tuple(byte == 0 for byte in data[:4]), "UTF-8")
