"""Redaction: keeps the values of Secrets out of text."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

from rollsure.core import kinds
from rollsure.core.objects import Object, annotations, dig, group_kind

MASK = "[redacted]"
WITHHELD = "rollsure/values-withheld"
"""This annotation marks each object of a bundle, which must never be applied as a manifest."""
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

Span = tuple[int, int]

# A value this long is masked even inside a longer word; a shorter one only where it stands alone.
_LONG = 6
_HEAD = 4
# A piece of a value must be at least this long to be recognized.
_FRAGMENT = 8
_LONGEST_ENCODED = 16 << 10
# Masking these would garble every message, and hide nothing.
_SWITCH = re.compile(r"true|false|yes|no|on|off|null|none|.?", re.I)
# A program may print these parts of a file or an address on their own.
_PARTS = re.compile(
    r"""://[^\s:/@]*:([^\s@]+)@"""
    r"""|(?:pass|pwd|secret|token|key|auth|credential)\w{0,40}["']?\s*[:=]\s*"""
    r"""(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"',;&]+))""",
    re.I,
)
_HEADING = re.compile(r"[\w.-]+:|\[[\w. -]+\]|\W+")
_WORD = re.compile(r"[A-Za-z][a-z]{0,11}")
_WORDS = re.compile(r"[a-z./_-]+")
_ELLIPSES = ("...", "\u2026")
_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&"}


class Redactor:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._lines: set[str] = set()
        self._by_head: defaultdict[str, set[str]] = defaultdict(set)
        self._tiny: set[str] = set()
        self._public: set[str] = set()
        self._names_with: dict[str, list[str]] = {}

    def learn(self, objects: Iterable[Object | None]) -> None:
        """Takes the values of the Secrets among the objects, and the names of them all."""
        self._names_with.clear()
        for obj in filter(None, objects):
            self._public.update(_names(obj))
            if group_kind(obj) == kinds.SECRET:
                self.learn_values(_values(obj))

    def learn_values(self, values: Iterable[str]) -> None:
        """Takes values that are secret although no Secret may hold them."""
        for value in {value.strip() for value in values} - self._values:
            self._take(value)

    def scrub(self, text: str) -> str:
        """Masks our own messages. A value that is tiny, or part of a name, stays readable."""
        spans = [span for span in self._whole(text) if not self._is_innocent(text, span)]
        if any(ellipsis in text for ellipsis in _ELLIPSES):
            spans += self._fragments(text, is_output=False)
        return _masked(text, spans)

    def scrub_output(self, text: str) -> str:
        """Masks a container's output, which the kubelet or the program may have cut anywhere."""
        spans = [*self._whole(text), *self._fragments(text, is_output=True)]
        if self._tiny:
            tiny = "|".join(map(re.escape, sorted(self._tiny, key=len, reverse=True)))
            spans += (m.span() for m in re.finditer(rf"(?<![\w.])(?:{tiny})(?!\w|\.\w)", text))
        spans += (m.span() for m in re.finditer(r"\S.*", text) if m[0].rstrip() in self._lines)
        return _masked(text, spans)

    def _take(self, value: str) -> None:
        if _SWITCH.fullmatch(value):
            return
        self._values.add(value)
        if "\ufffd" not in value:
            self._lines.update(_lines(value))
        for form in _forms(value):
            (self._by_head[form[:_HEAD]] if len(form) >= _HEAD else self._tiny).add(form)

    def _whole(self, text: str) -> Iterator[Span]:
        if not self._by_head:
            return
        for start in range(len(text) - _HEAD + 1):
            for value in self._by_head.get(text[start : start + _HEAD], ()):
                span = start, start + len(value)
                if text.startswith(value, start) and (len(value) >= _LONG or _is_alone(text, span)):
                    yield span

    def _is_innocent(self, text: str, span: Span) -> bool:
        start, end = span
        value = text[start:end]
        if _WORD.fullmatch(value) and not _is_alone(text, span):
            return True
        if value not in self._names_with:
            self._names_with[value] = [name for name in self._public if value in name]
        return any(
            name in text[max(0, end - len(name)) : start + len(name)]
            for name in self._names_with[value]
        )

    def _fragments(self, text: str, *, is_output: bool) -> Iterator[Span]:
        if not self._lines or len(text) < _FRAGMENT:
            return
        places = defaultdict(list)
        for start in range(len(text) - _FRAGMENT + 1):
            places[text[start : start + _FRAGMENT]].append(start)
        for line in self._lines:
            pieces = (line[at : at + _FRAGMENT] for at in range(len(line) - _FRAGMENT + 1))
            shared = places.keys() & pieces
            for span in _joined((at, at + _FRAGMENT) for piece in shared for at in places[piece]):
                if _is_cut_from(line, text, span, at_line_ends=is_output) or (
                    is_output and _is_random(line, text[slice(*span)])
                ):
                    yield span


def _is_alone(text: str, span: Span) -> bool:
    start, end = span
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())


