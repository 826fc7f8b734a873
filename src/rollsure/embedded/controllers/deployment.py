"""The Deployment controller. Its decisions are in revisions.py and progress.py."""

from collections.abc import Iterable
from typing import NamedTuple

from rollsure.cluster.protocol import ApiError
from rollsure.core import kinds, selectors, workloads
from rollsure.core.objects import Object, labels
from rollsure.embedded.api.server import ApiServer, has_ended
from rollsure.embedded.api.store import Key, controller_of, key_of, with_metadata
from rollsure.embedded.controllers import progress, revisions
from rollsure.embedded.controllers.pods import adopt
from rollsure.embedded.controllers.revisions import REVISION, ReplicaLimits, ReplicaSetSize


class _Cached(NamedTuple):
    """The facts that stay true until a spec or the list of ReplicaSets changes."""

    target: ReplicaLimits
    sets: list[Key]
    new: Key | None


class Deployments:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._store = server.store
        self._queue = server.queue
        self._cache: dict[Key, _Cached] = {}
        self._draining: dict[str, Key] = {}
        self._refused: dict[Key, None] = {}
        self._store.handlers[kinds.DEPLOYMENT].append(self._on_deployment)
        self._store.handlers[kinds.REPLICA_SET].append(self._on_replica_set)
        self._store.handlers[kinds.POD].append(self._on_pod)
        self._store.handlers[kinds.QUOTA].append(self._on_quota)

    def _wake(self, key: Key) -> None:
        self._queue.add(self._sync, key, last=True)

    def _on_deployment(self, old: Object | None, new: Object | None) -> None:
        deployment = new or old
        assert deployment
        if not (old and new and old["spec"] is new["spec"]):
            self._cache.pop(key_of(deployment), None)
        elif old["status"] is not new["status"] and not progress.is_complete(new, new["status"]):
            return  # This is its own status write, so a sync would change nothing.
        self._wake(key_of(deployment))

    def _on_replica_set(self, old: Object | None, new: Object | None) -> None:
        owners = [one and controller_of(one) for one in (old, new)]
        is_same = old and new and old["spec"]["template"] is new["spec"]["template"]
        for one, owner in zip((old, new), owners, strict=True):
            if not one:
                continue
            namespace = one["metadata"]["namespace"]
            if owner:
                keys = [(kinds.DEPLOYMENT, namespace, owner["name"])]
            else:
                keys = [key_of(other) for other in self._store.all(kinds.DEPLOYMENT, namespace)]
            for key in keys:
                if not (is_same and owner and owners[0] is owners[1]):
                    self._cache.pop(key, None)
                self._wake(key)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if self._draining and old and (not new or has_ended(new)):
            owner = controller_of(old)
            if owner and (key := self._draining.pop(owner["uid"], None)):
                self._wake(key)

    def _on_quota(self, old: Object | None, new: Object | None) -> None:
        while self._refused:
            self._wake(self._refused.popitem()[0])

    def _read(self, deployment: Object) -> _Cached:
        adopt(self._server, deployment, kinds.REPLICA_SET)
        uid, sets = deployment["metadata"]["uid"], []
        for one in list(self._store.children(deployment, kinds.REPLICA_SET)):
            owner = controller_of(one)
            if not owner or owner["uid"] != uid:
                continue
            if selectors.matches(workloads.selector(deployment), labels(one)):
                sets.append(one)
            else:
                others = [ref for ref in one["metadata"]["ownerReferences"] if ref is not owner]
                self._store.put(with_metadata(one, ownerReferences=others))
        new = revisions.newest(deployment, sets)
        limits = workloads.rolling_limits(deployment)
        target = ReplicaLimits(deployment["spec"]["replicas"], *limits)
        return _Cached(target, list(map(key_of, sets)), key_of(new) if new else None)

    def _sync(self, key: Key) -> None:
        deployment = self._store.get(key)
        if not deployment:
            self._queue.cancel(self._sync, key)
            return
        if key not in self._cache:
            self._cache[key] = self._read(deployment)
        sync = _Sync(self._server, deployment, self._cache[key])
        due = sync.run()
        if due is None:
            self._queue.cancel(self._sync, key)
        else:
            self._queue.add_at(due + 1, self._sync, key)
        if sync.is_refused:
            self._refused[key] = None
        self._draining.update(dict.fromkeys(sync.draining, key))


