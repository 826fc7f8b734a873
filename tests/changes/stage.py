"""The operations on the embedded cluster. Tag 9 is missing, 8 crashes, 7 is slow, 6 never ready."""

import asyncio
import functools
import inspect

from rollsure.core.objects import Ref
from rollsure.embedded import clock
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import EmbeddedCluster
from rollsure.manifests.convert import from_objects
from rollsure.operations import events
from rollsure.operations.delete import delete
from rollsure.operations.deploy.run import deploy
from rollsure.operations.options import DeployOptions
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.rollback.command import rollback

_IMAGES = {9: "missing", 8: "crashes", 7: "starts-in:60s", 6: "never-ready"}
_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1"}
_OPTIONS = DeployOptions.__dataclass_fields__


class Stage:
    def __init__(self):
        assumed = [Assumption.parse(f"registry.test/app:{n}={how}") for n, how in _IMAGES.items()]
        self.cluster = EmbeddedCluster(namespace="shop", assumptions=assumed)
        self.written = []
        """What the latest operation did, as "created Deployment/app"."""

    async def deploy(self, *objects, exits=0, **settings):
        options = {key: settings.pop(key) for key in list(settings) if key in _OPTIONS}
        policy = RolloutPolicy(soak=0, **settings)
        given = from_objects(objects)
        return await self._run(
            deploy, given, exits, options=DeployOptions(**options), policy=policy
        )

    def start(self, *objects, **settings):
        return asyncio.ensure_future(self.deploy(*objects, **settings))

    async def rollback(self, release="app", exits=0, **arguments):
        return await self._run(rollback, release, exits, **arguments)

    async def delete(self, *objects, exits=0, **arguments):
        return await self._run(delete, from_objects(objects), exits, **arguments)

    async def _run(self, operation, subject, exits, **arguments):
        self.written = []
        report = await operation(self.cluster, subject, emit=self._note, **arguments)
        assert report.exit_code == exits, (report.cause, report.rollback_cause, self.written)
        return report

    def _note(self, event):
        if isinstance(event, events.Written) and event.action != "unchanged":
            self.written.append(f"{event.action} {event.ref}")

    def ref(self, target, namespace="shop"):
        kind, name = target.split("/")
        return Ref.to(_VERSIONS.get(kind, "v1"), kind, namespace, name)

    async def get(self, target, namespace="shop"):
        return await self.cluster.get(self.ref(target, namespace))

    async def patch(self, target, patch):
        await self.cluster.patch(self.ref(target), patch)

    async def remove(self, target):
        await self.cluster.delete(self.ref(target), uid=await self.uid(target))

    async def uid(self, target):
        return (await self.get(target))["metadata"]["uid"]

    async def tag(self, target="Deployment/app"):
        spec = (await self.get(target))["spec"]
        return int(spec.get("template", {"spec": spec})["spec"]["containers"][0]["image"][-1])

    def pods(self):
        found = [pod["metadata"] for pod in self.cluster.objects(("", "Pod"))]
        return {item["uid"] for item in found if "deletionTimestamp" not in item}


def staged(test):
    """Runs an async test in virtual time, with a fresh Stage as its first argument."""

    @functools.wraps(test)
    def run(**arguments):
        async def main():
            await test(Stage(), **arguments)

        clock.run(main(), horizon=7200)

    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    del run.__wrapped__
    return run


def names(items):
    return {str(getattr(item, "ref", item)) for item in items}


def warned(report, text):
    return any(text in warning for warning in report.warnings)
