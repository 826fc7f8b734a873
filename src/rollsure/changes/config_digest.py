"""The annotation on a pod template that says which configuration its pods were started with.

It has an entry for each ConfigMap and Secret of the release that the pods read, such as
`ConfigMap/settings=1f0c...`. What they read through a volume has an entry of its own.
"""

from collections import defaultdict
from collections.abc import Mapping

from rollsure.changes import content, digests, steps
from rollsure.changes.restarts import Reader
from rollsure.core import kinds, objects, references, workloads
from rollsure.core.objects import Object, Ref, dig

Digests = dict[Reader, str]


def expected(workload: Object, configs: Mapping[Ref, Object], key: str) -> Digests:
    """`configs` are manifests, so that a value which others write restarts nothing."""
    read: defaultdict[Reader, set[tuple[str, str]]] = defaultdict(set)
    for item in references.of(workloads.pod_spec(workload)):
        ref = item.ref(objects.namespace(workload))
        if ref in configs and item.via != "imagePullSecrets":
            values = content.data(configs[ref]).items()
            reader = Reader(Ref.of(workload), ref, item.is_read_once)
            read[reader] |= {pair for pair in values if item.key in ("", pair[0])}
    return {
        reader: digests.of(values, key if reader.config.group_kind == kinds.SECRET else "")
        for reader, values in read.items()
    }


def outdated(live: Object, wanted: Digests) -> list[Reader]:
    """The ways in which the workload reads configuration that is not what its pods started with."""
    text = dig(live, *steps.CONFIG_DIGEST, default="")
    written = dict(entry.rpartition("=")[::2] for entry in text.split(","))
    return [
        reader
        for reader, digest in wanted.items()
        if digests.differ(written.get(_name(reader), ""), digest)
    ]


def to_text(wanted: Digests) -> str | None:
    return ",".join(sorted(f"{_name(reader)}={wanted[reader]}" for reader in wanted)) or None


def _name(reader: Reader) -> str:
    return str(reader.config) if reader.at_start else f"{reader.config}:volume"
