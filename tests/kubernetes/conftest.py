import os

import pytest

from rollsure.kubernetes.client import connect
from rollsure.kubernetes.settings import Timings
from tests.kubernetes.fake import FakeApi


@pytest.fixture(autouse=True)
def _no_proxy_from_this_machine(monkeypatch):
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)


@pytest.fixture
def api(tmp_path):
    with FakeApi(tmp_path) as server:
        yield server


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def timings():
    """A test replaces this by parametrizing it."""
    return Timings()


@pytest.fixture
async def cluster(api, warnings, timings):
    async with connect(api.kubeconfig(), timings=timings) as connected:
        connected.on_warning = warnings.append
        yield connected
