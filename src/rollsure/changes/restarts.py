"""Pods that would go on running with configuration that has since changed."""

import hashlib
import hmac
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from rollsure.changes import content, hooks, object_plan, record
from rollsure.changes.object_plan import Action, ObjectPlan
from rollsure.cluster.snapshot import Snapshot
from rollsure.core import kinds, objects, pods, references, workloads
from rollsure.core.objects import Object, Ref, dig
from rollsure.readiness import revisions, rollouts

Mode = Literal["auto", "always", "never"]


class ConfigEdit(NamedTuple):
    keys: frozenset[str]
    is_new: bool


class ConfigReader(NamedTuple):
    workload: Ref
    config: Ref
    at_start: bool


ConfigDigests = dict[ConfigReader, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class EarlierRuns:
    """What the release's records say about the runs since its last good deploy."""

    digest: str
    """The digest of this deploy's manifests, by which those runs are compared with it."""
    digest_key: str = ""
    before: Sequence[Mapping[Ref, Object | None]] = ()
    """For each of them, the objects that it or a later one wrote, as they were before."""
    resumed_since: float | None = None
    """When these same manifests began to be deployed, if this run continues that."""


def changed_keys(changes: Iterable[tuple[Object | None, Object]]) -> dict[Ref, ConfigEdit]:
    """The keys that differ in each ConfigMap and Secret, given before and after."""
    found = {}
    for before, after in changes:
        if objects.group_kind(after) in kinds.CONFIG:
            old, new = content.data(before), content.data(after)
            if keys := frozenset(key for key in {*old, *new} if old.get(key) != new.get(key)):
                found[Ref.of(after)] = ConfigEdit(keys, is_new=before is None)
    return found


def reader_of(obj: Object, edited: Mapping[Ref, ConfigEdit]) -> ConfigReader | None:
    """How the workload or pod reads what was edited, if it does."""
    namespace = objects.namespace(obj)
    read = [
        item
        for item in references.of(workloads.pod_spec(obj))
        if (edit := edited.get(item.ref(namespace)))
        and item.via != "imagePullSecrets"
        and (not item.key or item.key in edit.keys)
        # No pod started without what it requires.
        and (item.optional or not edit.is_new)
    ]
    first = max(read, key=lambda item: item.is_read_once, default=None)
    return first and ConfigReader(Ref.of(obj), first.ref(namespace), first.is_read_once)


def should_restart(found: ConfigReader, mode: Mode) -> bool:
    if mode == "always":
        return found.workload.group_kind in kinds.ROLLING
    return mode == "auto" and found.at_start and found.workload.group_kind == kinds.DEPLOYMENT


def warning(found: ConfigReader) -> str:
    if found.at_start:
        return (
            f"{found.workload} reads {found.config} when it starts, and was not restarted: "
            "its pods keep the old values, and the new ones are untested"
        )
    return (
        f"{found.workload} mounts {found.config}, and was not restarted: its files change "
        "within about a minute, and what it then does is not gated"
    )


def replaceable_pods(before: Object, snapshot: Snapshot) -> list[Object]:
    """If the rollout was stuck already, the old configuration may start no pod at all."""
    found, had = revisions.pods(before, snapshot), rollouts.counts(before)
    was_stuck = had.old > 0 and had.available <= had.old
    return [pod for pod in found if not (was_stuck and pods.is_ready(pod))]


def started_with(
    candidates: Iterable[Object], edited: Mapping[Ref, ConfigEdit], since: float
) -> set[str]:
    """The UIDs of the pods that have started a container since the edit."""
    return {
        objects.uid(pod)
        for pod in candidates
        if not objects.is_terminating(pod)
        and reader_of(pod, edited)
        and any(max(item.started, item.last_ended) >= int(since) for item in pods.containers(pod))
        and (objects.created(pod) >= int(since) or _restarted_since(pod, since))
    }


def _restarted_since(pod: Object, since: float) -> bool:
    """A start in the very second of the edit counts only if it was a restart or came later."""
    return any(
        item.restarts or max(item.started, item.last_ended) > since for item in pods.containers(pod)
    )


def next_to_evict(bad_pods: Iterable[Object], *, is_available: bool) -> list[Object]:
    """Those that serve nothing go at once; the rest singly, while the workload is whole."""
    left = sorted(bad_pods, key=objects.name)
    unready = [pod for pod in left if not pods.is_ready(pod)]
    return unready or (left[:1] if is_available else [])


def keyed_digest(values: Iterable[object], key: str = "") -> str:
    """A keyed digest begins with a fingerprint of its key."""
    digest = hmac.new(key.encode(), record.digest(values).encode(), "sha256").hexdigest()[:16]
    return f"{hashlib.sha256(key.encode()).hexdigest()[:6]}.{digest}" if key else digest


def digests_differ(first: str, second: str) -> bool:
    """False where that cannot be told, because one is missing or has another key."""
    are_comparable = first.rpartition(".")[0] == second.rpartition(".")[0]
    return bool(first and second) and are_comparable and first != second


def config_digests(workload: Object, configs: Mapping[Ref, Object], key: str) -> ConfigDigests:
    """`configs` are manifests, so that a value which others write restarts nothing."""
    read: defaultdict[ConfigReader, set[tuple[str, str]]] = defaultdict(set)
    for item in references.of(workloads.pod_spec(workload)):
        ref = item.ref(objects.namespace(workload))
        if ref in configs and item.via != "imagePullSecrets":
            values = content.data(configs[ref]).items()
            reader = ConfigReader(Ref.of(workload), ref, item.is_read_once)
            read[reader] |= {pair for pair in values if item.key in ("", pair[0])}
    return {
        reader: keyed_digest(values, key if reader.config.group_kind == kinds.SECRET else "")
        for reader, values in read.items()
    }


def outdated_readers(live: Object, wanted: ConfigDigests) -> list[ConfigReader]:
    """The ways in which the workload reads configuration that is not what its pods started with."""
    text = dig(live, *object_plan.CONFIG_DIGEST, default="")
    written = dict(entry.rpartition("=")[::2] for entry in text.split(","))
    return [
        reader
        for reader, digest in wanted.items()
        if digests_differ(written.get(_annotation_key(reader), ""), digest)
    ]


def _annotation_text(wanted: ConfigDigests) -> str | None:
    return (
        ",".join(sorted(f"{_annotation_key(reader)}={wanted[reader]}" for reader in wanted)) or None
    )


def _annotation_key(reader: ConfigReader) -> str:
    return str(reader.config) if reader.at_start else f"{reader.config}:volume"


def config_edits(found: Sequence[ObjectPlan]) -> dict[Ref, ConfigEdit]:
    """What these steps change in ConfigMaps and Secrets."""
    return changed_keys((s.live, s.result) for s in found if s.action is not Action.NONE)


def with_restarts(
    found: Sequence[ObjectPlan], earlier: EarlierRuns, mode: Mode, now: float
) -> tuple[list[ObjectPlan], list[ConfigReader]]:
    """The steps with their restarts and digests, and each workload that reads a changed value.

    A digest is written only when the pods are replaced anyway, since writing it replaces them.
    """
    configs = {s.ref: s.manifest.object for s in found if s.ref.group_kind in kinds.CONFIG}
    own = config_edits(found)
    # These count for a pod template with no digest, and for a file that was put back and forth.
    owed = [
        (before, edits)
        for before in earlier.before
        if (edits := changed_keys((before[s.ref], s.result) for s in found if s.ref in before))
    ]
    result, readers = [], []
    for planned in found:
        is_rolling = planned.ref.group_kind in kinds.ROLLING
        wanted = config_digests(planned.body, configs, earlier.digest_key) if is_rolling else {}
        if planned.live and runs_pods(planned.live) and not planned.rolls:
            reader = reader_of(planned.result, own) if own else None
            due = [reader, *outdated_readers(planned.live, wanted)]
            due += [
                reader_of(planned.result, edits)
                for before, edits in owed
                if not _has_rolled_since(planned.live, before)
            ]
            cause = next((r for r in due if r and should_restart(r, mode)), None)
            if cause and not planned.is_shared:
                planned = planned.with_value(
                    object_plan.RESTARTED_AT, objects.format_time(now, micro=True)
                )
                planned, reader = replace(planned, action=Action.UPDATE, restarts=True), cause
            if reader:
                readers.append(reader)
        if (
            planned.rolls
            and _may_meet_old_pods(planned, earlier)
            and reader_of(planned.result, own)
        ):
            planned = planned.with_value(
                object_plan.RESTARTED_AT, objects.format_time(now, micro=True)
            )
        if planned.rolls and (wanted or dig(planned.body, *object_plan.CONFIG_DIGEST)):
            planned = planned.with_value(object_plan.CONFIG_DIGEST, _annotation_text(wanted))
        result.append(planned)
    return result, readers


def _may_meet_old_pods(planned: ObjectPlan, earlier: EarlierRuns) -> bool:
    """Whether pods of this template may be left from an earlier try.

    They may have started while a rollback had put the old configuration back, and prove nothing.
    """
    if planned.live is None or not rollouts.counts(planned.live).old:
        return False
    return any(planned.ref in before for before in earlier.before)


def runs_pods(obj: Object) -> bool:
    is_running_kind = objects.group_kind(obj) in (*kinds.SERVING, kinds.POD)
    return is_running_kind and workloads.replicas(obj) > 0


def _has_rolled_since(live: Object, states: Mapping[Ref, Object | None]) -> bool:
    before = states.get(Ref.of(live), live)
    return before is None or revisions.template(before) != revisions.template(live)


def with_hooks(
    found: Sequence[ObjectPlan], earlier: EarlierRuns, *, is_install: bool
) -> list[ObjectPlan]:
    """Replaces each hook Job or Pod that has not run for this release, and writes its digest."""
    due = {
        planned.ref
        for planned in found
        if hooks.is_hook(planned.body) and object_plan.runs_once(planned.body)
    }
    if not due:
        return list(found)
    digest = keyed_digest([earlier.digest], earlier.digest_key)
    has_news = any(
        planned.action is not Action.NONE and planned.ref not in due for planned in found
    )
    edits = config_edits(found)

    def must_run(live: Object, timing: str) -> bool:
        if digests_differ(dig(live, *object_plan.RELEASE_DIGEST, default=""), digest):
            return True
        if earlier.resumed_since is None or (has_news and timing == "post"):
            return has_news
        if objects.created(live) < int(earlier.resumed_since):
            return True
        # Its pod may have started after a rollback had put the old configuration back.
        return bool(reader_of(live, edits)) or _was_to_be_replaced(live, earlier)

    def completed(planned: ObjectPlan) -> ObjectPlan:
        if planned.live and must_run(
            planned.live, hooks.timing(planned.body, is_install=is_install)
        ):
            planned = planned.with_action(Action.REPLACE)
        is_new_run = planned.action in (Action.CREATE, Action.REPLACE)
        return planned.with_value(object_plan.RELEASE_DIGEST, digest) if is_new_run else planned

    return [completed(planned) if planned.ref in due else planned for planned in found]


def _was_to_be_replaced(hook: Object, earlier: EarlierRuns) -> bool:
    """Whether an earlier try meant to run the hook again, and ended before it did."""
    found = (before.get(Ref.of(hook)) for before in earlier.before)
    return any(obj and objects.uid(obj) == objects.uid(hook) for obj in found)
