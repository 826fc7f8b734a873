"""Helm and rollsure take turns on one release, and rollsure does what Helm would have done."""

import base64
import json
import re
from pathlib import Path

import pytest

from tests.builders import config_map, secret, workload
from tests.cluster.helm import HelmRelease, each_helm
from tests.lab.kubectl import Kubectl

CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "charts"
IDLE = ("--set", "replicas=0")


def has_extra(shop):
    variables = [item["name"] for item in shop.template()["spec"]["containers"][0]["env"]]
    return {
        "MORE" in variables,
        "EXTRA" in shop.data("configmap/settings"),
        "extra" in shop.data("secret/db"),
        shop.kubectl.get("configmap/extra") is not None,
    }


@pytest.mark.lengthy
@each_helm
@pytest.mark.parametrize("first", ["helm", "rollsure"])
def test_the_tools_take_turns_with_no_conflict(rollsure, kubectl, version, first):
    shop = HelmRelease(rollsure, kubectl, version).with_shop()
    one, other = (shop.helm, shop.rollsure) if first == "helm" else (shop.rollsure, shop.helm)
    one("install", "--set", "extra=first,migration=true")
    password = shop.data("secret/db")["password"]
    assert has_extra(shop) == {True}
    assert shop.data("configmap/release")["isUpgrade"] == "false"
    assert kubectl.get(f"widgets.{shop.group}/first")

    other("upgrade", "--set", "tag=2,cache.size=large")
    assert (shop.tag(), has_extra(shop)) == (2, {False})
    assert shop.data("configmap/cache") == {"size": "large"}
    assert shop.data("configmap/release").items() >= {("isUpgrade", "true"), ("revision", "2")}

    one("upgrade", "--set", "tag=3,extra=third,cache.enabled=false")
    assert (shop.tag(), has_extra(shop), shop.data("configmap/cache")) == (3, {True}, None)

    other("rollback")
    assert (shop.tag(), has_extra(shop)) == (2, {False})
    assert shop.data("configmap/cache") == {"size": "large"}
    assert shop.data("secret/db")["password"] == password
    assert shop.history() == [
        (1, "superseded", "Install complete"),
        (2, "superseded", "Upgrade complete"),
        (3, "superseded", "Upgrade complete"),
        (4, "deployed", "Rollback to 2"),
    ]
    assert json.loads(shop.helm("get values", "-o", "json")) == {
        "tag": 2,
        "cache": {"size": "large"},
    }

    one("upgrade", "--reuse-values", "--set", "greeting=bye")
    assert (shop.tag(), shop.data("secret/db")["password"]) == (2, password)
    one("uninstall")
    assert shop.names("deploy") == shop.names("configmaps", "!hook") == set()
    kubectl.eventually(lambda: shop.names("secrets") == set())
    assert "post-delete-a" in shop.names("configmaps")
    assert kubectl.get(f"crd/widgets.{shop.group}")


@pytest.fixture
def twin(rollsure, kubectl, lab, ns):
    """kubectl in a second namespace."""
    kubectl("create", "namespace", f"{ns}-2")
    yield Kubectl(lab, f"{ns}-2")
    lab.request("DELETE", f"/api/v1/namespaces/{ns}-2")


def hook_events(shop, action):
    """Each creation and deletion of a hook, as the API server saw it."""
    path = f"/api/v1/namespaces/{shop.namespace}/configmaps"
    since = shop.kubectl.lab.request("GET", path)["metadata"]["resourceVersion"]
    action()
    watch = f"{path}?watch=1&timeoutSeconds=1&labelSelector=hook&resourceVersion={since}"
    events = map(json.loads, shop.kubectl("get", "--raw", watch).splitlines())
    return [(event["type"], event["object"]["metadata"]["name"]) for event in events]


def without(value, *keys):
    if isinstance(value, list):
        return [without(item, *keys) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: without(item, *keys) for key, item in value.items() if key not in keys}


def comparable(shop, value):
    """Without the namespace, the times, and what is chosen at random."""
    times = ("first_deployed", "last_deployed", "started_at", "completed_at", "createdAt")
    files = ("deleted", "modtime", "schemamodtime", "modifiedAt")
    of_server = ("uid", "resourceVersion", "creationTimestamp", "managedFields", "clusterIPs")
    text = json.dumps(
        without(value, *times, *files, *of_server, "clusterIP"), sort_keys=True, indent=1
    )
    text = re.sub(r'(password[\\"]*: [\\"]*)[A-Za-z0-9+/=]+', r"\1", text)
    text = re.sub(r"-test-\w{5}\b", "-test", text)
    return text.replace(shop.namespace, "NAMESPACE").splitlines()


def state(shop):
    kinds = ("configmaps", "deploy", "services", "serviceaccounts")
    live = [
        obj for kind in kinds for obj in shop.kubectl.items(kind, "app.kubernetes.io/managed-by")
    ]
    live += shop.kubectl.items("configmaps", "hook") + shop.kubectl.items("secrets", "!owner")
    live = [obj for obj in live if obj.get("type") != "rollsure/record"]
    labels = [item["metadata"]["labels"] for item in shop.secrets()]
    settled = without(live, "status", "generation", "deployment.kubernetes.io/revision")
    return comparable(shop, [settled, labels, shop.records()])