def _is_cut_from(value: str, text: str, span: Span, *, at_line_ends: bool) -> bool:
    """Whether each end of the span is the value's own end, or a place where the text was cut."""
    start, end = span
    before, after = text[max(0, start - 4) : start], text[end : end + 4]
    is_cut_before = before.rstrip(" ").endswith(_ELLIPSES) or (at_line_ends and before[-1:] in "\n")
    is_cut_after = after.lstrip(" ").startswith(_ELLIPSES) or (at_line_ends and after[:1] in "\r\n")
    has_start = text.startswith(value[:_FRAGMENT], start)
    has_end = text.endswith(value[-_FRAGMENT:], 0, end)
    return (is_cut_before and (is_cut_after or has_end)) or (has_start and is_cut_after)


def _is_random(value: str, fragment: str) -> bool:
    """Whether the piece looks like part of a token or a key, and not like a host or a word."""
    is_token = not re.search(r"[\s:@]|\.\w+\.\w+$", value) or value.startswith("eyJ")
    return is_token and not _WORDS.fullmatch(fragment)


def _joined(spans: Iterable[Span]) -> list[Span]:
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start < found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def _masked(text: str, spans: Iterable[Span]) -> str:
    # Text may pass more than once, and a value may be part of the mask.
    masks = [found.span() for found in re.finditer(re.escape(MASK), text)]
    pieces, done = [], 0
    for start, end in _joined([*spans, *masks]):
        pieces += [text[done:start], MASK]
        done = end
    return "".join(pieces) + text[done:]


def _names(obj: Object) -> Iterator[str]:
    containers = dig(obj, "spec", "template", "spec", "containers")
    found = [dig(obj, "metadata", "name"), dig(obj, "metadata", "namespace"), obj.get("kind")]
    if isinstance(containers, list):
        for container in containers:
            found += [dig(container, "name"), dig(container, "image")]
    return (name for name in found if isinstance(name, str))


def _values(secret: Object) -> Iterator[str]:
    for value in (secret.get("stringData") or {}).values():
        yield str(value or "")
    for encoded in filter(None, (secret.get("data") or {}).values()):
        try:
            raw = base64.b64decode(encoded)
        except (TypeError, ValueError):
            yield str(encoded)
        else:
            yield raw.decode(errors="replace")
            # Bytes that are no text do not survive decoding, so their encoding is not derived.
            if not raw.isascii():
                yield encoded


def _lines(value: str) -> list[str]:
    lines = [line.strip() for line in value.splitlines()]
    return [line for line in lines if len(line) > 1 and not _HEADING.fullmatch(line)]


def _forms(value: str) -> Iterator[str]:
    """Yields each way to print the value: whole, by line, in part, escaped or encoded."""
    parts = [part for found in _PARTS.findall(value) for part in found if len(part) >= _HEAD]
    yield from (line for line in _lines(value) if len(line) >= _LONG)
    yield from (
        form
        for part in parts
        for form in (part, unquote(part))
        if len(form) >= _HEAD and not _SWITCH.fullmatch(form)
    )
    yield value
    if _HEAD <= len(value) <= _LONGEST_ENCODED:
        yield from _encodings(value)


def _encodings(value: str) -> Iterator[str]:
    raw, in_json = value.encode(errors="replace"), json.dumps(value, ensure_ascii=False)[1:-1]
    yield from (json.dumps(value)[1:-1], in_json, in_json.translate(_GO_ESCAPES))
    yield from (repr(value)[1:-1], quote(raw, safe=""), quote_plus(raw), raw.hex())
    for ending in (b"", b"\n", b"\r\n"):
        padded = base64.b64encode(raw + ending).decode()
        yield from (padded, padded.rstrip("="))
    # Inside longer encoded text, as in a Basic header, it may begin at any of three offsets.
    if len(raw) >= _FRAGMENT:
        for skip in range(3):
            inner = raw[skip : len(raw) - (len(raw) - skip) % 3]
            yield from (base64.b64encode(inner).decode(), base64.urlsafe_b64encode(inner).decode())
    # Go prints a value's bytes like this when the API server or a policy refuses it.
    yield from (", ".join(map(hex, raw)), " ".join(map(str, raw)))


def without_values(obj: Object) -> Object:
    """Returns a Secret with only its keys. Any other object is returned as it is."""
    if group_kind(obj) != kinds.SECRET:
        return obj
    kept = {key: value for key, value in annotations(obj).items() if key != LAST_APPLIED}
    bare = {key: value for key, value in obj.items() if key != "stringData"}
    keys = [*(obj.get("data") or ()), *(obj.get("stringData") or ())]
    metadata = {**obj["metadata"], "annotations": kept}
    return {**bare, "metadata": metadata, "data": dict.fromkeys(keys, "")}


_NAME = re.compile(r"passw|pwd|secret|token|credential|api_?key|_key\b|private|dsn", re.I)
_PASSWORD_IN_URL = re.compile(r"(?<=://)([^\s:/@]*):[^\s@]+@")


def is_sensitive(name: object) -> bool:
    """Whether a variable or a header of this name is likely to hold a secret."""
    return bool(_NAME.search(str(name)))


def mask_url_passwords(text: str, mask: str) -> str:
    return _PASSWORD_IN_URL.sub(rf"\1:{mask}@", text)
