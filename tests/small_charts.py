"""Charts of a few ConfigMaps, and the real Helm programs that render them."""

import pytest

from tests import programs

VALUE = "hunter2xyz"
CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""

each_helm = pytest.mark.parametrize("version", programs.HELM_VERSIONS)


def config_map(name="a", more=""):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{more}"


SHOWS_VALUES = config_map(
    "{{ .Release.Name }}",
    "data:\n  values: {{ toJson .Values | quote }}\n  chart: {{ .Chart.Version }}\n",
)


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def write_chart(folder, template=SHOWS_VALUES, files=(), *, version="1.0.0", more=""):
    """The chart has the name of its folder, which is returned."""
    about = f"apiVersion: v2\nname: {folder.name}\nversion: {version}\n{more}"
    write_files(folder, {"Chart.yaml": about, "templates/t.yaml": template, **dict(files)})
    return folder


def post_renderer(folder, version, script):
    """Returns the value of --post-renderer. Helm 4 also needs HELM_PLUGINS to be the folder."""
    plugin = (
        "apiVersion: v1\ntype: postrenderer/v1\nname: edit\nversion: 1.0.0\nruntime: subprocess\n"
        "runtimeConfig: {platformCommand: [{command: '${HELM_PLUGIN_DIR}/run'}]}\n"
    )
    write_files(folder, {"edit/run": f"#!/bin/sh\n{script}\n"})
    (folder / "edit/run").chmod(0o755)
    if version.startswith("3"):
        return str(folder / "edit/run")
    write_files(folder, {"edit/plugin.yaml": plugin})
    return "edit"
