import os

import pytest

from rollsure.kubernetes.client import connect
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
async def cluster(api, warnings):
    async with connect(api.kubeconfig()) as connected:
        connected.on_warning = warnings.append
        yield connected
