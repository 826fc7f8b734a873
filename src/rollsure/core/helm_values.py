"""Finds the values that a user gave a chart, so that they can be kept out of all output."""

import re
from collections.abc import Iterator

# These are narrower than for a variable: `existingSecret` and its kin name an object, and a message
# about that object must stay readable.
_CREDENTIAL = re.compile(
    r"(passw(or)?d|passphrase|[._-]pass|(?-i:Pass)|pwd|token|dsn"
    r"|(api|access|secret|private|license|encryption|signing|master)[_-]?key"
    r"|(api|client|jwt|session|cookie|webhook|shared|signing)[._-]?secret)$",
    re.IGNORECASE,
)


def scalars(values: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yields each string and number as text, with its key, such as `.jwt.secret`."""
    if isinstance(values, dict):
        for name, inner in values.items():
            yield from scalars(inner, f"{key}.{name}")
    elif isinstance(values, list):
        for inner in values:
            yield from scalars(inner, key)
    elif values is not None and not isinstance(values, bool):
        yield key, str(values)


def credentials(values: object) -> Iterator[str]:
    """Yields the values whose keys say that they are secret, wherever a template puts them."""
    return (
        text
        for key, text in scalars(values)
        if _CREDENTIAL.search(key) and not key.rpartition(".")[2].lower().startswith("existing")
    )
