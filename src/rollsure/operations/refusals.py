"""Builds the errors for a manifest that cannot be applied. Each says where to look."""

import re
from collections.abc import Sequence

from rollsure.changes import replacement
from rollsure.changes.fields import Conflict
from rollsure.changes.object_plan import IMMUTABLE_MESSAGE
from rollsure.cluster.protocol import ApiError
from rollsure.core import duplicates, kinds, objects, spelling, words
from rollsure.core.causes import Cause, Code
from rollsure.core.errors import DriftError, FieldConflictError, InputError, RollsureError
from rollsure.core.manifest import FieldPath, Manifest, parse_field_path
from rollsure.core.objects import Object, Ref
from rollsure.diagnosis import admission
from rollsure.operations.results import FailedError

_FIELD = re.compile(
    r'unknown field "([^"]+)"|(\.[\w.-]+(?:\[[^\]]*\][\w.-]*)*): (?:field not|expected)'
)
_FIXES = {
    admission.NO_HANDLER: admission.NO_HANDLER_FIX,
    r"selector.*immutable": "A selector cannot be changed. Put it back, or deploy under a new "
    "name and prune the old one.",
    IMMUTABLE_MESSAGE.pattern: "That field cannot be changed. Put "
    "it back, or deploy the object under a new name.",
    r"unknown field|not declared in schema": "Correct the field's spelling or its indentation.",
    r"duplicate entries": "Remove one of the items that have that key.",
    r"denied (the )?request": "Change the manifest to meet the cluster's policy.",
    r"is being terminated": "Wait until the namespace is gone, then create it again.",
}
_CLAIM_TEMPLATES_FIX = (
    "Put volumeClaimTemplates back. To change them, first run `kubectl delete {ref} "
    "-n {ref.namespace} --cascade=orphan`, which leaves its pods and claims. Existing claims do "
    "not follow the change."
)
# The server's message is cut to this length, since it may quote a whole pod template.
_WIDTH = 600


def rejected(
    manifest: Manifest,
    error: ApiError,
    by_hand: Sequence[Conflict] = (),
    *,
    live: Object | None = None,
    note: str = "",
) -> RollsureError:
    """Returns the failure for a refused manifest. A fault of the server is returned as it is."""
    ref = Ref.of(manifest.object)
    if error.is_namespace_missing:
        return missing_namespace(ref.namespace)
    named = _FIELD.search(error.summary)
    if error.status >= 500 and not named and "typed patch" not in error.summary:
        error.subject = str(ref)
        return error
    if error.status == 429:
        return error
    field = next((cause.field for cause in error.causes if cause.field), "")
    field = (named[1] or named[2]) if named else field
    fixed = []
    if live and "updates to statefulset spec" in error.summary:
        fixed = [
            f"spec.{key}" for key in replacement.changed_stateful_set_fields(live, manifest.object)
        ]
        field = fixed[0] if fixed else field
    is_repeated = "duplicate entries" in error.summary
    repeated = next(duplicates.find(manifest.object), None) if is_repeated else None
    path = repeated.path if repeated else parse_field_path(field)
    line = manifest.line_of(*path)
    message = _trim(error.summary, hide_values=objects.group_kind(manifest.object) == kinds.SECRET)
    fix = next((fix for pattern, fix in _FIXES.items() if re.search(pattern, error.summary)), "")
    fix = repeated.fix if repeated else fix
    if fixed == ["spec.volumeClaimTemplates"]:
        fix = _CLAIM_TEMPLATES_FIX.format(ref=ref)
    why = f": {words.listing(fixed)} cannot be changed" if fixed else ""
    by_hand_lines = (f"it is merged with a change made by hand: {item}" for item in by_hand[:5])
    place = f" ({manifest.file}:{line})" if manifest.file and line else ""
    cause = Cause(
        Code.REJECTED,
        str(ref),
        f"the API server refuses {ref}{place}{why}",
        (message, *filter(None, [note]), *by_hand_lines),
        (named and _respelling(manifest, path)) or fix or "Correct what the message names.",
        file=manifest.file,
        line=line,
    )
    return FailedError(cause, ref)


def still_unanswered(manifest: Manifest, error: ApiError) -> FailedError:
    ref = Ref.of(manifest.object)
    cause = Cause(
        Code.REJECTED,
        str(ref),
        f"a webhook still does not answer for {ref}, although the release changed it",
        (_trim(error.summary, hide_values=False),),
        "Mend the webhook's server, set its failurePolicy to Ignore, or prune it.",
        file=manifest.file,
        line=manifest.line,
    )
    return FailedError(cause, ref)


def _respelling(manifest: Manifest, path: FieldPath) -> str:
    return next((fix for at, fix in spelling.corrections(manifest) if at[-1:] == path[-1:]), "")


def _trim(message: str, *, hide_values: bool) -> str:
    if hide_values:
        message = re.sub(r'(Invalid value: )("(?:\\.|[^"\\])*"|\S+)', r"\1[redacted]", message)
    # Keep both ends: the field comes before the quoted value, and the reason after it.
    if len(message) <= _WIDTH:
        return message
    head, tail = message[: _WIDTH // 2], message[-_WIDTH // 2 :]
    return f"{head.rpartition(' ')[0]} ... {tail.partition(' ')[2]}"


def conflict(ref: Ref, found: Sequence[Conflict]) -> FieldConflictError:
    owners = words.listing(sorted({item.manager for item in found}))
    return FieldConflictError(
        f"{owners} owns {words.listing((item.field for item in found), most=3)} of {ref}",
        evidence=map(str, found[:10]),
        fix="Leave those fields out of the manifest, or take them with --force-conflicts.",
        subject=str(ref),
    )


def drift(found: Sequence[tuple[Ref, Conflict]]) -> DriftError:
    return DriftError(
        f"{words.listing(dict.fromkeys(ref for ref, _ in found))} was changed by hand",
        evidence=(f"{ref}: {item}" for ref, item in found[:10]),
        fix="Carry the change into the manifests, or deploy without --fail-on-drift.",
        subject=str(found[0][0]),
    )


def secret_replaced(ref: Ref, keys: Sequence[str]) -> FieldConflictError:
    return FieldConflictError(
        f"adopting {ref} would change or remove its value for {words.listing(keys)}",
        fix="A chart that makes up a password makes a new one each time it is rendered. Pass it "
        "the present value, or replace that with --force-conflicts.",
        subject=str(ref),
    )


def missing_namespace(name: str) -> InputError:
    return InputError(
        f"the namespace {name} does not exist",
        fix=f"Check -n, add --create-namespace, or run: kubectl create namespace {name}",
    )
