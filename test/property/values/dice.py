"""Random choices, and random numbers of each type."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from typing import TypeVar

from .scalars import FLOATS, RANGES, UNSIGNED, Number, nearest

Item = TypeVar("Item")


class Dice:
    """Uses only `random()`, whose sequence Python keeps from one version to the next."""

    def __init__(self, seed: str) -> None:
        self._fraction = random.Random(seed).random

    def percent(self, chance: int) -> bool:
        return self._fraction() * 100 < chance

    def between(self, lowest: int, highest: int) -> int:
        return lowest + int(self._fraction() * (highest - lowest + 1))

    def one_of(self, items: Sequence[Item]) -> Item:
        return items[self.between(0, len(items) - 1)]

    def weighted(self, weights: Mapping[Item, int]) -> Item:
        return self.one_of([item for item, weight in weights.items() for _ in range(weight)])

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        return sorted(items, key=lambda _: self._fraction())

    def number(self, type_: str, is_awkward: bool) -> Number:
        """An awkward number is near an end of its type, or a float that rounds in most arithmetic."""
        if type_ in FLOATS:
            return nearest(self.between(-9, 9) / 10, type_) if is_awkward else self.between(-24, 24) / 4
        lowest, highest = RANGES[type_]
        if type_ == "bool" or not is_awkward or self.percent(50):
            return self.between(max(lowest, -6), min(highest, 6))
        if type_ in UNSIGNED:
            return self.one_of([highest, highest // 2 + 2]) - self.between(0, 3)
        return self.one_of([lowest + self.between(0, 3), highest - self.between(0, 3), highest // 1000])
