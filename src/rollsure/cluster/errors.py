"""The API server's refusals."""

from collections.abc import Iterable
from typing import NamedTuple

from rollsure.core.errors import RollsureError


class StatusCause(NamedTuple):
    reason: str
    field: str
    message: str


class ApiError(RollsureError):
    """A Status that retrying did not cure. `summary` is the server's own message."""

    code = "ApiError"

    def __init__(
        self,
        status: int,
        reason: str,
        message: str,
        *,
        causes: Iterable[StatusCause] = (),
        about: str = "",
    ) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.causes = tuple(causes)
        self.about = about  # the Status's details.kind, such as "namespaces"

    @property
    def is_namespace_missing(self) -> bool:
        return self.status == 404 and self.about == "namespaces"
