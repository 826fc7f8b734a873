"""One lab for a whole pytest run: the first worker that needs it starts it."""

import os
import shutil
import tempfile
import traceback
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.lab import forked, lifecycle
from tests.lab.handle import LabError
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

    def start(self):
        failure = self._file("failure")
        with locked(self._file("start.lock")):
            if failure.exists():
                raise LabError(failure.read_text())
            try:
                return lifecycle.up(self._file("lab"), owner=self.owner)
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
            lifecycle.down(self._file("lab"))
            shutil.rmtree(self.folder)

    def _file(self, name):
        Path(self.folder).mkdir(mode=0o700, exist_ok=True)
        return Path(self.folder, name)


SHARE = pytest.StashKey[Share]()
