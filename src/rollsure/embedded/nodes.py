"""Node objects from a short description: `3`, or `count=3,cpu=4,memory=16Gi,label=pool=a`."""

import re

from rollsure.core import quantities
from rollsure.core.errors import InputError
from rollsure.core.objects import Object

_MOST = 5000  # This is Kubernetes' own limit.
_CAPACITY = {"cpu": "16", "memory": "64Gi", "ephemeral-storage": "500Gi", "pods": "110"}
_TAINT = re.compile(
    r"(?P<key>[\w./-]+)(=(?P<value>[\w.-]*))?:(?P<effect>NoSchedule|PreferNoSchedule|NoExecute)"
)
_FIX = "Write a count, or count=3,cpu=4,memory=16Gi,pods=110,label=pool=a,taint=k=v:NoSchedule."


def parse(*descriptions: str) -> list[Object]:
    """Returns a pool of nodes for each description. The numbers run on across pools."""
    nodes: list[Object] = []
    for text in descriptions:
        try:
            count, capacity, labels, taints = _pool(text)
        except InputError as error:
            summary = f"cannot read the nodes {text!r}: {error.summary}"
            raise InputError(summary, fix=_FIX) from None
        for _ in range(count):
            metadata = {"name": f"node-{len(nodes) + 1}", "labels": labels}
            spec = {"taints": taints} if taints else {}
            node = {"metadata": metadata, "spec": spec, "status": {"capacity": capacity}}
            nodes.append(complete({"apiVersion": "v1", "kind": "Node", **node}))
    return nodes


def complete(node: Object) -> Object:
    """Adds what a kubelet would report to a Node manifest that lacks it."""
    metadata, status = node["metadata"], node.get("status") or {}
    labels = {
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": metadata["name"],
        "kubernetes.io/os": "linux",
        **(metadata.get("labels") or {}),
    }
    capacity = {**_CAPACITY, **(status.get("capacity") or status.get("allocatable") or {})}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    return {
        **node,
        "metadata": {**metadata, "labels": labels},
        "spec": node.get("spec") or {},
        "status": {
            "conditions": [ready],
            **status,
            "capacity": capacity,
            "allocatable": {**capacity, **(status.get("allocatable") or {})},
        },
    }


def _pool(text: str) -> tuple[int, dict[str, str], dict[str, str], list[Object]]:
    count, capacity, labels, taints = 1, {}, {}, []
    for setting in text.split(","):
        key, has_value, value = (piece.strip() for piece in setting.partition("="))
        if not has_value:
            key, value = "count", key
        if key == "count":
            if not re.fullmatch("[0-9]{1,9}", value) or not 1 <= int(value) <= _MOST:
                raise InputError(f"the count must be from 1 to {_MOST}, not {value!r}")
            count = int(value)
        elif key == "label":
            label = re.fullmatch(r"([\w./-]+)=([\w.-]*)", value)
            if not label:
                raise InputError(f"the label {value!r} is not KEY=VALUE")
            labels[label[1]] = label[2]
        elif key == "taint":
            taint = _TAINT.fullmatch(value)
            if not taint:
                raise InputError(f"the taint {value!r} is not KEY[=VALUE]:EFFECT")
            taints.append({part: found for part, found in taint.groupdict().items() if found})
        elif key in _CAPACITY or "/" in key or key.startswith("hugepages-"):
            if quantities.parse(value) < 0:
                raise InputError(f"{key} is negative")
            capacity[key] = value
        else:
            raise InputError(f"unknown setting {key!r}")
    return count, capacity, labels, taints
