"""Fixtures for the tests of waves. Each target that a test asks for is a context of its kubeconfig.

    def test_both_clusters_get_it(fleet, staging, eu_1):
        run = fleet.deploy(app(2), waves="staging eu-*")
        assert results(run) == {"staging": READY, "eu-1": READY}
        assert (staging.tag(), eu_1.tag()) == (2, 2)

`staging` and `eu-2` are in the usual lab, so `proxy` can stand before them. `eu-1` and `us` are in
the second. `staging` and `eu-1` have namespaces of the same name, as real clusters often do.
"""

import pytest

from tests.cluster.waves.fleet import Fleet
from tests.lab import namespaces, sharing


@pytest.fixture(scope="session")
def second_lab(pytestconfig, lab):
    return sharing.second_lab(pytestconfig)


@pytest.fixture
def fleet(rollsure, tmp_path_factory):
    """The command line with a kubeconfig of the test's targets. See fleet.py."""
    return Fleet(rollsure, tmp_path_factory.mktemp("fleet") / "kubeconfig")


@pytest.fixture
def staging(fleet, lab, ns):
    return fleet.add("staging", lab, ns)


@pytest.fixture
def eu_1(fleet, second_lab, ns):
    with namespaces.fresh(second_lab, ns):
        yield fleet.add("eu-1", second_lab, ns)


@pytest.fixture
def eu_2(fleet, lab, ns):
    with namespaces.fresh(lab, f"{ns}-eu") as name:
        yield fleet.add("eu-2", lab, name)


@pytest.fixture
def us(fleet, second_lab, ns):
    with namespaces.fresh(second_lab, f"{ns}-us") as name:
        yield fleet.add("us", second_lab, name)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure also shows each target as it was."""
    report = yield
    fleet = getattr(item, "funcargs", {}).get("fleet")
    if report.failed and call.when == "call" and fleet:
        for target in fleet.targets:
            seen = target.run("get", "all,leases,events")
            report.sections.append((target.name, seen.stdout + seen.stderr))
    return report
