"""Where and when a command ran. Every report says so."""

import re
import shlex
from dataclasses import dataclass

from rollsure.core import objects
from rollsure.core.objects import Object

_COMMAND = re.compile(
    r"\b(rollsure|kubectl|helm) [^`\n]*? -n [a-z0-9-]+(?![a-z0-9-]| --(kube-)?context )"
)


@dataclass(frozen=True, slots=True)
class Location:
    """A part that is not known is empty, as the context is inside a pod."""

    context: str = ""
    server: str = ""
    namespace: str = ""
    time: float = 0.0
    """When the command began, in seconds since the epoch."""

    def __str__(self) -> str:
        named = {"context": self.context, "server": self.server, "namespace": self.namespace}
        parts = [f"{label} {value}" for label, value in named.items() if value]
        return ", ".join([*parts, *([f"at {self._time}"] if self.time else [])])

    def added_to_commands(self, text: str) -> str:
        """Gives the context to each command in the text that names a namespace.

        Whoever pastes one may have another current context, and would then change that cluster.
        """

        def with_context(command: re.Match[str]) -> str:
            flag = "--kube-context" if command[1] == "helm" else "--context"
            return f"{command[0]} {flag} {shlex.quote(self.context)}"

        return _COMMAND.sub(with_context, text) if self.context else text

    @property
    def _time(self) -> str:
        return objects.format_time(self.time) if self.time else ""

    def to_json(self) -> Object:
        return {
            "context": self.context or None,
            "server": self.server or None,
            "namespace": self.namespace or None,
            "time": self._time or None,
        }
