"""`plan`, `why` and `releases` with --wave: reads every target, whatever the others give."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from rollsure.changes.waves.overlap import Outside
from rollsure.core.objects import Ref
from rollsure.operations.context import Context
from rollsure.operations.report import Report
from rollsure.operations.results import RunResult
from rollsure.operations.waves.run import WaveRunner
from rollsure.operations.waves.target import TargetRun

Read = Callable[[TargetRun], Awaitable[tuple[Report, Any]]]
"""Returns the target's report, and the command's own result."""


async def read_each(
    runner: WaveRunner, read: Read, outside: Mapping[str, Mapping[Ref, Outside]] | None = None
) -> Report:
    """With `outside`, which `read` fills, targets that overlap are refused as by a deploy."""

    async def check(target: TargetRun, context: Context) -> RunResult:
        report, result = await read(target)
        target.end(report, result=result)
        return RunResult(namespace=report.location.namespace)

    async def work() -> None:
        await runner.check(check, outside=outside, may_overlap=outside is None)
        runner.require_any_reached()

    return await runner.conclude(work())
