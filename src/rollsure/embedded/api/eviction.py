"""Whether a PodDisruptionBudget lets a pod be evicted."""

from rollsure.core import kinds, selectors, workloads
from rollsure.core.objects import Object, dig, is_terminating, is_true, labels, namespace
from rollsure.embedded.api.store import Store

DISRUPTION_BUDGET = ("policy", "PodDisruptionBudget")


def may_evict(pod: Object, store: Store) -> bool:
    if is_terminating(pod) or pod["status"].get("phase") != "Running":
        return True
    for budget in store.all(DISRUPTION_BUDGET, namespace(pod)):
        spec = budget.get("spec", {})
        selector = workloads.selector(budget)
        if "selector" not in spec or not selectors.matches(selector, labels(pod)):
            continue
        pods = store.all(kinds.POD, namespace(pod))
        pods = [one for one in pods if selectors.matches(selector, labels(one))]
        staying = [one for one in pods if not is_terminating(one)]
        healthy = sum(is_true(one, "Ready") for one in staying)
        needed = workloads.scaled(spec.get("minAvailable", 0), len(staying), round_up=True)
        if (most := spec.get("maxUnavailable")) is not None:
            needed = len(staying) - workloads.scaled(most, len(staying), round_up=True)
        is_ready = is_true(pod, "Ready")
        is_exempt = not is_ready and dig(spec, "unhealthyPodEvictionPolicy") == "AlwaysAllow"
        if healthy - is_ready < needed and not is_exempt:
            return False
    return True
