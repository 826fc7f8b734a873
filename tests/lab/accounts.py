"""Service accounts with chosen rights, for tests of what happens without others."""

import uuid

from tests.lab import config
from tests.lab.waiting import eventually

_RBAC = "rbac.authorization.k8s.io"


def kubeconfig(lab, namespace, folder, rules=(), *, cluster_role=None, cluster_wide=False):
    """The kubeconfig of a new account with those rules, that ClusterRole's, or both."""
    name = f"account-{uuid.uuid4().hex[:8]}"
    home = f"/api/v1/namespaces/{namespace}"
    lab.request("POST", f"{home}/serviceaccounts", {"metadata": {"name": name}})
    uid = lab.request("GET", home)["metadata"]["uid"]
    # Owned by the namespace, so that what is cluster-wide goes with it too.
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid}
    metadata = {"generateName": f"{name}-", "ownerReferences": [owner]}
    kind = "ClusterRole" if cluster_wide else "Role"
    scope = f"/apis/{_RBAC}/v1" + ("" if cluster_wide else f"/namespaces/{namespace}")
    roles = []
    if rules:
        body = {"metadata": metadata, "rules": list(rules)}
        roles.append(lab.request("POST", f"{scope}/{kind.lower()}s", body))
    if cluster_role:
        roles.append(lab.request("GET", f"/apis/{_RBAC}/v1/clusterroles/{cluster_role}"))
    for role in roles:
        binding = {
            "metadata": metadata,
            "roleRef": {"apiGroup": _RBAC, "kind": role["kind"], "name": role["metadata"]["name"]},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        }
        lab.request("POST", f"{scope}/{kind.lower()}bindings", binding)
        _await_right(lab, namespace, name, next(r for r in role["rules"] if "resources" in r))
    token = lab.request("POST", f"{home}/serviceaccounts/{name}/token", {})["status"]["token"]
    path = folder / f"{name}.kubeconfig"
    path.write_text(config.kubeconfig(lab.server, lab.ca, {"token": token}))
    return path


def _await_right(lab, namespace, account, rule):
    """The authorizer reads from a cache, which is a moment behind."""
    resource, _, subresource = rule["resources"][0].partition("/")
    attributes = {
        "namespace": namespace,
        "verb": rule["verbs"][0],
        "group": rule["apiGroups"][0],
        "resource": resource,
        "subresource": subresource,
        "name": rule.get("resourceNames", [""])[0],
    }
    spec = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "resourceAttributes": attributes,
    }
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: lab.request("POST", reviews, {"spec": spec})["status"]["allowed"])
