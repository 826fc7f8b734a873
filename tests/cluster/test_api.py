"""The Python API on the real cluster."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

import rollsure as api
from tests.builders import http, workload

ONE = {"replicas": 1}


@pytest.fixture
def there(lab, ns):
    return {"kubeconfig": lab.kubeconfig, "namespace": ns, "policy": api.RolloutPolicy(soak=0)}


def holders(kubectl):
    return [
        one for lease in kubectl.items("leases") if (one := lease["spec"].get("holderIdentity"))
    ]


def test_models_are_deployed_and_a_bad_image_is_taken_back(there, kubectl, capfd):
    # Imported here, or every worker would spend a second on them.
    from kubernetes import client
    from lightkube.models.meta_v1 import ObjectMeta
    from lightkube.resources.core_v1 import ServiceAccount

    settings = client.V1ConfigMap(metadata=client.V1ObjectMeta(name="s"), binary_data={"k": "AA=="})
    account = ServiceAccount(metadata=ObjectMeta(name="app"))
    api.deploy([workload(tag=1, spec=ONE), settings, account], **there).raise_for_verdict()
    assert kubectl.get("configmap/s")["binaryData"] == {"k": "AA=="}
    assert kubectl.get("serviceaccount/app")

    report = asyncio.run(api.aio.set_image("deploy/app", {"app": "registry.test/app:9"}, **there))
    assert (report.cause.code, report.rollback) == ("ImageNotFound", "done")
    assert api.status("deploy/app", **there).verdict == "ready"
    assert api.plan(workload(tag=2, spec=ONE), **there).workloads[0].rolls
    assert api.check(workload(spec=ONE), live=True, **there).verdict == "ready"
    assert api.pause("deploy/app", **there).ok
    assert kubectl.get("deploy/app")["spec"]["paused"]
    with pytest.raises(api.RollsureError) as raised:
        api.deploy(settings, as_user="nobody", **there)
    assert raised.value.code == "Forbidden"
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_releases_the_lock_that_kept_another_call_out(there, lab, ns, kubectl, tmp_path):
    stuck = workload(spec=ONE, pod={"nodeSelector": {"no": "node"}}, readinessProbe=http())
    script = f"import rollsure, sys; rollsure.deploy(sys.argv[1], namespace={ns!r})"
    command = ["env", "--default-signal=INT", sys.executable, "-c", script, json.dumps(stuck)]
    options = {"env": lab.environment(), "cwd": tmp_path, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            kubectl.eventually(lambda: kubectl.items("deployments"))
            assert holders(kubectl)
            with pytest.raises(api.LockHeldError):
                api.deploy(stuck, **there | {"policy": api.RolloutPolicy(lock_wait=0)})
        finally:
            process.send_signal(signal.SIGINT)
        assert process.communicate()[1].endswith("KeyboardInterrupt\n")
    assert not holders(kubectl)
    assert kubectl.get("deploy/app")
