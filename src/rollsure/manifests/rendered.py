"""Reads the YAML that Helm has rendered. Each object's file is the template that it came from."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rollsure.core.errors import InputError
from rollsure.core.garbage_collection import collector_paused
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Ref
from rollsure.manifests import generated_names, limits, validate, yaml_text
from rollsure.manifests.documents import Document
from rollsure.manifests.read import manifests_of

_SEPARATOR = re.compile(r"^---(?=\s|$)", re.MULTILINE)
_SOURCE = re.compile(r"^# Source: (.+)$", re.MULTILINE)
_LINE = re.compile(r":\d+(?=: )| that starts on line \d+")
_IN_CRDS = re.compile(r"[^/]+(/charts/[^/]+)*/crds/")


@collector_paused()
def read(text: str, file: str) -> list[Manifest]:
    """`file` is for the objects that name no template. Only kinds and names are validated."""
    budget = limits.Budget()
    budget.spend(len(text), file)
    try:
        documents = [item for item in _documents(text, file, budget) if item.value is not None]
        found = manifests_of(documents)
    except InputError as error:
        raise InputError(_LINE.sub("", error.summary), fix=error.fix) from None
    # The lines of the rendered text are not those of the template.
    found = [replace(item, line=0, locate=None) for item in found]
    generated_names.name_hooks([item.object for item in found])
    for manifest in found:
        validate.identity(manifest)
    return _without_repeats(found)


def _without_repeats(manifests: list[Manifest]) -> list[Manifest]:
    """Subcharts often bring the same object. Of those in crds/, Helm creates the first."""
    firsts: dict[Ref, Manifest] = {}

    def is_repeat(item: Manifest) -> bool:
        first = firsts.setdefault(Ref.of(item.object), item)
        are_crds = is_from_crds(first) and is_from_crds(item)
        is_alike = first.object == item.object and is_from_crds(first) == is_from_crds(item)
        return first is not item and (are_crds or is_alike)

    return [item for item in manifests if not is_repeat(item)]


def _documents(text: str, file: str, budget: limits.Budget) -> Iterator[Document]:
    source = file
    for part in _SEPARATOR.split(text.replace("\r\n", "\n")):
        named = _SOURCE.search(part)
        # Helm names a file of crds/ once, however many objects it holds.
        source = named[1].strip() if named else source if _IN_CRDS.match(source) else file
        # To YAML a lone CR ends a line too, and so it ends a comment.
        for chunk in yaml_text.split(part.replace("\r", "\n"), source, 0):
            yield yaml_text.parse(chunk, budget)


def read_joined(text: str, file: str) -> list[Manifest]:
    """Helm 3 prints the files of crds/ with nothing between them."""
    chunks = yaml_text.split_appended(text, file, 1)
    return read("---\n".join(chunk.text for chunk in chunks), file)


def is_from_crds(manifest: Manifest) -> bool:
    return bool(_IN_CRDS.match(manifest.file))
