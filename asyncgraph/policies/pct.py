"""Probabilistic concurrency testing (Burckhardt et al., 2010), with chains of ops for threads.

The first task that a step makes ready carries on its chain and keeps its priority; any other starts a
chain with a random one. At a few random steps the running chain drops below all the others.
"""

from __future__ import annotations

import heapq

from ..runtime.flow import Task
from .occasion import Dice, Occasion, mix

CHANGE_POINTS = 2
PRIORITIES = 2**30


class Pct:
    def __init__(self, occasion: Occasion) -> None:
        self._dice = Dice(mix(occasion.seed, occasion.run))
        self._horizon = max(len(occasion.plan.flow.nodes), 1)
        self._heap: list[tuple[int, int, Task]] = []  # the lowest number goes first
        self._inherited: int | None = None
        self._added = self._picked = 0
        self._change_points: set[int] = set()
        self._redraw_at = 0

    def add(self, task: Task) -> None:
        priority, self._inherited = self._inherited, None
        self._added += 1
        heapq.heappush(self._heap, (self._dice.below(PRIORITIES) if priority is None else priority, self._added, task))

    def pick(self) -> Task:
        picked = self._picked
        if picked == self._redraw_at:  # loops make a run longer than its plan
            span = max(self._horizon, picked)
            self._change_points = {picked + self._dice.below(span) for _ in range(CHANGE_POINTS)}
            self._redraw_at += span
        priority, _, task = heapq.heappop(self._heap)
        self._inherited = PRIORITIES + picked if picked in self._change_points else priority
        self._picked = picked + 1
        return task
