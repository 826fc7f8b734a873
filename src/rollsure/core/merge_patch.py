"""JSON merge patches (RFC 7386), in which None removes a key and a list is replaced whole."""

from typing import Any


def apply(value: Any, patch: Any) -> Any:
    """Returns the patched value, and changes neither argument."""
    if not isinstance(patch, dict):
        return patch
    base = value if isinstance(value, dict) else {}
    merged = {**base, **{key: apply(base.get(key), inner) for key, inner in patch.items()}}
    return {key: inner for key, inner in merged.items() if key not in patch or inner is not None}


def between(old: Any, new: Any) -> Any:
    """Returns the patch that turns `old` into `new`."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return {key: between(old.get(key), new.get(key)) for key in changed}
