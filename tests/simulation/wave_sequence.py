"""One seeded sequence of commands in waves, on one release in several clusters."""

import asyncio
import base64
import random
from collections import Counter
from dataclasses import replace

from tests.harness import deploy, rollback
from tests.simulation import wave_promises
from tests.simulation.application import Application
from tests.simulation.fleet import APP, POLICY, Fleet, manifests, now
from tests.simulation.observed import Observed
from tests.simulation.promises import NOT_FROM_A_MANIFEST
from tests.simulation.sequence import BrokenPromiseError, unusual
from tests.simulation.wave_outcome import Known, TargetOutcome, WaveCommand, WaveOutcome
from tests.simulation.wave_troubles import BY_A_PERSON, Trouble, Troubles, hotfix

_STEPS = (4, 7)
_FLAGS = ("wave_soak", "max_parallel", "max_failures", "rollback_waves", "skip_unreachable")


class WaveSequence:
    def __init__(self, seed):
        self.rng = random.Random(f"waves {seed}")
        self.story = [f"seed {seed}"]
        self.met = Counter()
        """How often each kind of step, of trouble and of ending has come up."""
        self.app = Application(APP, "neighbour", has_ingress=True, has_token=True)
        self._serial, self._passwords = 1, set()
        self._last = self._released = None
        self._is_overtaken = self._is_split = False

    async def play(self):
        rng = self.rng
        self.fleet = Fleet(rng)
        self._known = {site.name: Known() for site in self.fleet.sites}
        self.story.append(str(self.fleet))
        await self.fleet.start()
        if rng.random() < 0.8:
            await self._run(WaveCommand("deploy", self.app, POLICY), is_calm=True)
        for _ in range(rng.randint(*_STEPS)):
            steps = self._possible_steps()
            [step] = rng.choices(list(steps), list(steps.values()))
            self.met[step.__name__] += 1
            self._serial += 1
            await step()

    def _possible_steps(self):
        if not (last := self._last):
            return {self.deploy: 1}
        can_go_back = any(known.floor for known in self._known.values())
        return {
            self.deploy: 8,
            self.rerun: 12 if last.death else 5 if last.report.exit_code else 1,
            self.roll_back: (4 if last.is_deploy else 8) if can_go_back else 0.5,
            self.deploy_to_one: 0.5,
            self.edit_by_hand: 2,
            self.write_secret: 1,
        }

    def _next_version(self):
        """Its settings have a number of their own, so the cluster shows which version it has."""
        rng, serial = self.rng, self._serial
        app = self.app.edited(rng, serial)
        # The Ingress comes and goes, so that there is often something to prune.
        app = replace(app, has_ingress=not self.app.has_ingress)
        self.app = replace(app, setting=serial, tag=serial if rng.random() < 0.8 else app.tag)

    async def deploy(self):
        rng, sites = self.rng, self.fleet.sites
        self._next_version()
        kind = rng.choices(["good", "broken", "sick"], [5, 1, 4])[0]
        if kind == "broken":
            self.app = self.app.broken(rng)
        elif kind == "sick" and self.app.tag == self._serial:
            for site in rng.choices(sites, range(len(sites)), k=rng.choice([1, 1, 2])):
                behaviour = rng.choice(["missing", "missing", "crashes"])
                site.host.images[self.app.tag].behaviour = behaviour
                self.story.append(f"on {site.host.name}, tag {self.app.tag}: {behaviour}")
        if not self.app.fault and rng.random() < 0.25:
            await self._deploy_alone(rng.choice(sites))
        await self._run(WaveCommand("deploy", self.app, self._policy(), rng.random() < 0.5))

    async def rerun(self):
        command = self._last.command
        if self.rng.random() < 0.5:
            self.story.append(f"every cluster can run tag {command.app.tag} now")
            await self.fleet.heal(command.app.tag)
        await self._run(command, is_calm=self.rng.random() < 0.6)

    async def roll_back(self):
        policy = replace(self._policy(), wave_soak=0, rollback_waves=False)
        command = WaveCommand("rollback", self._released or self.app, policy)
        await self._run(command, is_calm=self.rng.random() < 0.5)

    async def deploy_to_one(self):
        self._next_version()
        await self._deploy_alone(self.rng.choice(self.fleet.sites))

    async def _deploy_alone(self, site):
        app, known = self.app, self._known[site.name]
        if site.cannot_run(app):
            return
        report = await site.deploy(app)
        self.story.append(f"deploy to {site.name} alone {_describe(app)}: exit {report.exit_code}")
        self._passwords.add(app.password)
        self._is_overtaken = True
        if report.ok:
            self._known[site.name] = Known(passed=app, floor=known.passed)
        elif report.written:
            self._known[site.name] = replace(known, is_settled=False, is_rolled_back=False)
        await asyncio.sleep(5)

    async def edit_by_hand(self):
        site, edit = self.rng.choice(self.fleet.sites), self.rng.randrange(3)
        kind, name, patch = [
            ("Deployment", APP, None),
            ("Deployment", APP, {"spec": {"replicas": 0}}),
            ("ConfigMap", f"{APP}-settings", {"data": {"mode": f"by-hand-{self._serial}"}}),
        ][edit]
        if await (site.patch(kind, name, patch) if patch else hotfix(site)):
            await self._note_edit(site, f"{kind}/{name}: {patch or 'a hotfix'}")

    async def write_secret(self):
        site, key = self.rng.choice(self.fleet.sites), self.rng.choice(["password", "second"])
        value = base64.b64encode(f"{NOT_FROM_A_MANIFEST}-{self._serial}-.".encode()).decode()
        suffix = "password" if key == "password" else "token"
        if await site.patch("Secret", f"{APP}-{suffix}", {"data": {key: value}}):
            await self._note_edit(site, f"Secret/{APP}-{suffix}")

    async def _note_edit(self, site, what):
        self.story.append(f"on {site.name}, someone patches {what}")
        known = self._known[site.name]
        self._known[site.name] = replace(known, is_edited=True, is_rolled_back=False)
        await asyncio.sleep(15)

    def _policy(self):
        rng = self.rng
        return replace(
            POLICY,
            wave_soak=rng.choice([0, 8, 8, 20]),
            max_parallel=rng.choice([1, 2, 10]),
            max_failures=rng.choice([0, 0, 1, 2]),
            rollback_waves=rng.random() < 0.6,
            skip_unreachable=rng.random() < 0.5,
        )

    async def _run(self, command, *, is_calm=False):
        rng, sites, app = self.rng, self.fleet.sites, command.app
        # The troubles have their own generator, so that a change to them leaves the steps alone.
        troubles = Troubles(self.fleet, random.Random(rng.random()), command, is_calm=is_calm)
        flags = {name: getattr(command.policy, name) for name in _FLAGS} | {"prune": command.prune}
        self.story.append(
            f"at {now():.1f}: {command.verb} {_describe(app)} {flags}\n    {troubles}"
        )
        if command.verb == "deploy":
            self._passwords.add(app.password)
        before = [Observed(site) for site in sites]
        death = await troubles.run(_operation(command))
        await asyncio.sleep(rng.choice([8, 16, 120]))
        said = (
            {target.name: target for target in troubles.report.targets} if troubles.report else {}
        )
        targets = [
            TargetOutcome(
                site,
                self._known[site.name],
                troubles.met_by(site.name),
                site.cannot_run(app),
                [entry for entry in troubles.log if entry.target == site.name],
                was,
                Observed(site),
                said.get(site.name),
            )
            for site, was in zip(sites, before, strict=True)
        ]
        has_one_password = len(self._passwords) == 1
        outcome = WaveOutcome(
            command, targets, troubles.log, death, troubles.report, has_one_password, self._is_split
        )
        self._tell(outcome)
        for promise in wave_promises.ALL:
            try:
                promise(outcome)
            except AssertionError as error:
                raise BrokenPromiseError(promise) from error
        self._learn(outcome)
        await troubles.mend()

    def _learn(self, outcome):
        self._last, app = outcome, outcome.command.app
        is_recorded = outcome.is_deploy and any(entry.is_record for entry in outcome.writes)
        for target in outcome.targets:
            known = target.known
            if is_recorded and app != self._released:
                known = replace(known, floor=known.passed)
            if is_recorded:
                known = replace(known, is_rolled_back=False)
            learn = _after_deploy if outcome.is_deploy else _after_rollback
            self._known[target.site.name] = learn(known, target, app)
        if is_recorded and app != self._released:
            self._released, self._is_overtaken = app, False
        self._is_split = self._is_overtaken if is_recorded else self._is_split
        self._is_overtaken |= any(t.trouble is Trouble.OVERTAKEN for t in outcome.targets)

    def _tell(self, outcome):
        verb, report = outcome.command.verb, outcome.report
        result = outcome.death or f"exit {report.exit_code}"
        self.met[f"{verb}: {result}"] += 1
        self.story.append(f"    {result} {report and report.cause and report.cause.summary}")
        for target in outcome.targets:
            stages = [e.what for e in target.entries if not e.ref and e.what != "done"]
            self.met.update([target.trouble, *stages])
            if outcome.death and stages:
                self.met[f"{outcome.death} while {stages[-1]}"] += 1
            said = target.report
            causes = said and [c.summary for c in (said.cause, said.report.rollback_cause) if c]
            ending = (
                said and f"{said.verdict} {said.exit_code} {said.rollback} {said.note} {causes}"
            )
            steps = [
                f"{entry.time:.1f} {entry.what} {entry.ref or ''}".strip()
                for entry in target.entries
                if not entry.is_lock
                and entry.what not in ("dry run", "waiting", "checking", "done")
            ]
            self.story.append(f"    {target.site.name}: {ending}\n        {', '.join(steps)}")


