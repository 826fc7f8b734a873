"""What the tests of faults share: a small release, a rollout that waits, and checks of the end."""

from tests.builders import config_map, http, sh, workload

JSON = ("-o", "json")


def app(tag=1, replicas=1, **container):
    return workload(tag=tag, spec={"replicas": replicas}, **{"readinessProbe": None} | container)


def crashing(script, **container):
    """With no probe, it would be ready for the moment in which it runs."""
    return app(2, command=sh(f"{script}; exit 3"), readinessProbe=http(), **container)


def release(tag=1, replicas=1, **settings):
    reads = [{"configMapRef": {"name": "settings"}}]
    return [config_map(**settings), app(tag, replicas, envFrom=reads)]


def held_back(tag=1):
    """A Deployment whose pods wait for `let_go`, so that the test decides when the wait ends."""
    return app(tag, pod={"schedulingGates": [{"name": "test"}]})


def await_pods(kubectl, count=1):
    return kubectl.eventually(lambda: len(pods := kubectl.items("pods")) >= count and pods)


def let_go(kubectl, count=1):
    for pod in await_pods(kubectl, count):
        patch(kubectl, pod, {"spec": {"schedulingGates": None}})


def path_of(obj):
    api = "api/v1" if obj["apiVersion"] == "v1" else f"apis/{obj['apiVersion']}"
    metadata = obj["metadata"]
    return f"/{api}/namespaces/{metadata['namespace']}/{obj['kind'].lower()}s/{metadata['name']}"


def patch(kubectl, obj, change):
    return kubectl.lab.request("PATCH", path_of(obj), change)


def start(rollsure, *objects, flags=(), **options):
    manifest = rollsure.write(*objects)
    return rollsure.start("deploy", "-f", manifest, "--soak", "0s", *JSON, *flags, **options)


def deploy(rollsure, *objects, **options):
    return start(rollsure, *objects, **options).wait()


def outcome(run):
    """Exit code, verdict, cause and rollback, from its one JSON document."""
    report = run.wait().report
    assert "Traceback" not in run.stderr
    cause = report["cause"] and report["cause"]["code"]
    return run.returncode, report["verdict"], cause, report["rollback"]


READY = (0, "ready", None, "none")
ROLLED_BACK = (1, "failed", "ImageNotFound", "done")


def warned(run, text):
    return any(text in warning for warning in run.report["warnings"])


def is_step(request):
    """A write other than a renewal of the lock."""
    return request.is_write and not request.matches("PATCH .*/leases/")


def expire_lock(kubectl):
    for lease in kubectl.items("leases"):
        patch(kubectl, lease, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})


def assert_serves(kubectl, tag, **settings):
    """At once, with no waiting: the run's verdict has said that it is so."""
    deployment = kubectl.get("deploy/app")
    image = deployment["spec"]["template"]["spec"]["containers"][0]["image"]
    assert image == f"registry.test/app:{tag}"
    counts = [deployment["status"].get(f"{key}Replicas", 0) for key in ("updated", "available")]
    assert counts == [deployment["spec"]["replicas"]] * 2
    if settings:
        assert kubectl.get("configmap/settings")["data"] == settings
    assert kubectl.items("leases") == []


def is_killed(proxy, kubectl, step, begin):
    """Kills the run once the server has carried out its write of that number, if it makes one."""
    runs = []

    def kill(_):
        kubectl.eventually(lambda: runs)[0].process.kill()

    rule = proxy.after(is_step, kill, skip=step)
    runs.append(begin(kubeconfig=proxy.kubeconfig()))
    runs[0].wait()
    rule.remove()
    expire_lock(kubectl)
    return bool(rule.fired)
