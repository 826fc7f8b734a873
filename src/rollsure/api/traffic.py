"""`Probe` and `Canary` as callers write them: by keyword, and with durations."""

from collections.abc import Mapping

from rollsure.changes import canary
from rollsure.core.errors import InputError
from rollsure.operations import options
from rollsure.operations.policy import READERS, Duration

_seconds = READERS["soak"]


class Probe(options.Probe):
    """Sends `rate` requests a second during a rollout, and fails it if too many fail."""

    __slots__ = ()

    def __init__(
        self,
        url: str,
        *,
        rate: float = 50.0,
        max_failed: int | str = 0,
        timeout: Duration = 5.0,
        headers: Mapping[str, str] | None = None,
        verifies_tls: bool = True,
    ) -> None:
        if not isinstance(verifies_tls, bool):
            raise InputError("verifies_tls must be True or False")
        super().__init__(
            url, rate, max_failed, _seconds(timeout), dict(headers or {}), verifies_tls
        )


class Canary(canary.Canary):
    """First runs `pods` pods of the new template, which must stay ready for `seconds`."""

    __slots__ = ()

    def __init__(self, *, pods: int = 1, seconds: Duration = 30.0) -> None:
        if type(pods) is not int:
            raise InputError("a canary's pods must be a whole number")
        super().__init__(pods, _seconds(seconds))
