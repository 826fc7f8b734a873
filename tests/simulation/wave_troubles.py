"""What goes wrong around one command in waves: to a connection, to a target, or to the process."""

import asyncio
import math
import random
from dataclasses import replace
from enum import Enum, auto

from rollsure import events
from tests.simulation.faulty import Faulty
from tests.simulation.fleet import APP, image_of
from tests.simulation.observed import Observed
from tests.simulation.wire import Log, Wire

HOTFIX = "registry.test/app:hotfix"


class Trouble(Enum):
    UNREACHABLE = auto()
    REFUSES = auto()
    """An admission webhook denies the Deployment, in a dry run too."""
    GOES_DOWN = auto()
    HANGS = auto()
    """It answers again before the client's patience ends."""
    FLAKY = auto()
    """It has the slow requests, lost replies and dropped watches of `Faulty`."""
    POD_CRASHES = auto()
    POD_FLAPS = auto()
    HOTFIXED = auto()
    OVERTAKEN = auto()
    """Someone else deploys the hotfix with rollsure."""
    SCALED_TO_ZERO = auto()


OF_THE_WIRE = (Trouble.UNREACHABLE, Trouble.GOES_DOWN, Trouble.HANGS, Trouble.FLAKY)
BY_A_PERSON = (Trouble.HOTFIXED, Trouble.OVERTAKEN, Trouble.SCALED_TO_ZERO)
_AFTER_PASSING = (Trouble.POD_CRASHES, Trouble.POD_FLAPS, *BY_A_PERSON)


