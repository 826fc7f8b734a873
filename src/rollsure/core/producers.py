"""Producers: the operators and pods that may create a missing Secret or other object.

The checks, the gate and the embedded cluster all ask about producers. A wrong answer has a
different cost for each of them, so some tests are strict and some are wide. Those say who
uses them.
"""

import re
from collections.abc import Collection, Iterator

from rollsure.core import kinds, objects, workloads
from rollsure.core.objects import GroupKind, Object, dig

# The custom kinds whose job is to write a Secret.
_SECRET_SOURCE = re.compile(r".*Secret|Certificate|SecretProviderClass|OnePasswordItem")
# The fields of a spec in which a custom resource names the Secret that its operator writes.
_SECRET_NAME_FIELDS = (
    ("secretName",),
    ("target", "name"),
    ("destination", "name"),
    ("writeConnectionSecretToRef", "name"),
)
# These kinds route, scale or measure what exists. They create nothing that a pod waits for.
_CREATES_NOTHING = re.compile(
    r"(gateway\.networking\.k8s\.io|.*\.istio\.io|keda\.sh|traefik\.io)/.*"
    r"|monitoring\.coreos\.com/(.*Monitor|PrometheusRule)"
)


def declares_secret(obj: Object, name: str) -> bool:
    """Whether a custom resource names this Secret as its output.

    The embedded cluster uses this strict test, because it then acts as if the Secret exists.
    """
    if not kinds.is_custom(objects.group_kind(obj)):
        return False
    named = (dig(obj, "spec", *path) for path in _SECRET_NAME_FIELDS)
    default = objects.name(obj) if obj["kind"].endswith("Secret") else None
    return name == next(filter(None, named), default)


def possible_secrets(obj: Object) -> list[str]:
    """Every name that a custom resource for Secrets may give to its Secret.

    The checks use this wide test, because a false error would stop a good deploy.
    """
    kind = objects.group_kind(obj)
    if not kinds.is_custom(kind) or not _SECRET_SOURCE.fullmatch(kind[1]):
        return []
    return [objects.name(obj), *_strings(obj.get("spec"))]


def may_create_anything(kind: GroupKind) -> bool:
    """Whether the checks must assume that this kind's operator can create any object."""
    is_known = _SECRET_SOURCE.fullmatch(kind[1]) or _CREATES_NOTHING.fullmatch("/".join(kind))
    return kinds.is_custom(kind) and not is_known


def is_worth_waiting_for(kind: GroupKind) -> bool:
    """Whether the gate gives this kind's operator time to create what a pod needs."""
    return kinds.is_custom(kind) and not kinds.is_stateless(kind)


def has_own_account(job: Object) -> bool:
    """Whether a Job has its own service account, which it needs to write a Secret."""
    return workloads.pod_spec(job).get("serviceAccountName") not in (None, "default")


def mentions(pod: Object, name: str) -> bool:
    """Whether the name is a word in a pod's commands, arguments or environment values."""
    texts = map(workloads.command_and_environment, workloads.containers(pod["spec"]))
    return name in re.findall(r"[\w.-]+", " ".join(texts))


def is_bound(pod: Object, binding: Object) -> bool:
    """Whether a RoleBinding or ClusterRoleBinding names the pod's service account."""
    account = "ServiceAccount", objects.namespace(pod), pod["spec"]["serviceAccountName"]
    return account in (
        (one.get("kind"), one.get("namespace") or objects.namespace(binding), one.get("name"))
        for one in objects.mappings(binding.get("subjects"))
    )


def granted_resources(role: Object | None, verbs: Collection[str]) -> set[str]:
    """The resources on which a role allows any of the verbs. "*" stands for all of them."""
    return {
        resource
        for rule in objects.mappings(dig(role, "rules"))
        if any(verb == "*" or verb in verbs for verb in _strings(dig(rule, "verbs")))
        for resource in _strings(dig(rule, "resources"))
    }


def _strings(value: object) -> Iterator[str]:
    """Every string in a value, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            yield from _strings(item)
