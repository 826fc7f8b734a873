"""A child of the caller's own cgroup in each hierarchy, so that the caller's limits hold."""

import os
from pathlib import Path

from tests.lab.waiting import eventually


def mounts():
    """(mount point, type, options) for each hierarchy."""
    rows = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return [tuple(row[1:4]) for row in rows if row[2] in ("cgroup", "cgroup2")]


def create(name, record):
    """Lists each in `record` before making it, so that whoever cleans up can find it."""
    own = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for mount, kind, options in mounts():
        wanted = {""} if kind == "cgroup2" else set(options.split(","))
        parent = next(path for names, path in own if set(names.split(",")) <= wanted)
        group = Path(mount + parent) / name
        with record.open("a") as file:
            print(group, file=file)
        group.mkdir(exist_ok=True)
        if "cpu" in wanted:
            # By default the whole cluster would weigh as much as one test.
            (group / "cpu.shares").write_text(str(8 * 1024))
        if "cpuset" in wanted:
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (group / setting).write_text((group.parent / setting).read_text())


def enter(record):
    for group in record.read_text().splitlines():
        Path(group, "cgroup.procs").write_text(str(os.getpid()))


def remove(record):
    for group in record.read_text().splitlines() if record.exists() else ():
        eventually(lambda group=group: _removed(group))


def _removed(group):
    try:
        for folder, _, _ in os.walk(group, topdown=False):
            Path(folder).rmdir()
    except OSError:  # its processes are still exiting
        return False
    return True
