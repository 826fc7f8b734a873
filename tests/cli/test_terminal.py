"""A deploy that stalls, watched in a terminal until Ctrl-C."""

import re
import sys

import pytest

from tests.cli.terminal import Terminal

ON_THE_EMBEDDED_CLUSTER = """
from contextlib import nullcontext
from rollsure.api.client import Connection
from rollsure.cli.main import main
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import EmbeddedCluster

stalls = [Assumption.parse("app:8=never-ready")]
Connection.open = lambda _: nullcontext(EmbeddedCluster(assumptions=stalls))
main()
"""
COLOUR = re.compile(rb"\x1b\[(\d+;)*[39]\d(;\d+)*m")


def watch(manifest, **environment):
    command = [sys.executable, "-c", ON_THE_EMBEDDED_CLUSTER, "deploy", "-f", manifest(8)]
    return Terminal([*command, "--timeout", "5m"], columns=120, **environment)


def interrupt(terminal):
    terminal.type("\x03")
    terminal.wait_for("NO VERDICT")
    assert terminal.process.wait(60) == 130


@pytest.mark.parametrize("no_color", ["", "1"])
def test_the_view_follows_a_resize_and_leaves_nothing_behind(manifest, no_color):
    with watch(manifest, NO_COLOR=no_color) as terminal:
        terminal.wait_for("▒  1/1 new, 0 old, 0 available")
        terminal.wait_for("left of --timeout 5m")
        terminal.resize(45)
        terminal.wait_for("1/1 new, 0 up")
        assert terminal.text.count("Waiting") == 1
        terminal.resize(120)
        interrupt(terminal)
        assert "Deployment/app created" in terminal.text
        assert "Waiting" not in terminal.text
        assert "▒" not in terminal.text
        assert not terminal.screen.cursor.hidden
        assert bool(COLOUR.search(terminal.sent)) == (not no_color)


@pytest.mark.parametrize(
    "environment", [{"TERM": "dumb"}, {"CI": "true", "NO_COLOR": "1"}], ids=str
)
def test_a_dumb_terminal_or_a_ci_job_gets_plain_lines(manifest, environment):
    with watch(manifest, **environment) as terminal:
        terminal.wait_for("Deployment/app: 1 of 1 updated, 0 available")
        interrupt(terminal)
        assert b"\x1b" not in terminal.sent
