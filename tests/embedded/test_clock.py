import asyncio
import time

import pytest

from rollsure.embedded import clock
from rollsure.embedded.cluster import START
from tests.embedded.builders import cluster, images, settled, virtual, workload


@virtual
async def test_time_jumps_to_each_timer_in_turn():
    here, woken = cluster(), []

    async def nap(seconds):
        await here.sleep(seconds)
        woken.append(here.now() - START)

    await asyncio.gather(nap(86400), nap(0.5), nap(60))
    assert woken == [0.5, 60, 86400]


def test_a_deadlock_raises():
    with pytest.raises(clock.DeadlockError, match="every task is waiting"):
        clock.run(asyncio.Event().wait())


def test_a_deadlock_beside_a_crash_loop_raises_at_the_horizon():
    async def wait_for_ever():
        await cluster("app=crashes").apply(workload())
        await asyncio.Event().wait()

    with pytest.raises(clock.DeadlockError, match="still waiting"):
        clock.run(wait_for_ever(), horizon=3600)


def test_an_observer_that_breaks_ends_the_run():
    async def deploy():
        here = cluster()
        await here.apply(workload())
        here.observe(lambda *write: 1 / 0)
        await here.sleep(10)

    with pytest.raises(ZeroDivisionError):
        clock.run(deploy())


@virtual
async def test_time_stands_still_while_a_thread_works():
    here = cluster()
    await asyncio.wait_for(asyncio.to_thread(time.sleep, 0.02), timeout=0.001)
    assert here.now() == START


def test_a_cluster_goes_on_from_one_run_to_the_next():
    here = cluster()
    clock.run(here.apply(workload(1, replicas=2)))
    clock.run(here.sleep(100))
    clock.run(settled(here, workload(2, replicas=2)))
    assert images(here) == ["app:2", "app:2"]
    assert 100 < here.now() - START < 110


def test_two_runs_write_the_same():
    def writes():
        here, seen = cluster("app:2=crashes"), []
        here.observe(lambda *write: seen.append(write))
        for tag in (1, 2, 3):
            clock.run(settled(here, workload(tag, replicas=7)))
        return seen

    assert writes() == writes()


@virtual
async def test_settle_gives_up_at_its_limit():
    here = cluster("app=starts-in:1m")
    await here.apply(workload())
    assert not await here.settle(30)
    assert here.now() == START + 30
    assert await here.settle(60)
    assert here.now() == START + 61
