"""Scores custom-resource readiness on a corpus of labelled object states.

    python benchmarks/custom_resources.py CORPUS.jsonl [--misses]

Each line of the corpus is a JSON object with `object` and `expected`. The labels `Healthy` and
`ready=true` mean ready, and any other means not ready. Built-in kinds are left out.
"""

import argparse
import hashlib
import json
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rollsure.core.kinds import is_custom
from rollsure.core.objects import Object, group_kind
from rollsure.readiness.assess import assess_custom
from rollsure.readiness.status import State


@dataclass(frozen=True)
class Case:
    obj: Object
    label: str
    group: str

    @property
    def healthy(self) -> bool:
        return self.label in ("Healthy", "ready=true")

    @property
    def held_out(self) -> bool:
        """A fixed third of the API groups."""
        return hashlib.sha256(self.group.encode()).digest()[0] % 3 == 0


def load(path: Path) -> list[Case]:
    cases = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            kind, label = group_kind(record["object"]), record["expected"]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"line {number} is not a labelled object: {error!r}") from None
        if is_custom(kind):
            cases.append(Case(record["object"], label, kind[0]))
    return cases


def score(cases: list[Case], *, built_in: bool) -> dict[str, tuple[int, int]]:
    """Each figure as a count, and what it is out of."""
    seen = Counter(
        (case.healthy, assess_custom(case.obj, built_in=built_in).state) for case in cases
    )
    healthy = sum(case.healthy for case in cases)
    unhealthy = len(cases) - healthy
    passing = (State.READY, State.UNKNOWN)
    return {
        "unhealthy called ready": (seen[False, State.READY], unhealthy),
        "unhealthy ready or unknown": (sum(seen[False, state] for state in passing), unhealthy),
        "healthy called ready": (seen[True, State.READY], healthy),
        "healthy held back": (healthy - sum(seen[True, state] for state in passing), healthy),
        "healthy called failed": (seen[True, State.FAILED], healthy),
        "unknown": (seen[True, State.UNKNOWN] + seen[False, State.UNKNOWN], len(cases)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--misses", action="store_true", help="list each disagreement")
    arguments = parser.parse_args()
    try:
        cases = load(arguments.corpus)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {arguments.corpus}: {error}")
    if not cases:
        sys.exit(f"{arguments.corpus} holds no custom resources")
    for title, chosen in (("all", cases), ("a third", [c for c in cases if c.held_out])):
        for built_in in (True, False):
            groups = len({case.group for case in chosen})
            rules = "all rules" if built_in else "generic rule alone"
            print(f"{title}: {len(chosen)} states of {groups} API groups, {rules}")
            for name, (count, total) in score(chosen, built_in=built_in).items():
                print(f"  {name:28}{count:4} of {total:<4}{count / (total or 1):7.1%}")
    for case in cases if arguments.misses else ():
        status = assess_custom(case.obj)
        if case.healthy != (status.state is State.READY):
            print(
                f"{case.obj['kind']}.{case.group}: {case.label}, {status.state}: {status.message}"
            )


if __name__ == "__main__":
    main()
