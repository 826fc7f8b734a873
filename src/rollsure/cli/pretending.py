"""The flags that describe the embedded cluster."""

import click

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
