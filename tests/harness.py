"""Runs rollsure's public API on a cluster in memory. Every test of an operation starts here.

`deploy(cluster, objects, prune=True, timeout=30)` and its kin take the arguments of the function of
that name in `rollsure.aio`, and also the fields of `RolloutPolicy`. A test that tells a longer
story takes a `Scenario` instead.

`undo(cluster, "deploy/app")` and the other rollout verbs call the API as the command line does, and
return kubectl's results and errors.
"""

import asyncio
import dataclasses
import functools
import inspect

from rollsure import Report, RolloutPolicy, RollsureError, aio, events
from rollsure.api.rollout import Workloads
from rollsure.core.objects import Ref
from rollsure.embedded import clock
from rollsure.embedded.assumptions import Assumption
from rollsure.embedded.cluster import EmbeddedCluster

_IMAGES = {9: "missing", 8: "crashes", 7: "starts-in:60s", 6: "never-ready"}
_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1"}
# `probe` is an argument too, and only the argument takes a Probe.
_POLICY_FIELDS = {field.name for field in dataclasses.fields(RolloutPolicy)} - {"probe"}


def _on_a_given_cluster(function):
    async def call(cluster, *arguments, policy=None, **keywords):
        settings = {name: keywords.pop(name) for name in _POLICY_FIELDS & keywords.keys()}
        policy = dataclasses.replace(policy or RolloutPolicy(), **settings)
        return await function(*arguments, policy=policy, _cluster=cluster, **keywords)

    return call


def _always_reporting(function):
    """The API raises where a run ends with no verdict. Tests read the report of that run too."""

    async def call(*arguments, **keywords):
        try:
            return await _on_a_given_cluster(function)(*arguments, **keywords)
        except RollsureError as error:
            return error.report or Report.of_error(error)

    return call


deploy = _always_reporting(aio.deploy)
rollback = _always_reporting(aio.rollback)
delete = _always_reporting(aio.delete)
releases = _on_a_given_cluster(aio.releases)
why = _on_a_given_cluster(aio.why)
set_image = _always_reporting(aio.set_image)
set_env = _always_reporting(aio.set_env)
set_resources = _always_reporting(aio.set_resources)
scale = _always_reporting(aio.scale)


def _as_kubectl(verb):
    async def call(cluster, target, **keywords):
        return await verb(Workloads([target]), policy=RolloutPolicy(), _cluster=cluster, **keywords)

    return call


status = _as_kubectl(Workloads.status)
history = _as_kubectl(Workloads.history)
undo = _as_kubectl(Workloads.undo)
pause = _as_kubectl(functools.partial(Workloads.patch, verb="pause"))
resume = _as_kubectl(functools.partial(Workloads.patch, verb="resume"))
restart = _as_kubectl(functools.partial(Workloads.patch, verb="restart"))


async def edit(cluster, workloads, change):
    """For what only the command line can name, such as manifests or all objects of a kind."""
    return await change.apply(workloads, policy=RolloutPolicy(), _cluster=cluster)


async def running(*objects, assume=()):
    """A cluster on which each object was applied in turn, and then ran for a minute.

    The tags of the image `app` behave as in a Scenario. `assume` adds more behaviours.
    """
    assumed = [*(f"app:{tag}={how}" for tag, how in _IMAGES.items()), *assume]
    cluster = EmbeddedCluster(assumptions=list(map(Assumption.parse, assumed)))
    for obj in objects:
        await cluster.apply(obj)
        await cluster.sleep(60)
    return cluster


class Scenario:
    """A cluster on which tag 9 is missing, 8 crashes, 7 is slow and 6 is never ready."""

    def __init__(self):
        assumed = [Assumption.parse(f"registry.test/app:{n}={how}") for n, how in _IMAGES.items()]
        self.cluster = EmbeddedCluster(namespace="shop", assumptions=assumed)
        self.written = []
        """What the latest operation did, as "created Deployment/app"."""

    async def deploy(self, *objects, exits=0, **arguments):
        return await self._run(deploy, objects, exits, soak=0, **arguments)

    def start(self, *objects, **arguments):
        return asyncio.ensure_future(self.deploy(*objects, **arguments))

    async def rollback(self, release="app", exits=0, **arguments):
        return await self._run(rollback, release, exits, **arguments)

    async def delete(self, *objects, exits=0, **arguments):
        return await self._run(delete, objects, exits, **arguments)

    async def _run(self, operation, subject, exits, **arguments):
        self.written = []
        report = await operation(self.cluster, subject, on_event=self._note, **arguments)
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


def with_scenario(test):
    """Runs an async test in virtual time, with a fresh Scenario as its first argument."""

    @functools.wraps(test)
    def run(**arguments):
        async def main():
            await test(Scenario(), **arguments)

        clock.run(main(), horizon=7200)

    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    del run.__wrapped__
    return run


def names(items):
    return {str(getattr(item, "ref", item)) for item in items}


def warned(report, text):
    return any(text in warning for warning in report.warnings)


def before_first_patch(cluster, interfere):
    """Lets someone else act between a verb's read and its write."""
    patch = cluster.patch

    async def late(*args, **options):
        cluster.patch = patch
        await interfere(lambda: patch(*args, **options))
        return await patch(*args, **options)

    cluster.patch = late


class Heard(list):
    """An `on_event` listener that keeps the events."""

    __call__ = list.append

    @property
    def text(self):
        return "\n".join(event.text for event in self if isinstance(event, events.Notice))
