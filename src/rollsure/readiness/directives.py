"""The annotations that say how to wait for an object, such as `rollsure/wait-for`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from rollsure.core import causes, durations, objects
from rollsure.core.causes import Code
from rollsure.core.errors import InputError
from rollsure.core.objects import Object, Ref
from rollsure.readiness import expressions
from rollsure.readiness.expressions import Expression

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Directives:
    wait_for: tuple[Expression, ...] = ()
    fail_if: tuple[Expression, ...] = ()
    skip_await: bool = False
    timeout: float | None = None
    patience: Mapping[Code, float] = field(default_factory=dict)


NONE = Directives()


def read(obj: Object) -> Directives:
    """The object's directives. Ours win over Pulumi's, and a malformed one is an InputError."""
    if not objects.annotations(obj):
        return NONE
    timeout = annotation(obj, durations.parse, "rollsure/timeout")
    if timeout is None:
        timeout = annotation(obj, _seconds, "pulumi.com/timeoutSeconds")
    return Directives(
        wait_for=annotation(obj, expressions.parse, "rollsure/wait-for", "pulumi.com/waitFor")
        or (),
        fail_if=annotation(obj, expressions.parse, "rollsure/fail-if") or (),
        skip_await=bool(annotation(obj, _skip, "rollsure/skip-await", "pulumi.com/skipAwait")),
        timeout=timeout or None,
        patience=annotation(obj, lambda text: causes.parse_patience([text]), "rollsure/patience")
        or {},
    )


def read_leniently(obj: Object) -> Directives:
    """`read` for a live object. Its annotations are not input, so a malformed one is no error."""
    try:
        return read(obj)
    except InputError:
        return NONE


class AnnotationError(InputError):
    def __init__(self, obj: Object, key: str, error: InputError) -> None:
        subject = str(Ref.of(obj))
        super().__init__(
            f"{subject}: annotation {key}: {error.summary}", fix=error.fix, subject=subject
        )
        self.key = key


def annotation(obj: Object, parse: Callable[[str], T], *keys: str) -> T | None:
    """The first of those annotations that the object has, parsed."""
    found = objects.annotations(obj)
    key = next((key for key in keys if key in found), None)
    if key is None:
        return None
    try:
        return parse(found[key].strip())
    except InputError as error:
        raise AnnotationError(obj, key, error) from None


def one_of(*allowed: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in allowed:
            choices = " or ".join(f'"{value}"' for value in allowed)
            raise InputError(f"{text!r} is not a value it takes", fix=f"Use {choices}.")
        return text.lower()

    return parse


def _skip(text: str) -> bool:
    # Pulumi also takes "ready", and "delete" for deletion alone.
    return text == "ready" or (text != "delete" and one_of("true", "false")(text) == "true")


def _seconds(text: str) -> float:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InputError(f"{text!r} is not a number of seconds", fix='Write it as "300".')
    return float(text)
