"""Admission holds a write against a quota's status, which follows its spec by a moment."""

from collections.abc import Iterable
from fractions import Fraction

from rollsure.core import quantities
from rollsure.core.objects import Object, Ref, dig


def _limits(quota: Object, part: str) -> dict[str, Fraction]:
    hard = dig(quota, part, "hard", default={})
    return {name: quantities.parse(amount) for name, amount in hard.items()}


def is_in_force(quota: Object) -> bool:
    return _limits(quota, "status") == _limits(quota, "spec")


def is_raised(live: Object, wanted: Object) -> bool:
    """Returns True if the quota allows more than it did, and restricts nothing more."""
    old, new = _limits(live, "spec"), _limits(wanted, "spec")
    return old != new and all(name in old and amount >= old[name] for name, amount in new.items())


def is_refusal(message: str) -> bool:
    return "exceeded quota" in message


def is_refusal_by(message: str, quotas: Iterable[Ref]) -> bool:
    forms = ("exceeded quota: {},", "failed quota: {}:")
    return any(form.format(ref.name) in message for ref in quotas for form in forms)
