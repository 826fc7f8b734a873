"""`status`: follows each rollout with kubectl's lines, and fails early with the gate's cause.

Most runs find a finished rollout, so the gate is imported only for one that is not.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from rollsure.cluster.protocol import Cluster
from rollsure.core.errors import InputError, RollsureError, UnreachableError
from rollsure.core.objects import Ref
from rollsure.operations.rollout import status_lines
from rollsure.operations.rollout.result import VerbResult, ignore
from rollsure.operations.rollout.status_lines import Line
from rollsure.operations.rollout.targets import Targets, find

if TYPE_CHECKING:
    from rollsure.operations.events import Emit
    from rollsure.operations.policy import RolloutPolicy


async def status(
    cluster: Cluster,
    targets: Targets,
    *,
    watch: bool = True,
    revision: int = 0,
    timeout: float | None = None,
    policy: RolloutPolicy | Callable[[], RolloutPolicy] | None = None,
    emit: Emit | None = None,
    on_line: Callable[[Line], None] = ignore,
) -> VerbResult[Line]:
    """Returns the last line for each object. Each object gets the whole `timeout`.

    Only the policy's patience is used. If `policy` is a function, it is called only when needed.
    """
    if revision < 0:
        raise InputError(f"revision must be a positive integer: {revision}")
    found = await find(cluster, targets)
    result, context = VerbResult[Line](cluster.namespace, errors=found.errors), None
    for obj in found.objects:
        try:
            # The object may have changed while an earlier one was awaited.
            current = await cluster.get(Ref.of(obj)) if context else obj
            if current is None:
                raise InputError("object has been deleted")
            on_line(line := status_lines.of(current, revision))
            if not line.is_done:
                from rollsure.operations.context import Context
                from rollsure.operations.rollout.watch import Watcher

                context = context or Context(
                    cluster, policy() if callable(policy) else policy, emit
                )
                line = await Watcher(context, line, on_line, revision, watch).follow(
                    current, timeout
                )
            result.results.append(line)
        except RollsureError as error:
            result.errors.append(error)
            if isinstance(error, UnreachableError):
                break
    return result
