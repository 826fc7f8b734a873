"""The list of signals. A new one is a file that implements `Signal`, and a line here."""

from rollsure.core.objects import Object, Ref
from rollsure.operations.context import Context
from rollsure.operations.gate.tracker import Tracker
from rollsure.operations.traffic.probe import Prober
from rollsure.operations.traffic.signal import Signal
from rollsure.operations.verify.logs import LogSignal
from rollsure.operations.verify.pod_metrics import PodMetricsSignal
from rollsure.operations.verify.prometheus import PrometheusSignal


def of(
    context: Context,
    tracker: Tracker,
    workload: Object,
    prober: Prober | None,
    *,
    has_queries: bool,
) -> list[Signal]:
    found: list[Signal] = [PodMetricsSignal(context), LogSignal(context, tracker)]
    if prober:
        found += prober.signals(workload)
    if has_queries:
        found.append(PrometheusSignal(context, Ref.of(workload)))
    return found