class _Sync:
    """One pass over one Deployment."""

    def __init__(self, server: ApiServer, deployment: Object, reading: _Cached) -> None:
        self._server = server
        self._store = server.store
        self._now = server.queue.timestamp
        self._deployment = deployment
        self._target = reading.target
        self._sets = {key[2]: one for key in reading.sets if (one := self._store.get(key))}
        self._new_name = reading.new[2] if reading.new else ""
        self._is_rolling = deployment["spec"]["strategy"]["type"] != "Recreate"
        self._is_just_resumed = False
        self.draining: list[str] = []
        self.is_refused = False

    @property
    def _new(self) -> Object | None:
        return self._sets.get(self._new_name)

    @property
    def _old(self) -> list[Object]:
        return [one for name, one in self._sets.items() if name != self._new_name]

    def run(self) -> float | None:
        """Syncs the Deployment, and returns the time of its progress deadline."""
        if "deletionTimestamp" in self._deployment["metadata"]:
            self._save(self._counted())
            return None
        status = progress.with_pause(self._deployment, self._now)
        self._is_just_resumed = status is not self._deployment["status"]
        self._save(status)
        self._promote()
        is_paused = self._deployment["spec"].get("paused")
        if revisions.ROLLBACK_TO in revisions.annotations_of(self._deployment) and not is_paused:
            self._store.put(revisions.rolled_back(self._deployment, list(self._sets.values())))
            return None
        old = [revisions.size_of(one) for one in self._old]
        new = revisions.size_of(found) if (found := self._new) else None
        if is_paused or revisions.is_scaling_event(self._target, [*old, new] if new else old):
            pods = self._deployment["status"].get("replicas", 0)
            steps = revisions.scale(self._target, new, old, rolling=self._is_rolling, pods=pods)
            self._resize(steps)
            if is_paused:
                self._clean_up()
            self._save(self._counted())
            return None
        (self._roll if self._is_rolling else self._recreate)(new, old)
        return None if self.is_refused else self._report()

    def _roll(self, new: ReplicaSetSize | None, old: list[ReplicaSetSize]) -> None:
        total = sum(group.size for group in old)
        if new := new or self._create(revisions.new_size(self._target, 0, total)):
            self._resize(revisions.roll(self._target, new, old))

    def _recreate(self, new: ReplicaSetSize | None, old: list[ReplicaSetSize]) -> None:
        self._resize((group.name, 0) for group in old if group.size)
        self.draining = [one["metadata"]["uid"] for one in self._old if self._has_pods(one)]
        if self.draining or any(group.size for group in old):
            return
        if not new:
            self._create(self._target.replicas)
        elif new.size != self._target.replicas:
            self._resize([(new.name, self._target.replicas)])

    def _has_pods(self, replica_set: Object) -> bool:
        return not all(map(has_ended, self._store.children(replica_set, kinds.POD)))

    def _report(self) -> float | None:
        deployment, new = self._deployment, self._new
        if progress.is_complete(deployment, deployment["status"]):
            self._clean_up()
        seconds = self._server.queue.now
        status = progress.with_progress(deployment, self._counted(), new, self._now, seconds)
        self._save(progress.with_failure(status, [new, *self._old] if new else self._old))
        return progress.deadline(deployment, status)

    def _counted(self) -> Object:
        least = self._target.replicas - self._target.unavailable
        sets = list(self._sets.values())
        return progress.counted(self._deployment, self._new, sets, least, self._now)

    def _save(self, status: Object) -> None:
        self._deployment = self._store.put_status(self._deployment, status)

    def _announce(self, *state: str) -> None:
        if progress.has_deadline(self._deployment):
            status = self._deployment["status"]
            self._save(progress.with_condition(status, "Progressing", state, self._now))

    def _promote(self) -> None:
        if not (new := self._new):
            return
        if (promoted := revisions.promoted(new, self._deployment, self._old)) is not new:
            self._sets[self._new_name] = self._store.put(promoted)
        self._mirror_revision(promoted)
        if not progress.find(self._deployment["status"], "Progressing"):
            message = f'Found new replica set "{self._new_name}"'
            self._announce("True", "FoundNewReplicaSet", message)

    def _mirror_revision(self, new: Object) -> None:
        revision = revisions.annotations_of(new)[REVISION]
        notes = revisions.annotations_of(self._deployment)
        if notes.get(REVISION) != revision:
            notes = {**notes, REVISION: revision}
            self._deployment = self._store.put(with_metadata(self._deployment, annotations=notes))

    def _create(self, size: int) -> ReplicaSetSize | None:
        new = revisions.new_replica_set(self._deployment, self._old, size, self._target)
        while self._store.get(key_of(new)):
            status = self._deployment["status"]
            self._save({**status, "collisionCount": status.get("collisionCount", 0) + 1})
            new = revisions.new_replica_set(self._deployment, self._old, size, self._target)
        name = new["metadata"]["name"]
        try:
            self._sets[name] = new = self._server.create(new)
        except ApiError as error:
            message = f'Failed to create new replica set "{name}": {error.summary}'
            self._announce("False", "ReplicaSetCreateError", message)
            self._event("ReplicaSetCreateError", message, "Warning")
            self.is_refused = True
            return None
        self._new_name = name
        self._scaled(name, 0, size)
        self._mirror_revision(new)
        # The real controller loses this write, which conflicts with its write of the resumed
        # condition.
        if not self._is_just_resumed:
            self._announce("True", "NewReplicaSetCreated", f'Created new replica set "{name}"')
        return revisions.size_of(new)

    def _resize(self, steps: Iterable[revisions.Resize]) -> None:
        for name, size in steps:
            before = self._sets[name]
            if (after := revisions.resized(before, size, self._target)) != before:
                self._sets[name] = self._store.put(after)
                self._scaled(name, before["spec"]["replicas"], size)

    def _scaled(self, name: str, before: int, after: int) -> None:
        if before != after:
            way = "up" if after > before else "down"
            message = f"Scaled {way} replica set {name} from {before} to {after}"
            self._event("ScalingReplicaSet", message, "Normal")

    def _event(self, reason: str, message: str, type_: str) -> None:
        source = "deployment-controller"
        self._server.events.record(self._deployment, source, reason, message, type_=type_)

    def _clean_up(self) -> None:
        for one in revisions.expired(self._deployment, self._old):
            self._server.delete(one)
