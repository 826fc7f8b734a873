"""What a caller tells the embedded cluster to take for granted."""

from collections.abc import Iterable, Sequence

from rollsure.core import durations, workloads
from rollsure.core.objects import Object
from rollsure.embedded import nodes as node_descriptions
from rollsure.embedded.assumptions import Assumption

_BEHAVIOURS = {"missing": "is missing", "crashes": "crashes", "never-ready": "is never ready"}


class Pretence:
    """`assume` and `nodes` are written as on the command line."""

    def __init__(self, assume: Sequence[str] = (), nodes: Sequence[str] = ()) -> None:
        self.assumptions = [Assumption.parse(text) for text in _several(assume)]
        self.nodes = node_descriptions.parse(*_several(nodes)) or None

    def unused(self, objects: Iterable[Object]) -> tuple[str, ...]:
        found = images(objects)
        return tuple(one.image for one in self.assumptions if not any(map(one.matches, found)))

    def about_images(self, objects: Iterable[Object]) -> list[str]:
        unused = self.unused(objects)
        return [
            f"{one.image} {_BEHAVIOURS.get(one.behaviour) or _starts_in(one)}"
            for one in self.assumptions
            if one.image not in unused
        ]

    def about_nodes(self) -> str:
        if self.nodes:
            return "the nodes are as described, and run nothing else"
        return "nodes have room for every pod (see --nodes)"


def images(objects: Iterable[Object]) -> set[str]:
    return {
        str(container.get("image"))
        for obj in objects
        for container in workloads.containers(workloads.pod_spec(obj))
    }


def _starts_in(assumption: Assumption) -> str:
    return f"starts in {durations.to_text(assumption.seconds)}"


def _several(texts: Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts
