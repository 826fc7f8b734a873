"""Loops, threads, listeners and interrupts."""

import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import rollsure
from rollsure import events
from tests.builders import config_map, workload


def holders(stored):
    return [name for lease in stored.of("Lease") if (name := lease["spec"].get("holderIdentity"))]


async def test_a_blocking_call_works_inside_a_running_loop(cluster):
    handler, loop = signal.getsignal(signal.SIGINT), asyncio.get_running_loop()
    seen = set()

    def note(event):
        seen.add((threading.get_ident(), signal.getsignal(signal.SIGINT)))

    assert rollsure.deploy(workload(), on_event=note).ok
    assert seen == {(threading.get_ident(), handler)}
    assert asyncio.get_event_loop() is loop


def test_it_works_from_several_threads(cluster):
    with ThreadPoolExecutor(3) as pool:
        reports = pool.map(lambda name: rollsure.deploy(config_map(name)), "abc")
    assert [(report.release, report.ok) for report in reports] == [(name, True) for name in "abc"]


def test_a_listeners_fault_is_a_warning_in_both_forms(cluster):
    for report in (
        rollsure.deploy(config_map(), on_event=lambda event: 1 / 0),
        asyncio.run(rollsure.aio.deploy(config_map(), on_event=lambda event: 1 / 0)),
    ):
        assert report.ok
        assert report.warnings == ("showing progress failed with ZeroDivisionError",)


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_releases_the_lock_and_undoes_nothing(stored, interrupt):
    seen = []

    def listen(event):
        seen.append(event)
        if sum(isinstance(one, events.Progress) for one in seen) == 1:
            seen.append(event)
            raise interrupt

    with pytest.raises(interrupt):
        rollsure.deploy(workload(tag=8), on_event=listen)
    assert seen[-1].report.cause.code == "Interrupted"
    assert stored.of("Deployment")
    assert not holders(stored)


async def test_cancelling_releases_the_lock_and_undoes_nothing(stored):
    def listen(event):
        if isinstance(event, events.Progress) and not task.cancelling():
            task.cancel("shutting down")

    task = asyncio.create_task(rollsure.aio.deploy(workload(tag=8), on_event=listen))
    with pytest.raises(asyncio.CancelledError, match="shutting down"):
        await task
    assert stored.of("Deployment")
    assert not holders(stored)


def test_an_interrupt_after_the_end_is_raised_quietly(cluster, caplog):
    def listen(event):
        if isinstance(event, events.Finished):
            for thread in threading.enumerate():
                if thread.name == "rollsure":
                    thread.join()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rollsure.deploy(config_map(), on_event=listen)
    assert not caplog.records
