"""Reads Helm's hook annotations: when a hook runs, and in which order."""

from typing import Literal

from rollsure.core import objects
from rollsure.core.errors import InputError
from rollsure.core.objects import Object
from rollsure.readiness import directives

_HOOK = "helm.sh/hook"
_EVENTS = (
    *("pre-install", "pre-upgrade", "pre-delete", "pre-rollback"),
    *("post-install", "post-upgrade", "post-delete", "post-rollback"),
    *("test", "test-success", "test-failure", "crd-install"),
)


def is_hook(obj: Object) -> bool:
    return _HOOK in objects.annotations(obj)


def events(obj: Object) -> list[str]:
    def parse(text: str) -> list[str]:
        read_event = directives.one_of(*_EVENTS)
        return [read_event(part.strip()) for part in text.split(",") if part.strip()]

    return directives.annotation(obj, parse, _HOOK) or []


def timing(obj: Object, *, is_install: bool) -> Literal["pre", "main", "post", "never"]:
    named = events(obj)
    if not named or "crd-install" in named:
        return "main"
    event = "install" if is_install else "upgrade"
    if f"pre-{event}" in named:
        return "pre"
    return "post" if f"post-{event}" in named else "never"


def weight(obj: Object) -> int:
    def parse(text: str) -> int:
        try:
            return int(text or 0)
        except ValueError:
            raise InputError(f"{text!r} is not a whole number", fix='Write it as "-5".') from None

    return directives.annotation(obj, parse, "helm.sh/hook-weight") or 0
