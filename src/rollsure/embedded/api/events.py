"""Records Events as Kubernetes' components do: repeats are counted, and a flood is dropped."""

from rollsure.core import kinds
from rollsure.core.objects import Object
from rollsure.embedded.api.store import Store
from rollsure.embedded.clock import WorkQueue

BURST = 25
REFILL_SECONDS = 300


class Recorder:
    def __init__(self, store: Store, queue: WorkQueue) -> None:
        self._store = store
        self._queue = queue
        self._names: dict[tuple[str, ...], str] = {}
        self._allowance: dict[tuple[str, ...], tuple[float, float]] = {}

    def record(
        self,
        obj: Object,
        source: str,
        reason: str,
        message: str,
        *,
        type_: str = "Warning",
        field_path: str = "",
        count: int = 1,
    ) -> None:
        metadata = obj["metadata"]
        if not self._is_allowed((metadata["uid"], source, type_)):
            return
        now = self._queue.timestamp
        namespace = metadata.get("namespace", "default")
        name = self._names.setdefault(
            (metadata["uid"], field_path, reason, message),
            f"{metadata['name']}.{self._store.version:016x}",
        )
        if seen := self._store.get((kinds.EVENT, namespace, name)):
            self._store.put(seen, count=seen["count"] + count, lastTimestamp=now)
            return
        involved = {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
        for field in ("name", "namespace", "resourceVersion", "uid"):
            if field in metadata:
                involved[field] = metadata[field]
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": {**involved, "fieldPath": field_path} if field_path else involved,
            "type": type_,
            "reason": reason,
            "message": message,
            "count": count,
            "eventTime": None,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "source": {"component": source},
            "reportingComponent": source,
        }
        self._store.put(self._store.with_uid(event))

    def _is_allowed(self, sender: tuple[str, ...]) -> bool:
        now = self._queue.now
        left, since = self._allowance.get(sender, (BURST, now))
        left = min(BURST, left + (now - since) / REFILL_SECONDS)
        self._allowance[sender] = left - (left >= 1), now
        return left >= 1
