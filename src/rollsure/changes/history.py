"""Reading a release's past: what to keep of it, and where a rollback goes."""

from collections.abc import Iterable, Mapping, Sequence

from rollsure.changes import content, fields, hooks, kept, record, restore, steps
from rollsure.changes.record import Body, Summary
from rollsure.core import kinds, objects, words
from rollsure.core.errors import InputError
from rollsure.core.objects import Object, Ref, dig

_KEEP = 10


def last_good(past: Sequence[Summary]) -> Summary | None:
    return next((item for item in reversed(past) if item.verdict == "ready"), None)


def numbers_to_keep(past: Sequence[Summary]) -> set[int]:
    """Ten failures in a row must not push out the last state that worked."""
    return {item.number for item in (*past[-_KEEP:], last_good(past)) if item}


def is_install(past: Sequence[Summary], live: Iterable[Object]) -> bool:
    """Whether Helm would call this an install. It stays one until it has succeeded."""
    if past:
        return last_good(past) is None and past[-1].is_install
    # What is kept may be left from an earlier life, but a custom resource may be all that runs.
    return all(
        hooks.is_hook(obj) or (kept.reason(obj) and not kinds.is_custom(objects.group_kind(obj)))
        for obj in live
    )


def editable(body: Body) -> list[Object]:
    """The manifests in which a hand edit changes what runs, and which a rollback would restore."""
    return [
        obj
        for obj in body.manifests
        if Ref.of(obj).group_kind in kinds.ROLLING | kinds.CONFIG
        and not (hooks.is_hook(obj) or kept.reason(obj, deleting=False))
    ]


def edited_by_hand(
    latest: Body, started: float, others: Sequence[Body], live: Mapping[Ref, Object]
) -> list[Ref]:
    """What has been edited or deleted since the latest deploy.

    An edit that leads back to another deploy, as `kubectl rollout undo` does, is a rollback begun.
    """

    def is_edited(ref: Ref) -> bool:
        if ref not in live:
            return True
        bodies, key = (latest, *others), record.template_key(ref)
        if ref.group_kind in kinds.CONFIG:
            now = content.data(live[ref]).items()
            versions = (obj for body in bodies for obj in body.manifests if Ref.of(obj) == ref)
            return not any(content.data(obj).items() <= now for obj in versions)
        if record.template_digest(live[ref]) in (body.templates.get(key) for body in bodies):
            return False
        return key in latest.templates or fields.is_template_edited(live[ref], started)

    return list(filter(is_edited, map(Ref.of, editable(latest))))


def rollback_target(
    past: Sequence[Summary], *, to: int | None, has_drifted: bool
) -> Summary | None:
    """None means the state from before the first of them. `past` is oldest first, and not empty."""
    by_number = {item.number: item for item in past}
    latest = past[-1]
    if to is not None:
        return _chosen(by_number, to)
    if latest.verdict != "ready" and latest.restores is not None:
        return by_number.get(latest.restores)
    if latest.verdict != "ready" or has_drifted:
        return last_good(past)
    # What someone has rolled back from was not good, whatever the gate said.
    bad = {latest.digest}
    for index, item in enumerate(past):
        if item.restores is not None and (left := last_good(past[:index])):
            bad |= {left.digest} - {item.digest}
    earlier = _lineage(past)
    return last_good([item for item in earlier if item.digest not in bad and item.restores != 0])


def _lineage(past: Sequence[Summary]) -> list[Summary]:
    """The deploys that led to the last, without those that a rollback went back past."""
    found, latest = [], past[-1].number
    for item in reversed(past):
        if item.number <= latest:
            found.append(item)
            if item.restores is not None and item.verdict == "ready":
                latest = item.restores
    return found[::-1]


def unnamed(target: Body, later: Sequence[Body]) -> dict[Ref, Object]:
    """What was changed since a deploy of only part of the release, as it was live until then."""
    named = set(map(Ref.of, target.manifests))
    first = {c.ref: c.before for body in reversed(later) for c in reversed(body.changes)}
    return {ref: before for ref, before in sorted(first.items()) if before and ref not in named}


def as_manifests(live: Mapping[Ref, Object], earlier: Sequence[Body]) -> list[Object]:
    """For each, the last manifest on record, else one made from the object itself."""
    applied = {Ref.of(obj): obj for body in earlier for obj in body.manifests}
    return [applied.get(ref) or content.to_apply(obj, ref.namespace) for ref, obj in live.items()]


def _chosen(by_number: dict[int, Summary], number: int) -> Summary:
    good = [n for n, item in by_number.items() if item.verdict == "ready" and item.restores != 0]
    fix = f"Choose one that was ready: {words.listing(good, most=_KEEP + 1) or 'there is none'}."
    if number not in by_number:
        raise InputError(f"the release has no deploy {number} on record", fix=fix)
    if number not in good:
        raise InputError(f"deploy {number} never became ready", fix=fix)
    return by_number[number]


def as_returned_to(wanted: Object, live: Object | None) -> Object:
    """A recorded manifest as a rollback applies it: resumed, and at the size that it must keep."""
    if objects.group_kind(wanted) not in kinds.SERVING or live is None:
        return wanted
    if any(dig(obj, "spec", "paused") for obj in (wanted, live)):
        wanted = content.with_value(wanted, ("spec", "paused"), False)
    is_scaled_by_others = not fields.would_drop(live, *steps.REPLICAS)
    if is_scaled_by_others or restore.loses_claims(live, wanted):
        return content.with_value(wanted, steps.REPLICAS, None)
    return wanted
