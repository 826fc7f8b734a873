"""Which Services had pods behind them before a deploy, so that it is known which it empties."""

from collections.abc import Sequence

from rollsure.changes.steps import Action, Step
from rollsure.cluster.protocol import Query
from rollsure.core import kinds, objects, pods, workloads
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import services
from rollsure.diagnosis.services import Backends
from rollsure.operations import reading
from rollsure.operations.concurrency import each
from rollsure.operations.run import Run


def redirected(found: Sequence[Step]) -> list[Ref]:
    """The Services that are given another selector."""
    return [
        step.ref
        for step in found
        if step.live and services.selector_of(step.live) != services.selector_of(step.result)
    ]


async def at_risk(
    run: Run, found: Sequence[Step], leaving: Sequence[Object], after: Backends
) -> dict[Ref, Object]:
    """The live Services, of the release or not, that are served now and that it may empty."""
    serving = [step for step in found if step.live and step.ref.group_kind in kinds.SERVING]
    running = [step.live for step in serving if step.live and workloads.replicas(step.live)]
    before = Backends([*running, *leaving])
    own = [
        step
        for step in found
        if step.live and services.selector_of(step.live) and services.needs(step.result, after)
    ]

    async def was_served(step: Step) -> bool:
        assert step.live is not None
        behind = before.behind(step.live)
        if not behind and step.action is not Action.NONE:
            listed = await reading.try_list(run, services.pods_query(step.live)) or []
            behind = [pod for pod in listed if not pods.is_finished(pod)]
        return services.is_worse(step.live, behind, step.result, after.behind(step.result))

    answers = await each(own, was_served)
    risked = {
        step.ref: step.live for step, was in zip(own, answers, strict=True) if was and step.live
    }

    staying, members = Backends(running), {step.ref for step in found} | set(map(Ref.of, leaving))
    namespaces = sorted({step.ref.namespace for step in serving if _changes_face(step)})
    for service in await reading.list_all(run, (Query("v1", "Service", n) for n in namespaces)):
        was, behind = staying.behind(service), after.behind(service)
        if Ref.of(service) not in members and services.is_worse(service, was, service, behind):
            risked[Ref.of(service)] = service
    return risked


def _changes_face(step: Step) -> bool:
    """Whether its pods lose a label or a named port by which a Service may know them."""
    assert step.live is not None
    old, new = (objects.labels(workloads.template(obj)).items() for obj in (step.live, step.result))
    return not old <= new or not services.port_names([step.live]) <= services.port_names(
        [step.result]
    )
