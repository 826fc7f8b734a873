"""Whatever comes in, the reader gives objects that keep its promises, or an InputError."""

import contextlib
import json
import re

import yaml
from hypothesis import given
from hypothesis import strategies as st

from rollsure.core import references, workloads
from rollsure.core.errors import InputError
from rollsure.core.objects import Ref, labels
from rollsure.core.spelling import corrections
from tests.manifests.samples import encoded, json_thing, load, thing

PIECES = [
    *re.split(" ", "a 1 y ~ 0x1 .5 : - ? [ ] { } , # ' \" \\ \\' | > |+ & * ! % ... --- é {{ }}"),
    *("&a ", "*a ", "<<: ", "k: ", "- ", "items: ", "!!int ", "!!binary ", '"k":', "null"),
    *(" ", "\t", "\n", "\n  ", "\r", "\x85", "\u2028", "\ufeff", "\0"),
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=8,
)
DEPLOYMENT = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: a, namespace: b, labels: {a: b}}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxSurge: 25%}}
  selector: {matchLabels: {a: b}, matchExpressions: [{key: a, operator: In, values: [b]}]}
  template:
    metadata: {labels: {a: b}}
    spec:
      imagePullSecrets: [{name: a}]
      volumes: [{name: v, projected: {sources: [{secret: {name: s, items: [{key: k}]}}]}}]
      containers:
      - name: a
        image: a
        env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]
        envFrom: [{configMapRef: {name: c}}]
        volumeMounts: [{name: v, mountPath: /v, subPath: k}]
"""


def paths(value, path=()):
    steps = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for step in steps:
        yield (*path, step)
        yield from paths(value[step], (*path, step))


@given(
    st.sampled_from(["", thing(), thing(rest="x: "), json_thing()[:-1] + ","]),
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.binary(max_size=12),
)
def test_any_text_gives_objects_or_a_placed_error(start, rest):
    try:
        manifests = load(start.encode() + encoded(rest))
    except InputError as error:
        assert re.match(r"<stdin>:(\d+:| the input is empty)", error.summary) and error.fix
        return
    for manifest in manifests:
        assert json.loads(json.dumps(manifest.object, allow_nan=False)) == manifest.object
        assert all(manifest.line_of(*path) >= 1 for path in paths(manifest.object))


@given(VALUES)
def test_a_value_survives_both_formats(value):
    obj = json.loads(json_thing()) | {"x": value}
    assert load(json.dumps(obj))[0].object == obj
    assert load(yaml.safe_dump(obj, default_style='"'))[0].object == obj


def test_no_wrong_type_in_any_field_reaches_the_rules():
    accepted = 0
    for *parents, last in paths(original := yaml.safe_load(DEPLOYMENT)):
        for wrong in (None, True, 1, 0.5, "x", [], [None], [1], {}, {"x": [1]}):
            holder = obj = json.loads(json.dumps(original))
            for step in parents:
                holder = holder[step]
            holder[last] = wrong
            manifests = []
            with contextlib.suppress(InputError):
                manifests = load(json.dumps(obj))
            for manifest in manifests:
                accepted += 1
                assert all(type(part) is str for part in labels(manifest.object).values())
                assert type(Ref.of(manifest.object).namespace) is str
                assert corrections(manifest) == []
                if Ref.of(manifest.object).group_kind == ("apps", "Deployment"):
                    workloads.selector(manifest.object)
                    workloads.rolling_limits(manifest.object)
                    references.of(workloads.pod_spec(manifest.object))
    assert accepted > 50
