"""Parsed YAML or JSON documents, and the objects in them.

To kubectl, any document with `items` is a list of objects, whatever its kind.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from rollsure.core.errors import InputError
from rollsure.core.manifest import FieldPath, Manifest


class Document(NamedTuple):
    value: Any
    file: str
    line: int
    locate: Callable[[FieldPath], int]
    item_lines: Sequence[int] = ()  # These are the lines where a List's items start.
    has_aliases: bool = False  # Parts of the value are shared, and must be copied before use.


def flatten(whole: Manifest, item_lines: Sequence[int] = ()) -> Iterator[Manifest]:
    if not isinstance(whole.object, dict):
        raise _not_an_object(whole)
    if "items" not in whole.object:
        yield whole
        return
    items = [] if whole.object["items"] is None else whole.object["items"]
    if not isinstance(items, list):
        raise InputError(
            f"{whole.place('items')}: items must be a list of objects",
            fix="Start each item with a dash.",
        )
    kind = whole.object.get("kind")
    for index, item in enumerate(items):
        is_bare = isinstance(item, dict) and not item.get("kind") and not item.get("apiVersion")
        if is_bare and isinstance(kind, str):
            # The API server leaves both out of the items of a PodList and the like.
            item |= {
                "apiVersion": whole.object.get("apiVersion"),
                "kind": kind.removesuffix("List"),
            }
        line = item_lines[index] if len(item_lines) == len(items) else whole.line_of("items", index)
        locate = whole.locate and partial(_locate_in_item, whole.locate, index)
        yield from flatten(Manifest(item, whole.file, line, locate))


def _locate_in_item(locate: Callable[[FieldPath], int], index: int, path: FieldPath) -> int:
    return locate(("items", index, *path))


def _not_an_object(whole: Manifest) -> InputError:
    if isinstance(whole.object, list):
        found, fix = "a list", "Put --- lines between objects, or put them in the items of a List."
    else:
        found = "nothing" if whole.object is None else "plain text"
        fix = "Write apiVersion, kind and metadata. If a tool printed this, keep its messages out."
    return InputError(f"{whole.place()}: expected a Kubernetes object, found {found}", fix=fix)
