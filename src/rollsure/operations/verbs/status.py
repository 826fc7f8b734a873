"""`status`: kubectl's lines, and the gate's causes."""

from collections.abc import Callable

from rollsure.cluster.errors import ApiError
from rollsure.cluster.protocol import Cluster
from rollsure.core.errors import ForbiddenError, InputError
from rollsure.operations import events
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.report import FailedError
from rollsure.operations.run import Run
from rollsure.operations.verbs import lines
from rollsure.operations.verbs.lines import Line
from rollsure.operations.verbs.results import Outcome, ignore
from rollsure.operations.verbs.targets import Targets, find


async def status(
    cluster: Cluster,
    targets: Targets,
    *,
    watch: bool = True,
    revision: int = 0,
    timeout: float | None = None,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
    on_line: Callable[[Line], None] = ignore,
) -> Outcome[Line]:
    """Each object's last line. `timeout` is for each in turn; the policy gives only patience."""
    if revision < 0:
        raise InputError(f"revision must be a positive integer: {revision}")
    run = Run(cluster, policy, emit)
    found = await find(run, targets)
    run.started = cluster.now()
    outcome = Outcome[Line](errors=found.errors)
    has_waited = False
    for obj in found.objects:
        try:
            if has_waited:
                obj = await cluster.get(lines.of(obj).ref) or obj
            on_line(line := lines.of(obj, revision))
            if not line.is_done:
                # Most runs find a finished rollout, and are spared loading the gate.
                from rollsure.operations.verbs.watching import Watcher

                has_waited = True
                line = await Watcher(run, line, on_line, revision, watch).follow(obj, timeout)
            outcome.results.append(line)
        except (InputError, FailedError, ApiError, ForbiddenError) as error:
            outcome.errors.append(error)
    return outcome
