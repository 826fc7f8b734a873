"""What the words in condition types, reasons and phases mean. Controllers share few names, but
they build them from the same small vocabulary: `ReconcileFailed`, `update-failed`, `NOT_READY`."""

import re
from enum import Enum, auto
from functools import lru_cache


class Tone(Enum):
    BAD = auto()
    PAUSED = auto()
    BUSY = auto()
    GOOD = auto()
    NEUTRAL = auto()


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BAD = _set("""
    abnormal abort aborted backoff bad blocked broken canceled cancelled cannot conflict conflicted
    conflicts corrupt corrupted crash crashed crashing critical dead deadline degraded deleted
    denied down drifted err error errored errors evicted exceeded exception exhausted expired fail
    failed failing fails failure failures fatal fault faulted faulty forbidden impaired
    inaccessible inadmissible incompatible incomplete inconclusive inconsistent incorrect
    insufficient interrupted invalid issue issues killed lost misconfiguration misconfigured
    mismatch missing offline orphaned outdated overlapping panic partial partially pressure problem
    problems red refused rejected revoked rollback stale stalled stuck terminal terminated timed
    timeout unable unauthorized unknown unrecoverable unschedulable unsupported violated violation
    violations
""")
_PAUSED = _set("""
    halted hibernated hibernation pause paused shutdown stopped suspend suspended
""")
_BUSY = _set("""
    backlog init inprogress needed needs new progress queued requested required requires retry
    scheduled submitted wait yellow
""")
_GOOD = _set("""
    accepted active admitted alive applied approved attached available bound complete completed
    compliant configured connected created current deployed done enforced established exists
    finished found fulfilled good green healthy initialised initialized insync installed issued
    launched live loaded normal ok online operational pass passed present processed programmed
    propagated provisioned published reachable ready reconciled registered released resolved
    running satisfied serving stable started steady succeed succeeded success successful
    successfully synced synchronised synchronized up updated upgraded uptodate valid validated
    verified
""")
# Words in -ing that name a thing or a steady state, not work under way.
_NOT_WORK = _set("""
    alerting autoscaling billing binding caching during existing forwarding listening logging
    mapping matching monitoring networking nothing peering ping receiving replicating reporting
    ring routing setting sharding streaming string tracing warning watching working
""")
_NEGATIONS = _set("never no non not out without")
_PREFIXES = ("un", "non", "not", "in", "dis", "outof")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST = 300


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    """`TLSNotReady`, `tls-not-ready` and `TLS_NOT_READY` are all (tls, not, ready)."""
    return tuple(word.lower() for word in _WORD.findall(text[:_LONGEST]))


def tone(text: str) -> Tone:
    """The gravest tone among the words: `RunningWithErrors` is bad, `WaitingForReady` busy."""
    found = _tones(words(text))
    if found[-1:] == [Tone.GOOD] and _ends_work(words(text)):
        found = [each for each in found if each is not Tone.BUSY]
    return next((each for each in Tone if each in found), Tone.NEUTRAL)


def _ends_work(parts: tuple[str, ...]) -> bool:
    """`ProvisioningSucceeded` and `NewReplicaSetAvailable` tell of work that is over."""
    return parts[-1] in _GOOD - {"up", "started", "running"} and not (
        {"waiting", "wait", "awaiting", "pending", "for", "until", "to", "becoming"} & set(parts)
    )


def _tones(parts: tuple[str, ...]) -> list[Tone]:
    found: list[Tone] = []
    negated = False
    for word in parts:
        own = _word_tone(word)
        if word in _NEGATIONS:
            negated = True
        elif own is not Tone.NEUTRAL:
            found.append(_negate(own, word) if negated else own)
            negated = False
    return [*found, Tone.BAD] if negated and not found else found


def _negate(own: Tone, word: str) -> Tone:
    if own is Tone.GOOD or word in ("scheduled", "submitted"):
        return Tone.BAD
    return Tone.GOOD if own is Tone.BAD else Tone.NEUTRAL


def _word_tone(word: str) -> Tone:
    for known, meaning in ((_BAD, Tone.BAD), (_PAUSED, Tone.PAUSED), (_GOOD, Tone.GOOD)):
        if word in known:
            return meaning
    if any(word.startswith(prefix) and word[len(prefix) :] in _GOOD for prefix in _PREFIXES):
        return Tone.BAD
    if word.endswith(("failed", "failure", "error", "outofsync", "backoff")):
        return Tone.BAD
    if word in _BUSY or (word.endswith("ing") and word not in _NOT_WORK):
        return Tone.BUSY
    return Tone.NEUTRAL
