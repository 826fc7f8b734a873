"""What the tests of applying, pruning, rolling back and deleting share."""

from tests.builders import obj, workload


def idle(tag=1, kind="Deployment", spec=None, **rest):
    """A workload with no pods."""
    return workload(kind, tag, spec={"replicas": 0, **(spec or {})}, **rest)


def single(tag=1, kind="Deployment", spec=None, **rest):
    return workload(kind, tag, spec={"replicas": 1, **(spec or {})}, **rest)


def doomed(name="doomed"):
    """Fails the gate at once, with no pod."""
    fails = {"rollsure/fail-if": "jsonpath={.metadata.name}"}
    return idle(name=name, annotations=fails)


def namespace(name):
    return obj("v1", "Namespace", name)


def within(name, item):
    return {**item, "metadata": {**item["metadata"], "namespace": name}}


def deploy(rollsure, *objects, flags="", exits=0):
    path = rollsure.write(*objects)
    return command(rollsure, "deploy", "-f", path, "--soak", "0s", *flags.split(), exits=exits)


def command(rollsure, *args, exits=0, **options):
    run = rollsure(*args, "-o", "json", **options)
    assert run.returncode == exits, run
    return run.report


def container(kubectl, target="deploy/app"):
    return kubectl.get(target)["spec"]["template"]["spec"]["containers"][0]


def tag(kubectl, target="deploy/app"):
    return int(container(kubectl, target)["image"].rpartition(":")[2])


def named(items):
    return {f"{item['kind']}/{item['name']}" for item in items}


def actions(report):
    return {f"{item['kind']}/{item['name']}": item["action"] for item in report["objects"]}


def warned(report, *parts):
    return any(all(part in text for part in parts) for text in report["warnings"])


def managers(live):
    entries = live["metadata"]["managedFields"]
    return {entry["manager"] for entry in entries if not entry.get("subresource")}


def has_event(kubectl, words):
    return any(words in event.get("message", "") for event in kubectl.items("events"))
