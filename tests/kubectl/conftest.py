"""These tests need the kubectl program as a reference, but no cluster."""

import sys

import pytest

from tests.lab import tools


@pytest.fixture(scope="session")
def kubectl_program():
    if sys.platform != "linux":
        pytest.skip("the tests install kubectl only on Linux")
    return tools.install_kubectl()
