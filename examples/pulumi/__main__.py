"""Pulumi applies a Deployment without waiting, and rollsure gates it."""

import pulumi
import pulumi_kubernetes as k8s

import rollsure

config = pulumi.Config()
namespace = config.get("namespace") or "default"
labels = {"app": "web"}

web = k8s.apps.v1.Deployment(
    "web",
    metadata={
        "namespace": namespace,
        # rollsure obeys Pulumi's annotation too, unless its own says otherwise.
        "annotations": {"pulumi.com/skipAwait": "true", "rollsure/skip-await": "false"},
    },
    spec={
        "selector": {"match_labels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {
                "containers": [
                    {
                        "name": "web",
                        "image": config.require("image"),
                        "readiness_probe": {"http_get": {"port": 8080}, "period_seconds": 1},
                    }
                ]
            },
        },
    },
)


async def gate(name: str) -> str:
    if pulumi.runtime.is_dry_run():
        return name
    # The same cluster as Pulumi's default provider.
    provider = pulumi.Config("kubernetes")
    report = await rollsure.aio.wait(
        f"deploy/{name}",
        namespace=namespace,
        context=provider.get("context"),
        kubeconfig=provider.get("kubeconfig"),
    )
    report.raise_for_verdict()
    return name


# Whatever takes this output is made only once the gate has passed.
pulumi.export("deployment", web.metadata.name.apply(gate))
