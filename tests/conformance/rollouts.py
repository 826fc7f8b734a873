"""The rollouts that both the real controller manager and the embedded one are put through.

Versions 1 to 3 work. `missing` has no image, `crashes` exits at once, and `pending…` fits no node,
which costs the real cluster least.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    """One change. The next follows once all is at rest, and `reason` is Progressing's."""

    version: object = None
    spec: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    undo: int = 0  # the revision to return to, as kubectl does it
    reason: str = ""
    midway: tuple = ()  # go on at these sizes instead
    quiet: float = 1.5  # the seconds without a change that count as rest
    exact: bool = True  # whether the real controller takes only one path


@dataclass(frozen=True)
class Rollout:
    name: str
    replicas: int
    spec: dict
    steps: list
    first: object = 1
    quota: dict = field(default_factory=dict)


def limits(surge, unavailable, **spec):
    return {
        "strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    } | spec


def to(version, **more):
    return Step(version, **more)


def scale(replicas, **more):
    return Step(spec={"replicas": replicas}, **more)


def cause(version, text):
    return Step(version, annotations={"kubernetes.io/change-cause": text})


PAUSE, RESUME = Step(spec={"paused": True}), Step(spec={"paused": False})
RECREATE = {"strategy": {"type": "Recreate", "rollingUpdate": None}}
DEADLINE, EXCEEDED = {"progressDeadlineSeconds": 2}, "ProgressDeadlineExceeded"
NO_DEADLINE = {"progressDeadlineSeconds": 2**31 - 1}
LONG_DEADLINE = {"progressDeadlineSeconds": 600}
ONE_SET, REFUSED = {"count/replicasets.apps": "1"}, "ReplicaSetCreateError"
LEGACY_UNDO = {"deprecated.deployment.rollback.to": "0"}

ROLLOUTS = [
    Rollout("surge-one-at-a-time", 4, limits(1, 0), [to(2)]),
    Rollout("one-replica-with-defaults", 1, {}, [to(2)]),
    Rollout("both-limits-round-to-zero", 1, limits(0, "25%"), [to(2)]),
    Rollout("missing-image-then-scaled-up", 10, {}, [to("missing"), scale(15)]),
    Rollout("no-surge", 2, limits(0, 1), [to(2)]),
    Rollout("surge-and-unavailable", 3, limits(1, 1), [to(2, exact=False)]),
    Rollout("full-surge", 2, limits("100%", 0), [to(2, exact=False)]),
    Rollout("all-unavailable", 2, limits(0, "100%"), [to("pending")]),
    Rollout("limits-above-replicas", 1, limits(5, 5), [to("pending")]),
    Rollout("percentages-round", 3, limits("34%", "66%"), [to("pending")]),
    Rollout("min-ready-seconds", 2, limits(1, 0, minReadySeconds=2), [to(2)]),
    Rollout("zero-replicas", 0, {}, [to(2), to(3), scale(1)]),
    Rollout("scale-up-and-to-zero", 1, {}, [scale(2), scale(0)]),
    Rollout("recreate", 2, RECREATE, [to(2)]),
    Rollout("recreate-broken-then-undo", 1, RECREATE, [to("missing"), Step(undo=1)]),
    Rollout("stalled-then-recreate", 1, {}, [to("pending"), Step(spec=RECREATE)]),
    Rollout("crash-then-fix", 1, {}, [to("crashes"), to(2)]),
    Rollout("broken-then-broken-again", 2, limits(1, 1), [to("pending-a"), to("pending-b")]),
    Rollout("broken-from-the-start", 4, {}, [to("pending-b")], first="pending-a"),
    Rollout("stalled-then-undo", 2, limits(1, 0), [to("pending"), Step(undo=1)]),
    Rollout("stalled-then-scaled-down", 4, limits(2, 1), [to("pending"), scale(2)]),
    Rollout("stalled-then-scaled-to-zero", 2, limits(1, 1), [to("pending"), scale(0)]),
    Rollout("stalled-then-loosened", 2, limits(1, 0), [to("pending"), Step(spec=limits(2, 1))]),
    Rollout(
        "three-sets-in-proportion",
        7,
        limits(3, 1),
        [to("pending-b"), to("pending-c"), scale(12), scale(5)],
        first="pending-a",
    ),
    Rollout(
        "equal-sets-in-proportion",
        3,
        limits(3, 0),
        [to("pending-b"), scale(4), scale(3), scale(2)],
        first="pending-a",
    ),
    Rollout("second-change-midway", 2, limits(1, 0, minReadySeconds=2), [
        to(2, midway=(1, 2)), to(3, exact=False),
    ]),
    Rollout("undo-midway", 2, limits(1, 0, minReadySeconds=2), [
        to(2, midway=(1, 2)), Step(undo=1, exact=False),
    ]),
    Rollout("change-while-paused", 1, {}, [PAUSE, to(2), RESUME]),
    Rollout("scale-while-paused", 1, {}, [PAUSE, to("pending"), scale(2), RESUME]),
    Rollout("created-paused", 1, {"paused": True}, [RESUME]),
    Rollout("pause-and-resume-at-rest", 0, {}, [PAUSE, RESUME]),
    Rollout(
        "paused-midway-then-scaled",
        4,
        limits(1, 1),
        [to("pending-b"), PAUSE, scale(8), Step(spec=limits(3, 1)), RESUME],
        first="pending-a",
    ),
    Rollout("undo-reuses-the-set", 1, {}, [cause(2, "second"), Step(undo=1)]),
    Rollout("revision-history-grows", 0, {}, [cause(2, "b"), cause(1, "a"), to(2), to(1)]),
    Rollout("legacy-rollback", 0, {}, [cause(2, "b"), Step(annotations=LEGACY_UNDO)]),
    Rollout("annotation-alone", 0, {}, [cause(None, "noted"), Step(spec={"minReadySeconds": 3})]),
    Rollout("history-limit", 0, {"revisionHistoryLimit": 1}, [to(2), to(3), to(1)]),
    Rollout("no-history", 1, {"revisionHistoryLimit": 0}, [to(2)]),
    Rollout("deadline-then-undo", 1, {}, [
        to("pending", spec=DEADLINE, reason=EXCEEDED, exact=False),
        Step(undo=1, spec=LONG_DEADLINE),
    ]),
    Rollout("deadline-outlasts-a-pause", 0, {}, [
        to("pending", spec=DEADLINE | {"replicas": 1}, reason=EXCEEDED, exact=False), PAUSE, RESUME,
    ]),
    Rollout("failed-scale-up-never-times-out", 0, {}, [
        Step(spec=DEADLINE | {"replicas": 1}, quiet=4),
    ], first="pending"),
    Rollout("no-deadline", 1, NO_DEADLINE, [to("pending")]),
    Rollout("no-quota-for-the-surge", 1, {}, [to(2), Step(undo=1)], quota={"pods": "1"}),
    Rollout("no-quota-for-a-set", 0, {}, [to(2, reason=REFUSED)], quota=ONE_SET),
]  # fmt: skip
