"""Recognises the manifests that `helm template` has rendered."""

import re

from rollsure.core import objects
from rollsure.core.manifest import Manifest

_SOURCE = re.compile(r"# Source: \S+/templates/")


class _BesideSourceComment(Manifest):
    """Its file has Helm's `# Source:` comments, which parsing drops."""

    __slots__ = ()


def has_source_comments(text: str) -> bool:
    return bool(_SOURCE.search(text))


def marked(manifest: Manifest) -> Manifest:
    return _BesideSourceComment(manifest.object, manifest.file, manifest.line, manifest.locate)


def is_rendered_by_helm(manifest: Manifest) -> bool:
    """Not every chart sets Helm's labels, and a later tool may have dropped Helm's comments."""
    labels = objects.labels(manifest.object)
    has_label = "helm.sh/chart" in labels or labels.get("app.kubernetes.io/managed-by") == "Helm"
    return has_label or isinstance(manifest, _BesideSourceComment)
