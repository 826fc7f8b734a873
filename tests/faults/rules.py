"""Requests as they were seen, and the rules that pick them out."""

import json
import re
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote_plus, urlsplit


@dataclass
class Seen:
    method: str
    target: str
    headers: object = field(repr=False)
    body: bytes = field(repr=False)
    client: str = ""  # the common name in the client's certificate
    at: float = field(default_factory=time.monotonic)

    @property
    def line(self):
        return f"{self.method} {unquote_plus(self.target)}"

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def is_write(self):
        """It would change the cluster: no read, and no dry run."""
        if self.method == "DELETE" and self.body and self.json.get("dryRun"):
            return False
        return self.method != "GET" and "dryRun" not in self.query

    def matches(self, pattern):
        return pattern(self) if callable(pattern) else re.search(pattern, self.line)


@dataclass
class Rule:
    stage: str
    pattern: object
    action: object
    times: int | None = 1
    skip: int = 0
    fired: int = 0

    def takes(self, request):
        if self.fired == self.times or not request.matches(self.pattern):
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.fired += 1
        return True

    def remove(self):
        self.times = self.fired
