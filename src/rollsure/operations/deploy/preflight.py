"""Finds out whether a deploy could start: it checks, plans and dry-runs, and writes nothing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rollsure.changes.helm.hooks import Hooks
from rollsure.core.errors import RollsureError
from rollsure.core.manifest import Manifest
from rollsure.operations import refusals
from rollsure.operations.context import Context
from rollsure.operations.deploy import namespace
from rollsure.operations.deploy.planner import Blocked
from rollsure.operations.deploy.prepare import plan_only
from rollsure.operations.deploy.run import OnPlan, find_release, resolve_and_check
from rollsure.operations.options import DeployOptions
from rollsure.operations.release import lock
from rollsure.operations.release.session import Session, run_unlocked
from rollsure.operations.resolve import Resolved
from rollsure.operations.results import RunResult, attempt


async def preflight(
    context: Context, manifests: Sequence[Manifest], options: DeployOptions, on_plan: OnPlan
) -> RunResult:
    """`on_plan` is called unless the result has an error."""
    resolved, checked = await resolve_and_check(context, manifests, options)
    if checked.error:
        return checked
    release, _ = await find_release(context, resolved, options)
    await lock.wait_until_free(context, release)
    work = partial(dry_run, resolved=resolved, options=options, checked=checked, on_plan=on_plan)
    return await run_unlocked(context, release, work, needs_records=False)


async def dry_run(
    session: Session,
    resolved: Resolved,
    options: DeployOptions,
    checked: RunResult,
    on_plan: OnPlan,
    hooks: Hooks | None = None,
) -> RunResult:
    context, release = session.context, session.release
    is_named = namespace.ref(release) in resolved.served_refs
    if not is_named and await namespace.is_missing(context, release):
        if not options.create_namespace:
            raise refusals.missing_namespace(release.namespace)
        resolved = namespace.added_to(resolved, release)
    plan = await attempt(plan_only(session, resolved, options, hooks))
    if isinstance(plan, Blocked | RollsureError):
        return checked.ended_by(plan.error if isinstance(plan, Blocked) else plan)
    on_plan(session, plan)
    return replace(checked, objects=tuple(o for o in checked.objects if o.ref in plan.objects))
