"""The labs of a whole pytest run: the first worker that needs one starts it."""

import os
import shutil
import tempfile
import traceback
import uuid
import warnings
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.lab import forked, lifecycle, tools
from tests.lab.handle import Lab, LabError
from tests.lab.waiting import locked

ATTACHED = os.environ.get("ROLLSURE_TEST_LAB")
IN_CI = os.environ.get("CI", "").lower() in ("true", "1")
NO_FORK = bool(os.environ.get("ROLLSURE_TEST_NO_FORK"))
SKIPPED = "cluster tests skipped: "


class Share(NamedTuple):
    """Plain values, so that xdist can hand them to its workers."""

    folder: str
    owner: int

    @classmethod
    def new(cls):
        name = f"rollsure-tests-{uuid.uuid4().hex[:8]}"
        return cls(str(Path(tempfile.gettempdir(), name)), os.getpid())

    def start(self, name, nodes=1):
        failure = self._file(f"failure-{name}")
        with locked(self._file(f"start-{name}.lock")):
            if failure.exists():
                raise LabError(failure.read_text())
            try:
                return lifecycle.up(self._file(f"lab-{name}"), owner=self.owner, nodes=nodes)
            except Exception:
                failure.write_text(traceback.format_exc())
                raise

    def fork_servers(self):
        """Their addresses. Each hashes strings in its own way, as separate runs of Python do."""
        addresses = [self._file(f"fork-{number}.sock") for number in range(3)]
        with locked(self._file("fork.lock")):
            for address in addresses:
                if not address.exists():
                    forked.start_server(address, self.owner)
        return addresses

    @contextmanager
    def turn(self, *, alone):
        with locked(self._file("turn.lock"), shared=not alone):
            yield

    def stop(self):
        if Path(self.folder).exists():
            for state in Path(self.folder).glob("lab-*"):
                lifecycle.down(state)
            shutil.rmtree(self.folder)

    def _file(self, name):
        Path(self.folder).mkdir(mode=0o700, exist_ok=True)
        return Path(self.folder, name)


SHARE = pytest.StashKey[Share]()


def lab_for(config, *, nodes):
    """The run's lab with that many nodes. The test is skipped where there can be none."""
    _require_support()
    if ATTACHED:
        attached = Lab(Path(ATTACHED).resolve())
        if not attached.is_serving():
            pytest.fail(f"no lab answers in ROLLSURE_TEST_LAB={attached.state}", pytrace=False)
        if len(attached.nodes) != nodes:
            pytest.skip(f"{nodes}-node {SKIPPED}ROLLSURE_TEST_LAB is a lab of another size")
        return attached
    if advice := tools.advice():
        warnings.warn(advice, stacklevel=1)
    return config.stash[SHARE].start(str(nodes), nodes)


def second_lab(config):
    """A further lab of one node. It is the run's own, even beside an attached one."""
    _require_support()
    return config.stash[SHARE].start("second")


def is_attached(lab):
    return bool(ATTACHED) and lab.state == Path(ATTACHED).resolve()


def _require_support():
    if obstacle := tools.obstacle():
        if IN_CI:
            pytest.fail(f"CI must run the cluster tests, but {obstacle}", pytrace=False)
        pytest.skip(SKIPPED + obstacle)
