"""Requests whose answers must be the same on both clusters: defaults, merges, refusals, faults."""

import json
import re

from rollsure.cluster.protocol import ApiError, Query
from rollsure.core.objects import Ref, conditions, dig
from tests.conformance import driver
from tests.embedded.builders import claim, job, obj, pod, rolling, workload

_IMAGE = {"image": "registry.test/app:1"}
_DENSE = {
    "image": "app",
    "args": [],
    "tty": False,
    "env": [
        {"name": "A", "value": ""},
        {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "C", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    ],
    "ports": [{"containerPort": 80}, {"containerPort": 80, "protocol": "UDP"}],
    "resources": {"requests": {"cpu": 0.5, "memory": "1.5Gi"}, "limits": {"cpu": "2000m"}},
    "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
    "livenessProbe": {"grpc": {"port": 80}},
    "lifecycle": {"preStop": {"httpGet": {"port": 80}}},
    "volumeMounts": [{"name": "a", "mountPath": "/a", "readOnly": False}],
}
_VOLUMES = [
    {"name": "a"},
    {"name": "b", "configMap": {"name": "b"}},
    {"name": "c", "hostPath": {"path": "/c"}},
    {"name": "d", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}},
]
_DATA = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
_CLAIMS = [{"metadata": {"name": "data"}, "spec": claim()["spec"]}]


def _idle(tag=1, kind="Deployment", pod_spec=None, **more):
    return workload(
        tag, kind, pod_spec={"nodeSelector": {"no": "node"}, **(pod_spec or {})}, **more
    )


def _service(**spec):
    return obj("Service", spec={"selector": {"app": "app"}, "ports": [{"port": 80}], **spec})


def _env(*names):
    return _idle(replicas=0, container={"env": [{"name": one, "value": "x"} for one in names]})


# Each list is applied in turn; the answer is the last result, or the refusal.
APPLIES = {
    "deployment-defaults": [
        _idle(container=_DENSE, pod_spec={"volumes": _VOLUMES, "serviceAccountName": "a"})
    ],
    "stateful-set-defaults": [
        _idle(kind="StatefulSet", replicas=0, volumeClaimTemplates=_CLAIMS, container=_DATA)
    ],
    "stateful-set-bare-strategy": [
        _idle(kind="StatefulSet", updateStrategy={"type": "RollingUpdate"})
    ],
    "daemon-set-changed": [_idle(1, "DaemonSet"), _idle(2, "DaemonSet")],
    "job-defaults": [job(suspend=True)],
    "pod-defaults": [
        pod(resources={"limits": {"cpu": "900"}}, spec={"automountServiceAccountToken": False})
    ],
    "service-defaults": [_service(type="LoadBalancer")],
    "service-made-internal": [_service(type="NodePort"), _service()],
    "headless-service": [_service(clusterIP="None")],
    "claim-defaults": [claim(storageClassName="")],
    "string-data": [obj("Secret", stringData={"a": "b"})],
    "applied-twice": [_env("A"), _env("A")],
    "entries-dropped-and-reordered": [_env("A", "B", "C"), _env("C", "D", "A")],
    "replicas-dropped": [_idle(replicas=2), _idle()],
    "probe-dropped": [_idle(container={"readinessProbe": {"httpGet": {"port": 80}}}), _idle()],
    "key-dropped": [obj("ConfigMap", data={"a": "1", "b": "2"}), obj("ConfigMap", data={"b": "3"})],
    "own-limits-then-recreate": [
        _idle(strategy=rolling(1, 0)),
        _idle(strategy={"type": "Recreate"}),
    ],
    "default-limits-then-recreate": [_idle(), _idle(strategy={"type": "Recreate"})],
    "both-limits-zero": [_idle(strategy=rolling(0, 0))],
    "selector-misses-template": [_idle(selector={"matchLabels": {"app": "other"}})],
    "selector-changed": [
        _idle(),
        _idle(selector={"matchExpressions": [{"key": "app", "operator": "Exists"}]}),
    ],
    "deadline-too-short": [_idle(minReadySeconds=700, replicas=-1)],
    "mount-without-volume": [_idle(container={"volumeMounts": [{"name": "a", "mountPath": "/a"}]})],
    "request-above-limit": [
        _idle(container={"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}})
    ],
    "job-template-changed": [job(1, suspend=True), job(2, suspend=True)],
    "job-restarts-always": [job(restart="Always")],
    "stateful-set-service-changed": [
        _idle(kind="StatefulSet"),
        _idle(kind="StatefulSet", serviceName="b"),
    ],
    "immutable-config": [obj("ConfigMap", immutable=True, data={"a": value}) for value in "12"],
    "secret-type-changed": [obj("Secret", type=name) for name in ("Opaque", "other")],
    "unnamed-ports": [_service(ports=[{"port": 1}, {"port": 2}])],
}


def _running(container=None, **spec):
    spec = {"terminationGracePeriodSeconds": 1, **spec}
    return pod(spec=spec, **{**_IMAGE, **(container or {})})


def _refused(**more):
    return workload(kind="ReplicaSet", **more)


_ABSENT = {"name": "absent"}
_KEY = {"configMapKeyRef": {"name": "app", "key": "absent"}}
_MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
_LIMITS = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}

# The last object's fault: its conditions, waiting states and warnings, once that event is seen.
FAULTS = {
    "image-missing": ("Failed", [_running({"image": "registry.test/app:missing"})]),
    "image-name-invalid": ("Failed", [_running({"image": "registry.test/App:1"})]),
    "image-never-pulled": (
        "Failed",
        [_running({"image": "registry.test/app:missing", "imagePullPolicy": "Never"})],
    ),
    "config-map-missing": ("Failed", [_running({"envFrom": [{"configMapRef": _ABSENT}]})]),
    "key-missing": (
        "Failed",
        [obj("ConfigMap"), _running({"env": [{"name": "A", "valueFrom": _KEY}]})],
    ),
    "secret-volume-missing": (
        "FailedMount",
        [_running(_MOUNT, volumes=[{"name": "v", "secret": {"secretName": "absent"}}])],
    ),
    "volume-key-missing": (
        "FailedMount",
        [
            obj("ConfigMap"),
            _running(
                _MOUNT,
                volumes=[
                    {
                        "name": "v",
                        "configMap": {"name": "app", "items": [{"key": "k", "path": "k"}]},
                    }
                ],
            ),
        ],
    ),
    "no-room": (
        "FailedScheduling",
        [_running({"resources": {"requests": {"cpu": "900", "memory": "9Ti"}}})],
    ),
    "claim-missing": (
        "FailedScheduling",
        [_running(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "absent"}}])],
    ),
    "account-missing": ("FailedCreate", [_refused(pod_spec={"serviceAccountName": "absent"})]),
    "above-limit-range": (
        "FailedCreate",
        [
            obj("LimitRange", spec=_LIMITS),
            _refused(container={"resources": {"limits": {"cpu": 2}}}),
        ],
    ),
    "quota-wants-limits": (
        "FailedCreate",
        [{"limits.cpu": "1", "requests.memory": "1Gi"}, _refused()],
    ),
    "quota-exceeded": (
        "FailedCreate",
        [
            {"requests.cpu": "1", "requests.memory": "1Gi"},
            _refused(container={"resources": {"requests": {"cpu": "1.5", "memory": "2Gi"}}}),
        ],
    ),
}

