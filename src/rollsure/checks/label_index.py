"""Finding what a selector matches without trying it on everything."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Generic, TypeVar

from rollsure.core import selectors
from rollsure.core.selectors import Selector

T = TypeVar("T")
_Entry = tuple[Mapping[str, str], T]


class LabelIndex(Generic[T]):
    def __init__(self, items: Iterable[tuple[str, Mapping[str, str], T]]) -> None:
        """Takes each item after its namespace and labels."""
        self._lists: dict[tuple[str, ...], list[_Entry[T]]] = defaultdict(list)
        for namespace, labels, item in items:
            entry = (labels, item)
            self._lists[namespace,].append(entry)
            for key, value in labels.items():
                self._lists[namespace, key].append(entry)
                self._lists[namespace, key, value].append(entry)

    def matching(self, namespace: str, selector: Selector) -> Iterator[T]:
        # Any one requirement's lists hold every match, so only the shortest is searched.
        choices: list[list[tuple[str, ...]]] = [[(namespace,)]]
        for key, operator, values in selector:
            if operator == "In":
                choices.append([(namespace, key, value) for value in dict.fromkeys(values)])
            elif operator == "Exists":
                choices.append([(namespace, key)])
        lists = ([self._lists.get(key, []) for key in keys] for keys in choices)
        shortest = min(lists, key=lambda found: sum(map(len, found)))
        return (item for labels, item in chain(*shortest) if selectors.matches(selector, labels))
