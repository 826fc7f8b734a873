"""The recorded states, as tests take them."""

import json
from pathlib import Path

from rollsure.cluster.protocol import Listed, Query
from rollsure.cluster.snapshot import Snapshot
from rollsure.core.objects import parse_time
from rollsure.diagnosis import owners
from rollsure.diagnosis.is_fault import ObservationTime
from rollsure.diagnosis.object_health import Observation
from rollsure.diagnosis.services import Backends

STATES = Path(__file__).with_name("states")
_WHOLE = [Query("v1", kind, "shop") for kind in ("Pod", "ConfigMap", "Secret", "ResourceQuota")]


def path(name):
    return STATES / f"{name}.json"


def items(name, *, without=()):
    return [
        obj for obj in json.loads(path(name).read_text())["items"] if obj["kind"] not in without
    ]


def find(objects, kind, name=""):
    return next(o for o in objects if o["kind"] == kind and name in ("", o["metadata"]["name"]))


def scene(name, objects=None, *, later=0):
    """As a live look would have it: the time is known, and so is what does not exist."""
    snapshot = Snapshot()
    for query in (*_WHOLE, Query("storage.k8s.io/v1", "StorageClass")):
        snapshot.replace(query, Listed((), ""))
    for obj in objects or items(name):
        snapshot.put(obj)
    now = parse_time(json.loads(path(name).read_text())["metadata"]["recorded"]) + 1 + later
    return Observation(
        snapshot, ObservationTime(now), backends=Backends(owners.top_level(snapshot))
    )
