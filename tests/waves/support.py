"""Three clusters in memory, and the steps that the tests of waves take on them."""

import asyncio
import functools
import inspect
import json

from rollsure import WaveTarget, events
from rollsure.core.errors import UnreachableError
from rollsure.embedded import clock
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import EmbeddedCluster
from tests import harness
from tests.builders import config_map, workload
from tests.contexts import Contexts
from tests.output import schema

WAVES = ["staging", "eu", "us"]
READY, SKIPPED = ("ready", "none"), ("skipped", "none")
RESTORED, UNDONE = ("failed", "done"), ("ready", "done")


def app(tag, **container):
    """Its pods need the ConfigMap `outside`, so a test can break them from outside the release."""
    reads = [{"configMapRef": {"name": "outside"}}]
    return [workload(tag=tag, envFrom=reads, **container), config_map(version=str(tag))]


class Fleet(Contexts):
    """On us, the tag 4 is missing too."""

    def __init__(self, *names):
        super().__init__(*(names or WAVES))
        self.heard = harness.Heard()
        if "us" in self:
            missing = [Assumption.parse(f"registry.test/app:{tag}=missing") for tag in (4, 9)]
            self["us"].cluster = EmbeddedCluster(namespace="shop", assumptions=missing)

    async def begin(self):
        for one in self.values():
            await one.cluster.apply(config_map("outside"))

    async def deploy(self, objects, *, exits=0, waves=WAVES, **arguments):
        return await self._checked(harness.deploy, objects, exits, waves=waves, **arguments)

    async def deploy_own(self, folder, *, exits=0, **tags):
        """Each target is a wave, with manifests of its own."""
        for name, tag in tags.items():
            (folder / name).write_text("\n---\n".join(map(json.dumps, app(tag))))
        waves = [WaveTarget(name, files=folder / name) for name in tags]
        return await self.deploy(None, waves=waves, exits=exits)

    async def rollback(self, *, exits=0, waves=WAVES, **arguments):
        return await self._checked(harness.rollback, "app", exits, waves=waves, **arguments)

    async def _checked(self, operation, subject, exits, **arguments):
        self.heard.clear()
        report = await self.run(operation, subject, on_event=self.heard, **arguments)
        assert report.exit_code == exits, (report.cause, report.rollback_cause)
        schema.validate(report.to_json())
        return report

    def writes(self):
        """When the latest run wrote to each target, in order, as (time, name, action)."""
        relayed = (one for one in self.heard if isinstance(one, events.TargetEvent))
        return [
            (one.at, one.target, one.event.action)
            for one in relayed
            if isinstance(one.event, events.Written) and one.event.action != "unchanged"
        ]

    async def until_stage(self, name, stage):
        def has_come(event):
            is_change = isinstance(event, events.TargetChanged)
            return is_change and (event.target.name, event.stage) == (name, stage)

        self.heard.clear()
        while not any(map(has_come, self.heard)):
            await self[name].cluster.sleep(0.5)

    async def interrupt_at(self, name, deploy):
        run = asyncio.ensure_future(deploy)
        await self.until_stage(name, "running")
        run.cancel()
        await asyncio.wait([run])

    async def break_pods(self, name):
        one = self[name]
        await one.remove("ConfigMap/outside")
        for pod in one.cluster.objects(("", "Pod")):
            await one.remove(f"Pod/{pod['metadata']['name']}")

    def cut_off(self, *names):
        async def refuse(*_, **__):
            raise UnreachableError("cannot reach it")

        def wrap(connection):
            if connection.context in names:
                connection.resources = refuse
            return connection

        self.wrap = wrap

    def stored(self):
        return {name: one.cluster.objects() for name, one in self.items()}


def verdicts(report):
    return {target.name: (target.verdict, target.rollback) for target in report.targets}


def with_fleet(test):
    """Runs an async test in virtual time, with a Fleet as its first argument."""

    @functools.wraps(test)
    def run(**arguments):
        async def main():
            fleet = Fleet()
            await fleet.begin()
            await test(fleet, **arguments)

        clock.run(main(), horizon=36000)

    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    del run.__wrapped__
    return run
