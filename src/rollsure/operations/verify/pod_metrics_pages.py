"""Fetches the metrics pages of one workload's pods, and warns of those that cannot be read."""

import asyncio
from dataclasses import dataclass

from rollsure.cluster.proxy import ProxyRequest
from rollsure.core import objects
from rollsure.core.objects import Object, Ref
from rollsure.core.words import shorten
from rollsure.operations.context import Context
from rollsure.verification.metrics import page
from rollsure.verification.metrics.endpoints import Endpoint
from rollsure.verification.metrics.page import NotMetricsError, PageError, TooLargeError
from rollsure.verification.metrics.scrapes import Scrape, Scraper
from rollsure.verification.readings import INTERVAL

_TIMEOUT = 4.0
_HEADERS = {"Accept": "text/plain;version=0.0.4,application/openmetrics-text;q=0.5,*/*;q=0.1"}


@dataclass(frozen=True, slots=True)
class Fetched:
    scrape: Scrape
    at: float
    """When the page arrived."""


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str
    is_final: bool = False
    """Asking again would give the same."""
    has_replied: bool = True
    is_bad_page: bool = False
    """The endpoint does seem to serve metrics, but they cannot be used."""


TOO_SLOW = Failure(f"it was not read within {INTERVAL:g} seconds", has_replied=False)


class Pages:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._scraper = Scraper()
        self._parsing = asyncio.Lock()
        self._warned: set[Endpoint] = set()
        self.have_served: set[Endpoint] = set()
        """The endpoints that have given a page of metrics, on any pod."""

    def next_interval(self) -> None:
        self._scraper.cache.next_interval()

    async def fetch(
        self, pod: Object, endpoint: Endpoint, last: Fetched | None = None
    ) -> Fetched | Failure:
        """Raises ForbiddenError if there is no right to reach the pod."""
        cluster = self._context.cluster
        reply = await cluster.proxy_get(
            ProxyRequest(
                to=Ref.to("v1", "Pod", objects.namespace(pod), objects.name(pod)),
                port=str(endpoint.port),
                path=endpoint.path,
                scheme=endpoint.scheme,
                headers=_HEADERS,
                timeout=_TIMEOUT,
                limit=page.MOST_BYTES,
            )
        )
        at = cluster.now()
        if reply.fault or not reply.status:
            reason = f"it gave no complete reply ({reply.fault})"
            return Failure(reason, has_replied=False, is_bad_page="timed out" in reply.fault)
        if reply.status != 200:
            is_final = reply.status < 500 and reply.status not in (408, 429)
            return Failure(f"it answered with status {reply.status}", is_final)
        scrape = Scrape()
        try:
            # One page at a time, in short steps, so that the event loop is never held for long.
            async with self._parsing:
                await asyncio.sleep(0)
                split = page.split(reply.body, is_cut=reply.is_cut)
                for _ in self._scraper.fill(scrape, split, last.scrape if last else None):
                    await asyncio.sleep(0)
        except PageError as error:
            is_final = isinstance(error, NotMetricsError | TooLargeError)
            return Failure(str(error), is_final, is_bad_page=not isinstance(error, NotMetricsError))
        self.have_served.add(endpoint)
        return Fetched(scrape, at)

    def warn(self, pod: Object, endpoint: Endpoint, reason: str) -> None:
        """Warns once for each endpoint, however many pods have the fault."""
        if endpoint not in self._warned:
            self._warned.add(endpoint)
            where = f"{self.shown(endpoint)} of Pod/{objects.name(pod)}"
            self._context.warn(f"the metrics page {where} cannot be used: {reason}")

    def shown(self, endpoint: Endpoint) -> str:
        return shorten(self._context.redactor.scrub(str(endpoint)), 80)
