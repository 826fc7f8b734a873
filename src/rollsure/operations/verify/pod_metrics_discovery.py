"""Finds which endpoints of a revision's pods serve metrics, with as few requests as it can."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rollsure.cluster.protocol import Query
from rollsure.core import objects
from rollsure.core.errors import RollsureError
from rollsure.core.objects import Object
from rollsure.operations.concurrency import each, within
from rollsure.operations.context import Context
from rollsure.operations.reading import try_list
from rollsure.operations.verify.pod_metrics_pages import TOO_SLOW, Failure, Pages
from rollsure.verification.metrics.endpoints import Endpoint, Origin

_MONITORING = "monitoring.coreos.com/v1"
_LIST_TIMEOUT = 8.0
_MOST_GUESSES = 3
_LONGEST_PAUSE = 12


async def announcers(context: Context, namespace: str) -> list[Object]:
    """Returns the Services, PodMonitors and ServiceMonitors. What cannot be listed is left out."""

    async def listed(kind: str) -> list[Object]:
        if kind == "Service":
            return await try_list(context, Query("v1", kind, namespace)) or []
        if any(one.kind == kind for one in await context.cluster.resources(_MONITORING)):
            # Monitors are often kept beside Prometheus, in another namespace.
            for scope in ("", namespace):
                if (found := await try_list(context, Query(_MONITORING, kind, scope))) is not None:
                    return found
        return []

    async def if_possible(kind: str) -> list[Object]:
        try:
            return await within(context.cluster, _LIST_TIMEOUT, listed(kind))
        except (RollsureError, TimeoutError):
            return []

    lists = await each(("Service", "PodMonitor", "ServiceMonitor"), if_possible)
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
        self._settled: dict[int, Endpoint] = {}
        """Where each port has shown its metrics, so that its other paths need no trying."""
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
        likely = [one for one in self.candidates if self._is_likely(one)]
        others = [one for one in self.candidates if one not in likely]
        for group in (likely, others):
            if not self._has_requests:
                ports = dict.fromkeys(endpoint.port for endpoint in group)
                by_port = [[one for one in group if one.port == port] for port in ports]
                await each(by_port, lambda endpoints: self._try_port(endpoints, pods))

    def _is_likely(self, endpoint: Endpoint) -> bool:
        has_served = endpoint.origin is Origin.GUESSED and endpoint in self._pages.have_served
        return has_served or endpoint.origin is Origin.ANNOUNCED

    async def _try_port(self, endpoints: Sequence[Endpoint], pods: Sequence[Object]) -> None:
        for endpoint in endpoints:
            attempts = self._attempts[endpoint]
            if attempts.due <= self._reads and self._is_open(endpoint, attempts):
                # Each try goes to another pod, in case one of them is sick.
                await self._try(endpoint, pods[attempts.count % len(pods)], attempts)

    def _is_open(self, endpoint: Endpoint, attempts: _Attempts) -> bool:
        failure = attempts.failure
        if endpoint in self._found or (failure and failure.is_final):
            return False
        if endpoint.origin is not Origin.GUESSED:
            return True
        # A guess that the app answers with a 5xx is an error in its metrics and its log.
        most = 2 if failure and failure.has_replied else _MOST_GUESSES
        return attempts.count < most and self._settled.get(endpoint.port, endpoint) == endpoint

    async def _try(self, endpoint: Endpoint, pod: Object, attempts: _Attempts) -> None:
        if attempts.failure is TOO_SLOW and attempts.count > 1 and self._is_likely(endpoint):
            self._pages.warn(pod, endpoint, TOO_SLOW.reason)
        # These are set first, since the interval's deadline may cut the request short.
        attempts.due = self._reads + min(2**attempts.count, _LONGEST_PAUSE)
        attempts.count += 1
        attempts.failure = TOO_SLOW
        result = await self._pages.fetch(pod, endpoint)
        if isinstance(result, Failure):
            attempts.failure = result
            self._note_failure(endpoint, pod, attempts, result)
        else:
            attempts.failure = None
            self._found.add(endpoint)
            self._settled[endpoint.port] = endpoint
            self._has_requests |= result.scrape.choice.requests is not None

    def _note_failure(
        self, endpoint: Endpoint, pod: Object, attempts: _Attempts, failure: Failure
    ) -> None:
        is_bad_page = failure.is_bad_page and failure.has_replied
        if is_bad_page:
            self._settled[endpoint.port] = endpoint
        if not failure.has_replied:
            # The port's other paths would get no reply either.
            for other in self.candidates:
                if other.port == endpoint.port and other.origin is Origin.GUESSED:
                    waiting = self._attempts[other]
                    waiting.due, waiting.count = attempts.due, max(waiting.count, attempts.count)
        is_expected = endpoint.origin is not Origin.GUESSED or failure.is_bad_page
        if is_bad_page or (is_expected and (failure.is_final or attempts.count > 1)):
            self._pages.warn(pod, endpoint, failure.reason)
