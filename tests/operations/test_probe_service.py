"""Probes through the API server, with the embedded cluster and a proxy that answers on cue."""

from collections import Counter

import pytest

from rollsure import Probe
from rollsure.cluster.proxy import ProxyReply
from rollsure.core.errors import ForbiddenError, UnreachableError
from rollsure.core.objects import Ref
from rollsure.embedded import clock
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.traffic.probe import Prober
from rollsure.operations.traffic.probe_run import AlreadyFailingError
from rollsure.operations.traffic.signal import Pods
from rollsure.readiness import revisions
from rollsure.verification.readings import Reply, StatusClass
from tests.builders import service, workload
from tests.harness import deploy, running

OK = ProxyReply(status=200)
CART = Probe("service/app/cart")
WEB = {"name": "web", "port": 80, "targetPort": 8080}
ADMIN = {"name": "admin", "port": 443}


def answering(cluster, answer):
    """Returns the list to which each request is added."""
    sent = []

    async def proxy_get(request):
        sent.append(request)
        await cluster.sleep(0.01)
        return answer(request)

    cluster.proxy_get = proxy_get
    return sent


def upgrade(probe, answer=lambda request: OK, before=(), added=()):
    async def run():
        cluster = await running(workload(tag=1), *before)
        sent = answering(cluster, answer)
        report = await deploy(cluster, [workload(), *added], probe=probe, adopt=True)
        return report, sent, (await cluster.get(Ref.of(workload())))["metadata"]["generation"]

    return clock.run(run())


@pytest.mark.parametrize(
    ("ports", "address", "expected"),
    [
        ([WEB], "service/app", ("http", "80", "/")),
        ([ADMIN, WEB | {"name": "http"}], "service/app/a b?c=d", ("http", "80", "/a%20b?c=d")),
        ([WEB, ADMIN], "svc/app:admin/", ("https", "443", "/")),
        ([WEB, ADMIN], "service/app:80/", ("http", "80", "/")),
    ],
)
def test_the_port_comes_from_the_service(ports, address, expected):
    report, sent, _ = upgrade(Probe(address), before=[service(ports=ports)])
    assert report.ok and "c=d" not in report.probe.url
    assert {(one.scheme, one.port, one.path) for one in sent} == {expected}


def forbidden(request):
    raise ForbiddenError("no")


@pytest.mark.parametrize(
    ("address", "answer", "exit_code", "said"),
    [
        ("service/ap/", None, 2, "there is no Service/ap"),
        ("service/app/", None, 2, "has several ports"),
        ("service/app:81/", None, 2, "has no TCP port 81"),
        ("service/app:80/", forbidden, 5, "no right to services/proxy"),
        ("service/app:80/", lambda request: ProxyReply(fault="no reply"), 4, "do not get through"),
    ],
)
def test_a_probe_that_cannot_work_stops_the_run_before_it_writes(address, answer, exit_code, said):
    report, _, generation = upgrade(Probe(address), answer, [service(ports=[WEB, ADMIN])])
    assert (report.exit_code, generation) == (exit_code, 1)
    assert said in report.cause.summary


def test_a_service_that_the_deploy_creates_has_no_baseline():
    report, _, _ = upgrade(Probe("service/app/"), added=[service()])
    assert (report.ok, report.probe.baseline_sent) == (True, 0)
    assert report.probe.sent > 0


@pytest.mark.parametrize(
    ("lost", "is_pods_fault", "exit_code"),
    [(range(50, 60), True, 1), (range(50, 60), False, 0), (range(50, 9999), False, 4)],
)
def test_only_a_fault_of_the_pods_is_a_failed_request(lost, is_pods_fault, exit_code):
    numbers = iter(range(9999))
    fault = ProxyReply(fault="connection reset", is_pods_fault=is_pods_fault)
    report, _, _ = upgrade(
        Probe("service/app/"), lambda request: fault if next(numbers) in lost else OK, [service()]
    )
    assert report.exit_code == exit_code
    assert bool(report.probe.failed) == is_pods_fault


