"""Reads the newest lines of a container's log."""

import asyncio
import re
from functools import partial

from rollsure.cluster.protocol import MOST_LOG_BYTES, ApiError
from rollsure.core import objects
from rollsure.core.errors import UnreachableError
from rollsure.kubernetes.transport import Request, Transport

_TIMEOUT = 4.0
_STAMPED = re.compile(rb"^\d{4}-\d\d-\d\dT", re.MULTILINE)


async def recent(
    transport: Transport, pod_path: str, container: str, *, since: float, lines: int
) -> bytes | None:
    params = {
        "container": container,
        "timestamps": "true",
        "sinceTime": objects.format_time(since) if since else "",
        "tailLines": str(lines),
        "limitBytes": str(MOST_LOG_BYTES),
    }
    request = Request("GET", f"{pod_path}/log", params, headers={"Accept": "*/*"}, once=True)
    try:
        async with asyncio.timeout(_TIMEOUT):
            log = await transport.send(request, partial(transport.read, limit=MOST_LOG_BYTES))
    except (ApiError, UnreachableError, TimeoutError):
        return None
    # The kubelet reports some of its own faults as if they were the log.
    return log if not log or len(log) >= MOST_LOG_BYTES or _STAMPED.search(log) else None