_VARYING = [
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UID"),
    (r"10\.96\.\d+\.\d+", "ADDRESS"),
    (r'"nodePort": \d+', '"nodePort": 0'),
    (r'app-\w{5}(?=\\")', "app-"),
    (r"Invalid value: \{.*?\}: field is immutable", "Invalid value: {}: field is immutable"),
    # The embedded scheduler does not preempt, and other tests add nodes.
    (r"0/\d+ nodes are available: (1 node\(s\) had untolerated [^,]*, )*", ""),
    (r'(, \d+ node\(s\) had untolerated[^.]*)?\. (no new claims|not found|preemption)[^"]*', "."),
]


def _anonymous(value, space):
    text = json.dumps(value, sort_keys=True).replace(space, "NAMESPACE")
    for pattern, replacement in _VARYING:
        text = re.sub(pattern, replacement, text)
    return json.loads(text)


def _into(space, one):
    return {**one, "metadata": {**one["metadata"], "namespace": space}}


async def answer(cluster, space, name):
    try:
        for one in APPLIES[name]:
            result = await cluster.apply(_into(space, one))
    except ApiError as error:
        return _anonymous([error.status, error.reason, error.summary], space)
    metadata = {key: result["metadata"].get(key) for key in ("generation", "labels", "finalizers")}
    return _anonymous({**result, "metadata": metadata, "status": None}, space)


async def fault(cluster, space, name):
    reason, objects = FAULTS[name]
    for one in objects:
        if "kind" in one:
            ref = Ref.of(await cluster.apply(_into(space, one)))
        else:
            await driver.set_quota(cluster, space, one)

    async def seen():
        events = await cluster.list(Query("v1", "Event", space, fields=f"reason={reason}"))
        found = await cluster.get(ref)
        waiting = [
            one["state"]["waiting"] for one in dig(found, "status", "containerStatuses") or ()
        ]
        is_shown = waiting and (reason != "Failed" or "message" in waiting[0])
        if (
            events.objects
            and conditions(found)
            and (is_shown or reason not in ("Failed", "FailedMount"))
        ):
            return {
                "event": min(events.objects, key=lambda one: one["metadata"]["name"])["message"],
                "conditions": [
                    [one.get(key) for key in ("type", "status", "reason", "message")]
                    for one in conditions(found)
                    if one["type"] != "PodReadyToStartContainers"
                ],
                # A failed pull and its back-off take turns, and the back-off quotes the failure.
                "waiting": [
                    re.sub(
                        '^ImagePullBackOff: .*?": (?=ErrImagePull)',
                        "",
                        ": ".join(map(one.get, sorted(one, reverse=True))),
                    )
                    for one in waiting
                ],
            }
        return None

    return _anonymous(await driver.until(cluster, seen), space)