def _after_deploy(known, target, app):
    endings = ("passed", "failed", "undone", "rolling-back")
    last = next((e.what for e in reversed(target.entries) if e.what in endings), None)
    said = target.report
    is_edited = target.trouble in BY_A_PERSON
    if last == "passed":
        # A deploy that only scales up from zero writes no digest of the configuration on the pods.
        # The next one restarts them for that, with or without waves, as if after an edit.
        server = target.before.get("Deployment", APP)
        is_edited |= target.before.image(APP) == app.image and not server["spec"]["replicas"]
        return replace(known, passed=app, is_settled=True, is_edited=is_edited)
    is_restored = last in ("failed", "undone") and said and said.exit_code in (0, 1)
    is_touched = any(not entry.is_lock for entry in target.writes)
    is_settled = known.is_settled and (bool(is_restored) or not is_touched)
    return replace(known, is_settled=is_settled, is_edited=known.is_edited or is_edited)


def _after_rollback(known, target, _app):
    if not any(not entry.is_lock for entry in target.writes):
        return known
    # It may have undone only an edit or an unfinished run, so the version is not known.
    has_passed = bool(target.first("passed", "undone"))
    is_rolled_back = has_passed and not known.is_edited
    return replace(known, passed=known.floor, is_settled=has_passed, is_rolled_back=is_rolled_back)


def _operation(command):
    def run(fleet, listener):
        common = {"policy": command.policy, "waves": fleet.waves, "on_event": listener}
        if command.verb == "rollback":
            return rollback(None, APP, _contexts=fleet, **common)
        objects = manifests(command.app)
        return deploy(None, objects, release=APP, prune=command.prune, _contexts=fleet, **common)

    return run


def _describe(app):
    return unusual(app, "name", "neighbour")
