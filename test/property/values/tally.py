"""Counts outcomes, and judges a run."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from .case import TURNS
from .trial import Outcome

# A shorter run, as of one seed, says nothing about which transforms are reached.
FULL_RUN = 4 * len(TURNS)


class Tally:
    def __init__(self, transforms: Sequence[str]) -> None:
        self.transforms = transforms
        self.verdicts: Counter[str] = Counter()
        self.drawn: Counter[str] = Counter()
        self.accepted: Counter[str] = Counter()
        self.failures: dict[str, list[int]] = defaultdict(list)
        self.refusals: dict[str, list[int]] = defaultdict(list)

    def add(self, outcome: Outcome) -> None:
        self.drawn.update(outcome.drawn)
        self.accepted.update(outcome.accepted)
        for refusal in outcome.refusals:
            self.refusals[re.sub(r"'[^']*'|\d+", "_", refusal)[:110]].append(outcome.seed)
        if outcome.failure:
            self.failures[outcome.failure].append(outcome.seed)
        passed = "passed whole" if not outcome.refusals else "passed in part" if outcome.accepted else "refused"
        self.verdicts["failed" if outcome.failure else passed] += 1

    def details(self) -> Iterator[str]:
        for reason, seeds in sorted(self.refusals.items()):
            yield f"{len(seeds):6} refused, such as seed {seeds[0]}: {reason}"
        for name in self.transforms:
            yield f"{self.accepted[name]:6} of {self.drawn[name]} accepted: {name}"

    def summary(self) -> str:
        counts = [f"{self.verdicts[one]} {one}" for one in ("passed whole", "passed in part", "refused", "failed")]
        return f"{sum(self.verdicts.values())} schedules: {', '.join(counts)}"

    def complaints(self) -> Iterator[str]:
        for kind, seeds in self.failures.items():
            yield f"{kind}: seeds {', '.join(map(str, seeds))}"
        tried = sum(self.verdicts.values())
        if tried < FULL_RUN:
            return
        for name in self.transforms:
            if not self.accepted[name]:
                yield f"{name} was never {'accepted' if self.drawn[name] else 'drawn'}"
        if 2 * self.verdicts["passed whole"] < tried - self.verdicts["failed"]:
            yield "most schedules were refused, whole or in part"
