"""Which refusals pass, and how long to wait for that. No I/O and no clock."""

import re
from enum import Enum, auto

from rollsure.cluster.protocol import ApiError
from rollsure.kubernetes import status
from rollsure.kubernetes.settings import Timings


class RefusalKind(Enum):
    FINAL = auto()
    DOUBTFUL = auto()  # final, unless the server has only just started
    TRANSIENT = auto()  # worth a few more tries
    WEBHOOK = auto()
    UNAVAILABLE = auto()  # says nothing of the request, so it ends as no contact


_WEBHOOK = re.compile(r"failed calling webhook|conversion webhook for .* failed")
_OWN_FAULT = re.compile(r"failed to create typed|failed to create manager|PodDisruptionBudget")
_SERVER_FAULT = re.compile(
    r"etcdserver: (?!request is too large)|rpc error: code = (?!ResourceExhausted)"
    r"|connection refused|connection reset|context (deadline exceeded|canceled)|i/o timeout"
    r"|shutting down|leader changed|database is locked"
)
# Admission plugins say these with 403 or 409, of their own state and not of the request.
_NOT_YET = re.compile(
    r"not yet ready to handle request|caches not synchronized"
    r"|status unknown for quota|Operation cannot be fulfilled on resourcequotas"
)


def classify(error: ApiError, *, has_retry_after: bool = False) -> RefusalKind:
    if status.is_denial(error) or status.is_expired(error) or status.is_disruption_budget(error):
        return RefusalKind.FINAL
    if error.status >= 500:
        return _server_error(error, has_retry_after)
    if error.status in (408, 429):
        return RefusalKind.UNAVAILABLE
    if error.status in (403, 409) and _NOT_YET.search(error.summary):
        return RefusalKind.WEBHOOK
    unrouted = error.status == 404 and not error.reason
    if error.status == 401 or unrouted or status.lacks_rights(error):
        return RefusalKind.DOUBTFUL
    return RefusalKind.FINAL


def _server_error(error: ApiError, has_retry_after: bool) -> RefusalKind:
    if _WEBHOOK.search(error.summary):
        return RefusalKind.WEBHOOK
    if error.status == 501 or _OWN_FAULT.search(error.summary):
        return RefusalKind.FINAL
    passing = has_retry_after or error.reason in ("", "ServerTimeout")
    if error.status > 500 or passing or _SERVER_FAULT.search(error.summary):
        return RefusalKind.UNAVAILABLE
    return RefusalKind.TRANSIENT


def retry_for(kind: RefusalKind, timings: Timings) -> float:
    """Returns how many seconds such a refusal is retried before it is raised."""
    if kind is RefusalKind.FINAL:
        return 0.0
    return timings.retry_webhook if kind is RefusalKind.WEBHOOK else timings.retry_refusal


def retry_delay(attempts: int, retry_after: float, chance: float) -> float:
    """`chance`, from 0 to 1, keeps requests that failed together from returning together."""
    if retry_after:
        return retry_after * (1 + chance / 10)
    return 0.0 if attempts <= 1 else min(0.025 * 2.0 ** min(attempts, 6), 1.0) * (1 - chance / 2)
