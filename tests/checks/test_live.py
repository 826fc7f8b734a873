import pytest

from rollsure.core import kinds
from tests.builders import claim, config_map, mount, obj, rule, secret, service
from tests.checks.support import RECREATE, cluster, findings, only, rules, sound, variable

DATA = mount(persistentVolumeClaim={"claimName": "data"})
READS_SECRET = variable("secret", "credentials", "password")
BALANCER = service(type="LoadBalancer", selector=None)


def storage_class(name, provisioner="disks.test", default=False):
    marks = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    return obj("storage.k8s.io/v1", "StorageClass", name, marks, provisioner=provisioner)


def volume(storage, phase="Available"):
    spec = {"storageClassName": storage}
    return obj("v1", "PersistentVolume", "disk", spec=spec, status={"phase": phase})


@pytest.mark.parametrize(
    ("fields", "needed"),
    [
        (variable("configMap", "settings", "mode"), config_map(mode="fast")),
        (READS_SECRET, secret(password="x")),
        ({"envFrom": [{"secretRef": {"name": "credentials"}}]}, secret()),
        (mount(configMap={"name": "settings"}), config_map()),
        (mount(projected={"sources": [{"secret": {"name": "credentials"}}]}), secret()),
        ({"spec": RECREATE, **DATA}, claim("fast")),
        ({"pod": {"serviceAccountName": "robot"}}, obj("v1", "ServiceAccount", "robot")),
    ],
)
def test_a_reference_must_be_met_by_the_release_or_the_cluster(fields, needed):
    app, empty = sound(**fields), cluster(storage_class("fast"))
    finding = only("missing-reference", app, live=empty)
    assert finding.severity == "error"
    assert f"{needed['kind']}/{needed['metadata']['name']}" in finding.message
    assert rules(app, needed, live=empty) == []
    assert rules(app, live=cluster(needed)) == []
    assert rules(app) == []
    assert rules(app, live=cluster(unread=[(("", needed["kind"]), "default")])) == []


@pytest.mark.parametrize(
    "fields",
    [
        variable("secret", "absent", "key", optional=True),
        {"pod": {"imagePullSecrets": [{"name": "absent"}]}},
        {"pod": {"serviceAccountName": "default"}},
        {"pod": {"volumes": [{"name": "unmounted", "secret": {"secretName": "absent"}}]}},
        mount(configMap={"name": "kube-root-ca.crt"}),
    ],
)
def test_what_a_pod_starts_without_is_not_missing(fields):
    assert rules(sound(**fields), live=cluster()) == []


def test_a_statefulset_makes_its_own_claims():
    database = sound("StatefulSet", {"volumeClaimTemplates": [claim("fast")]}, name="db", **DATA)
    backup = sound(**mount(persistentVolumeClaim={"claimName": "data-db-0"}))
    assert rules(database, backup, live=cluster(storage_class("fast"))) == []


def test_a_secret_that_a_custom_resource_names_is_on_its_way():
    def certificate(name):
        return obj("cert-manager.io/v1", "Certificate", "tls", spec={"secretName": name})

    app = sound(**READS_SECRET)
    assert rules(app, certificate("credentials"), live=cluster()) == []
    assert only("missing-reference", app, certificate("other"), live=cluster()).severity == "error"


@pytest.mark.parametrize(
    ("other", "severity"),
    [
        (
            obj("rbac.authorization.k8s.io/v1", "Role", "r", rules=[rule("create", "secrets")]),
            "warning",
        ),
        (obj("rbac.authorization.k8s.io/v1", "Role", "r", rules=[rule("get", "secrets")]), "error"),
        (obj("db.test/v1", "Database", "main"), "warning"),
        (obj("monitoring.coreos.com/v1", "ServiceMonitor", "app"), "error"),
        (obj("v1", "Namespace", "default"), "warning"),
    ],
)
def test_what_the_release_might_create_is_only_a_warning(other, severity):
    finding = only("missing-reference", sound(**READS_SECRET), other, live=cluster())
    assert finding.severity == severity
    assert ("unless" in finding.message) == (severity == "warning")


