"""Keeps the values of Secrets out of text."""

import base64
import binascii
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from rollsure.core import kinds
from rollsure.core.objects import Object, annotations, group_kind

MASK = "[redacted]"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# A value this long is masked even inside a longer word; a shorter one only where it stands alone.
_LONG = 6
_HEAD = 4
# The parts of a file or address that a program may print on their own.
_PARTS = re.compile(
    r"""://[^\s:/@]*:([^\s@]+)@"""
    r"""|(?:passw|pwd|secret|token|key|auth|credential)\w*["']?\s*[:=]\s*["']?([^\s"',;&]+)""",
    re.I,
)


class Redactor:
    def __init__(self) -> None:
        self._by_head: defaultdict[str, set[str]] = defaultdict(set)
        self._tiny: set[str] = set()
        self._public: set[str] = set()

    def learn(self, objects: Iterable[Object | None]) -> None:
        """Takes the values of the Secrets among the objects, and the names of them all."""
        for obj in filter(None, objects):
            metadata = obj.get("metadata") or {}
            self._public.update((metadata.get("name") or "", metadata.get("namespace") or ""))
            if group_kind(obj) == kinds.SECRET:
                for form in {form for value in _values(obj) for form in _forms(value)}:
                    if len(form) >= _HEAD:
                        self._by_head[form[:_HEAD]].add(form)
                    elif form:
                        self._tiny.add(form)

    def scrub(self, text: str) -> str:
        """For our own messages. A value that is also an object's name, or tiny, stays readable."""
        return self._mask(text, self._public)

    def scrub_output(self, text: str) -> str:
        """For what a container wrote: every value goes, however short."""
        text = self._mask(text, set())
        if not self._tiny:
            return text
        tiny = "|".join(map(re.escape, self._tiny))
        return re.sub(rf"(?<![\w.])(?:{tiny})(?!\w|\.\w)", MASK, text)

    def _mask(self, text: str, spared: set[str]) -> str:
        if not self._by_head:
            return text
        pieces, done = [], 0
        for start in range(len(text) - _HEAD + 1):
            for value in self._by_head.get(text[start : start + _HEAD], ()):
                end = start + len(value)
                if end > done and value not in spared and _stands_at(text, value, start):
                    if start >= done:
                        pieces += [text[done:start], MASK]
                    done = end
        return "".join(pieces) + text[done:]


def _stands_at(text: str, value: str, start: int) -> bool:
    end = start + len(value)
    is_inside_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
    return text.startswith(value, start) and (len(value) >= _LONG or not is_inside_word)


def _values(secret: Object) -> Iterator[str]:
    for value in (secret.get("stringData") or {}).values():
        yield str(value or "")
    for encoded in filter(None, (secret.get("data") or {}).values()):
        try:
            raw = base64.b64decode(encoded)
        except (binascii.Error, TypeError, ValueError):
            yield str(encoded)
        else:
            yield from {raw.decode(errors="replace"), *([encoded] if len(raw) >= _HEAD else [])}


def _forms(value: str) -> Iterator[str]:
    """The value as it may be printed: whole, line by line, in part, escaped or encoded."""
    whole = value.strip()
    lines = [line.strip() for line in whole.splitlines()]
    parts = [part for found in _PARTS.findall(whole) for part in found]
    yield from (piece for piece in (*lines, *parts) if len(piece) >= _LONG)
    yield whole
    if len(whole) >= _HEAD:
        raw = whole.encode(errors="replace")
        yield from (json.dumps(whole)[1:-1], json.dumps(whole, ensure_ascii=False)[1:-1])
        yield from (repr(whole)[1:-1], quote(raw, safe=""), quote_plus(raw), raw.hex())
        for ending in (b"", b"\n"):
            yield base64.b64encode(raw + ending).decode().rstrip("=")
        # How the API server prints the bytes of a value that it refuses.
        yield ", ".join(map(hex, raw[:4096]))


def without_values(obj: Object) -> Object:
    """A Secret with its keys alone. Any other object is returned as it is."""
    if group_kind(obj) != kinds.SECRET:
        return obj
    kept = {key: value for key, value in annotations(obj).items() if key != LAST_APPLIED}
    bare = {key: value for key, value in obj.items() if key != "stringData"}
    keys = [*(obj.get("data") or ()), *(obj.get("stringData") or ())]
    metadata = {**obj["metadata"], "annotations": kept}
    return {**bare, "metadata": metadata, "data": dict.fromkeys(keys, "")}