@pytest.mark.lengthy
@each_helm
def test_the_objects_the_hook_order_and_the_records_are_helms(rollsure, kubectl, twin, version):
    ours = HelmRelease(rollsure, kubectl, version).with_shop(crds=False)
    helms = HelmRelease(rollsure, twin, version)
    helms.chart = ours.chart
    for step in (
        ("install", *IDLE, "--labels", "team=a,old=b", "--description", "The first"),
        ("upgrade", *IDLE, "--set", "tag=2,extra=x", "--labels", "old=null"),
        ("upgrade", *IDLE, "--history-max", "2"),
        ("rollback",),
        ("upgrade", *IDLE, "--no-hooks"),
        ("uninstall", "--keep-history"),
    ):
        expected = hook_events(helms, lambda step=step: helms.helm(*step))
        assert bool(expected) == ("--no-hooks" not in step)
        assert hook_events(ours, lambda step=step: ours.rollsure(*step)) == expected, step
        assert state(ours) == state(helms), step


@pytest.mark.extended
@each_helm
@pytest.mark.skipif(not CORPUS.exists(), reason="the charts of other projects are absent")
@pytest.mark.parametrize("name", ["podinfo", "valkey"])
def test_another_projects_chart_gives_helms_objects(rollsure, kubectl, twin, version, name):
    ours, helms = (HelmRelease(rollsure, one, version) for one in (kubectl, twin))
    ours.chart = helms.chart = CORPUS / name
    # The lab has neither image, so no pod is started, or none is awaited.
    idle = ("--set", "replicaCount=0,image.registry=registry.test")
    idle += ("--set-string", "commonAnnotations.rollsure/skip-await=true")
    for step in (("install", *idle), ("upgrade", *idle, "--set", "podAnnotations.a=b")):
        helms.helm(*step)
        ours.rollsure(*step)
        assert state(ours) == state(helms)


@each_helm
def test_a_missing_image_is_undone_and_helm_goes_on(rollsure, kubectl, version):
    shop = HelmRelease(rollsure, kubectl, version).with_shop(crds=False)
    shop.helm("install", "--wait")
    before = shop.template()
    report = shop.rollsure("upgrade", "--set", "tag=9,extra=x", exits=1).report
    assert (report["cause"]["code"], report["rollback"]) == ("ImageNotFound", "done")
    assert report["cause"]["file"] == str(shop.chart / "templates/deployment.yaml")
    assert (shop.template(), has_extra(shop)) == (before, {False})
    (_, first, _), (_, second, why), third = shop.history()
    assert (first, second, third) == ("superseded", "failed", (3, "deployed", "Rollback to 1"))
    assert "ImageNotFound" in why
    assert {"pre-rollback-a", "post-rollback-a"} <= shop.names("configmaps")
    assert "post-upgrade-a" not in shop.names("configmaps")
    assert "app:1" in shop.helm("get manifest")

    # Helm's own rollback would now go to the failed revision.
    shop.rollsure("rollback")
    assert (shop.tag(), shop.history()[-1]) == (1, (4, "deployed", "Rollback to 1"))
    assert "never became ready" in shop.rollsure("rollback", "2", exits=2).stderr
    shop.helm("upgrade", "--set", "tag=2")
    assert "Succeeded" in shop.helm("test")


@each_helm
def test_after_a_failed_install_either_tool_installs_again(rollsure, kubectl, version):
    shop = HelmRelease(rollsure, kubectl, version).with_shop(crds=False)
    shop.rollsure("install", "--set", "tag=9", exits=1)
    assert (shop.statuses(), shop.names("deploy")) == (["failed", "uninstalled"], set())
    shop.rollsure("install", "--set", "tag=9", exits=1)
    shop.helm("upgrade", "--install", *IDLE)
    assert shop.data("configmap/release")["isUpgrade"] == "false"
    assert "exists already" in shop.rollsure("install", exits=2).stderr


@each_helm
def test_helms_next_upgrade_restarts_nothing_for_rollsures_marks(rollsure, kubectl, version):
    shop = HelmRelease(rollsure, kubectl, version).with_shop(crds=False)
    values = ("--set", "hooks=false,greeting=bye")
    shop.rollsure("install", "--set", "hooks=false")
    assert "annotations" not in shop.template()["metadata"]
    shop.rollsure("upgrade", *values)
    restarted = shop.template()
    assert list(restarted["metadata"]["annotations"]) == ["rollsure/restartedAt"]
    shop.helm("upgrade", *values)
    shop.rollsure("upgrade", *values)
    assert (shop.template(), len(kubectl.items("replicasets"))) == (restarted, 2)
    shop.rollsure("upgrade", "--set", "hooks=false,greeting=again")
    assert len(kubectl.items("replicasets")) == 3


