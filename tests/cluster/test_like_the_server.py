"""The API server, and kubectl's requests to it, are the reference for how input is read."""

import re
import subprocess

import pytest

from rollsure.core import durations, field_schema
from rollsure.manifests.convert import from_objects
from rollsure.manifests.removed import REMOVED
from tests.core import test_durations


@pytest.fixture
def run(lab):
    return lambda *args: subprocess.run(
        [lab.kubectl, *map(str, args)], env=lab.environment(), capture_output=True, text=True
    )


def test_durations_are_read_as_kubectl_does(run):
    for text, seconds in test_durations.SECONDS.items():
        if seconds >= 0.5:  # the request's address holds the duration as Go prints it
            log = run("get", "--raw", "/version", "--request-timeout", text, "-v", "6").stderr
            assert durations.parse(re.search(r"\?timeout=([\w.]+)", log)[1]) == seconds
    accepted = [
        text
        for text in test_durations.REFUSED
        if run("rollout", "status", f"--timeout={text}", "--help").returncode == 0
    ]
    assert accepted == ["-5s"]


def test_the_table_of_shapes_agrees_with_the_servers_schema(lab):
    checked = set()
    for api in ("", "apps", "batch", "autoscaling", "policy", "networking.k8s.io"):
        address = f"apis/{api}/v{2 if api == 'autoscaling' else 1}" if api else "api/v1"
        schemas = lab.request("GET", f"/openapi/v3/{address}")["components"]["schemas"]
        for schema in schemas.values():
            for served in schema.get("x-kubernetes-group-version-kind", ()):
                if (type_ := field_schema.type_of((served["group"], served["kind"]))) != "Object":
                    assert list(disagreements(type_, schema, schemas, type_)) == []
                    checked.add(type_)
    assert len(checked) == 17


def disagreements(type_, schema, schemas, path):
    reference = schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]
    schema = schemas.get(reference, schema)
    if shape := field_schema.shape(type_):
        for name, field in schema["properties"].items():
            if name in shape.fields:
                yield from disagreements(shape.fields[name], field, schemas, f"{path}.{name}")
            else:
                yield f"{path}.{name} is not in the table"
    elif type_[0] == "[":
        yield from disagreements(type_[1:-1], schema["items"], schemas, path)
    elif type_[0] == "{":
        assert schema["type"] == "object", path
        for part in schema.get("properties", {"": schema.get("additionalProperties")}).values():
            yield from disagreements(type_[1:-1], part or {}, schemas, path)
    elif type_ != "any":
        found = reference.rpartition(".")[2] if "oneOf" in schema else schema["type"]
        wanted = {"int": "integer", "bool": "boolean", "quantity": "Quantity"}
        if found != (wanted | dict.fromkeys(("port", "count"), "IntOrString")).get(type_, "string"):
            yield f"{path} is {found}, not {type_}"


def test_every_kind_that_the_server_serves_is_accepted(run):
    rows = [line.split() for line in run("api-resources", "--no-headers").stdout.splitlines()]
    objects = [{"apiVersion": row[-3], "kind": row[-1], "metadata": {"name": "a"}} for row in rows]
    assert len(from_objects(objects)) > 50


def test_the_server_serves_no_version_that_is_called_removed(run):
    served = set(run("api-versions").stdout.split())
    assert "apps/v1" in served
    assert served.isdisjoint(version for version, _ in REMOVED)
