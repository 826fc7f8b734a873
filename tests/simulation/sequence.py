"""One seeded sequence: the commands of two releases in one namespace, and others' writes."""

import base64
import random
from collections import Counter
from dataclasses import dataclass, field, fields, replace

from rollsure import Canary, RolloutPolicy
from rollsure.checks.run import RULES
from rollsure.core import workloads
from rollsure.core.manifest import Manifest
from rollsure.core.objects import Ref
from tests import builders
from tests.harness import delete, deploy, rollback
from tests.operations.traffic import Traffic
from tests.simulation import application, promises
from tests.simulation.application import EMPTIES_SERVICE, SERVES_WORSE, Application
from tests.simulation.faulty import Faulty
from tests.simulation.observed import Observed
from tests.simulation.others import Disturbance, Others, Worker
from tests.simulation.promises import NOT_FROM_A_MANIFEST, Command, Expected, Outcome
from tests.simulation.trial import new_cluster

_POLICY = RolloutPolicy(
    timeout=30, soak=2, verify_for=25, warm_up=0, ignore_checks=[rule.name for rule in RULES]
)
# A quota fails a rollout only after 15 s, so a disturbed run has to last longer than that.
_DISTURBED_SOAK = 20
_STEPS = (5, 12)
_TO_ZERO = (Disturbance.SCALED_TO_ZERO, Disturbance.SCALES_TO_ZERO_AT_ONCE)


class BrokenPromiseError(AssertionError):
    def __init__(self, promise):
        super().__init__(promise.__name__)
        self.promise = promise


@dataclass
class Release:
    app: Application
    """The version that is in the team's repository."""
    last: Outcome | None = None
    expected: Expected = field(default_factory=Expected)
    passwords: set = field(default_factory=set)


class _Traffic(Traffic):
    async def _errors(self, pod):
        return Observed(self._cluster).error_share(pod)


