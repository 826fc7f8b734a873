"""Events as plain lines, for a CI log: one when something changes."""

from typing import TextIO

from rollsure.core.objects import Ref
from rollsure.operations import events
from rollsure.output import findings
from rollsure.output.text import plain
from rollsure.readiness.status import State

# Evidence shown with a cause when it is first seen. The closing block has all of it.
_EARLY_EVIDENCE = 3


class Log:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._last: dict[Ref, str] = {}
        self._explained: set[tuple[Ref, str]] = set()

    def __call__(self, event: events.Event) -> None:
        for line in self.lines(event):
            self._stream.write(f"{event.at:6.1f}s  {plain(line)}\n")
        self._stream.flush()

    def lines(self, event: events.Event) -> list[str]:
        match event:
            case events.Notice(text=text, is_warning=is_warning):
                return [f"warning: {text}" if is_warning else text]
            case events.Checked():
                return findings.summarise(event.findings)
            case events.Phase(text=text):
                self._last.clear()
                return [text]
            case events.Written(ref=ref, action=action) if action != "unchanged":
                return [f"{ref} {action}"]
            case events.Progress():
                return self._progress(event)
            case events.Diagnosed():
                return self._diagnosed(event)
        return []

    def _progress(self, event: events.Progress) -> list[str]:
        text = event.message
        if event.state is State.READY:
            # What was ready at first sight is no news.
            text = f"ready{f': {text}' if text else ''}" if event.ref in self._last else ""
        elif event.state is State.FAILED or text.startswith("waiting for its controller"):
            self._last.setdefault(event.ref, "")
            text = ""
        if not text or self._last.get(event.ref) == text:
            return []
        self._last[event.ref] = text
        return [f"{event.ref} {text}" if event.state is State.READY else f"{event.ref}: {text}"]

    def _diagnosed(self, event: events.Diagnosed) -> list[str]:
        cause = event.cause
        if cause is None:
            return []
        outlook = (
            "failed"
            if event.is_fatal
            else f"still waiting, as {event.hope}"
            if event.hope
            else "still waiting"
        )
        lines = [f"{event.ref}: {cause.code}: {cause.summary} ({outlook})"]
        if not event.is_fatal and (event.ref, cause.code) not in self._explained:
            self._explained.add((event.ref, cause.code))
            shown = dict.fromkeys((*cause.evidence[:1], *cause.evidence[1 - _EARLY_EVIDENCE :]))
            lines += [f"  {line}" for line in shown]
        return lines
