"""Finds which endpoints of a revision's pods serve metrics, with as few requests as it can."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from rollsure.cluster.protocol import Query
from rollsure.core import objects
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object
from rollsure.operations.concurrency import each
from rollsure.operations.context import Context
from rollsure.operations.reading import try_list
from rollsure.operations.verify.pod_metrics_pages import Failure, Pages
from rollsure.verification.metrics.endpoints import DEFAULT_PATH, Endpoint, Origin

_MONITORING = "monitoring.coreos.com/v1"
_MOST_GUESSES = 3
_LONGEST_PAUSE = 12


async def announcers(context: Context, namespace: str) -> list[Object]:
    """Returns the Services, PodMonitors and ServiceMonitors. What cannot be listed is left out."""

    async def listed(kind: str) -> list[Object]:
        with suppress(RollsureError):
            if kind == "Service":
                return await try_list(context, Query("v1", kind, namespace)) or []
            if any(one.kind == kind for one in await context.cluster.resources(_MONITORING)):
                # Monitors are often kept beside Prometheus, in another namespace.
                for scope in ("", namespace):
                    found = await try_list(context, Query(_MONITORING, kind, scope))
                    if found is not None:
                        return found
        return []

    lists = await each(("Service", "PodMonitor", "ServiceMonitor"), listed)
    return [obj for found in lists for obj in found]


def revision_of(pod: Object) -> tuple[str, str]:
    """Returns a key that the pods of one template share."""
    template = objects.labels(pod).get("controller-revision-hash", "")
    return objects.controller_uid(pod) or objects.uid(pod), template


@dataclass(slots=True)
class _Attempts:
    count: int = 0
    due: int = 0
    """The number of the read in which to try next."""
    failure: Failure | None = None


class Discovery:
    """Each endpoint is tried on one pod, and the answer holds for all pods of the revision."""

    def __init__(self, pages: Pages, candidates: Sequence[Endpoint]) -> None:
        self.candidates = candidates
        self._pages = pages
        self._attempts: defaultdict[Endpoint, _Attempts] = defaultdict(_Attempts)
        self._found: set[Endpoint] = set()
        self._has_requests = False
        self._reads = 0

    @property
    def found(self) -> list[Endpoint]:
        return [endpoint for endpoint in self.candidates if endpoint in self._found]

    @property
    def failures(self) -> dict[Endpoint, str]:
        tried = self._attempts.items()
        return {endpoint: one.failure.reason for endpoint, one in tried if one.failure}

    async def advance(self, pods: Sequence[Object]) -> None:
        """Tries the endpoints that are due. Guesses are made only if the others count nothing."""
        self._reads += 1
        announced = [one for one in self.candidates if one.origin is Origin.ANNOUNCED]
        others = [one for one in self.candidates if one.origin is not Origin.ANNOUNCED]
        for group in (announced, others):
            if not self._has_requests:
                ports = dict.fromkeys(endpoint.port for endpoint in group)
                by_port = [[one for one in group if one.port == port] for port in ports]
                await each(by_port, lambda endpoints: self._try_port(endpoints, pods))

    async def _try_port(self, endpoints: Sequence[Endpoint], pods: Sequence[Object]) -> None:
        for endpoint in endpoints:
            is_guess = endpoint.origin is Origin.GUESSED
            if endpoint in self._found or (is_guess and self._is_settled(endpoint.port)):
                continue
            attempts = self._attempts[endpoint]
            is_over = attempts.failure and attempts.failure.is_final
            is_spent = is_guess and attempts.count >= _MOST_GUESSES
            if not is_over and not is_spent and attempts.due <= self._reads:
                # Each try goes to another pod, in case one of them is sick.
                await self._try(endpoint, pods[attempts.count % len(pods)], attempts)

    def _is_settled(self, port: int) -> bool:
        """Whether the port has shown its metrics, so that its other paths need no trying."""
        return any(endpoint.port == port for endpoint in self._found) or any(
            endpoint.port == port and one.failure and one.failure.is_bad_page
            for endpoint, one in self._attempts.items()
            if one.failure and one.failure.is_final
        )

    async def _try(self, endpoint: Endpoint, pod: Object, attempts: _Attempts) -> None:
        attempts.due = self._reads + min(2**attempts.count, _LONGEST_PAUSE)
        attempts.count += 1
        result = await self._pages.fetch(pod, endpoint)
        if not isinstance(result, Failure):
            attempts.failure = None
            self._found.add(endpoint)
            self._has_requests |= result.scrape.choice.requests is not None
            return
        attempts.failure = result
        if not result.has_replied:
            # The port's other paths would get no reply either.
            for other in self.candidates:
                if other.port == endpoint.port and other.origin is Origin.GUESSED:
                    waiting = self._attempts[other]
                    waiting.due, waiting.count = attempts.due, max(waiting.count, attempts.count)
        is_expected = endpoint.origin is not Origin.GUESSED or (
            result.is_bad_page and (result.has_replied or endpoint.path == DEFAULT_PATH)
        )
        is_sure = (
            result.is_final or attempts.count > 1 or (result.is_bad_page and result.has_replied)
        )
        if is_expected and is_sure:
            self._pages.warn(pod, endpoint, result.reason)