def test_a_missing_key_is_sure_only_once_the_cluster_is_known():
    app, source = sound(**READS_SECRET), secret(PASSWORD="hunter2")
    assert only("missing-key", app, source).severity == "warning"
    for finding in (
        only("missing-key", app, source, live=cluster()),
        only("missing-key", app, live=cluster(source)),
    ):
        assert (finding.severity, finding.fix) == ("error", "Did you mean 'PASSWORD'?")
        assert "hunter2" not in repr(finding)


@pytest.mark.parametrize(("manager", "expected"), [("rollsure", ["missing-key"]), ("vault", [])])
def test_a_dropped_key_survives_if_another_manager_wrote_it(manager, expected):
    live = secret(password="")
    live["metadata"]["managedFields"] = [
        {"manager": manager, "fieldsV1": {"f:data": {"f:password": {}}}}
    ]
    assert rules(sound(**READS_SECRET), secret(user="a"), live=cluster(live)) == expected


def test_kubernetes_fills_in_a_token_secret():
    token = secret() | {"type": "kubernetes.io/service-account-token"}
    assert rules(sound(**variable("secret", "credentials", "token")), token, live=cluster()) == []


@pytest.mark.parametrize(
    ("asked", "live", "expected"),
    [
        ("fast", [storage_class("fast")], []),
        ("fast", [storage_class("slow")], ["error"]),
        ("fast", [volume("fast")], []),
        ("fast", [volume("fast", "Bound")], ["error"]),
        ("fast", [obj("v1", "PersistentVolumeClaim", "data", spec={"volumeName": "disk"})], []),
        ("fast", [storage_class("fast", "kubernetes.io/no-provisioner")], ["warning"]),
        (None, [storage_class("slow", default=True)], []),
        (None, [storage_class("slow")], ["error"]),
        (None, [volume(None)], []),
        ("", [storage_class("slow", default=True)], ["error"]),
    ],
)
def test_a_claim_needs_a_class_or_a_free_volume(asked, live, expected):
    assert [found.severity for found in findings(claim(asked), live=cluster(*live))] == expected


def test_a_claim_template_is_held_to_the_same():
    app = sound("StatefulSet", {"volumeClaimTemplates": [claim("fats")]})
    finding = only("no-storage-class", app, live=cluster(storage_class("fast")))
    assert "data-app-1 stays Pending" in finding.message
    assert finding.fix.startswith("Set storageClassName to fast")
    assert rules(app, storage_class("fats"), live=cluster()) == []


@pytest.mark.parametrize(
    "scope", [(kinds.STORAGE_CLASS, ""), (kinds.VOLUME, ""), (kinds.CLAIM, "default")]
)
def test_storage_that_could_not_be_read_is_not_judged(scope):
    assert rules(claim("fast"), live=cluster(unread=[scope])) == []


@pytest.mark.parametrize(
    ("live", "is_served"),
    [
        (cluster(), False),
        (cluster(obj("v1", "Node", "n", spec={"providerID": "kind://docker/n"})), False),
        (cluster(obj("v1", "Node", "n", spec={"providerID": "aws:///a/i-1"})), True),
        (cluster(service("b") | {"status": {"loadBalancer": {"ingress": [{"ip": "a"}]}}}), True),
        (cluster(obj("apiregistration.k8s.io/v1", "APIService", "v1beta1.metallb.io")), True),
        (cluster(unread=[(kinds.NODE, "")]), True),
        (cluster(unread=[(kinds.SERVICE, "")]), True),
        (None, True),
    ],
)
def test_a_load_balancer_is_doubted_only_with_no_sign_of_one(live, is_served):
    assert rules(BALANCER, live=live) == ["no-load-balancer"] * (not is_served)


def test_a_release_may_bring_its_own_load_balancer():
    assert rules(BALANCER, sound(image="metallb/controller:1"), live=cluster()) == []
