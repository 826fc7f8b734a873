"""`Chart`: a Helm chart with its values, as one more kind of manifests."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from rollsure.api.client import Connection, several
from rollsure.core import helm_flags
from rollsure.core.errors import InputError
from rollsure.core.helm_flags import Argument

if TYPE_CHECKING:
    from rollsure.core.manifest import Manifest
    from rollsure.manifests.chart import HelmChart
    from rollsure.operations.helm.options import HelmOptions

_Values: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]
_COMMANDS = ("upgrade --install", "upgrade", "install", "install --replace")
_NAME = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_LABEL_KEY, _LABEL_VALUE = re.compile(rf"([a-z0-9.-]{{1,253}}/)?{_NAME}"), re.compile(f"({_NAME})?")


@dataclass(frozen=True)
class Chart:
    """A Helm chart. `deploy` makes a Helm release of it, which Helm can go on managing."""

    chart: str | os.PathLike[str]
    """A folder, a packaged chart, REPO/NAME, a URL or oci://..., as Helm takes it."""
    _: KW_ONLY
    values: _Values | Sequence[_Values] = field(default=(), repr=False)
    """A dict or a file, or a list of them. Later ones win."""
    version: str | None = None
    repo: str | None = field(default=None, repr=False)
    flags: Sequence[str] = field(default=(), repr=False)
    """Helm's other flags that shape the render, such as ["--set", "a=b", "--reuse-values"]."""
    command: Literal["upgrade --install", "upgrade", "install", "install --replace"] = (
        "upgrade --install"
    )
    hooks: bool = True
    crds: bool = True
    notes: bool = True
    history_max: int = 10
    labels: Mapping[str, str] = field(default_factory=dict)
    description: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.chart, str | os.PathLike) or not os.fspath(self.chart):
            raise InputError("no chart is named", fix="Give its path, or its name or address.")
        if self.command not in _COMMANDS:
            raise InputError(f"command must be one of: {', '.join(_COMMANDS)}")
        if type(self.history_max) is not int or self.history_max < 0:
            raise InputError("history_max must be a whole number, or 0 for no limit")
        if not all(isinstance(switch, bool) for switch in (self.hooks, self.crds, self.notes)):
            raise InputError("hooks, crds and notes must each be True or False")
        if not (
            isinstance(self.labels, Mapping) and _are_text(*self.labels, *self.labels.values())
        ):
            raise InputError("labels must be a dict, and its keys and values strings")
        for key, value in self.labels.items():
            if not (_LABEL_KEY.fullmatch(key) and _LABEL_VALUE.fullmatch(value)):
                raise InputError(
                    f"the label {key!r} has a key or a value that Kubernetes does not allow",
                    fix="Use at most 63 letters, digits, dots, dashes and underscores, with a "
                    "letter or digit at each end.",
                )
        if not _are_text(self.version or "", self.repo or "", self.description):
            raise InputError("version, repo and description must be strings")
        if not (isinstance(self.flags, Sequence) and _are_text(*self.flags)):
            raise InputError("flags must be a list of strings")
        _arguments(self)


def _are_text(*values: object) -> bool:
    return all(isinstance(value, str) for value in values)


def helm_options(chart: Chart) -> HelmOptions:
    from rollsure.operations.helm.options import HelmOptions

    return HelmOptions(
        command=chart.command,
        runs_hooks=chart.hooks,
        creates_crds=chart.crds,
        shows_notes=chart.notes,
        history_max=chart.history_max,
        labels=dict(chart.labels),
        description=chart.description,
    )


def _arguments(chart: Chart) -> list[Argument | Mapping[str, Any]]:
    given: Any = () if chart.values is None else chart.values
    values = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, Mapping | str | os.PathLike) for item in values):
        raise InputError("values must be a dict or a file's path, or a list of them")
    named = (("--version", chart.version), ("--repo", chart.repo))
    return [
        *(v if isinstance(v, Mapping) else helm_flags.values_files([os.fspath(v)]) for v in values),
        *(Argument(flag, value) for flag, value in named if value),
        *helm_flags.parse(several(chart.flags)),
    ]


def opened(chart: Chart, connection: Connection) -> AbstractAsyncContextManager[HelmChart]:
    from rollsure.manifests.chart import opened

    return opened(os.fspath(chart.chart), _arguments(chart), environment(connection))


def environment(connection: Connection) -> dict[str, str]:
    """Helm must reach the same cluster as rollsure, as the same user, whatever else is set."""
    given = {
        "KUBECONFIG": connection.kubeconfig and os.path.expanduser(connection.kubeconfig),  # noqa: PTH111
        "HELM_KUBECONTEXT": connection.context,
        "HELM_KUBEASUSER": connection.as_user,
        "HELM_KUBEASGROUPS": ",".join(connection.as_groups),
        **{helm_flags.OVERRIDES[key].variable: v for key, v in connection.overrides.items()},
    }
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("HELM_KUBE")}
    return inherited | {key: value for key, value in given.items() if value}


def require_secrets_driver() -> None:
    if (driver := os.environ.get("HELM_DRIVER", "")) not in ("", "secret", "secrets"):
        raise InputError(
            f"HELM_DRIVER is {driver}, and rollsure can keep Helm's records only in Secrets",
            fix="If the release's records are Secrets, unset HELM_DRIVER. Otherwise run Helm "
            "itself, and then `helm get manifest NAME | rollsure wait -f -`.",
        )


def release_name(given: str | None) -> str:
    if not given:
        raise InputError("a chart needs a release name", fix='Add release="NAME".')
    return given


async def template(chart: Chart, name: str | None, connection: Connection) -> list[Manifest]:
    """Renders with no cluster, for the functions that have none. `lookup` finds nothing."""
    from rollsure.core import hook_annotations
    from rollsure.manifests import rendered, validate

    async with opened(chart, connection) as found:
        manifests = await found.template(
            name or "release-name", connection.namespace or "default", is_post_rendered=True
        )
    manifests = [
        item
        for item in manifests
        if chart.crds or not rendered.is_from_crds(item)
        if chart.hooks or not hook_annotations.is_helm_hook(item.object)
    ]
    validate.release(manifests)
    return manifests
