"""The digests that rollsure writes on pod templates and hooks, where others can read them.

A plain hash of a password can be guessed offline. So a digest that covers a Secret is keyed, and
the key stays in the release's record.
"""

import hashlib
import hmac
from collections import defaultdict
from collections.abc import Iterable, Mapping

from rollsure.changes import content, object_plan, record
from rollsure.changes.restarts import ConfigReader
from rollsure.core import kinds, objects, references, workloads
from rollsure.core.objects import Object, Ref, dig


def of(values: Iterable[object], key: str = "") -> str:
    """A keyed digest begins with a fingerprint of its key."""
    digest = hmac.new(key.encode(), record.digest(values).encode(), "sha256").hexdigest()[:16]
    return f"{hashlib.sha256(key.encode()).hexdigest()[:6]}.{digest}" if key else digest


def differ(first: str, second: str) -> bool:
    """False where that cannot be told, because one is missing or has another key."""
    are_comparable = first.rpartition(".")[0] == second.rpartition(".")[0]
    return bool(first and second) and are_comparable and first != second


Digests = dict[ConfigReader, str]


def expected(workload: Object, configs: Mapping[Ref, Object], key: str) -> Digests:
    """`configs` are manifests, so that a value which others write restarts nothing."""
    read: defaultdict[ConfigReader, set[tuple[str, str]]] = defaultdict(set)
    for item in references.of(workloads.pod_spec(workload)):
        ref = item.ref(objects.namespace(workload))
        if ref in configs and item.via != "imagePullSecrets":
            values = content.data(configs[ref]).items()
            reader = ConfigReader(Ref.of(workload), ref, item.is_read_once)
            read[reader] |= {pair for pair in values if item.key in ("", pair[0])}
    return {
        reader: of(values, key if reader.config.group_kind == kinds.SECRET else "")
        for reader, values in read.items()
    }


def outdated(live: Object, wanted: Digests) -> list[ConfigReader]:
    """The ways in which the workload reads configuration that is not what its pods started with."""
    text = dig(live, *object_plan.CONFIG_DIGEST, default="")
    written = dict(entry.rpartition("=")[::2] for entry in text.split(","))
    return [
        reader
        for reader, digest in wanted.items()
        if differ(written.get(_name(reader), ""), digest)
    ]


def to_text(wanted: Digests) -> str | None:
    return ",".join(sorted(f"{_name(reader)}={wanted[reader]}" for reader in wanted)) or None


def _name(reader: ConfigReader) -> str:
    return str(reader.config) if reader.at_start else f"{reader.config}:volume"
