"""Reads which events a hook is for, from Helm's or Argo CD's annotation."""

from rollsure.core import kinds
from rollsure.core.objects import Object, dig

HELM = "helm.sh/hook"
ARGO_CD = "argocd.argoproj.io/hook"
HELM_RELEASE = "meta.helm.sh/release-name"
# As hooks, these kinds are one run of some work, as a Job is.
RUN_KINDS = frozenset(
    {
        kinds.POD,
        ("argoproj.io", "AnalysisRun"),
        ("argoproj.io", "Workflow"),
        ("tekton.dev", "PipelineRun"),
        ("tekton.dev", "TaskRun"),
    }
)


def is_hook(obj: Object) -> bool:
    """Returns True also for an object that Argo CD's annotation says to skip."""
    return is_helm_hook(obj) or argo_cd_annotation(obj) is not None


def argo_cd_annotation(obj: Object) -> str | None:
    """Helm ignores it, so it does not count on an object of a Helm release."""
    text: str | None = dig(obj, "metadata", "annotations", ARGO_CD)
    return None if text is None or dig(obj, "metadata", "annotations", HELM_RELEASE) else text


def is_helm_hook(obj: Object) -> bool:
    return dig(obj, "metadata", "annotations", HELM) is not None


def split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def deciding_key(obj: Object) -> str:
    """If an object has both annotations, Argo CD ignores Helm's."""
    return ARGO_CD if split(argo_cd_annotation(obj) or "") else HELM


def events(obj: Object) -> list[str]:
    """Returns the events in lower case, such as `pre-install` or `presync`."""
    return split(dig(obj, "metadata", "annotations", deciding_key(obj), default="").lower())


def may_share_a_name(first: Object, second: Object) -> bool:
    """A hook may have the name of an ordinary object, or of a hook for other events."""
    mine, theirs = (set(events(obj)) for obj in (first, second))
    return bool(mine or theirs) and mine.isdisjoint(theirs)
