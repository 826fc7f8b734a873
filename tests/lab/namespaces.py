"""A namespace for the length of one test."""

from contextlib import contextmanager
from functools import partial

from tests.lab import sharing
from tests.lab.waiting import eventually

# The kinds that keep a controller, the kubelet or kube-proxy busy, with owners first.
_AT_WORK = (
    ("apis/autoscaling/v2", "horizontalpodautoscalers"),
    ("apis/apps/v1", "deployments"),
    ("apis/apps/v1", "replicasets"),
    ("apis/apps/v1", "statefulsets"),
    ("apis/apps/v1", "daemonsets"),
    ("apis/batch/v1", "jobs"),
    ("api/v1", "services"),
    ("api/v1", "persistentvolumeclaims"),
)


@contextmanager
def fresh(lab, name):
    """Pods can be made in it at once, and nothing runs in it afterwards."""
    path = f"/api/v1/namespaces/{name}"
    lab.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    for needed in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
        eventually(partial(lab.request, "GET", f"{path}/{needed}"), every=0.05)
    yield name
    if not sharing.is_attached(lab):
        # Deleting a namespace takes a hundred requests, and this lab is soon removed whole.
        for api, resource in _AT_WORK:
            collection = f"/{api}/namespaces/{name}/{resource}"
            lab.request("DELETE", collection, {"propagationPolicy": "Background"})
    elif (left := lab.request("GET", path)) and left["status"]["phase"] == "Active":
        lab.request("DELETE", path)
    # Each pod would otherwise take its whole grace period.
    lab.request("DELETE", f"{path}/pods", {"gracePeriodSeconds": 1})
