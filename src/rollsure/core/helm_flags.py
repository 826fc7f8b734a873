"""Helm's flags that only shape the render, and those that override the kubeconfig."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from rollsure.core import words
from rollsure.core.errors import InputError

# Helm reads these as booleans.
TRUE, FALSE = ("true", "t", "1"), ("false", "f", "0")


class Use(Enum):
    """What a flag is for. Helm's commands take different ones."""

    SETTING = auto()
    LOCATION = auto()
    RENDER = auto()
    POST_RENDER = auto()
    RELEASE = auto()
    """`helm template` does not take it in every version."""
    UPGRADE = auto()


class Flag(NamedTuple):
    use: Use
    takes_value: bool


def _flags(use: Use, *, with_value: str = "", switches: str = "") -> dict[str, Flag]:
    return {
        **dict.fromkeys(with_value.split(), Flag(use, True)),
        **dict.fromkeys(switches.split(), Flag(use, False)),
    }


FLAGS = {
    **_flags(
        Use.SETTING,
        with_value="--burst-limit --content-cache --qps --registry-config --repository-cache "
        "--repository-config",
    ),
    **_flags(
        Use.LOCATION,
        with_value="--ca-file --cert-file --key-file --keyring --password --repo --username "
        "--version",
        switches="--devel --insecure-skip-tls-verify --pass-credentials --plain-http --verify",
    ),
    **_flags(
        Use.RENDER,
        with_value="--values --set --set-file --set-json --set-literal --set-string",
        switches="--dependency-update --disable-openapi-validation --enable-dns "
        "--skip-schema-validation",
    ),
    **_flags(Use.POST_RENDER, with_value="--post-renderer --post-renderer-args"),
    **_flags(Use.RELEASE, switches="--render-subchart-notes"),
    **_flags(Use.UPGRADE, switches="--reset-then-reuse-values --reset-values --reuse-values"),
}


class Override(NamedTuple):
    flag: str
    variable: str


# Each is under the key of the kubeconfig that it overrides.
OVERRIDES = {
    "server": Override("--kube-apiserver", "HELM_KUBEAPISERVER"),
    "token": Override("--kube-token", "HELM_KUBETOKEN"),
    "certificate-authority": Override("--kube-ca-file", "HELM_KUBECAFILE"),
    "tls-server-name": Override("--kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME"),
    "insecure-skip-tls-verify": Override(
        "--kube-insecure-skip-tls-verify", "HELM_KUBEINSECURE_SKIP_TLS_VERIFY"
    ),
}


class Argument(NamedTuple):
    flag: str
    value: str | None = None

    @property
    def text(self) -> str:
        return self.flag if self.value is None else f"{self.flag}={self.value}"

    @property
    def is_on(self) -> bool:
        return (self.value or "").lower() not in FALSE


def values_files(paths: Iterable[str]) -> Argument:
    """Helm reads the flag as a line of CSV."""
    quoted = ('"{}"'.format(p.replace('"', '""')) if re.search('[,"]', p) else p for p in paths)
    return Argument("--values", ",".join(quoted))


def parse(given: Iterable[str]) -> Iterator[Argument]:
    """An error never quotes a value, since it may be a password."""
    remaining = iter(given)
    for word in remaining:
        name, has_value, value = re.sub("^-f(?:=|(?=.))", "--values=", word).partition("=")
        name = "--values" if name == "-f" else name
        if name not in FLAGS:
            what = (
                name if re.fullmatch(r"-\w|--[a-z-]+", name) else "a word among the chart's flags"
            )
            raise InputError(
                f"{what} is not one of Helm's flags for rendering a chart",
                fix=words.did_you_mean(name, FLAGS),
            )
        if has_value or not FLAGS[name].takes_value:
            yield Argument(name, value if has_value else None)
        elif (following := next(remaining, None)) is not None:
            yield Argument(name, following)
        else:
            raise InputError(f"{name} needs a value")
