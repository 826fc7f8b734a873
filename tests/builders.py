"""Small manifests that run on the lab. Pass None for a field to leave it out."""

SERVE = "trap exit TERM; httpd -f -p 8080 -h /www & wait"


def _present(fields):
    return {key: value for key, value in fields.items() if value is not None}


def http(path="/", port=8080, **extra):
    return {"httpGet": {"path": path, "port": port}, "periodSeconds": 1, **extra}


def sh(script):
    return ["sh", "-c", script]


HANG = sh("trap exit TERM; sleep 9999 & wait")


def say(text):
    """A command that logs the text without holding it, so only a reader of logs can quote it."""
    return f"echo '{text[::-1]}' | rev >&2"


def obj(api_version, kind, name, annotations=None, labels=None, **body):
    metadata = _present({"name": name, "annotations": annotations, "labels": labels})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def template(app, tag, pod=None, **container):
    defaults = {"name": "app", "image": f"registry.test/app:{tag}", "readinessProbe": http()}
    spec = {"terminationGracePeriodSeconds": 2, "containers": [_present(defaults | container)]}
    return {"metadata": {"labels": {"app": app}}, "spec": _present(spec | (pod or {}))}


def workload(
    kind="Deployment", tag=2, name="app", spec=None, pod=None, annotations=None, **container
):
    """`spec` adds to the workload's spec, `pod` to its pod spec, and the rest to its container."""
    defaults = {
        "replicas": None if kind == "DaemonSet" else 2,
        "serviceName": name if kind == "StatefulSet" else None,
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, tag, pod, **container),
    }
    return obj("apps/v1", kind, name, annotations, spec=_present(defaults | (spec or {})))


def pod(name="app", tag=2, spec=None, annotations=None, **container):
    body = template(name, tag, spec, **container)
    return obj("v1", "Pod", name, annotations, body["metadata"]["labels"], spec=body["spec"])


def job(script, spec=None, pod=None, tag=2, name="migrate", annotations=None):
    pod = {"restartPolicy": "Never", **(pod or {})}
    pods = template("job", tag, pod, command=sh(script), readinessProbe=None)
    return obj("batch/v1", "Job", name, annotations, spec={"template": pods, **(spec or {})})


def service(name="app", annotations=None, **spec):
    defaults = {"selector": {"app": "app"}, "ports": [{"port": 80, "targetPort": 8080}]}
    return obj("v1", "Service", name, annotations, spec=_present(defaults | spec))


def config_map(name="settings", annotations=None, **data):
    return obj("v1", "ConfigMap", name, annotations, data=data)


def secret(name="credentials", annotations=None, **data):
    return obj("v1", "Secret", name, annotations, stringData=data)


def claim(storage_class, name="data"):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": storage_class,
        "resources": {"requests": {"storage": "1Mi"}},
    }
    return obj("v1", "PersistentVolumeClaim", name, spec=spec)


def quota(pods):
    return obj("v1", "ResourceQuota", "pods", spec={"hard": {"pods": str(pods)}})


def mount(**source):
    """Keyword arguments for workload() that mount one volume at /data."""
    return {
        "pod": {"volumes": [{"name": "data", **source}]},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }


def crd(group):
    """Defines Widget, with a status subresource and no schema to speak of."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{**version, "subresources": {"status": {}}}],
    }
    return obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"widgets.{group}", spec=spec)


def rule(verbs, resources, groups=("",)):
    """An RBAC rule: `rule("get list", "pods pods/log")`."""
    return {"apiGroups": list(groups), "resources": resources.split(), "verbs": verbs.split()}
