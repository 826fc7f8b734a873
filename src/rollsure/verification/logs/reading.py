"""Makes one pod's reading from the counts of its containers, with no Secret value in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from rollsure.core import redaction, words
from rollsure.verification.logs import counts, patterns
from rollsure.verification.logs.counts import Counts
from rollsure.verification.readings import ErrorLines, Reading, Reply, StatusClass

Scrub = Callable[[str], str]

_WIDTH = 300
_LONGEST_SCRUBBED = 1000
_MOST_SAMPLES = 8
_MOST_REMEMBERED = 500
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Shown:
    """The routes and the sample lines that may be shown. Each is scrubbed once, as that is slow."""

    def __init__(self, scrub: Scrub) -> None:
        self._scrub = scrub
        self._routes: dict[str, str] = {}
        self._samples: dict[str, str] = {}

    def routes(self, paths: dict[str, str]) -> dict[str, str]:
        # Masking an ID could leave a part of a Secret value that the redactor would not know.
        return self._of(paths, self._routes, patterns.route_of)

    def samples(self, lines: dict[str, str]) -> dict[str, str]:
        return self._of(lines, self._samples, _shortened)

    def _of(self, raw: dict[str, str], known: dict[str, str], finish: Scrub) -> dict[str, str]:
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        keys = [key for key in raw if key not in known]
        for key, text in zip(keys, self._scrubbed(raw[key] for key in keys), strict=True):
            known[key] = _CONTROL.sub(" ", finish(text))
        return {key: known[key] for key in raw}

    def _scrubbed(self, raw: Iterable[str]) -> list[str]:
        texts = [text[:_LONGEST_SCRUBBED] for text in raw]
        # Each call costs as much as the Secrets are long, so all texts share one if they can.
        together = self._scrub("\n".join(texts)).split("\n") if texts else []
        return together if len(together) == len(texts) else [self._scrub(text) for text in texts]


def of_pod(containers: Sequence[Counts], shown: Shown | None) -> Reading:
    """The first container is the main one. Without `shown`, samples and routes are withheld."""
    # A proxy and the program behind it log the same requests, so only one of them counts.
    serving = max(containers, key=lambda one: one.requests.total() / one.seconds)
    seconds = (serving if serving.requests else containers[0]).seconds
    entries = 0.0
    errors: defaultdict[str, float] = defaultdict(float)
    lines: dict[str, str] = {}
    for one in containers:
        share = min(1.0, seconds / one.seconds)
        entries += one.entries * share
        for pattern, line in one.samples.items():
            errors[pattern] += one.errors[pattern] * share
            lines.setdefault(pattern, line)
    commonest = sorted(errors, key=errors.__getitem__, reverse=True)[:_MOST_SAMPLES]
    samples = shown.samples({pattern: lines[pattern] for pattern in commonest}) if shown else {}
    routes = shown.routes(serving.paths) if shown else {}
    requests: Counter[Reply] = Counter()
    for (status, route), number in serving.requests.items():
        requests[_reply(status, routes.get(route, ""))] += number
    times: defaultdict[str, list[float]] = defaultdict(list)
    for route, values in serving.times.items():
        times[routes.get(route, "")] += values
    return Reading(
        seconds=seconds,
        requests=dict(requests),
        durations={route: counts.durations(values) for route, values in times.items()},
        log_lines=entries,
        error_lines={key: ErrorLines(n, samples.get(key, "")) for key, n in errors.items()},
    )


def _reply(status: int, route: str) -> Reply:
    # Envoy logs 0, and nginx 499, when the client leaves before the reply.
    if status == 0:
        return Reply("no reply", route, StatusClass.CLIENT_ERROR)
    if status >= 500:
        return Reply(str(status), route, StatusClass.SERVER_ERROR)
    is_refused = status >= 400
    return Reply(
        str(status), route, StatusClass.CLIENT_ERROR if is_refused else StatusClass.SUCCESS
    )


def _shortened(line: str) -> str:
    return words.shorten(redaction.mask_url_passwords(line, redaction.MASK), _WIDTH)
