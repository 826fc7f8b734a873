"""Reads which events a hook is for, from Helm's or Argo CD's annotation."""

from rollsure.core import kinds
from rollsure.core.objects import Object, dig

HELM = "helm.sh/hook"
ARGO_CD = "argocd.argoproj.io/hook"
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
    return any(dig(obj, "metadata", "annotations", key) is not None for key in (HELM, ARGO_CD))


def is_helm_hook(obj: Object) -> bool:
    return dig(obj, "metadata", "annotations", HELM) is not None


def split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def deciding_key(obj: Object) -> str:
    """If an object has both annotations, Argo CD ignores Helm's."""
    return ARGO_CD if split(dig(obj, "metadata", "annotations", ARGO_CD, default="")) else HELM


def events(obj: Object) -> list[str]:
    """Returns the events in lower case, such as `pre-install` or `presync`."""
    return split(dig(obj, "metadata", "annotations", deciding_key(obj), default="").lower())


def may_share_a_name(first: Object, second: Object) -> bool:
    """A hook may have the name of an ordinary object, or of a hook for other events."""
    mine, theirs = (set(events(obj)) for obj in (first, second))
    return bool(mine or theirs) and mine.isdisjoint(theirs)
