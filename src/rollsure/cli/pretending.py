"""What `plan` and `rehearse` share on the command line."""

from collections.abc import Sequence
from pathlib import Path

import click

from rollsure.cli import flags
from rollsure.core.manifest import Manifest

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")

assume = click.option(
    "--assume",
    metavar="IMAGE=BEHAVIOUR",
    multiple=True,
    help="missing, crashes, never-ready or starts-in:20s. IMAGE may be a glob. Repeatable.",
)
nodes = click.option(
    "--nodes",
    metavar="POOL",
    multiple=True,
    help="A count, or count=3,cpu=4,memory=16Gi,label=pool=a,taint=k=v:NoSchedule. Repeatable. "
    "Default: room for every pod.",
)


def read(paths: Sequence[str], *, recursive: bool) -> list[Manifest]:
    """There is no -k for these paths, so a folder that holds a kustomization is built."""
    built = [path for path in paths if _is_kustomization(path)]
    return flags.Files([path for path in paths if path not in built], recursive, built).read()


def _is_kustomization(path: str) -> bool:
    try:
        files = [Path(path, name) for name in _KUSTOMIZATIONS]
        # Flux's Kustomization is an object, and is often saved under the same name.
        return bool(path) and any(
            b"fluxcd.io/" not in file.read_bytes() for file in files if file.is_file()
        )
    except OSError:
        return False
