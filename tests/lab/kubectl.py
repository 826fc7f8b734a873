"""The tests' own view of the cluster, which shares no code with rollsure."""

import json
import subprocess
from functools import cache
from urllib.parse import urlencode

from tests.lab.waiting import eventually

_COMMON_APIS = ("api/v1", "apis/apps/v1", "apis/batch/v1", "apis/coordination.k8s.io/v1")


def flatten(objects):
    """Objects, and lists of objects, as one list."""
    return [obj for item in objects for obj in ([item] if isinstance(item, dict) else item)]


class Kubectl:
    """kubectl as the administrator, in one namespace."""

    eventually = staticmethod(eventually)

    def __init__(self, lab, namespace):
        self.lab = lab
        self.namespace = namespace

    def __call__(self, *args, stdin=None):
        """Standard output; a failure fails the test."""
        result = self.run(*args, stdin=stdin)
        assert result.returncode == 0, f"kubectl {args}: {result.stderr}"
        return result.stdout

    def run(self, *args, stdin=None):
        """The finished process, whatever its exit code."""
        return subprocess.run(
            [self.lab.kubectl, "--namespace", self.namespace, *map(str, args)],
            input=stdin or "",
            env=self.lab.environment(),
            capture_output=True,
            text=True,
            timeout=180,
        )

    def apply(self, *objects, flags=()):
        """Client-side, unless the flags say otherwise."""
        items = {"apiVersion": "v1", "kind": "List", "items": flatten(objects)}
        # kubectl knows the built-in kinds, and takes half a second to read the server's schema.
        return self("apply", "--openapi-patch=false", *flags, "-f", "-", stdin=json.dumps(items))

    def get(self, target):
        """The object `KIND/NAME`, managed fields included, or None."""
        kind, _, name = target.partition("/")
        # kubectl prints nothing for an empty list, so a list would be None only now and then.
        if not name:
            raise ValueError(f"{target!r} names no object. Use items() to list a kind.")
        if known := self._collection(kind):
            return self.lab.request("GET", f"{known[0]}/{name}")
        text = self("get", target, "--ignore-not-found", "--show-managed-fields", "-o", "json")
        return json.loads(text) if text else None

    def items(self, kind, selector=""):
        """The objects of a kind, those that are terminating included."""
        if known := self._collection(kind):
            path, type_meta = known
            found = self.lab.request("GET", f"{path}?{urlencode({'labelSelector': selector})}")
            return [type_meta | item for item in found["items"]]
        text = self("get", kind, "--selector", selector, "--show-managed-fields", "-o", "json")
        return json.loads(text)["items"]

    def rolled_out(self, target="deploy/app"):
        self("rollout", "status", target, "--timeout", "120s")

    def _collection(self, kind):
        # Tests that each start kubectl to poll would use up the processors.
        if not (found := _resources(self.lab).get(kind.lower())):
            return None
        api, resource = found
        scope = f"/namespaces/{self.namespace}" if resource["namespaced"] else ""
        type_meta = {"apiVersion": api.partition("/")[2], "kind": resource["kind"]}
        return f"/{api}{scope}/{resource['name']}", type_meta


@cache
def _resources(lab):
    return {
        alias: (api, resource)
        for api in _COMMON_APIS
        for resource in lab.request("GET", f"/{api}")["resources"]
        if "/" not in resource["name"]
        for alias in (resource["name"], resource["kind"].lower(), *resource.get("shortNames", ()))
    }
