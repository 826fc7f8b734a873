"""Plans, with an embedded cluster standing in for the live one."""

from rollsure.api import plan as planning
from rollsure.api.assumptions import Assumptions
from rollsure.core.errors import ForbiddenError
from rollsure.core.manifest import Manifest
from rollsure.embedded import clock
from rollsure.embedded.cluster import EmbeddedCluster
from rollsure.operations.options import DeployOptions

ONE_PER_NODE = {
    "affinity": {
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {
                    "labelSelector": {"matchLabels": {"app": "app"}},
                    "topologyKey": "kubernetes.io/hostname",
                }
            ]
        }
    }
}
READS_CONFIG = {"envFrom": [{"configMapRef": {"name": "settings"}}]}


def manifests(objects):
    return [Manifest(one, "app.yaml", line) for line, one in enumerate(objects, 1)]


def rolling(replicas, surge, unavailable):
    limits = {"maxSurge": surge, "maxUnavailable": unavailable}
    return {"replicas": replicas, "strategy": {"rollingUpdate": limits}}


def offline(old, new, *, assume=(), nodes=(), options=None, policy=None):
    options, given = options or DeployOptions(), Assumptions(assume, nodes)
    return planning.plan_offline(manifests(new), manifests(old), None, options, given, policy)


def running(*versions, nodes=("1",), assume=()):
    """A cluster on which each list of objects was applied in turn."""
    pretence = Assumptions(assume, nodes)
    cluster = EmbeddedCluster(nodes=pretence.nodes, assumptions=pretence.assumptions)

    async def work():
        for version in versions:
            for one in version:
                await cluster.apply(one)
            await cluster.settle()

    clock.run(work())
    return cluster


def live(cluster, new, *, assume=(), **options):
    found = clock.run(planning.read_live(cluster, manifests(new), options=DeployOptions(**options)))
    return planning.simulate_plan(found, Assumptions(assume))


def forbid(cluster, *kinds, writes=False):
    """As RBAC would refuse to read those kinds."""

    def guarded(call, is_refused):
        async def guard(target, **options):
            if is_refused(target):
                raise ForbiddenError("forbidden")
            return await call(target, **options)

        return guard

    cluster.get = guarded(cluster.get, lambda ref: ref.kind in kinds)
    cluster.list = guarded(cluster.list, lambda query: query.kind in kinds)
    cluster.apply = guarded(cluster.apply, lambda body: writes)
    return cluster


def lines(plan):
    return {str(edit.ref): list(edit.lines) for edit in plan.edits if edit.action != "unchanged"}
