import pytest


@pytest.fixture(autouse=True)
def _no_login_name(monkeypatch):
    """A change cause names who made the edit, and must not depend on who runs the tests."""
    monkeypatch.setattr("rollsure.api.origin._login", lambda: "")
