"""English for messages: plurals, lists and "did you mean"."""

from collections.abc import Collection, Iterable, Sequence


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def plural(kind: str) -> str:
    """As Kubernetes forms it."""
    word = kind.lower()
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return f"{kind[:-1]}ies"
    if word == "endpoints":
        return kind
    return f"{kind}es" if word.endswith(("s", "x", "ch", "sh")) else f"{kind}s"


def listing(items: Iterable[object], *, most: int = 5) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + and_more(len(names) - most)


def and_more(others: int) -> str:
    """What follows the items that are named; empty where they are all there is."""
    return f" and {others} more" if others > 0 else ""


def capped(lines: Sequence[str], most: int) -> tuple[str, ...]:
    """The first lines, and one that counts the rest."""
    more = len(lines) - most
    return (*lines[:most], f"and {more} more") if more > 0 else tuple(lines)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def nearest(word: str, known: Iterable[str]) -> str:
    """The known word that this may be a slip for; empty if none is near."""
    import difflib

    by_lower = {name.lower(): name for name in known}
    return next((by_lower[near] for near in difflib.get_close_matches(word.lower(), by_lower)), "")


def did_you_mean(word: str, known: Collection[str]) -> str:
    """A sentence that suggests the nearest known word, or lists them all."""
    if near := nearest(word, known):
        return f"Did you mean {near}?"
    return f"Use one of: {listing(sorted(known), most=30)}."