class Troubles:
    """It is also the command's listener, since many troubles wait for a stage of the run."""

    def __init__(self, fleet, rng, command, *, is_calm):
        self.log, self.report = Log(), None
        """The report is also there after an interrupt, which returns none."""
        self._fleet, self._rng, self._tasks, self._due = fleet, rng, [], {}
        self._wires = {site.name: Wire(site, self.log) for site in fleet.sites}
        self._planned, self._happened, self._endings = {}, set(), {}
        self._death, self._told = {}, []
        if not is_calm:
            self._plan(command)
        self._process = None
        for site in fleet.sites:
            rate = 0.06 * (self._planned.get(site.name) is Trouble.FLAKY)
            link_rng = random.Random(rng.random())
            link = Faulty(self._wires[site.name], link_rng, rate=rate, beside=self._process)
            fleet.links[site.namespace], self._process = link, self._process or link

    def _plan(self, command):
        rng, sites = self._rng, self._fleet.sites
        for site in rng.sample(sites, rng.choice([0, 0, 1, 1, 2])):
            trouble = rng.choices([*OF_THE_WIRE, Trouble.REFUSES], [2, 4, 4, 3, 1])[0]
            self._planned[site.name] = trouble
            self._plan_wire(site, trouble)
        early = [s for s in sites if s.wave < sites[-1].wave and s.name not in self._planned]
        if command.verb == "deploy" and early and not command.app.fault and rng.random() < 0.45:
            site, trouble = rng.choice(early), rng.choices(_AFTER_PASSING, [3, 4, 1, 1, 1])[0]
            self._planned[site.name] = trouble
            delay = round(rng.uniform(0.1, command.policy.wave_soak + 3), 2)
            self._at(site.name, "done", delay, lambda: self._disturb(site, trouble, command.app))
            self._told.append(f"{site.name} {trouble.name} {delay}s after it is done")
        is_doomed = any(site.cannot_run(command.app) for site in sites[1:])
        if command.policy.rollback_waves and is_doomed and rng.random() < 0.3:
            self._plan_death("rolling-back", command)
        elif rng.random() < 0.35:
            ways = [
                "writes",
                "writes",
                "seconds",
                *["soaking"] * 2 * bool(command.policy.wave_soak),
            ]
            self._plan_death(rng.choice(ways), command)

    def _plan_wire(self, site, trouble):
        rng, wire, moment = self._rng, self._wires[site.name], ""
        wire.may_be_cut = trouble in (Trouble.UNREACHABLE, Trouble.GOES_DOWN, Trouble.HANGS)
        wire.refuses = trouble is Trouble.REFUSES
        if trouble is Trouble.UNREACHABLE:
            wire.cut()
        elif wire.may_be_cut:
            seconds = rng.choice([5, 14, 25]) if trouble is Trouble.HANGS else math.inf
            stage = rng.choice([None, None, None, "running", "done", "rolling-back"])
            writes, delay = iter(range(rng.randint(0, 8), -1, -1)), rng.choice([0, 1, 4])

            async def cut():
                wire.cut(seconds)

            if stage:
                self._at(site.name, stage, delay, cut)
            else:
                wire.on_write = lambda: next(writes, 0) or wire.cut(seconds)
            moment = f" for {seconds}s, " + (f"{delay}s into {stage}" if stage else "at a write")
        self._told.append(f"{site.name} {trouble.name}{moment}")

    def _plan_death(self, way, command):
        rng, policy = self._rng, command.policy
        self._death = {"is_interrupt": rng.random() < 0.5}
        if way == "writes":
            self._death["kill_after_writes"] = rng.randint(1, 5 * len(self._wires))
        elif way == "seconds":
            self._death["kill_after_seconds"] = round(rng.expovariate(1 / 15), 2)
        else:
            delay = round(rng.uniform(0, policy.wave_soak), 2) if way == "soaking" else 0.5
            writes = None if way == "soaking" else rng.choice([None, *range(1, 9)])

            async def die():
                self._process.killed.set()

            async def die_soon():
                self._process.writes_left = writes

            self._at(None, way, *((0, die_soon) if writes else (delay, die)))
            way += f", after {writes} writes" if writes else f", after {delay}s"
        self._told.append(f"dies by {way} {self._death}")

    def _at(self, target, stage, delay, action):
        """Acts once, when that target enters the stage. None stands for any target."""
        self._due[target, stage] = delay, action

    def __call__(self, event):
        if isinstance(event, events.Finished):
            self.report = event.report
        if not isinstance(event, events.TargetChanged) or self._process.killed.is_set():
            return
        target = event.target
        self.log.add(target.name, event.stage)
        if event.stage == "done" and not target.is_skipped:
            self._note_ending(target)
        if event.stage == "done" and target.verdict != "ready":
            return
        for key in ((target.name, event.stage), (None, event.stage)):
            if key in self._due:
                self._tasks.append(asyncio.ensure_future(self._later(*self._due.pop(key))))

    def _note_ending(self, target):
        """Each later look at a target ends in "done" too, so only a change is logged."""
        ending = (
            "failed" if target.exit_code else "passed" if target.rollback == "none" else "undone"
        )
        if self._endings.get(target.name) != ending:
            self._endings[target.name] = ending
            self.log.add(target.name, ending)

    async def _later(self, delay, action):
        await asyncio.sleep(delay)
        if not self._process.killed.is_set():
            await action()

    async def run(self, operation):
        """Returns "killed", "interrupted", or None if the command ran to its end."""
        has_ended = False

        async def note_death():
            await self._process.killed.wait()
            if not has_ended:
                self.log.add("", "death")

        async def work(_link):
            nonlocal has_ended
            report = await operation(self._fleet, self)
            has_ended = not self._process.killed.is_set()
            return report

        self._tasks.append(asyncio.ensure_future(note_death()))
        report = await self._process.run(work, **self._death)
        await asyncio.gather(*self._tasks)
        if report:
            self.report = report
            return None
        if self._death["is_interrupt"]:
            return "interrupted"
        self.report = None
        return "killed"

    async def _disturb(self, site, trouble, app):
        pods = Observed(site).ready_pods(APP)
        if not pods or any(e.target == site.name and e.what == "rolling-back" for e in self.log):
            return
        self._happened.add(site.name)
        self.log.add(site.name, "disturbed")
        name = pods[0]["metadata"]["name"]
        if trouble is Trouble.SCALED_TO_ZERO:
            await site.patch("Deployment", APP, {"spec": {"replicas": 0}})
        elif trouble is Trouble.HOTFIXED:
            await hotfix(site)
        elif trouble is Trouble.OVERTAKEN:
            await site.deploy(replace(app, tag="hotfix"))
        else:
            # A pod's image can be changed in place, and this breaks it with no new template.
            tag = "crashes" if trouble is Trouble.POD_CRASHES else "never-ready"
            await site.patch("Pod", name, _with_image(pods[0], f"registry.test/app:{tag}"))
        if trouble is Trouble.POD_FLAPS:
            await asyncio.sleep(3)
            await site.patch("Pod", name, _with_image(pods[0], image_of(pods[0])))

    def met_by(self, name):
        """The trouble that this target has really met, or None."""
        trouble, wire = self._planned.get(name), self._wires[name]
        has_met = trouble is Trouble.FLAKY or wire.was_cut or wire.has_refused
        return trouble if has_met or name in self._happened else None

    async def mend(self):
        for site in self._fleet.sites:
            if self.met_by(site.name) is Trouble.POD_CRASHES:
                await site.replace_pods("crashes")
                await asyncio.sleep(10)

    def __str__(self):
        return "; ".join(self._told)


async def hotfix(site):
    server = Observed(site).get("Deployment", APP)
    patch = server and {"spec": {"template": _with_image(server["spec"]["template"], HOTFIX)}}
    return await site.patch("Deployment", APP, patch)


def _with_image(pod, image):
    [container] = pod["spec"]["containers"]
    return {"spec": {"containers": [{**container, "image": image}]}}
