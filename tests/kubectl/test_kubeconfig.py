"""The real kubectl gives the results that the client's own kubeconfig tests expect."""

import json
import subprocess

import pytest

from rollsure.kubernetes import kubeconfig
from tests.kubernetes.fake import FakeApi
from tests.kubernetes.kubeconfigs import CASES, presented

FLAGS = {"as_user": "as", "as_groups": "as-group"}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_kubectl_agrees(kubectl_program, tmp_path, monkeypatch, case):
    def kubectl(*args):
        flags = [f"--{FLAGS.get(key, key)}={''.join(value)}" for key, value in case.flags.items()]
        environment = {"KUBECONFIG": files, "HOME": str(tmp_path)}
        command = [kubectl_program, *flags, *args]
        return subprocess.run(command, env=environment, input="", capture_output=True, text=True)

    with FakeApi(tmp_path) as api:
        files = case.write(api, tmp_path)
        done = kubectl("get", "configmap", "a", "-o", "name")
    if isinstance(case.expected, str):
        assert (done.returncode, api.requests) == (1, [])
        return
    assert done.returncode == 0, done.stderr
    assert presented(api) == case.expected
    view = json.loads(kubectl("config", "view", "--minify", "-o", "json").stdout)
    monkeypatch.setenv("KUBECONFIG", files)
    server = kubeconfig.load(**case.flags).server
    assert server.url == view["clusters"][0]["cluster"]["server"].rstrip("/")
