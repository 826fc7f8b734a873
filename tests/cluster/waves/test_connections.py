"""A target that is slow to reach holds up no other, and few rights are enough."""

import pytest

from tests.cluster.survival import (
    JSON,
    app,
    assert_serves,
    await_pods,
    held_back,
    let_go,
    release,
)
from tests.cluster.test_faults_rights import least
from tests.cluster.waves.fleet import NO_IMAGE, READY, SKIPPED, UNDONE, results
from tests.lab import accounts

# It gives the token in the file $0, but waits for as long as the file $1 exists.
SLOW_PLUGIN = """
while [ -e "$1" ]; do touch "$1.waiting"; sleep 0.2; done
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
       "status": {"token": "'$(cat "$0")'"}}'
"""


def await_renewal(target):
    """Returns once the run has renewed its lock on the target."""
    [first] = target.eventually(lambda: target.items("leases"))
    renewed = first["spec"]["renewTime"]
    target.eventually(lambda: target.items("leases")[0]["spec"]["renewTime"] != renewed)


def test_a_slow_credential_plugin_holds_up_no_other_target(
    fleet, proxy, tmp_path, staging, eu_1, eu_2
):
    hold = tmp_path / "hold"
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "Never",
        "command": "sh",
        "args": ["-c", SLOW_PLUGIN, str(proxy.folder / "token"), str(hold)],
    }
    fleet.connect(eu_2, proxy.kubeconfig(user={"exec": plugin}))
    fleet.give(eu_2, app(replicas=0))
    run = fleet.deploy(held_back(), waves="staging eu-2,eu-1")
    # Its token ends between its dry run and its wave, as a short-lived one does.
    await_pods(staging)
    hold.touch()
    try:
        proxy.expire_token()
        let_go(staging)
        eu_2.eventually(hold.with_suffix(".waiting").exists)
        await_renewal(eu_1)
        let_go(eu_1)
        run.wait_for("eu-1: ready")
        assert_serves(eu_1, 1)
        assert eu_2.versions() == {}
    finally:
        hold.unlink()
    assert results(run) == {"staging": READY, "eu-2": READY, "eu-1": READY}
    assert eu_2.tag() == 1


@pytest.mark.extended
@pytest.mark.lengthy
def test_a_cluster_that_hangs_holds_up_no_other_and_undoes_none(fleet, proxy, eu_1, eu_2, us):
    fleet.connect(eu_2, proxy.kubeconfig())
    run = fleet.deploy(held_back(), waves="eu-2,eu-1 us", flags=["--rollback-waves"])
    run.wait_for("eu-2: Deployment/app created")
    with proxy.silent():
        await_renewal(eu_1)
        let_go(eu_1)
        run.wait_for("eu-1: ready")
        assert_serves(eu_1, 1)
        assert "eu-2: no verdict" not in run.stderr
        lost = ("unknown", "Unreachable", "none")
        assert results(run, exits=4) == {"eu-2": lost, "eu-1": READY, "us": SKIPPED}
    assert fleet.tags() == {"eu-1": 1, "eu-2": 1, "us": None}


@pytest.mark.extended
def test_the_least_role_in_each_namespace_is_enough(fleet, tmp_path, staging, eu_1):
    for target in fleet.targets:
        fleet.connect(target, accounts.kubeconfig(target.lab, target.namespace, tmp_path, least()))
    waves = "staging eu-1"
    runs = [fleet.deploy(release(1, colour="blue"), waves=waves, flags=("--wave-soak", "1s"))]
    assert results(runs[-1]) == {"staging": READY, "eu-1": READY}

    fleet.give(eu_1, release(9, colour="green"))
    runs.append(fleet.deploy(release(2, colour="green"), waves=waves, flags=["--rollback-waves"]))
    assert results(runs[-1], exits=1) == {"staging": UNDONE, "eu-1": NO_IMAGE}
    for target in fleet.targets:
        assert_serves(target, 1, colour="blue")

    runs.append(fleet.start("releases", "shop", *JSON, waves=waves))
    assert results(runs[-1]) == {"staging": READY, "eu-1": READY}
    for run in runs:
        assert not any(text in run.stderr for text in ("no right", "cannot watch", "may not"))
