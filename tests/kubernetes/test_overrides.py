"""Helm's --kube-... flags make rollsure present to a server what they make Helm present."""

import asyncio
import subprocess

import pytest

from rollsure.api import chart as charts
from rollsure.api.client import Connection
from rollsure.core.errors import InputError
from rollsure.core.helm_flags import OVERRIDES
from rollsure.core.objects import Ref
from rollsure.kubernetes import kubeconfig
from tests import programs
from tests.kubernetes.kubeconfigs import Case, config, plugin
from tests.small_charts import each_helm

_PAIR = {"client-certificate-data": "$CERT", "client-key-data": "$KEY"}
_AUTHORITY = {"certificate-authority": "a/CA"}
_INSECURE = {"insecure-skip-tls-verify": "true"}
_NO_FILE = {"gone": None}

# Each has a kubeconfig, the overrides, and the token and the client that the server sees.
CASES = {
    "a token over a token": (config(), {"token": "o"}, ("o", "")),
    "a token under a token file": (
        config({"tokenFile": "token"}),
        {"token": "o"},
        ("from-file", ""),
    ),
    "a token over a plugin": (config(plugin()), {"token": "o"}, ("o", "")),
    "a token beside a certificate": (config(_PAIR), {"token": "o"}, ("o", "alice")),
    "a server": (config(server="https://127.0.0.1:1"), {"server": "$URL"}, ("t", "")),
    "an authority over another": (
        config(certificate_authority_data="$CERT"),
        _AUTHORITY,
        ("t", ""),
    ),
    "no check over an authority": (
        config(certificate_authority_data="$CERT"),
        _INSECURE,
        ("t", ""),
    ),
    "a server's name": (
        config(tls_server_name="other.test"),
        {"tls-server-name": "127.0.0.1"},
        ("t", ""),
    ),
    "a server drops the file's name for it": (
        config(tls_server_name="other.test"),
        {"server": "$URL"},
        ("t", ""),
    ),
    "no file": (_NO_FILE, {"server": "$URL", "token": "o", **_AUTHORITY}, ("o", "")),
}


def presented(api, pattern):
    request = api.seen(pattern)[-1]
    return request.headers["Authorization"].removeprefix("Bearer "), request.client or ""


@each_helm
@pytest.mark.parametrize("case", CASES)
async def test_an_override_does_what_it_does_in_helm(api, tmp_path, monkeypatch, version, case):
    files, overrides, expected = CASES[case]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", Case(files, {}).write(api, tmp_path))
    overrides = {key: value.replace("$URL", api.url) for key, value in overrides.items()}
    connection = Connection(overrides=overrides)
    flags = [f"{OVERRIDES[key].flag}={value}" for key, value in overrides.items()]
    # The second is how rollsure hands the overrides to Helm.
    for number, (given, environment) in enumerate(
        [(flags, None), ([], charts.environment(connection))], 1
    ):
        command = [programs.helm(version), "list", *given]
        await asyncio.to_thread(subprocess.run, command, env=environment, capture_output=True)
        assert len(api.seen("/version")) == number
        assert presented(api, "/version") == expected
    async with connection.open() as cluster:
        await cluster.get(Ref("", "ConfigMap", "", "a"))
    assert presented(api, "/configmaps/a") == expected


def test_a_bad_server_is_not_blamed_on_the_file():
    with pytest.raises(InputError, match=r"^--kube-apiserver or HELM_KUBEAPISERVER is not"):
        kubeconfig.load(overrides={"server": "ftp://127.0.0.1"})
