"""The arguments of the functions that replace pods: whether to verify, and which probes to send."""

from collections.abc import Sequence
from dataclasses import fields, replace

from rollsure.core.errors import InputError
from rollsure.operations.options import ProbeSettings
from rollsure.operations.policy import RolloutPolicy

Probes = ProbeSettings | str | Sequence[ProbeSettings | str]
"""One probe or several. A string is a URL, or service/NAME[:PORT]/PATH."""


def with_verify(policy: RolloutPolicy, verify: bool | None) -> RolloutPolicy:
    return policy if verify is None else replace(policy, verify=verify)


def chosen_policy(policy: RolloutPolicy, verify: bool | None) -> RolloutPolicy:
    """Returns the policy with the call's `verify` over it, or raises if it cannot be followed."""
    chosen = with_verify(policy, verify)
    if chosen.verify and chosen.metrics and not chosen.prometheus:
        raise InputError(
            "the policy has [[metrics]], but names no Prometheus to ask",
            fix="Give --prometheus, or set prometheus in the policy file. "
            "It takes a URL, or service/NAME[:PORT].",
        )
    return chosen


def chosen_probes(given: Probes | None, policy: RolloutPolicy) -> list[ProbeSettings]:
    """Returns the call's probes. If the call gives None, it returns those of the policy."""
    items = policy.probe if given is None else given
    listed = items if isinstance(items, Sequence) and not isinstance(items, str) else [items]
    return [_probe(item, policy.probe_expect) for item in listed]


def _probe(item: object, expect: str | None) -> ProbeSettings:
    probe = ProbeSettings(item) if isinstance(item, str) else item
    if not isinstance(probe, ProbeSettings):
        raise TypeError(
            f"probe must be a Probe, a str or a list of them, not {type(item).__name__}"
        )
    if expect is None or probe.expect is not None:
        return probe
    settings = {one.name: getattr(probe, one.name) for one in fields(probe) if one.init}
    settings["expect"] = expect
    return ProbeSettings(**settings)
