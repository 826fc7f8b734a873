"""What a probe saw. Times are seconds since the run began."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from rollsure.core.objects import Object
from rollsure.diagnosis import traffic
from rollsure.diagnosis.traffic import Burst, Sample, Span


class Second(NamedTuple):
    at: int
    sent: int
    failed: int


@dataclass(frozen=True, slots=True)
class ProbeReport:
    url: str
    sent: int
    failed: int
    latency_ms: dict[str, float]
    """p50, p95, p99 and max, of the requests that were answered."""
    bursts: tuple[Burst, ...]
    timeline: tuple[Second, ...]
    baseline_sent: int
    baseline_failed: int

    @classmethod
    def of(
        cls, url: str, samples: Sequence[Sample], baseline: Sequence[Sample], spans: Sequence[Span]
    ) -> Self:
        answered = sorted(sample.latency for sample in samples if not sample.fault)
        shares = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1.0} if answered else {}
        sent = Counter(int(sample.at) for sample in samples)
        failed = Counter(int(sample.at) for sample in samples if sample.fault)
        return cls(
            url=url,
            sent=len(samples),
            failed=failed.total(),
            latency_ms={
                name: round(1000 * answered[round(share * (len(answered) - 1))], 1)
                for name, share in shares.items()
            },
            bursts=tuple(traffic.bursts(samples, spans)),
            timeline=tuple(Second(at, sent[at], failed[at]) for at in sorted(sent)),
            baseline_sent=len(baseline),
            baseline_failed=sum(bool(sample.fault) for sample in baseline),
        )

    @property
    def summary(self) -> str:
        share = (
            f" ({100 * self.failed / self.sent:.2g}%)" if 0 < self.failed < self.sent * 0.99 else ""
        )
        return f"{self.failed} of {self.sent} requests to {self.url} failed{share}"

    @property
    def advice(self) -> str:
        return "" if self.baseline_failed else traffic.advice(self.bursts)

    def to_json(self) -> Object:
        return {
            "url": self.url,
            "sent": self.sent,
            "failed": self.failed,
            "latency_ms": self.latency_ms,
            "baseline": {"sent": self.baseline_sent, "failed": self.baseline_failed},
            "bursts": [
                {
                    "start": round(burst.start, 2),
                    "end": round(burst.end, 2),
                    "failed": burst.failed,
                    "faults": list(burst.faults),
                    "phase": burst.phase,
                    "pod": burst.subject if burst.phase not in (None, "outage") else None,
                }
                for burst in self.bursts
            ],
            "advice": self.advice or None,
            "timeline": [second._asdict() for second in self.timeline],
        }
