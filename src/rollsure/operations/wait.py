"""`rollsure wait`: runs the gate on objects that another tool applied. It writes nothing."""

from collections.abc import Mapping, Sequence

from rollsure.changes import hooks
from rollsure.cluster.protocol import Cluster
from rollsure.core import objects, words, workloads
from rollsure.core.causes import Cause
from rollsure.core.errors import InputError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis.services import Backends
from rollsure.diagnosis.target import Role, Target
from rollsure.operations import concurrency, events, reading, resolve, select, timeouts
from rollsure.operations.context import Context
from rollsure.operations.gate.gate import Gate, settings_of
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.options import ProbeSettings
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.report import Report
from rollsure.operations.results import (
    Applied,
    FailedError,
    GateResult,
    ObjectReport,
    RunResult,
    attempt,
)
from rollsure.operations.select import Selection
from rollsure.operations.traffic.probe import Prober
from rollsure.readiness import directives
from rollsure.readiness.assess import is_awaited
from rollsure.readiness.status import State

# The tool that applies the objects may be a moment behind.
_APPEARS_WITHIN = 15.0


async def wait(
    cluster: Cluster,
    what: Sequence[Manifest] | Selection,
    *,
    required_namespace: str | None = None,
    probe: ProbeSettings | None = None,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
) -> Report:
    context = Context(cluster, policy, emit)
    if isinstance(what, Selection):
        return await context.conclude(_wait_for_selection(context, what, probe))
    return await context.conclude(_wait_for_manifests(context, what, required_namespace, probe))


async def _wait_for_selection(
    context: Context, chosen: Selection, probe: ProbeSettings | None
) -> RunResult:
    found = await select.select(context, chosen)
    if not found:
        where = (
            "any namespace" if chosen.all_namespaces else f"namespace {context.cluster.namespace}"
        )
        what = f"matches {chosen.selector}" if chosen.selector else "of that kind is"
        raise InputError(f"nothing {what} in {where}", fix="Check the selector, -n and --context.")
    return await _await_objects(context, found, {}, probe)


async def _wait_for_manifests(
    context: Context,
    manifests: Sequence[Manifest],
    namespace: str | None,
    probe: ProbeSettings | None,
) -> RunResult:
    resolved = await resolve.resolve(context, manifests, required_namespace=namespace)
    by_ref = {
        Ref.of(item.object): item
        for item in resolved.manifests
        if not any("test" in event for event in hooks.events(item.object))
    }
    expected = [ref for ref, item in by_ref.items() if not _may_be_gone(item.object)]
    cluster, served, live = context.cluster, set(resolved.served_refs), dict[Ref, Object]()

    async def have_appeared() -> bool:
        unseen = [ref for ref in by_ref if ref in served and ref not in live]
        live.update(await reading.read(context, unseen))
        return all(ref in live for ref in expected)

    ends = cluster.now() + min(_APPEARS_WITHIN, context.policy.timeout or _APPEARS_WITHIN)
    if not await concurrency.wait_until(cluster, have_appeared, ends, interval=0.5):
        missing = [ref for ref in expected if ref not in live]
        raise _not_applied(by_ref[missing[0]], f"{words.listing(missing)} not found")
    found = [live[ref] for ref in by_ref if ref in live]
    result = await _await_objects(context, found, by_ref, probe)
    if result.error:
        return result
    # The objects are healthy, but they may not be the version that was asked about.
    for ref in live:
        if other := _other_image(by_ref[ref].object, live[ref]):
            judged = Applied(gate=GateResult(probe=result.applied.gate.probe))
            result = RunResult(objects=result.latest_objects, applied=judged)
            return result.ended_by(_not_applied(by_ref[ref], other))
    return result


async def _await_objects(
    context: Context,
    found: Sequence[Object],
    manifests: Mapping[Ref, Manifest],
    probe: ProbeSettings | None,
) -> RunResult:
    began, states, targets = context.cluster.now(), [], []
    for obj in found:
        ref = Ref.of(obj)
        target = await _target(context, obj, manifests.get(ref), began)
        is_skipped = target.directives.skip_await
        if is_awaited(obj, target.directives):
            states.append(ObjectReport(ref, State.PROGRESSING))
            targets.append(target)
            continue
        states.append(ObjectReport(ref, State.READY, "not awaited" if is_skipped else ""))
        if workloads.template(obj) and is_skipped:
            context.warn(f'{ref} is not awaited: mark it rollsure/skip-await: "false" to gate it')

    async with Tracker(context) as tracker:
        gate = Gate(
            context,
            tracker,
            settings_of(context.policy, Backends(found)),
            release={Ref.of(obj): obj for obj in found},
            monitor=Prober(context, tracker, probe, found, is_read_only=True) if probe else None,
        )
        error = await attempt(tracker.follow(target.applied for target in targets))
        for target in targets:
            gate.add(target)
        verdict = gate.result(error) if error else await gate.run()
    return RunResult(objects=tuple(states), applied=Applied(gate=verdict)).ended_by(verdict.error)


async def _target(context: Context, obj: Object, manifest: Manifest | None, began: float) -> Target:
    annotated = directives.read(manifest.object) if manifest else directives.NONE
    if annotated == directives.NONE:
        annotated = directives.read(obj)
    served = await context.cluster.resources(obj["apiVersion"])
    return Target(
        applied=obj,
        role=Role.UNCHANGED,
        began=began,
        directives=annotated,
        deadline=timeouts.deadline(
            annotated, context.policy, is_new=False, written=began, began=began
        ),
        has_status=any(item.kind == obj["kind"] and item.has_status for item in served),
        file=manifest.file if manifest else "",
        line=manifest.line if manifest else 0,
    )


def _may_be_gone(obj: Object) -> bool:
    return hooks.is_hook(obj) or dig(obj, "spec", "ttlSecondsAfterFinished") is not None


def _other_image(wanted: Object, live: Object) -> str:
    if hooks.is_hook(wanted):
        return ""
    running = {
        c.get("name"): c.get("image") for c in workloads.containers(workloads.pod_spec(live))
    }
    for container in workloads.containers(workloads.pod_spec(wanted)):
        image, found = container.get("image") or "", running.get(container.get("name")) or ""
        # Admission may move an image to a mirror, or pin it to a digest.
        without_digest = _without_path(found).partition("@")[0]
        is_same = _without_path(image) in (_without_path(found), without_digest)
        is_pinned = "@" in found and "@" not in image and ":" not in without_digest
        if image and not (is_same or is_pinned):
            return f"{objects.name(live)} runs {found or 'no such container'}, not {image}"
    return ""


def _without_path(image: str) -> str:
    return image.rpartition("/")[2]


def _not_applied(manifest: Manifest, detail: str) -> FailedError:
    ref = Ref.of(manifest.object)
    cause = Cause(
        "NotApplied",
        str(ref),
        f"the cluster does not hold these manifests: {detail}",
        fix="Check that the step which applies them ran first, in this namespace and context.",
        file=manifest.file,
        line=manifest.line,
    )
    return FailedError.of_object(cause, ref, "not applied")
