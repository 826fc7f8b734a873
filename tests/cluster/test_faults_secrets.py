"""Secret values reach no output, and the record holds a release of any size."""

import base64
import random

from tests.builders import config_map, mount, obj, rule, secret, sh
from tests.cluster.survival import (
    JSON,
    READY,
    app,
    crashing,
    deploy,
    outcome,
    patch,
    path_of,
    warned,
)

OWN, OTHER = "Zq8xW3vLk9Rt5Yp2Nc7Bm4Hd", "Fj6sK1gTu7Ae4Xo9Vi2Dw8Lr"
AT_ONCE = ("--patience", "CrashLoop=0s", "--no-rollback")


def noise(seed, size):
    return base64.b64encode(random.Random(seed).randbytes(size)).decode()


def assert_hidden(run, *values):
    said = run.stdout + run.stderr
    pieces = {value[at : at + 8] for value in values for at in range(len(value) - 7)}
    assert [piece for piece in pieces if piece in said] == []


def from_secret(name):
    return [{"secretRef": {"name": name}}]


def test_a_crashed_containers_log_and_last_words_are_masked(rollsure, kubectl):
    key = "\n".join(noise(line, 48) for line in range(80))
    kubectl.apply(secret("before", OTHER=OTHER), secret("file", key=key))
    # The log's tail and the termination message both begin in the middle of the key.
    script = (
        "cat /data/key | tee /dev/termination-log; echo; echo login $OWN refused;"
        "echo $OTHER | cut -c1-12; echo -n $OTHER | base64"
    )
    reads = {"envFrom": from_secret("credentials") + from_secret("before")}
    talkative = crashing(script, **reads, **mount(secret={"secretName": "file"}))
    run = deploy(rollsure, talkative, secret(OWN=OWN), flags=AT_ONCE)
    assert outcome(run)[2] == "CrashLoop"
    assert "log: login [redacted] refused" in run.report["cause"]["evidence"]
    waited = rollsure("wait", "deploy/app", *AT_ONCE[:2])
    assert "log: login [redacted] refused" in waited.stdout
    for each in (run, waited):
        assert_hidden(each, OWN, OTHER, key, base64.b64encode(OTHER.encode()).decode())


def test_a_probes_output_is_masked(rollsure, kubectl):
    kubectl.apply(secret("before", OTHER=OTHER))
    probe = {"exec": {"command": sh("echo denied $OTHER; exit 1")}, "periodSeconds": 1}
    manifest = rollsure.write(app(readinessProbe=probe, envFrom=from_secret("before")))
    run = rollsure.start("deploy", "-f", manifest, *JSON)
    run.wait_for("denied [redacted]")
    run.process.terminate()
    assert_hidden(run.wait(), OTHER)


def test_a_log_is_withheld_where_its_secret_cannot_be_read(rollsure, kubectl, account):
    kubectl.apply(secret("before", OTHER=OTHER))
    login = account([rule("*", "*", ["apps"]), rule("get list watch", "pods pods/log events")])
    talkative = crashing("echo $OTHER", envFrom=from_secret("before"))
    run = deploy(rollsure, talkative, flags=AT_ONCE, kubeconfig=login)
    assert "withheld" in run.report["cause"]["evidence"][-1]
    assert_hidden(run, OTHER)


def test_refusals_conflicts_and_notices_of_drift_hold_no_value(rollsure, kubectl):
    assert outcome(deploy(rollsure, secret(password=OWN))) == READY
    encoded = base64.b64encode(OTHER.encode()).decode()
    kubectl("patch", "secret/credentials", "-p", f'{{"data": {{"password": "{encoded}"}}}}')
    drift = deploy(rollsure, secret(password=OWN), flags=["--fail-on-drift"])
    left = deploy(rollsure, secret(password=OWN))
    assert warned(left, "so that stays")
    replaced = deploy(rollsure, secret(password=OWN), flags=["--force-conflicts"])
    assert warned(replaced, "by hand")
    patch(kubectl, kubectl.get("secret/credentials"), {"data": {"password": encoded}})
    conflict = deploy(rollsure, secret(password=f"{OWN}-next"))
    login = secret("login", **{".dockerconfigjson": OWN})
    invalid = deploy(rollsure, login | {"type": "kubernetes.io/dockerconfigjson"})
    quoted = deploy(rollsure, secret("s", a=OWN), obj("v1", "ConfigMap", "c", data={f"{OWN}!": ""}))
    runs = [drift, conflict, invalid, quoted]
    assert [outcome(run)[2] for run in runs] == ["Drift", "FieldConflict", "Rejected", "Rejected"]
    assert "[redacted]" in quoted.stderr
    for run in [*runs, left, replaced]:
        assert_hidden(run, OWN, OTHER, encoded, base64.b64encode(OWN.encode()).decode())


def test_a_record_too_large_for_one_secret_is_split_and_rolled_back_from(rollsure, kubectl):
    names = ("a", "b")
    large = [config_map(name, blob=noise(name, 600_000)) for name in names]
    assert outcome(deploy(rollsure, large)) == READY
    assert outcome(deploy(rollsure, [config_map(name, blob="small") for name in names])) == READY
    assert outcome(rollsure("rollback", "--release", "a", *JSON))[0] == 0
    assert [kubectl.get(f"cm/{name}")["data"] for name in names] == [cm["data"] for cm in large]

    kubectl.lab.request("DELETE", path_of(kubectl.get("secret/rollsure.a.v1-part1")))
    damaged = rollsure("rollback", "--release", "a", "--to", 1, *JSON)
    assert outcome(damaged)[::2] == (5, "UnreadableRecord")
