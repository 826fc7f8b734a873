"""One Helm release in the test's namespace, on which Helm and rollsure can each take a turn."""

import base64
import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.lab import tools
from tests.lab.kubectl import flatten

SHOP = Path(__file__).parents[1] / "charts" / "shop"
VERSIONS = ("3.19", "4.2")
each_helm = pytest.mark.parametrize("version", VERSIONS)


def hook(events, policy=None, **more):
    policies = {"helm.sh/hook-delete-policy": policy} if policy else {}
    return {"helm.sh/hook": events, **policies, **more}


class HelmRelease:
    def __init__(self, rollsure, kubectl, version="4.2", name="shop"):
        self.command, self.kubectl, self.name = rollsure, kubectl, name
        self.program, self.namespace = tools.install_helm(version), kubectl.namespace
        self.group = f"{self.namespace}.example.com"
        self.chart = rollsure.folder / f"chart-{self.namespace}"

    def with_shop(self, *, crds=True):
        """Uses tests/charts/shop. Its CRDs get a group of their own, as they are cluster-wide."""
        shutil.copytree(SHOP, self.chart, ignore=None if crds else shutil.ignore_patterns("crds"))
        for path in self.chart.rglob("*.yaml"):
            path.write_text(path.read_text().replace("GROUP", self.group))
        return self

    def with_objects(self, *objects):
        """Uses a chart of just these objects."""
        (self.chart / "templates").mkdir(parents=True, exist_ok=True)
        (self.chart / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
        documents = (f"---\n{json.dumps(obj, indent=2)}\n" for obj in flatten(objects))
        (self.chart / "templates/all.yaml").write_text("".join(documents))
        return self

    def _words(self, verb, flags):
        chart = [self.chart] if verb in ("install", "upgrade") else []
        return [*verb.split(), self.name, *chart, *flags, "-n", self.namespace]

    def helm(self, verb, *flags, fails=False):
        words = map(str, [self.program, *self._words(verb, flags)])
        environment = self.kubectl.lab.environment() | {"HELM_QPS": "500"}
        done = subprocess.run(list(words), env=environment, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stderr
        return done.stdout + (done.stderr if fails else "")

    def start(self, verb, *flags, env=None, **options):
        quick = ("--soak", "0s") if verb in ("install", "upgrade") else ()
        words = self._words(verb, [*quick, *flags, "-o", "json"])
        environment = {"HELM_BIN": str(self.program), **(env or {})}
        return self.command.start("helm", *words, env=environment, **options)

    def rollsure(self, verb, *flags, exits=0, **options):
        run = self.start(verb, *flags, **options).wait()
        assert run.returncode == exits, run
        return run

    def secrets(self):
        found = self.kubectl.items("secrets", f"owner=helm,name={self.name}")
        return sorted(found, key=lambda secret: int(secret["metadata"]["labels"]["version"]))

    def records(self):
        packed = (base64.b64decode(secret["data"]["release"]) for secret in self.secrets())
        return [json.loads(gzip.decompress(base64.b64decode(data))) for data in packed]

    def statuses(self):
        return [secret["metadata"]["labels"]["status"] for secret in self.secrets()]

    def history(self):
        """What Helm itself reads from the records."""
        rows = json.loads(self.helm("history", "-o", "json"))
        return [(row["revision"], row["status"], row["description"]) for row in rows]

    def template(self):
        return self.kubectl.get("deploy/app")["spec"]["template"]

    def tag(self):
        return int(self.template()["spec"]["containers"][0]["image"].rpartition(":")[2])

    def data(self, target):
        return (self.kubectl.get(target) or {}).get("data")

    def names(self, kind, selector=""):
        found = {obj["metadata"]["name"] for obj in self.kubectl.items(kind, selector)}
        return found - {"kube-root-ca.crt"}
