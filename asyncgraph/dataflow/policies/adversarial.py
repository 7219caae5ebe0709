"""The adversary of a graph's run. It holds every racing step until nothing else can run, then settles the race.

So both sides of a race are ready together, however long the chain before one of them (as in RaceFuzzer,
Sen 2008). A small race is settled by an order from a portfolio, which neighbouring seeds share out. A
large one, or one in a loop, goes by random priorities that each odd seed turns upside down.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable
from typing import cast

from ...policies.pct import PRIORITIES
from ...policies.setting import ReadySet, Rng, Setting, mix
from ...policies.uniform import Uniform
from ..analysis.flow import OpStep, written_order
from .portfolio import portfolio_order

_SMALL_RACE = 48  # racing steps


def adversary_for(setting: Setting) -> ReadySet:
    return Adversary(setting) if setting.conflicts.racing else Uniform(setting)


class Adversary:
    def __init__(self, setting: Setting) -> None:
        self._racing_nodes = setting.conflicts.racing
        self._harmless = Uniform(setting)
        self._held: list[tuple[int, int, OpStep]] = []
        self._arrived: list[OpStep] = []
        self._added = 0
        self._inherited: int | None = None
        self._priority: Callable[[OpStep], int] = self._random_priority
        if len(self._racing_nodes) <= _SMALL_RACE and not any(
            node.frame.loops or node.is_mapped for node in self._racing_nodes
        ):
            ranks = portfolio_order(setting)
            self._priority = lambda task: ranks[task.node]
        else:
            self._rng = Rng(mix(setting.seed // 2, setting.run, 1))
            self._direction = 1 - setting.seed % 2 * 2
            # Keeping a priority lets one step wait out a whole chain of conflicting; fresh ones interleave.
            self._keeps_priority = self._rng.below(3) == 0

    def _random_priority(self, task: OpStep) -> int:
        inherited, self._inherited = self._inherited, None
        if inherited is not None and self._keeps_priority and self._rng.below(1000):
            return inherited
        return self._direction * self._rng.below(PRIORITIES)

    def add(self, task: OpStep) -> None:
        (self._arrived.append if task.node in self._racing_nodes else self._harmless.add)(task)

    def pick(self) -> OpStep:
        if self._harmless.tasks:
            return cast("OpStep", self._harmless.pick())
        for task in sorted(self._arrived, key=written_order):  # so the order of the harmless steps has no say
            self._added += 1
            heapq.heappush(self._held, (self._priority(task), self._added, task))
        self._arrived.clear()
        self._inherited, _, task = heapq.heappop(self._held)
        return task
