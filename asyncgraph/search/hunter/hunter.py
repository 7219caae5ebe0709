"""Says which runs the hunter makes between the prover's."""

from __future__ import annotations

from ..orders import Analysis, Order
from .aims import Aims

_BEFORE_BARRIERS = 15  # runs of the prover, where there is a loop
_BEFORE_SEEDS, _SEED_SHARE = 60, 5  # after so many runs, one in so many is an adversary's, for the deep faults
_FEW_BRANCHES = 25  # with no more left, the prover is likely to end soon
_SEEDS_AIMED_AT = 1_000


class Hunter:
    def __init__(self) -> None:
        self.next_seed = 0
        self._branches = self._seeds_due = 0
        self._points: dict[tuple[str, int], bool] = {}  # where threads have raced, each with whether it has been tried
        self._aims, self._has_loop = Aims(Analysis()), False

    def aim_at(self, first: Analysis) -> None:
        self._aims, self._has_loop = Aims(first), first.has_loop

    def note(self, analysis: Analysis) -> None:
        self._points.update({point: False for point in analysis.crowded_points if point not in self._points})

    def take_seed(self) -> int:
        self.next_seed += 1
        return self.next_seed - 1

    def barriers(self, base: Order, rounds: int, width: int) -> list[Order]:
        """Some faults need three threads at one place, which is many departures deep. A barrier gets there at once."""
        if self._has_loop and rounds * width <= _BEFORE_BARRIERS:
            return []
        points = [point for point, is_tried in self._points.items() if not is_tried][:width]
        self._points.update(dict.fromkeys(points, True))
        return [base._replace(barriers=(point,), is_aimed=True) for point in points]

    def seeds(self, base: Order, branches: int, width: int, branches_left: int) -> list[Order]:
        """After so many more branches have been run. The seeds' share falls as the search goes on."""
        for count in range(self._branches, self._branches + branches):
            self._seeds_due += count > _BEFORE_SEEDS and not count % (_SEED_SHARE + count // 100)
        self._branches += branches
        if branches_left <= _FEW_BRANCHES:
            self._seeds_due = 0
        seeds = [self.take_seed() for _ in range(self._seeds_due - self._seeds_due % width)]
        self._seeds_due %= width
        return [self._aims.order_for(seed, _SEEDS_AIMED_AT, base) or base._replace(seed=seed) for seed in seeds]
