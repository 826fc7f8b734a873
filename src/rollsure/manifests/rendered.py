"""Reads the YAML that Helm has rendered. Each object's file is the template that it came from."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rollsure.core.garbage_collection import collector_paused
from rollsure.core.manifest import Manifest
from rollsure.manifests import generated_names, limits, validate, yaml_text
from rollsure.manifests.documents import Document
from rollsure.manifests.read import manifests_of

_SEPARATOR = re.compile(r"^---(?=\s|$)", re.MULTILINE)
_SOURCE = re.compile(r"^# Source: (.+)$", re.MULTILINE)
_IN_CRDS = re.compile(r"[^/]+(/charts/[^/]+)*/crds/")


@collector_paused()
def read(text: str, file: str) -> list[Manifest]:
    """`file` is for the objects that name no template. Only kinds and names are validated."""
    budget = limits.Budget()
    budget.spend(len(text), file)
    found = manifests_of(
        [item for item in _documents(text, file, budget) if item.value is not None]
    )
    # The lines of the rendered text are not those of the template.
    found = [replace(item, line=0, locate=None) for item in found]
    generated_names.name_hooks([item.object for item in found])
    for manifest in found:
        validate.identity(manifest)
    return found


def _documents(text: str, file: str, budget: limits.Budget) -> Iterator[Document]:
    source = file
    for part in _SEPARATOR.split(text.replace("\r\n", "\n")):
        named = _SOURCE.search(part)
        # Helm names a file of crds/ once, however many objects it holds.
        source = named[1].strip() if named else source if _IN_CRDS.match(source) else file
        for chunk in yaml_text.split(part, source, 0):
            yield yaml_text.parse(chunk, budget)


def read_joined(text: str, file: str) -> list[Manifest]:
    """Helm 3 prints the files of crds/ with nothing between them."""
    chunks = yaml_text.split_appended(text, file, 1)
    return read("---\n".join(chunk.text for chunk in chunks), file)


def is_from_crds(manifest: Manifest) -> bool:
    return bool(_IN_CRDS.match(manifest.file))
