"""Namespaces of two labs as the contexts of one kubeconfig, and runs in waves across them."""

import json
from pathlib import Path

import yaml

from tests.cluster.survival import JSON
from tests.lab.kubectl import Kubectl

# A target's verdict, cause and rollback.
READY = ("ready", None, "none")
SKIPPED = ("skipped", None, "none")
UNDONE = ("ready", None, "done")
NO_IMAGE = ("failed", "ImageNotFound", "done")


def results(run, *, exits=0):
    """Each target's verdict, cause and rollback, once the run has ended with that code."""
    assert run.wait().returncode == exits, run
    assert "Traceback" not in run.stderr
    return {
        one["name"]: (one["verdict"], one["cause"] and one["cause"]["code"], one["rollback"])
        for one in run.report["targets"]
    }


def entry(run, name):
    """What the report says of one target."""
    return next(one for one in run.report["targets"] if one["name"] == name)


class Target(Kubectl):
    """kubectl in one target's cluster and namespace."""

    def __init__(self, name, lab, namespace):
        super().__init__(lab, namespace)
        self.name = name

    def tag(self):
        """That of Deployment/app, or None if there is none."""
        found = self.get("deploy/app")
        return found and int(found["spec"]["template"]["spec"]["containers"][0]["image"][-1])

    def pods(self):
        """The UIDs of those that are not shutting down."""
        found = (pod["metadata"] for pod in self.items("pods"))
        return {pod["uid"] for pod in found if "deletionTimestamp" not in pod}

    def versions(self):
        """Any write of an object, a record or a lock changes this. A new status does not."""
        return {
            f"{kind}/{one['name']}": (one["uid"], one.get("generation") or one["resourceVersion"])
            for kind in ("deployments", "configmaps", "secrets", "leases")
            for one in (obj["metadata"] for obj in self.items(kind))
            if one["name"] != "kube-root-ca.crt"
        }


class Fleet:
    def __init__(self, rollsure, kubeconfig):
        self.command, self.kubeconfig = rollsure, kubeconfig
        self.targets = []
        self._contexts, self._tables = {}, {}

    def add(self, name, lab, namespace):
        self.targets.append(target := Target(name, lab, namespace))
        self.connect(target, lab.kubeconfig)
        return target

    def connect(self, target, kubeconfig):
        """From now on, the target's context has the server and the user of that kubeconfig."""
        given = yaml.safe_load(Path(kubeconfig).read_text())
        self._contexts[target.name] = {
            "context": {"cluster": target.name, "user": target.name, "namespace": target.namespace},
            "cluster": given["clusters"][0]["cluster"],
            "user": given["users"][0]["user"],
        }
        config = {
            f"{part}s": [{"name": name, part: one[part]} for name, one in self._contexts.items()]
            for part in ("context", "cluster", "user")
        }
        self.kubeconfig.write_text(json.dumps(config))

    def table(self, name, **keys):
        """Sets that target's table in rollsure.toml. With no keys, it removes the table."""
        self._tables[name] = keys
        text = "".join(
            f"targets.{name}.{key} = {json.dumps(str(value))}\n"
            for name, keys in self._tables.items()
            for key, value in keys.items()
        )
        (self.command.folder / "rollsure.toml").write_text(text)

    def give(self, target, *objects):
        """The target gets these in place of the command's manifests."""
        self.table(target.name, files=self.command.write(*objects).name)

    def start(self, *args, waves, **options):
        """`waves` has a word for each wave."""
        flags = [f"--wave={wave}" for wave in waves.split()]
        options = {"kubeconfig": self.kubeconfig, "scoped": False, **options}
        return self.command.start(*args, *flags, **options)

    def deploy(self, *objects, waves, flags=()):
        """Starts a deploy of the release shop."""
        words = ("deploy", "-f", self.command.write(*objects), "--release", "shop", "--soak", "0s")
        return self.start(*words, *JSON, *flags, waves=waves)

    def install(self, *objects):
        """Deploys to every target at once, and waits for that."""
        assert set(results(self.deploy(*objects, waves="*")).values()) == {READY}

    def tags(self):
        return {target.name: target.tag() for target in self.targets}

    def versions(self):
        return {target.name: target.versions() for target in self.targets}

    def locked(self):
        return {target.name for target in self.targets if target.items("leases")}
