"""Programs that some tests need. `make unit` runs this module, which installs them where it can."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from tests.lab import sharing, tools

_NEEDED = ("chromium", "fish", "gpg", "gpg-agent", "prometheus", "zsh")
HELM_VERSIONS = ("3.19", "4.2")


def require(name):
    """Its path. Without it the test is skipped, except in CI."""
    give_up = pytest.fail if sharing.IN_CI else pytest.skip
    return shutil.which(name) or give_up(f"{name} is not installed")


def helm(version):
    """Its path. Where it cannot be installed the test is skipped, except in CI."""
    try:
        return tools.install_helm(version)
    except Exception as error:
        (pytest.fail if sharing.IN_CI else pytest.skip)(f"Helm {version} is missing: {error}")


def _install():
    for version in HELM_VERSIONS:
        with suppress(Exception):  # `helm` says why
            tools.install_helm(version)
    missing = [name for name in _NEEDED if not shutil.which(name)]
    if missing and shutil.which("apt-get") and os.geteuid() == 0:
        with suppress(subprocess.CalledProcessError):  # `require` says what is still missing
            tools.install_packages(missing)


if __name__ == "__main__":
    _install()
