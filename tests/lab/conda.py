"""Installs programs from conda-forge. Its arguments are the cache, the prefix and the specs."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def _install(cache, prefix, *specs):
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(cache, "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=Path(cache, "packages"), show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
    # A process that has just used rattler can crash as Python shuts down, so this one skips that.
    os._exit(0)
