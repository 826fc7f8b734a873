"""The digests that rollsure writes on pod templates and hooks, where others can read them.

A plain hash of a password can be guessed offline. So a digest that covers a Secret is keyed, and
the key stays in the release's record.
"""

import hashlib
import hmac
from collections.abc import Iterable

from rollsure.changes import record


def of(values: Iterable[object], key: str = "") -> str:
    """A keyed digest begins with a fingerprint of its key."""
    digest = hmac.new(key.encode(), record.digest(values).encode(), "sha256").hexdigest()[:16]
    return f"{hashlib.sha256(key.encode()).hexdigest()[:6]}.{digest}" if key else digest


def differ(first: str, second: str) -> bool:
    """False where that cannot be told, because one is missing or has another key."""
    are_comparable = first.rpartition(".")[0] == second.rpartition(".")[0]
    return bool(first and second) and are_comparable and first != second
