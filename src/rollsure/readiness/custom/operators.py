"""Our rules for widely used kinds, each from its operator's own API types.

A row has the keys of a `[[kinds]]` entry. Most only add what the generic rule cannot know: that a
condition will come, or that a state is final. A test may be a pair, of an expression and the words
to report in its place.
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from rollsure.core.objects import GroupKind, Object, group_kind
from rollsure.readiness.custom.rules import KindRule
from rollsure.readiness.expressions import Expression, parse

_Test = str | tuple[str, str]
_READY = "condition=Ready"


def _is(field: str, *values: str) -> list[_Test]:
    return [f"jsonpath={{.status.{field}}}={value}" for value in values]


def _because(type_: str, *reasons: str) -> list[_Test]:
    return _is(f'conditions[?(@.type=="{type_}")].reason', *reasons)


def _where(query: str, meaning: str) -> _Test:
    """Holds if an RFC 9535 filter over the whole object does."""
    return f"jsonpath={{$[?{query}]}}", meaning


_ROLLOUT_PAUSES = [
    "jsonpath={.spec.paused}=true",
    *_is("pauseConditions[*].reason", "InconclusiveAnalysisRun", "InconclusiveExperiment"),
    # A pause with a duration ends by itself, and the steps after it may still abort.
    _where(
        "@.pauseConditions[?@.reason=='CanaryPauseStep']"
        " && $.spec.strategy.canary.steps[?@.pause && !@.pause.duration]",
        "paused at a canary step, until someone promotes it",
    ),
    _where(
        "@.pauseConditions[?@.reason=='BlueGreenPause']"
        " && !$.spec.strategy.blueGreen.autoPromotionSeconds",
        "paused before the cutover, until someone promotes it",
    ),
]
_WORKLOAD_GENERATION = "$.metadata.annotations['rollout.argoproj.io/workload-generation']"
_WORKLOAD_UNSEEN = _where(
    f"@.workloadObservedGeneration && {_WORKLOAD_GENERATION}"
    f" && @.workloadObservedGeneration != {_WORKLOAD_GENERATION}",
    "the change to its workload has not been observed",
)
_UNPROMOTED = "@.proposed && (!@.active.dry.sha || @.active.dry.sha != @.proposed.dry.sha)"

_TABLE: tuple[tuple[str, str, dict[str, list[_Test]]], ...] = (
    # cert-manager
    ("cert-manager.io", "Certificate Issuer ClusterIssuer", {"requires": [_READY]}),
    (
        "cert-manager.io",
        "CertificateRequest",
        {
            "ready": [_READY],
            "failed": [
                "condition=Denied",
                "condition=InvalidRequest",
                *_because("Ready", "Failed", "Denied"),
            ],
        },
    ),
    (
        "acme.cert-manager.io",
        "Order Challenge",
        {"ready": _is("state", "valid"), "failed": _is("state", "invalid", "expired", "errored")},
    ),
    # Gateway API
    ("gateway.networking.k8s.io", "GatewayClass", {"requires": ["condition=Accepted"]}),
    (
        "gateway.networking.*k8s.io",
        "Gateway *ListenerSet",
        {"requires": ["condition=Accepted", "condition=Programmed"]},
    ),
    (
        "gateway.networking.k8s.io",
        "*Route",
        {
            "when": ["jsonpath={.spec.parentRefs[0]}"],
            "progressing": [
                _where("@.parentRefs && !$.status.parents[0]", "no parent has accepted it")
            ],
        },
    ),
    # Argo Rollouts. A Rollout has had a phase since 1.0.
    (
        "argoproj.io",
        "Rollout",
        {"when": [_WORKLOAD_UNSEEN], "progressing": [_WORKLOAD_UNSEEN], "ready": []},
    ),
    (
        "argoproj.io",
        "Rollout",
        {
            "suspended": _ROLLOUT_PAUSES,
            "requires": [("jsonpath={.status.currentPodHash}", "it has no pods yet")],
            "progressing": [
                _where("@.stableRS && @.stableRS != @.currentPodHash", "it is not fully promoted")
            ],
            "failed": [
                *_is("abort", "true"),
                "condition=InvalidSpec",
                *_because("Progressing", "ProgressDeadlineExceeded", "RolloutAborted"),
            ],
        },
    ),
    (
        "argoproj.io",
        "Rollout",
        {"when": ["jsonpath={.status.phase}"], "ready": _is("phase", "Healthy")},
    ),
    (
        "argoproj.io",
        "AnalysisRun Experiment",
        {
            "ready": _is("phase", "Successful"),
            "failed": _is("phase", "Failed", "Error"),
            "suspended": _is("phase", "Inconclusive"),
        },
    ),
    # GitOps Promoter. Ready says only that the controller ran; a commit's phase is its payload.
    ("promoter.argoproj.io", "CommitStatus", {"ready": [_READY]}),
    (
        "promoter.argoproj.io",
        "ChangeTransferPolicy",
        {"ready": [_READY], "progressing": [_where(_UNPROMOTED, "a change awaits promotion")]},
    ),
    (
        "promoter.argoproj.io",
        "PromotionStrategy",
        {
            "ready": [_READY, "jsonpath={.status.environments[0].branch}"],
            "progressing": [_where(f"@.environments[?{_UNPROMOTED}]", "a change awaits promotion")],
        },
    ),
    (
        "promoter.argoproj.io",
        "ArgoCDCommitStatus",
        {"requires": ["jsonpath={.status.applicationsSelected[0].name}"]},
    ),
    (
        "promoter.argoproj.io",
        "*CommitStatus *ScmProvider GitRepository PullRequest",
        {"requires": [_READY]},
    ),
    # Flux. An OCI repository is only an address, and its status keeps the schema's default.
    (
        "source.toolkit.fluxcd.io",
        "HelmRepository",
        {"when": [_where("@.type=='oci' && !$.status.conditions", "OCI")], "ready": []},
    ),
    (
        "*.toolkit.fluxcd.io",
        "Kustomization HelmRelease HelmChart *Repository Bucket Receiver Image*",
        {"requires": [_READY]},
    ),
    # External Secrets
    (
        "external-secrets.io",
        "ExternalSecret PushSecret SecretStore ClusterSecretStore",
        {"requires": [_READY]},
    ),
    (
        "external-secrets.io",
        "ClusterExternalSecret ClusterPushSecret",
        {"ready": [_READY], "progressing": ["jsonpath={.status.failedNamespaces[*]}"]},
    ),
    # Knative. Ready sums up all that matters: a revision scaled to zero is inactive, and ready.
    (
        "serving.knative.dev",
        "Revision",
        {"ready": [_READY], "failed": _because("Ready", "ProgressDeadlineExceeded")},
    ),
    ("serving.knative.dev", "Service Configuration Route DomainMapping", {"ready": [_READY]}),
    ("eventing.knative.dev", "Broker Trigger", {"ready": [_READY]}),
    ("messaging.knative.dev", "*Channel Subscription", {"ready": [_READY]}),
    ("sources.knative.dev", "*Source SinkBinding", {"ready": [_READY]}),
    ("operator.knative.dev", "Knative*", {"ready": [_READY]}),
    # KEDA. Active says only whether there is work to scale for.
    (
        "keda.sh",
        "ScaledObject ScaledJob",
        {
            "ready": [_READY],
            "progressing": ["condition=Fallback"],
            "suspended": ["condition=Paused"],
        },
    ),
    ("keda.sh", "*TriggerAuthentication", {"ready": []}),
    # Crossplane. Managed and composite resources are known by their fields, not their groups.
    (
        "pkg.crossplane.io",
        "Provider Configuration Function",
        {"requires": ["condition=Installed", "condition=Healthy"]},
    ),
    (
        "apiextensions.crossplane.io",
        "CompositeResourceDefinition",
        {"requires": ["condition=Established"]},
    ),
    ("*.crossplane.io", "*ProviderConfig Composition DeploymentRuntimeConfig", {"ready": []}),
    ("*.upbound.io", "*ProviderConfig", {"ready": []}),
    (
        "*",
        "*",
        {"when": ["jsonpath={.spec.forProvider}"], "requires": [_READY, "condition=Synced"]},
    ),
    ("*", "*", {"when": ["jsonpath={.spec.compositionRef}"], "requires": [_READY]}),
    ("*", "*", {"when": ["jsonpath={.spec.crossplane}"], "requires": [_READY]}),
    # The Prometheus operator. Monitors and rules have a status only behind a feature gate.
    (
        "monitoring.coreos.com",
        "Prometheus PrometheusAgent Alertmanager ThanosRuler",
        {"requires": ["condition=Available", "condition=Reconciled"]},
    ),
    (
        "monitoring.coreos.com",
        "ServiceMonitor PodMonitor Probe PrometheusRule ScrapeConfig AlertmanagerConfig",
        {
            "ready": [],
            "progressing": _is('bindings[*].conditions[?(@.type=="Accepted")].status', "False"),
        },
    ),
    # CloudNativePG
    (
        "postgresql.cnpg.io",
        "Cluster",
        {
            "ready": _is("phase", "Cluster in healthy state"),
            "progressing": ["condition=Ready=False"],
            "suspended": [
                r"jsonpath={.metadata.annotations.cnpg\.io/hibernation}=on",
                r"jsonpath={.metadata.annotations.cnpg\.io/reconciliationLoop}=disabled",
                *_is("phase", "Waiting for user action"),
            ],
        },
    ),
    (
        "postgresql.cnpg.io",
        "Backup",
        {"ready": _is("phase", "completed"), "failed": _is("phase", "failed")},
    ),
    (
        "postgresql.cnpg.io",
        "Database Publication Subscription",
        {"requires": _is("applied", "true")},
    ),
    # Strimzi. A rebalance waits for a person once its proposal is ready.
    (
        "kafka.strimzi.io",
        "KafkaRebalance",
        {
            "ready": [_READY],
            "suspended": [
                "condition=ProposalReady",
                "condition=Stopped",
                "condition=ReconciliationPaused",
            ],
        },
    ),
    (
        "kafka.strimzi.io",
        "Kafka KafkaTopic KafkaUser KafkaConnect KafkaConnector KafkaBridge KafkaMirrorMaker*",
        {"requires": [_READY]},
    ),
)


@dataclass(frozen=True, slots=True)
class _Explained(Expression):
    """A test whose own text would mean little in a report."""

    test: Expression
    meaning: str

    def describe(self, obj: Object) -> str:
        return self.meaning

    def outcomes(self, obj: Object) -> list[bool]:
        return self.test.outcomes(obj)


def rules_for(obj: Object) -> tuple[KindRule, ...]:
    return _compile(group_kind(obj))


@cache
def _compile(kind: GroupKind) -> tuple[KindRule, ...]:
    """Only when a kind is met: RFC 9535 paths load a library."""
    rules = []
    for group, kinds, row in _TABLE:
        if fnmatchcase(kind[0], group) and any(fnmatchcase(kind[1], k) for k in kinds.split()):
            tests: dict[str, Any] = {key: tuple(map(_parse, each)) for key, each in row.items()}
            rules.append(KindRule(group, "*", **tests))
    return tuple(rules)


def _parse(test: _Test) -> Expression:
    return parse(test)[0] if isinstance(test, str) else _Explained(parse(test[0])[0], test[1])
