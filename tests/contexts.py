"""Several clusters in memory, as the contexts of one kubeconfig, for the tests of waves.

clusters = Contexts("staging", "eu-1", "eu-2")
report = await clusters.run(harness.deploy, [workload()], waves=["staging", "eu-*"])
assert await clusters["eu-1"].tag() == 2
"""

from rollsure.changes import content
from rollsure.core.objects import Ref
from tests.harness import Scenario

_KUBE_SYSTEM = Ref("", "Namespace", "", "kube-system")


class Connection:
    """One target's view of a cluster. Set an attribute on it to make one call misbehave."""

    def __init__(self, cluster, context, namespace, cluster_name):
        self._cluster, self._cluster_name = cluster, cluster_name
        self.context, self.server = context, f"https://{cluster_name}.test"
        self.namespace = namespace or cluster.namespace

    def __getattr__(self, name):
        return getattr(self._cluster, name)

    async def get(self, ref):
        found = await self._cluster.get(ref)
        # Every cluster in memory gives out the same UIDs, and this one tells clusters apart.
        if ref == _KUBE_SYSTEM:
            return content.with_value(found, ("metadata", "uid"), self._cluster_name)
        return found


class Contexts(dict):
    """A Scenario for each context's name. Its namespace is shop."""

    def __init__(self, *names):
        super().__init__((name, Scenario()) for name in names)
        self.current = names[0]
        self.wrap = lambda connection: connection
        """Is given each connection that a call opens, and returns the one to use."""

    @property
    def names(self):
        return self.keys()

    def open(self, context, namespace):
        scenario = self[context]
        first_name = next(name for name, one in self.items() if one is scenario)
        return self.wrap(Connection(scenario.cluster, context, namespace, first_name))

    async def run(self, operation, *arguments, **keywords):
        """`operation` is a function of tests/harness.py, such as `deploy`."""
        return await operation(None, *arguments, _contexts=self, **keywords)

    async def tags(self):
        """The tag that each context's Deployment has, or None where there is none."""
        return {
            name: await one.tag() if await one.get("Deployment/app") else None
            for name, one in self.items()
        }
