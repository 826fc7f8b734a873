"""Fixtures for the tests on the real cluster. Each test has a namespace, and they run side by side.

    def test_a_missing_image_is_named(rollsure, kubectl):
        kubectl.apply(workload(tag=1))
        kubectl.rolled_out("deploy/app")
        run = rollsure("deploy", "-f", rollsure.write(workload(tag=9)), "-o", "json")
        assert run.report["cause"]["code"] == "ImageNotFound"
        kubectl.eventually(lambda: len(kubectl.items("pods")) == 2)

Put `ns` in the name of anything cluster-wide. Mark a test `exclusive` if it disturbs the others.
CONTRIBUTING.md has the other marks.
"""

import re
import uuid
from functools import partial

import pytest

from tests.cluster.helm import HelmRelease
from tests.faults import FaultProxy
from tests.lab import accounts, namespaces, sharing
from tests.lab.command import Rollsure
from tests.lab.cue import Cue
from tests.lab.kubectl import Kubectl


@pytest.fixture(scope="session", autouse=True)
def lab(pytestconfig, _away_from_the_users_cluster):
    """The cluster: its address, credentials and programs. See tests/lab/handle.py."""
    return sharing.lab_for(pytestconfig, nodes=1)


@pytest.fixture(autouse=True)
def _spare_an_attached_lab(request):
    if sharing.ATTACHED and request.node.get_closest_marker("exclusive"):
        pytest.skip(f"exclusive {sharing.SKIPPED}others may be using ROLLSURE_TEST_LAB; unset it")


@pytest.fixture
def ns(lab, request):
    """The name of a fresh namespace, in which pods can be made at once."""
    hint = re.sub("[^a-z0-9]+", "-", request.node.name.lower().removeprefix("test_"))[:20]
    name = f"t-{hint.strip('-')}-{uuid.uuid4().hex[:6]}"
    with namespaces.fresh(lab, name):
        yield name


@pytest.fixture
def kubectl(lab, ns):
    """kubectl in the test's namespace. See tests/lab/kubectl.py."""
    return Kubectl(lab, ns)


@pytest.fixture(scope="session")
def fork_servers(pytestconfig):
    return () if sharing.NO_FORK else pytestconfig.stash[sharing.SHARE].fork_servers()


@pytest.fixture
def rollsure(lab, ns, tmp_path, tmp_path_factory, fork_servers):
    """The command line in the test's namespace. See tests/lab/command.py."""
    command = Rollsure(lab, ns, tmp_path, tmp_path_factory.mktemp("output"), fork_servers)
    yield command
    command.stop_all()


@pytest.fixture
def shop(rollsure, kubectl):
    return HelmRelease(rollsure, kubectl)


@pytest.fixture
def account(lab, ns, tmp_path_factory):
    """`account(rules, cluster_role=NAME, cluster_wide=False)` gives a kubeconfig's path."""
    return partial(accounts.kubeconfig, lab, ns, tmp_path_factory.mktemp("accounts"))


@pytest.fixture
def cue(tmp_path_factory):
    """Holds a container at a point in its script until the test lets it go on."""
    return Cue(tmp_path_factory.mktemp("cue"))


@pytest.fixture
def proxy(lab, tmp_path_factory):
    """Stands before the API server, and misbehaves on demand. See tests/faults."""
    with FaultProxy(lab.kubeconfig, tmp_path_factory.mktemp("proxy")) as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure shows what rollsure said, and the namespace as it was."""
    report = yield
    fixtures = getattr(item, "funcargs", {})
    if report.failed and call.when == "call" and "ns" in fixtures:
        if "rollsure" in fixtures:
            report.sections.append(("rollsure", "\n".join(map(str, fixtures["rollsure"].runs))))
        seen = Kubectl(fixtures["lab"], fixtures["ns"]).run("get", "all,events")
        report.sections.append(("namespace", seen.stdout + seen.stderr))
    return report