@pytest.mark.parametrize(("older", "newer"), [("3.19", "4.2"), ("4.2", "3.19"), ("4.2", "4.2")])
def test_a_key_that_helm_wrote_as_string_data_goes(rollsure, kubectl, older, newer):
    def credentials(**values):
        return secret() | {"stringData": values}

    first = HelmRelease(rollsure, kubectl, older).with_objects(credentials(a="one", b="two"))
    first.helm("install")
    second = HelmRelease(rollsure, kubectl, newer).with_objects(credentials(a="three"))
    second.rollsure("upgrade")
    assert second.data("secret/credentials") == {"a": base64.b64encode(b"three").decode()}
    second.with_objects(credentials(a="four")).helm("upgrade")
    second.rollsure("rollback", "1")
    assert sorted(map(base64.b64decode, second.data("secret/credentials").values())) == [
        b"one",
        b"two",
    ]


def test_a_chart_may_refuse_to_render_without_its_own_crds(rollsure, kubectl):
    shop = HelmRelease(rollsure, kubectl).with_shop()
    file = shop.chart / "templates/widget.yaml"
    file.write_text(
        file.read_text().replace("{{- end }}", '{{- else }}{{ fail "no CRD" }}{{ end }}')
    )
    shop.rollsure("install", "--set", "replicas=0,hooks=false,cache.enabled=false")
    assert kubectl.get(f"widgets.{shop.group}/first")
    assert kubectl.get(f"crd/shards.{shop.group}") is None


@each_helm
def test_values_survive_a_failed_install_and_an_upgrade(rollsure, kubectl, version):
    shop = HelmRelease(rollsure, kubectl, version).with_shop(crds=False)
    values = {"greeting": "y", "hooks": False, "odd": {"on": ["\U0001f600\x85\u2028", 1e21, None]}}
    shop.rollsure(
        "install",
        "--set-json",
        f"odd={json.dumps(values['odd'])}",
        "--set",
        "greeting=y,hooks=false,tag=9",
        "--no-rollback",
        exits=3,
    )
    shop.rollsure("upgrade", "--reuse-values", "--set", "tag=1")
    assert shop.data("configmap/release")["isUpgrade"] == "false"
    shop.rollsure("upgrade")
    assert json.loads(shop.helm("get values", "-o", "json")) == values | {"tag": 1}


def test_crds_are_created_once_for_every_namespace_and_never_changed(rollsure, kubectl, twin):
    shop = HelmRelease(rollsure, kubectl).with_shop()
    quick = ("--set", "replicas=0,hooks=false")
    shop.rollsure("install", *quick, "--set", "cache.enabled=false")
    assert kubectl.get(f"crd/shards.{shop.group}") is None
    crd = kubectl.get(f"crd/widgets.{shop.group}")
    assert "labels" not in crd["metadata"]

    file = shop.chart / "crds/widgets.yaml"
    file.write_text(file.read_text().replace("plural: widgets", "plural: widgets, shortNames: [w]"))
    second = HelmRelease(rollsure, twin)
    second.chart = shop.chart
    second.rollsure("install", *quick, "--skip-crds")
    assert kubectl.get(f"crd/shards.{shop.group}") is None
    second.rollsure("upgrade", *quick)
    assert kubectl.get(f"crd/shards.{shop.group}")
    assert twin.get(f"widgets.{shop.group}/first")
    second.rollsure("uninstall", "--delete-data")
    assert twin.get(f"widgets.{shop.group}/first") is None
    assert kubectl.get(f"crd/widgets.{shop.group}")["spec"] == crd["spec"]


@each_helm
def test_a_release_from_helm_template_is_handed_back(rollsure, kubectl, version):
    def app(tag, **data):
        return workload(tag=tag, spec={"replicas": 0}), config_map(**data)

    shop = HelmRelease(rollsure, kubectl, version)
    assert (
        rollsure("deploy", "-f", rollsure.write(app(1, a="1")), "--release", "shop").returncode == 0
    )
    uid = kubectl.get("deploy/app")["metadata"]["uid"]
    shop.with_objects(app(2, b="2")).rollsure("upgrade", "--install")
    metadata = kubectl.get("deploy/app")["metadata"]
    assert (metadata["uid"], shop.data("configmap/settings")) == (uid, {"b": "2"})
    assert "rollsure/release" not in metadata["labels"]
    shop.with_objects(app(3, c="3")).helm("upgrade")
    assert shop.data("configmap/settings") == {"c": "3"}

    # The commands that take a name now mean Helm's release.
    assert rollsure("rollback", "--release", "shop").returncode == 0
    assert (shop.tag(), shop.history()[-1][2]) == (2, "Rollback to 1")
    listed = rollsure("releases", "shop", "-o", "json").report["releases"]
    assert [len(one["deploys"]) for one in listed if one["helm"]] == [3]
    assert rollsure("delete", "--release", "shop").returncode == 0
    assert (shop.names("deploy"), shop.secrets()) == (set(), [])
