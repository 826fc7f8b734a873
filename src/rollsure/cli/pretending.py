"""What `plan` and `rehearse` share on the command line."""

from collections.abc import Sequence

import click

from rollsure.api.inputs import is_kustomization
from rollsure.cli import flags
from rollsure.core.manifest import Manifest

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
    built = [path for path in paths if is_kustomization(path)]
    return flags.Files([path for path in paths if path not in built], recursive, built).read()
