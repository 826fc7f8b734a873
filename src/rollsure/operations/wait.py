"""The gate alone, for what something else applied. It writes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rollsure.changes import hooks
from rollsure.cluster.protocol import Cluster
from rollsure.core import objects, words, workloads
from rollsure.core.causes import Cause
from rollsure.core.errors import InputError
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Object, Ref, dig
from rollsure.diagnosis.services import Backends
from rollsure.diagnosis.target import GateSettings, Target
from rollsure.operations import events, reading, resolve, select, timeouts
from rollsure.operations.context import Context
from rollsure.operations.gate.gate import Gate
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.options import Probe
from rollsure.operations.policy import RolloutPolicy
from rollsure.operations.report import FailedError, Report
from rollsure.operations.select import Selection
from rollsure.operations.traffic.probe import probing
from rollsure.readiness import directives
from rollsure.readiness.assess import is_awaited
from rollsure.readiness.status import State

# Whatever applies them may be a moment behind.
_APPEARS_WITHIN = 15.0


async def wait(
    cluster: Cluster,
    what: Sequence[Manifest] | Selection,
    *,
    required_namespace: str | None = None,
    probe: Probe | None = None,
    policy: RolloutPolicy | None = None,
    emit: events.Emit | None = None,
) -> Report:
    context = Context(cluster, policy, emit)
    if isinstance(what, Selection):
        return await context.conclude(_wait_for_selection(context, what, probe))
    return await context.conclude(_wait_for_manifests(context, what, required_namespace, probe))


async def _wait_for_selection(context: Context, chosen: Selection, probe: Probe | None) -> None:
    found = await select.select(context, chosen)
    if not found:
        where = (
            "any namespace" if chosen.all_namespaces else f"namespace {context.cluster.namespace}"
        )
        what = f"matches {chosen.selector}" if chosen.selector else "of that kind is"
        raise InputError(f"nothing {what} in {where}", fix="Check the selector, -n and --context.")
    await await_objects(context, found, probe=probe)


async def _wait_for_manifests(
    context: Context, manifests: Sequence[Manifest], namespace: str | None, probe: Probe | None
) -> None:
    resolved = await resolve.resolve(context, manifests, required_namespace=namespace)
    by_ref = {
        Ref.of(item.object): item
        for item in resolved.manifests
        if not any("test" in event for event in hooks.events(item.object))
    }
    expected = [ref for ref, item in by_ref.items() if not _may_be_gone(item.object)]
    clock, served = context.cluster, set(resolved.served_refs)
    ends = clock.now() + min(_APPEARS_WITHIN, context.policy.timeout or _APPEARS_WITHIN)
    live = await reading.read(context, (ref for ref in by_ref if ref in served))
    while missing := [ref for ref in expected if ref not in live]:
        if clock.now() >= ends:
            raise _not_applied(context, by_ref[missing[0]], f"{words.listing(missing)} not found")
        await clock.sleep(0.5)
        live |= await reading.read(context, (ref for ref in missing if ref in served))
    await await_objects(context, [live[ref] for ref in by_ref if ref in live], by_ref, probe=probe)
    for ref in live:
        # Healthy, but is it the version that was asked about?
        if other := _other_image(by_ref[ref].object, live[ref]):
            raise _not_applied(context, by_ref[ref], other)


async def await_objects(
    context: Context,
    found: Sequence[Object],
    manifests: Mapping[Ref, Manifest] | None = None,
    *,
    probe: Probe | None = None,
) -> None:
    policy, began = context.policy, context.cluster.now()
    targets = []
    for obj in found:
        ref, manifest = Ref.of(obj), (manifests or {}).get(Ref.of(obj))
        said = directives.read(manifest.object) if manifest else directives.NONE
        said = directives.read(obj) if said == directives.NONE else said
        if not is_awaited(obj, said):
            context.record(ref, State.READY, "not awaited" * said.skip_await)
            if workloads.template(obj) and said.skip_await:
                context.warn(
                    f'{ref} is not awaited: mark it rollsure/skip-await: "false" to gate it'
                )
            continue
        context.record(ref, State.PROGRESSING)
        deadline = timeouts.deadline(said, policy, is_new=False, written=began, began=began)
        served = await context.cluster.resources(ref.api_version)
        has_status = any(item.kind == ref.kind and item.has_status for item in served)
        target = Target(obj, began, directives=said, deadline=deadline, has_status=has_status)
        targets.append(
            replace(target, file=manifest.file, line=manifest.line) if manifest else target
        )
    terms = GateSettings(policy.soak, policy.patience, policy.strict, policy.kinds, Backends(found))
    async with Tracker(context) as tracker:
        await tracker.follow(target.applied for target in targets)
        gate = Gate(context, tracker, terms, release={Ref.of(obj): obj for obj in found})
        for target in targets:
            gate.add(target)
        async with probing(context, tracker, probe, found, gate) as prober:
            await gate.wait()
            if prober:
                await prober.finish(is_read_only=True)
                await gate.wait()


def _may_be_gone(obj: Object) -> bool:
    return hooks.is_hook(obj) or dig(obj, "spec", "ttlSecondsAfterFinished") is not None


def _other_image(wanted: Object, live: Object) -> str:
    running = {
        c.get("name"): c.get("image") for c in workloads.containers(workloads.pod_spec(live))
    }
    for container in (
        () if hooks.is_hook(wanted) else workloads.containers(workloads.pod_spec(wanted))
    ):
        image, found = container.get("image") or "", running.get(container.get("name")) or ""
        # Admission may move an image to a mirror, or pin it to a digest.
        is_pinned = "@" in found and "@" not in image and ":" not in _last(found).partition("@")[0]
        if (
            image
            and _last(image) not in (_last(found), _last(found).partition("@")[0])
            and not is_pinned
        ):
            return f"{objects.name(live)} runs {found or 'no such container'}, not {image}"
    return ""


def _last(image: str) -> str:
    return image.rpartition("/")[2]


def _not_applied(context: Context, manifest: Manifest, detail: str) -> FailedError:
    ref = Ref.of(manifest.object)
    cause = Cause(
        "NotApplied",
        str(ref),
        f"the cluster does not hold these manifests: {detail}",
        fix="Check that the step which applies them ran first, in this namespace and context.",
        file=manifest.file,
        line=manifest.line,
    )
    context.record(ref, State.FAILED, "not applied")
    context.blame(ref, cause)
    return FailedError(cause, ref)
