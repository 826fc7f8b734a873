"""What the cluster holds at one moment. It is read without rollsure's code, which is on trial."""

import base64
import gzip

from tests.simulation.application import DEPENDENCY

RECORD = "rollsure/record"
_CANARY_OF = "rollsure/canary-of"


class Observed:
    def __init__(self, cluster):
        # The embedded cluster never changes a stored object, so these stay as they are now.
        self.objects = {
            (obj["kind"], obj["metadata"]["name"]): obj
            for obj in cluster.objects()
            if obj["kind"] != "Event" and "deletionTimestamp" not in obj["metadata"]
        }

    def get(self, kind, name):
        return self.objects.get((kind, name))

    def all(self, *kinds):
        return {name: obj for (kind, name), obj in self.objects.items() if kind in kinds}

    def uid(self, kind, name):
        found = self.get(kind, name)
        return found and found["metadata"]["uid"]

    def image(self, deployment):
        found = self.get("Deployment", deployment)
        return found and _pod_spec(found)["containers"][0]["image"]

    def secret_values(self):
        return {
            (name, key, base64.b64decode(value).decode())
            for name, secret in self.all("Secret").items()
            if secret.get("type") != RECORD and not _is_for_a_canary(secret)
            for key, value in (secret.get("data") or {}).items()
            if value
        }

    def is_on_record(self, value):
        records = (s for s in self.all("Secret").values() if s.get("type") == RECORD)
        bodies = (gzip.decompress(base64.b64decode(s["data"]["body"])) for s in records)
        forms = value.encode(), base64.b64encode(value.encode())
        return any(form in body for body in bodies for form in forms)

    def canaries(self, app):
        """The application's canaries and their copies, and its StatefulSet if it has a canary."""
        return {
            (kind, name)
            for (kind, name), obj in self.objects.items()
            if name.startswith(app)
            if _is_for_a_canary(obj)
            or (kind == "StatefulSet" and _partition(obj))
            or (kind == "ControllerRevision" and "-canary-" in str(obj["data"]))
        }

    def error_share(self, pod):
        """The share of requests that a pod or a template fails. A mounted file counts at once."""
        spec = pod["spec"]
        files = [self.get("ConfigMap", v["configMap"]["name"]) for v in _config_volumes(spec)]
        shares = [float(file["data"]["ERRORS"]) for file in files if file]
        return max([0.5 * spec["containers"][0]["image"].endswith(":fails-requests"), *shares])

    def ready_pods(self, app):
        return [
            pod
            for pod in self.all("Pod").values()
            if pod["metadata"]["labels"].get("app") == app and is_ready(pod)
        ]

    def serving(self):
        """The workloads with a ready pod. A Deployment's Service must select it too."""
        return {
            (kind, name)
            for kind, name in self.objects
            if kind in ("Deployment", "StatefulSet") and self.ready_pods(name)
            if kind == "StatefulSet" or self._selector(name) == {"app": name}
            if name != DEPENDENCY
        }

    def _selector(self, service):
        found = self.get("Service", service)
        return found and found["spec"]["selector"]

    def references(self):
        """Each pair of an object that is still in use and an object that it names."""
        return {
            (user, named)
            for user, obj in self.objects.items()
            if not _has_ended(obj)
            for named in _named_by(obj)
        }


def is_ready(pod):
    return all(
        state["ready"] for state in pod["status"].get("containerStatuses", [{"ready": False}])
    )


def _is_for_a_canary(obj):
    return _CANARY_OF in obj["metadata"].get("labels", {})


def _partition(obj):
    return (obj["spec"].get("updateStrategy", {}).get("rollingUpdate") or {}).get("partition")


def _config_volumes(spec):
    return [volume for volume in spec.get("volumes", ()) if "configMap" in volume]


def _has_ended(obj):
    status = obj.get("status") or {}
    conditions = {item["type"] for item in status.get("conditions", ()) if item["status"] == "True"}
    return status.get("phase") in ("Succeeded", "Failed") or bool(
        conditions & {"Complete", "Failed"}
    )


def _pod_spec(obj):
    spec = obj["spec"]["jobTemplate"]["spec"] if obj["kind"] == "CronJob" else obj["spec"]
    return spec["template"]["spec"] if "template" in spec else spec


def _named_by(obj):
    kind = obj["kind"]
    if kind in ("Deployment", "StatefulSet", "Job", "CronJob", "Pod"):
        for variable in _pod_spec(obj)["containers"][0].get("env", ()):
            for source, reference in variable.get("valueFrom", {}).items():
                yield "Secret" if source == "secretKeyRef" else "ConfigMap", reference["name"]
        yield from (("ConfigMap", v["configMap"]["name"]) for v in _config_volumes(_pod_spec(obj)))
    elif kind == "Ingress":
        yield "Secret", obj["spec"]["tls"][0]["secretName"]
        yield "Service", obj["spec"]["defaultBackend"]["service"]["name"]
    elif kind == "ServiceAccount":
        yield from (("Secret", item["name"]) for item in obj.get("imagePullSecrets", ()))
