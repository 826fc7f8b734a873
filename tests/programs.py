"""Programs that some tests need. `make unit` runs this module, which installs them where it can."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.lab import sharing

_NEEDED = ("chromium", "fish", "zsh")


def require(name):
    """Its path. Without it the test is skipped, except in CI."""
    give_up = pytest.fail if sharing.IN_CI else pytest.skip
    return shutil.which(name) or give_up(f"{name} is not installed")


def _install():
    missing = [name for name in _NEEDED if not shutil.which(name)]
    if missing and shutil.which("apt-get") and os.geteuid() == 0:
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        for step in (["update"], ["install", "--no-install-recommends", "--no-remove", *missing]):
            command = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120", *step]
            subprocess.run(command, env=environment, stdout=sys.stderr, timeout=900)


if __name__ == "__main__":
    _install()