class Sequence:
    def __init__(self, seed, *, is_verified=False):
        """If it `is_verified`, each server has traffic and a file, and most deploys verify."""
        self._is_verified = is_verified
        self.rng = rng = random.Random(seed)
        self.others_rng = random.Random(f"others {seed}")
        """It is apart, so that a change to what the others do leaves the commands as they are."""
        self.releases = [
            Release(self._among_others(Application.first(name, neighbour, rng)))
            for name, neighbour in (("alpha", "beta"), ("beta", "alpha"))
        ]
        self.story = [f"seed {seed}"]
        self.met = Counter()
        """How often each kind of step and of ending has come up."""
        self._serial = 1

    def _among_others(self, app):
        parts = ("has_dependency", "has_worker", "is_reloaded")
        app = replace(app, file=int(self._is_verified))
        return replace(app, **{part: self.others_rng.random() < 0.3 for part in parts})

    async def play(self):
        workers = [Worker(release.app.name) for release in self.releases]
        rng, self.cluster = self.rng, new_cluster(*workers)
        _Traffic(self.cluster)
        self.others = Others(self.cluster, self.others_rng, workers, self.story)
        if any(release.app.has_dependency for release in self.releases):
            await self.others.start_dependency()
        self.cluster.observe(self._note_barrier)
        # Most faults take several steps on one release.
        main = rng.choice(self.releases)
        await self._before_rollsure(main)
        for _ in range(rng.randint(*_STEPS)):
            release = rng.choices(self.releases, [3 if r is main else 1 for r in self.releases])[0]
            steps = self._possible_steps(release)
            [step] = rng.choices(list(steps), list(steps.values()))
            self.met[step.__name__] += 1
            self._serial += 1
            await step(release)

    def _possible_steps(self, release):
        if release.last is None:
            return {self.deploy: 1}
        last = release.last
        return {
            self.deploy: 8,
            self.rerun: 1 if last.has_passed else 7,
            self.roll_back: 6 if last.command.verb == "rollback" or self._is_edited(release) else 3,
            self.delete: 1,
            self.edit_by_hand: 3,
            self.write_secret: 3,
            self.use_from_outside: 1,
        }

    def _is_edited(self, release):
        return release.expected.image_before_edit is not None

    async def _before_rollsure(self, release):
        """Some or all of the objects may have been applied by other means."""
        kinds = self.rng.choice(
            [(), (), ("Service",), ("ConfigMap", "Secret", "Service", "Deployment")]
        )
        earlier = replace(release.app, tag=0, migration=None, hook=None)
        for obj in earlier.objects():
            if obj["kind"] in kinds:
                await self.cluster.apply(obj)
        release.passwords.add(earlier.password)
        self.story.append(f"{earlier.name} already has {kinds}")
        await self.cluster.sleep(30)

    async def deploy(self, release):
        rng = self.rng
        if release.last:
            release.app = release.app.edited(rng, self._serial)
        if rng.random() < (0.45 if release.last else 0.15):
            release.app = release.app.broken(rng)
        verify = self._is_verified and rng.random() < 0.8
        if verify and release.last and rng.random() < 0.35:
            release.app = replace(release.app, fault=rng.choice(SERVES_WORSE))
        prune = rng.random() < 0.5
        command = Command(
            "deploy",
            release.app,
            names_release=prune or rng.random() < 0.3,
            prune=prune,
            canary=rng.random() < 0.15,
            verify=verify,
            no_rollback=rng.random() < 0.2,
        )
        await self._run(release, command)

    async def rerun(self, release):
        await self._run(release, release.last.command)

    async def roll_back(self, release):
        to = self.rng.choice([None, None, None, None, 1, 2])
        await self._run(release, Command("rollback", release.app, to=to))

    async def delete(self, release):
        names_release = self.rng.random() < 0.5
        await self._run(release, Command("delete", release.app, names_release=names_release))

    async def edit_by_hand(self, release):
        name, serial = release.app.name, self._serial
        live = Observed(self.cluster).get("Deployment", name)
        first, *others = workloads.pod_spec(live).get("containers", [{}])
        hotfix = [{**first, "image": f"registry.test/app:hotfix-{serial}"}, *others]
        kind, target, patch = self.rng.choice(
            [
                ("Deployment", name, {"spec": {"template": {"spec": {"containers": hotfix}}}}),
                ("Deployment", name, {"spec": {"replicas": 0}}),
                ("Service", name, {"spec": {"selector": {"app": f"typo-{serial}"}}}),
                ("ConfigMap", f"{name}-settings", {"data": {"mode": f"by-hand-{serial}"}}),
                ("StatefulSet", f"{name}-db", {"spec": {"replicas": 4}}),
            ]
        )
        if not await self._patch(kind, target, patch):
            return
        last, edited = release.last, release.expected.image_before_edit
        is_good_deploy = last.command.verb == "deploy" and last.has_passed and last.others.has_run
        if is_good_deploy and kind != "StatefulSet":
            edited = last.command.app.image
        release.expected = replace(
            release.expected, has_just_failed=False, image_before_edit=edited
        )

    async def write_secret(self, release):
        """A controller fills the certificate, or a person rotates the password or adds a key."""
        suffix, key = self.rng.choice(
            [*[("certificate", "key")] * 2, ("password", "password"), ("token", "second")]
        )
        value = base64.b64encode(f"{NOT_FROM_A_MANIFEST}-{self._serial}-.".encode()).decode()
        await self._patch("Secret", f"{release.app.name}-{suffix}", {"data": {key: value}})

    async def use_from_outside(self, release):
        """Someone makes an object that is in no release, and names one that is."""
        name, outsider = release.app.name, f"outsider-{self._serial}"
        pulls = [{"name": f"{name}-token"}]
        obj = self.rng.choice(
            [
                builders.obj("v1", "ServiceAccount", outsider, imagePullSecrets=pulls),
                application.ingress(outsider, secret=f"{name}-certificate", service=name),
            ]
        )
        self.story.append(f"another team's {obj['kind']} names objects of {name}")
        await self.cluster.create(obj)

    async def _patch(self, kind, name, patch):
        if not (live := Observed(self.cluster).get(kind, name)):
            return False
        self.story.append(f"someone patches {kind}/{name}: {patch}")
        await self.cluster.patch(Ref.of(live), patch)
        await self.cluster.sleep(10)
        return True

    async def _run(self, release, command):
        rng, last = self.rng, release.last
        disturbance = self.others.choose(command)
        lacks_proof = command.app.fault == EMPTIES_SERVICE or disturbance in _TO_ZERO
        is_strict = command.verb == "deploy" and lacks_proof and self.others_rng.random() < 0.4
        await self.others.begin(command.app, disturbance)
        if command.verb == "deploy":
            release.passwords.add(command.app.password)
        release.expected = replace(
            release.expected,
            has_just_failed=release.expected.has_just_failed and last.command == command,
            has_one_password=len(release.passwords) == 1,
        )
        self._running = release, command
        ending = self._ending()
        self.story.append(f"{_describe(command)} {ending or ''}{' --strict' * is_strict}")
        # The link has its own generator, so that one more request does not change the whole story.
        link, before = Faulty(self.cluster, random.Random(0)), Observed(self.cluster)
        soak = _DISTURBED_SOAK if disturbance else _POLICY.soak
        policy = replace(_POLICY, rollback=not command.no_rollback, soak=soak, strict=is_strict)
        policy = replace(policy, verify=command.verify)
        report = await link.run(_operation(command, policy), **ending)
        self.others.stop()
        await self.others.settle()
        await self.cluster.sleep(rng.choice([5, 16, 120]))
        after = Observed(self.cluster)
        facts = self.others.facts
        outcome = Outcome(
            command, release.expected, report, link.writes, before, after, facts, is_strict
        )
        self._tell(outcome, ending)
        for promise in promises.ALL:
            try:
                promise(outcome)
            except AssertionError as error:
                raise BrokenPromiseError(promise) from error
        self._learn(release, outcome)
        await self.others.mend(disturbance)

    def _ending(self):
        rng = self.rng
        if rng.random() > 0.3:
            return {}
        most_writes, mean_seconds = (18, 20) if self._is_verified else (12, 4)
        by_writes = {"kill_after_writes": rng.randint(2, most_writes)}
        by_time = {"kill_after_seconds": round(rng.expovariate(1 / mean_seconds), 2)}
        return rng.choice([by_writes, by_writes, by_time]) | {"is_interrupt": rng.random() < 0.4}

    def _learn(self, release, outcome):
        release.last, expected = outcome, release.expected
        # A killed command may have passed before it could say so.
        may_have_passed = not (outcome.has_failed or outcome.is_broken_deploy)
        has_fault = outcome.command.verb == "deploy" and outcome.command.app.fault is not None
        release.expected = replace(
            expected,
            has_a_faulty_record=expected.has_a_faulty_record or (has_fault and may_have_passed),
            has_just_failed=(outcome.has_failed and outcome.is_undisturbed)
            or (expected.has_just_failed and not outcome.report),
            image_before_barrier=None if may_have_passed else expected.image_before_barrier,
            image_before_edit=None,
        )

    def _note_barrier(self, _time, old, new):
        is_barrier = new and "barrier" in new["metadata"].get("annotations", {}).values()
        if not is_barrier or old is not None:
            return
        release, command = self._running
        image = Observed(self.cluster).image(command.app.name)
        if image != command.app.image:
            release.expected = replace(release.expected, image_before_barrier=image)

    def _tell(self, outcome, ending):
        report, verb = outcome.report, outcome.command.verb
        written = [f"{how} {ref}" for how, ref in outcome.writes if ref.kind != "Lease"]
        if report is None:
            result = "interrupted" if ending["is_interrupt"] else "killed"
        else:
            result = f"exit {report.exit_code}"
        self.met[f"{verb}: {result}"] += 1
        self.met[outcome.others.disturbance] += 1
        if report and report.verification:
            self.met.update(f"verified: {one.result.value}" for one in report.verification)
        causes = [c.summary for c in (report.cause, report.rollback_cause) if c] if report else []
        self.story.append(f"    {result} {causes}\n    wrote: {', '.join(written)}")


def _operation(command, policy):
    app = command.app
    manifests = [Manifest(obj, f"{app.name}.yaml") for obj in app.objects()]
    release = app.name if command.names_release else None
    if command.verb == "rollback":
        return lambda cluster: rollback(cluster, app.name, to=command.to, policy=policy)
    if command.verb == "delete":
        return lambda cluster: delete(
            cluster, manifests, release=release, delete_data=False, policy=policy
        )
    canary = Canary(seconds=2) if command.canary else None
    return lambda cluster: deploy(
        cluster, manifests, release=release, prune=command.prune, canary=canary, policy=policy
    )


def unusual(value, *skipped):
    """The fields of a dataclass that do not have their defaults."""
    return {
        item.name: getattr(value, item.name)
        for item in fields(value)
        if getattr(value, item.name) != item.default and item.name not in skipped
    }


def _describe(command):
    version = "" if command.verb == "rollback" else unusual(command.app, "name", "neighbour")
    return f"{command.verb} {command.app.name} {unusual(command, 'verb', 'app')} {version}"
