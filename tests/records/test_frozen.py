"""Records that an earlier version wrote on a real cluster. Never write these files again.

format-1.jsonl: deploy 1 (cut into small parts) and deploy 2 were ready; deploy 3 was killed.
"""

import base64
import gzip
import json
from pathlib import Path

from rollsure.core.objects import Ref
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import EmbeddedCluster
from tests.builders import config_map, secret, workload
from tests.embedded.builders import virtual
from tests.harness import releases, rollback
from tests.simulation.trial import deploying

STORED = Path(__file__).with_name("format-1.jsonl")


def as_it_was_left():
    cluster = EmbeddedCluster(namespace="frozen", assumptions=[Assumption("*:9", "missing")])
    cluster.load(map(json.loads, STORED.read_text().splitlines()))
    return cluster


async def state(cluster):
    settings = await cluster.get(Ref("", "ConfigMap", "frozen", "settings"))
    app = await cluster.get(Ref("apps", "Deployment", "frozen", "app"))
    return settings["data"]["mode"], app["spec"]["template"]["spec"]["containers"][0]["image"]


@virtual
async def test_its_history_is_listed():
    [history] = await releases(as_it_was_left())
    shown = [(d["verdict"], d["actor"], d["change_cause"]) for d in history.to_json()["deploys"]]
    assert shown == [
        ("ready", "ci", "version 1"),
        ("ready", "ci", "version 2"),
        ("unknown", "ci", "version 3"),
    ]
    assert history.deploys[0].parts > 1


@virtual
async def test_each_good_deploy_can_be_returned_to():
    cluster = as_it_was_left()
    assert (await rollback(cluster, "app")).verdict == "ready"
    assert await state(cluster) == ("two", "registry.test/app:2")
    assert (await rollback(cluster, "app", to=1)).verdict == "ready"
    assert await state(cluster) == ("one", "registry.test/app:1")


@virtual
async def test_the_killed_deploys_way_back_is_kept():
    cluster, reads = as_it_was_left(), [{"configMapRef": {"name": "settings"}}]
    app = workload(tag=9, spec={"replicas": 1}, pod={"schedulingGates": []}, envFrom=reads)
    report = await deploying([config_map(mode="three"), secret(password="example-9"), app])(cluster)
    assert (report.verdict, report.rollback) == ("failed", "done")
    assert await state(cluster) == ("two", "registry.test/app:2")


@virtual
async def test_deploying_what_it_deployed_restarts_nothing():
    cluster = as_it_was_left()
    await rollback(cluster, "app")
    await cluster.settle(600)
    pods = cluster.objects(("", "Pod"))
    [second] = [s for s in cluster.objects(("", "Secret")) if s["metadata"]["name"].endswith(".v2")]
    body = json.loads(gzip.decompress(base64.b64decode(second["data"]["body"])))
    report = await deploying(body["manifests"])(cluster)
    assert {item.action for item in report.objects} == {"unchanged"}
    assert cluster.objects(("", "Pod")) == pods
