"""What the lab needs of its machine, and installing it."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.lab.waiting import locked

_DEFAULT = "1.34.3"
VERSION = os.environ.get("ROLLSURE_TEST_KUBERNETES") or _DEFAULT
MINOR = int(VERSION.split(".")[1])
HAS_SLEEP_ACTION = MINOR >= 30
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Read on import, before the tests are given an empty home.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rollsure-lab"
_PACKAGES = (
    "busybox-static",
    "conntrack",
    "containernetworking-plugins",
    "docker-registry",
    "iproute2",
    "iptables",
    "nginx",
    "procps",
    "socat",
)
# Docker's own packages provide these too, and conflict with Debian's.
_RUNTIME = ("containerd", "runc")
_INOTIFY_INSTANCES = 512

word_for_word = pytest.mark.skipif(
    VERSION.split(".")[:2] != _DEFAULT.split(".")[:2],
    reason=f"it compares wording or parsing with that of {_DEFAULT}, which rollsure follows",
)


def obstacle():
    """Why the lab cannot run here and what to do about it, or None."""
    if sys.platform != "linux" or not shutil.which("apt-get"):
        return "the test cluster needs Debian or Ubuntu: run `sudo make test` there, or in a VM"
    if os.geteuid() != 0:
        return "the test cluster needs root: run `sudo make test`"
    trial = subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True)
    if trial.returncode != 0:
        return "the test cluster needs to make namespaces: use a VM or a privileged container"
    return None


def advice():
    """A host-wide limit that is too low for many pods at once. The lab never changes one itself."""
    if int(Path("/proc/sys/fs/inotify/max_user_instances").read_text()) >= _INOTIFY_INSTANCES:
        return None
    return (
        f"pods may fail to start: run `sysctl fs.inotify.max_user_instances={_INOTIFY_INSTANCES}`"
    )


def install():
    """Installs what is missing, and returns the folder of the Kubernetes programs."""
    missing = [name for name in _PACKAGES if not _is_installed(name)]
    missing += [name for name in _RUNTIME if not shutil.which(name, path=SYSTEM_PATH)]
    specs = [f"kubernetes-{part} {VERSION}.*" for part in ("server", "node", "client")]
    with ThreadPoolExecutor() as meanwhile:
        packages = meanwhile.submit(install_packages, missing)
        programs = _from_conda(VERSION, [*specs, "etcd 3.4.*", "kubernetes-helm 4.2.*"])
        packages.result()
    return programs


def install_kubectl():
    """The path of the lab's version of kubectl, installed alone. It needs no root."""
    return _from_conda(f"kubectl-{VERSION}", [f"kubernetes-client {VERSION}.*"]) / "kubectl"


def install_helm(version):
    """The path of that version of Helm, such as 3.19, installed alone. It needs no root."""
    return _from_conda(f"helm-{version}", [f"kubernetes-helm {version}.*"]) / "helm"


def install_packages(names):
    if not names:
        return
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "PATH": SYSTEM_PATH}
    # The stages of `make test` start together, and a second `apt-get update` would fail.
    with _locked("apt.lock"):
        for step in (["update"], ["install", "--no-install-recommends", "--no-remove", *names]):
            command = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120", *step]
            subprocess.run(command, env=environment, stdout=sys.stderr, check=True, timeout=900)


def _locked(name):
    _CACHE.mkdir(parents=True, exist_ok=True)
    return locked(_CACHE / name)


def _from_conda(name, specs):
    prefix = _CACHE / name
    with _locked("install.lock"):
        if not (prefix / "complete").exists():
            installer = Path(__file__).with_name("conda.py")
            subprocess.run([sys.executable, "-P", installer, _CACHE, prefix, *specs], check=True)
            (prefix / "complete").touch()
    return prefix / "bin"


def _is_installed(package):
    query = ["dpkg-query", "--show", "--showformat", "${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout == "installed"
