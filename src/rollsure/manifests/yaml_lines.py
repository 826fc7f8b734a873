"""The line of a field in a YAML document, found by parsing it again."""

from functools import lru_cache
from typing import Any, NamedTuple

from yaml import AliasEvent, CollectionEndEvent, MappingStartEvent, ScalarEvent

from rollsure.core.manifest import FieldPath
from rollsure.manifests import scalars
from rollsure.manifests.yaml_builder import Parser, is_merge


class _Node(NamedTuple):
    line: int
    # A collection's parts by key or index. A scalar's event, since an alias may use it as a key.
    content: Any


def locate(text: str, first_line: int, path: FieldPath) -> int:
    """A field that an alias or a merge brought in is found at its anchor, where it is written."""
    node = _tree(text)
    for step in path:
        if not isinstance(node.content, dict) or step not in node.content:
            break
        node = node.content[step]
    return first_line + node.line


@lru_cache(maxsize=4)
def _tree(text: str) -> _Node:
    parser = Parser(text)
    parser.get_event(), parser.get_event()
    return _read_node(parser, parser.get_event(), {})


def _read_node(parser: Any, event: Any, anchors: dict[str, Any]) -> _Node:
    line = event.start_mark.line
    if isinstance(event, AliasEvent):
        return _Node(line, anchors[str(event.anchor)])
    parts: dict[str | int, _Node] = {}
    if event.anchor:
        anchors[event.anchor] = event if isinstance(event, ScalarEvent) else parts
    if isinstance(event, ScalarEvent):
        return _Node(line, event)
    while not isinstance(inner := parser.get_event(), CollectionEndEvent):
        first = _read_node(parser, inner, anchors)
        if not isinstance(event, MappingStartEvent):
            parts[len(parts)] = (
                first if isinstance(first.content, dict) else _Node(first.line, None)
            )
            continue
        content = _read_node(parser, parser.get_event(), anchors).content
        if isinstance(inner, ScalarEvent) and is_merge(inner):
            sources = [item.content for item in content.values()] if 0 in content else [content]
            for source in reversed(sources):
                parts.update(source)
        else:
            parts[_key_of(first.content)] = _Node(
                first.line, content if isinstance(content, dict) else None
            )
    return _Node(line, parts)


def _key_of(event: Any) -> str:
    if event.tag:
        key = scalars.resolve_tagged(event.value, event.tag)
    else:
        key = event.value if event.style else scalars.resolve(event.value)
    return key if isinstance(key, str) else scalars.to_key(key)
