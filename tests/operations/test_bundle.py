import base64
import io
import json

import pytest

from rollsure.core.causes import Cause
from rollsure.core.errors import ForbiddenError, InputError
from rollsure.core.objects import Ref
from rollsure.manifests.read import read, read_dump
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.results import FailedError
from rollsure.operations.why import bundle
from rollsure.operations.why.dump import why_from
from tests.embedded.builders import cluster, virtual
from tests.recorded.reading import find, items

VALUE = "correct-horse-battery"
ENCODED = base64.b64encode(VALUE.encode()).decode()
APP = Ref.to("apps/v1", "Deployment", "shop", "app")
CRASH = Cause(
    "CrashLoop", str(APP), "container app exits with code 3", (f"log: bad login {VALUE}",)
)


async def captured(objects, failure, *, secret=None):
    """`secret`: what the cluster answers when asked for one; None for a refusal."""
    live = cluster()

    async def get(ref):
        if secret is None:
            raise ForbiddenError("cannot get secrets")
        return secret

    live.get = get
    run = Context(live)
    async with Tracker(run) as tracker:
        for obj in objects:
            tracker.put(obj)
        return await bundle.capture(run, tracker, failure)


def reread(dump, **options):
    return read_dump(["-"], io.BytesIO(bundle.render(dump, **options).encode()))


def leaky():
    """A crash, with the Secret's value in every place that it may get to."""
    objects = items("crash-at-start")
    for pod in (obj for obj in objects if obj["kind"] == "Pod"):
        pod["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "db"}}]
        status = pod["status"]["containerStatuses"][0]
        status.get("lastState", {}).get("terminated", {})["message"] = f"tried {VALUE}"
    about = {"kind": "Pod", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e", "namespace": "shop"}}
    event |= {"involvedObject": about, "reason": "Unhealthy", "message": f"probe failed: {VALUE}"}
    return [*objects, event]


@pytest.mark.parametrize("as_json", [True, False])
@virtual
async def test_a_bundle_gives_the_gates_cause_and_no_secret_value(as_json):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"p": VALUE})}
    metadata = {"name": "db", "namespace": "shop", "annotations": applied}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"p": ENCODED}}
    objects = [*leaky(), secret]
    find(objects, "Deployment")["metadata"]["annotations"]["note"] = f"the password is {VALUE}"
    dump = await captured(objects, FailedError(CRASH, APP), secret=secret)

    text = bundle.render(dump, as_json=as_json)
    assert VALUE not in text
    assert ENCODED not in text
    assert find(dump, "Secret")["data"] == {"p": ""}
    cause = why_from(reread(dump, as_json=as_json)).report.cause
    assert (cause.code, cause.object) == ("CrashLoop", "Deployment/app")
    assert cause.evidence == ("log: bad login [redacted]",)


@virtual
async def test_what_a_container_said_is_withheld_if_its_secret_cannot_be_read():
    dump = await captured(leaky(), None)
    assert VALUE not in bundle.render(dump)
    assert why_from(dump).report.cause.code == "CrashLoop"


@virtual
async def test_a_credential_written_into_a_manifest_is_masked():
    objects = items("bare-pod-crash")
    env = [{"name": "DB_PASSWORD", "value": VALUE}, {"name": "URL", "value": f"pg://me:{VALUE}@db"}]
    find(objects, "Pod")["spec"]["containers"][0]["env"] = env
    assert VALUE not in bundle.render(await captured(objects, None))


@virtual
async def test_an_object_that_the_server_refused_is_still_blamed():
    refused = Ref("", "ConfigMap", "shop", "settings")
    failure = FailedError(Cause("Rejected", str(refused), "the server refused it"), refused)
    survey = why_from(reread(await captured(items("image-tag-missing"), failure)))
    assert (survey.report.cause, survey.report.exit_code) == (failure.cause, 1)


def test_text_that_looks_like_another_type_reads_back_as_text():
    words = [
        "y",
        "N",
        "on",
        "1e3",
        "0644",
        "null",
        "~",
        "",
        "12:30:45",
        "=",
        "<<",
        "a\nb",
        "é",
        ".inf",
    ]
    metadata = {"name": "a", "annotations": {word or "empty": word for word in words}}
    dump = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}]
    assert reread(dump) == dump


@virtual
async def test_a_bundle_is_never_taken_for_manifests(tmp_path):
    path = tmp_path / "failure.yaml"
    path.write_text(bundle.render(await captured(items("crash-at-start"), None)))
    with pytest.raises(InputError, match="marks a bundle"):
        read([str(path)])
