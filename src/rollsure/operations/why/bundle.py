"""The dump that a failed deploy saves, for `why --from`. It holds no Secret's value."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rollsure.core import kinds, objects, redaction, references
from rollsure.core.causes import Cause
from rollsure.core.objects import Object, Ref, dig
from rollsure.core.redaction import LAST_APPLIED, MASK, WITHHELD, without_values
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.results import FailedError, ObjectReport
from rollsure.readiness.status import State

CAUSE = "rollsure/cause"
"""This annotation on a failed object holds the gate's cause as JSON, with the redacted log."""

_WITHHELD = "[withheld: it may hold a Secret that could not be read]"
# The rules read these, and Kubernetes chose their values, so they give no Secret away.
_STRUCTURE = re.compile(
    r"apiVersion|kind|uid|resourceVersion|type|status|phase|reason|fieldPath|\w+(Time(stamp)?|At)"
)
_QUOTES_A_CONTAINER = ("Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook")


async def capture(
    context: Context,
    tracker: Tracker,
    failure: FailedError | None = None,
    states: Iterable[ObjectReport] = (),
) -> list[Object]:
    """Returns the objects to save. Call it when the gate has failed, before any rollback."""
    snapshot = tracker.snapshot
    known = {Ref.of(obj): obj for obj in snapshot}
    quoting = {ref: obj for ref, obj in known.items() if _may_quote_output(obj, tracker)}
    secrets = {ref: references.readable_secrets(pod, ref.namespace) for ref, pod in quoting.items()}
    # They are read so that the redactor knows their values.
    await tracker.look_up({ref for found in secrets.values() for ref in found}, max_age=60)
    context.redactor.learn(snapshot)
    unsafe = {ref for ref, found in secrets.items() if not all(map(snapshot.knows, found))}
    unsafe_uids = {objects.uid(known[ref]) for ref in unsafe}

    failed = {item.ref: item.cause for item in states if item.cause and item.state is State.FAILED}
    if failure and failure.ref:
        failed[failure.ref] = failure.cause
    for ref in failed.keys() - known.keys():
        metadata = {"name": ref.name, **({"namespace": ref.namespace} if ref.namespace else {})}
        bare = {"apiVersion": ref.api_version, "kind": ref.kind, "metadata": metadata}
        known[ref] = snapshot.last_seen(ref) or bare
    dump = []
    for ref, obj in sorted(known.items()):
        is_quote = obj.get("reason") in _QUOTES_A_CONTAINER and ref.group_kind == kinds.EVENT
        subject = dig(obj, "involvedObject", "uid")
        is_unsafe = ref in unsafe or (is_quote and subject in unsafe_uids)
        is_unsafe |= is_quote and _subject_is_gone(obj, known)
        messages = (lambda _: _WITHHELD) if is_unsafe else context.redactor.scrub_output
        clean = _scrubbed(_pruned(obj), context.redactor.scrub, messages)
        notes = objects.annotations(clean) | {WITHHELD: "true"}
        if cause := failed.get(ref):
            note = {
                **context.scrubbed(cause).to_json(),
                "at": objects.format_time(context.cluster.now()),
                "root": failure is not None and failure.ref == ref,
            }
            notes[CAUSE] = json.dumps(note)
        clean["metadata"]["annotations"] = notes
        dump.append(clean)
    return dump


def render(dump: Sequence[Object], *, as_json: bool = False) -> str:
    """Returns the objects as one List, as `kubectl get` prints it."""
    document = {"apiVersion": "v1", "kind": "List", "items": list(dump)}
    if as_json:
        return json.dumps(document, indent=2) + "\n"
    import yaml

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        def ignore_aliases(self, data: object) -> bool:
            return True

    def text(dumper: Dumper, value: str) -> Any:
        # Readers disagree on which bare words are numbers or booleans, such as 1e3 and y.
        is_plain = re.fullmatch(r"[A-Za-z][\w./-]+", value, re.ASCII)
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, None if is_plain else '"')

    Dumper.add_representer(str, text)
    return str(yaml.dump(document, Dumper=Dumper, sort_keys=False, width=2**30))


def recorded_cause(obj: Object) -> Cause | None:
    note = _note(obj)
    if not note.get("code"):
        return None

    def lines(key: str) -> tuple[str, ...]:
        return tuple(map(str, note[key])) if isinstance(note.get(key), list) else ()

    code, summary, fix = (str(note.get(key) or "") for key in ("code", "summary", "fix"))
    timeout = str(note.get("clock") or "")
    return Cause(code, str(Ref.of(obj)), summary, lines("evidence"), fix, lines("changed"), timeout)


def captured_at(dump: Iterable[Object]) -> float:
    return max((objects.parse_time(str(_note(obj).get("at"))) for obj in dump), default=0.0)


def root(dump: Iterable[Object]) -> Ref | None:
    return next((Ref.of(obj) for obj in dump if _note(obj).get("root")), None)


def _note(obj: Object) -> Object:
    text = dig(obj, "metadata", "annotations", CAUSE)
    try:
        note = json.loads(text) if isinstance(text, str) else {}
    except (ValueError, RecursionError):
        return {}
    return note if isinstance(note, dict) else {}


def _may_quote_output(obj: Object, tracker: Tracker) -> bool:
    """Returns True for a pod whose status or events may quote its containers' output."""
    if objects.group_kind(obj) != kinds.POD:
        return False
    statuses = [dig(obj, "status", f"{kind}Statuses") for kind in ("container", "initContainer")]
    has_message = '"message"' in json.dumps(statuses)
    return has_message or bool(tracker.snapshot.events(obj, *_QUOTES_A_CONTAINER))


def _subject_is_gone(event: Object, known: dict[Ref, Object]) -> bool:
    name = dig(event, "involvedObject", "name", default="")
    pod = known.get(Ref("", "Pod", objects.namespace(event), name))
    return pod is None or objects.uid(pod) != dig(event, "involvedObject", "uid")


def _pruned(obj: Object) -> Object:
    """Removes managedFields, the last applied manifest, and Secret and ConfigMap values."""
    obj = without_values(obj)
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    notes = {key: text for key, text in objects.annotations(obj).items() if key != LAST_APPLIED}
    metadata.pop("annotations", None)
    obj = {**obj, "metadata": metadata | ({"annotations": notes} if notes else {})}
    if objects.group_kind(obj) == kinds.CONFIG_MAP:
        obj |= {
            part: dict.fromkeys(obj[part], "") for part in ("data", "binaryData") if part in obj
        }
    return obj


def _scrubbed(value: Any, scrub: Callable[[str], str], messages: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return redaction.mask_url_passwords(scrub(value), MASK)
    if isinstance(value, list):
        return [_scrubbed(item, scrub, messages) for item in value]
    if not isinstance(value, dict):
        return value
    clean = {}
    for key, item in value.items():
        if not isinstance(item, str):
            clean[key] = _scrubbed(item, scrub, messages)
        elif key == "message":
            clean[key] = messages(item)
        elif key == "value" and redaction.is_sensitive(value.get("name")):
            clean[key] = MASK
        else:
            clean[key] = item if _STRUCTURE.fullmatch(key) else _scrubbed(item, scrub, messages)
    return clean
