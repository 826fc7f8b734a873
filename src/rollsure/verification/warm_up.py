"""Decides when each new pod has warmed up, so that its figures count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rollsure.verification.readings import Reading

DEFAULT_SECONDS = 15.0
# Readings are a little early or late. That must not cost a pod one more interval.
_JITTER = 0.25


class _Pod(NamedTuple):
    warms_from: float
    was_read: bool = False
    had_traffic: bool = False


@dataclass(frozen=True, slots=True)
class WarmUp:
    """A pod's warm-up runs from its first traffic, since an idle pod warms no cache.

    If the pod has traffic when it is first read, or never has any, it runs from its readiness.
    """

    seconds: float = DEFAULT_SECONDS
    _pods: Mapping[str, _Pod] = field(default_factory=dict)

    def after(self, at: float, pods: Mapping[str, tuple[float, Sequence[Reading]]]) -> "WarmUp":
        """Takes each new pod's time of readiness, and its readings of the interval that ended."""
        known = dict(self._pods)
        for key, (ready_since, readings) in pods.items():
            pod = known.get(key, _Pod(ready_since))
            if readings and not pod.had_traffic:
                has_traffic = any(each.request_count or each.log_lines for each in readings)
                warms_from = at if has_traffic and pod.was_read else pod.warms_from
                pod = _Pod(warms_from, was_read=True, had_traffic=has_traffic)
            known[key] = pod
        return replace(self, _pods=known)

    def counts(self, key: str, since: float) -> bool:
        """Whether the pod's interval that starts at `since` counts."""
        if self.seconds <= 0:
            return True
        pod = self._pods.get(key)
        return pod is not None and since + _JITTER >= pod.warms_from + self.seconds