def compared(story, old=200, new=200, probes=(CART,), refuses_pods=False, first_new=()):
    """Runs `story(cluster, prober, workload, pods, sent)` on two old pods and a new one."""

    async def run():
        old_version = workload(tag=1, ports=[{"name": "web", "containerPort": 8080}])
        new_version = workload(
            name="new", spec={"replicas": 1}, ports=[{"name": "web", "containerPort": 9090}]
        )
        named = service(ports=[{"port": 80, "targetPort": "web"}])
        cluster = await running(old_version, new_version, named)

        first = iter(first_new)

        def answer(request):
            if refuses_pods and request.to.kind == "Pod":
                raise ForbiddenError("no")
            return ProxyReply(status=next(first, new) if request.port == "9090" else old)

        sent, context = answering(cluster, answer), Context(cluster)
        live = [await cluster.get(Ref.of(obj)) for obj in (old_version, new_version)]
        async with Tracker(context) as tracker:
            await tracker.follow(live)
            old_pods, new_pods = (revisions.pods(obj, tracker.snapshot) for obj in live)
            prober = Prober(context, tracker, probes, live[:1], verified=live[:1])
            async with prober.running():
                sent.clear()
                return await story(cluster, prober, live[0], Pods(new_pods, [], old_pods), sent)

    return clock.run(run())


async def one_interval(cluster, prober, live, pods, sent):
    [signal] = prober.signals(live)
    assert not (await signal.read(pods)).readings
    await cluster.sleep(5)
    sample = await signal.read(pods)
    await prober.judge()
    await prober.finish()
    return sample.readings.get(pods.new[0]["metadata"]["uid"]), prober.failure, sent


def test_each_pod_gets_an_equal_share_at_its_own_port():
    reading, failure, sent = compared(one_interval)
    by_pod = Counter((one.to.name, one.port) for one in sent)
    assert sorted(port for _, port in by_pod) == ["8080", "8080", "9090"]
    assert set(by_pod.values()) <= {33, 34}
    durations = reading.durations["/cart"]
    assert reading.requests == {Reply("200", "/cart", StatusClass.SUCCESS): durations.count}
    assert (durations.buckets[0.008], durations.buckets[0.016]) == (0, durations.count)
    assert failure is None


@pytest.mark.parametrize(
    ("status", "status_class"),
    [
        (500, StatusClass.SERVER_ERROR),
        (302, StatusClass.SERVER_ERROR),
        (404, StatusClass.CLIENT_ERROR),
    ],
)
def test_the_comparison_judges_and_not_the_default_budget(status, status_class):
    reading, failure, _ = compared(one_interval, new=status, first_new=[200])
    assert list(reading.requests)[1:] == [Reply(str(status), "/cart", status_class)]
    assert (reading.durations["/cart"].count, failure) == (1, None)


def test_the_old_pods_successes_do_not_pass_new_pods_that_only_fail():
    with pytest.raises(AlreadyFailingError, match="has succeeded on a new pod"):
        compared(one_interval, new=500)


def test_a_budget_that_was_given_applies_as_well():
    probes = [Probe("service/app/", max_failed=5)]
    _, failure, _ = compared(one_interval, new=500, probes=probes, first_new=[200])
    assert failure.code == "ProbeFailed"


def test_the_new_pods_alone_can_prove_the_probe():
    assert compared(one_interval, old=500)[1] is None
    with pytest.raises(AlreadyFailingError):
        compared(one_interval, old=500, new=500)


def test_if_only_old_pods_were_asked_the_service_is_asked_at_the_end():
    async def story(cluster, prober, live, pods, sent):
        [signal] = prober.signals(live)
        await signal.read(Pods([], [], pods.old))
        await cluster.sleep(5)
        await prober.finish()
        return {one.to.kind for one in sent}

    assert compared(story) == {"Pod", "Service"}


def test_new_pods_that_no_request_reaches_get_no_verdict():
    with pytest.raises(UnreachableError):
        compared(one_interval, new=0)


def test_a_terminating_pod_gets_no_request():
    async def story(cluster, prober, live, pods, sent):
        [signal] = prober.signals(live)
        await signal.read(pods)
        await cluster.delete(Ref.of(pods.old[0]), uid=pods.old[0]["metadata"]["uid"])
        await cluster.sleep(0.1)
        sent.clear()
        await cluster.sleep(2)
        assert {one.to for one in sent} == {Ref.of(pods.new[0]), Ref.of(pods.old[1])}

    compared(story)


def test_with_no_right_to_pods_every_probe_goes_through_the_service():
    async def story(cluster, prober, live, pods, sent):
        assert prober.signals(live) == []
        await prober.finish()
        assert {(one.to.kind, one.path) for one in sent} == {("Service", "/a"), ("Service", "/b")}

    compared(story, probes=[Probe("service/app/a"), Probe("service/app/b")], refuses_pods=True)
