"""The lab is the one that was asked for, and the tests can reach no other cluster."""

import json
import os
import socket
from pathlib import Path

import pytest

from tests.lab import sharing, tools


def test_the_cluster_has_no_route_out_and_leaves_the_host_alone(lab):
    routes = json.loads(lab.exec(["ip", "-json", "route"]).stdout)
    assert {route["dst"] for route in routes} == {"10.88.0.0/16", "10.96.0.0/16"}
    assert socket.gethostname() != "node-1"
    assert str(lab.state) not in Path("/proc/mounts").read_text()


@pytest.mark.skipif(bool(sharing.ATTACHED), reason="an attached lab may be of any version")
def test_the_cluster_is_of_the_version_asked_for(lab):
    assert f"{lab.request('GET', '/version')['gitVersion']}.".startswith(f"v{tools.VERSION}.")


def test_no_test_finds_the_users_kubeconfig(kubectl, lab, tmp_path_factory):
    assert "KUBECONFIG" not in os.environ
    assert Path.home().is_relative_to(tmp_path_factory.getbasetemp())
    assert kubectl("config", "view", "-o", "jsonpath={.clusters[*].cluster.server}") == lab.server
