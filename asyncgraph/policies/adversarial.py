"""Holds every racing step until nothing else can run, then settles the race as the seed says.

So both sides of a race are ready together, however long the chain before one of them (as in RaceFuzzer,
Sen 2008). A small race is settled by an order from a portfolio, which neighbouring seeds share out. A
large one, or one in a loop, goes by random priorities that each odd seed turns upside down.

Nothing says which waits race, so there it slows down some tasks, threads and sockets, or some single waits.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable
from typing import Any

from ..dataflow.analysis.flow import Task, written_order
from ..dataflow.policies.portfolio import portfolio_order
from .pct import PRIORITIES
from .setting import Dice, ReadySet, Setting, mix
from .uniform import Uniform

_SMALL_RACE = 48  # racing steps


def start_adversary(setting: Setting) -> ReadySet:
    if setting.plan is None:
        return WaitAdversary(setting) if setting.seed % 4 != 3 else Uniform(setting)
    return Adversary(setting) if setting.conflicts.racing else Uniform(setting)


class WaitAdversary:
    def __init__(self, setting: Setting) -> None:
        self._dice = Dice(mix(setting.seed // 2, setting.run, setting.lane))
        self._direction = 1 - setting.seed % 2 * 2
        self._by_actor: dict[Any, int] | None = {} if self._dice.below(3) else None
        self._eager_turns = self._dice.below(4)  # how surely callbacks all run before the next wait ends
        self._held: list[tuple[int, int, Task]] = []
        self._added = 0

    def add(self, ticket: Task) -> None:
        wait: Any = ticket.node
        priority = self._direction * self._dice.below(PRIORITIES)
        if wait.actor.kind == "loop":
            priority = -PRIORITIES if self._dice.below(1 + self._eager_turns**3) else priority
        elif self._by_actor is not None and self._dice.below(8):
            priority = self._by_actor.setdefault(wait.actor.key, priority)
        self._added += 1
        heapq.heappush(self._held, (priority, self._added, ticket))

    def pick(self) -> Task:
        return heapq.heappop(self._held)[2]


class Adversary:
    def __init__(self, setting: Setting) -> None:
        self._racing_nodes = setting.conflicts.racing
        self._harmless = Uniform(setting)
        self._held: list[tuple[int, int, Task]] = []
        self._arrived: list[Task] = []
        self._added = 0
        self._inherited: int | None = None
        self._priority: Callable[[Task], int] = self._random_priority
        if len(self._racing_nodes) <= _SMALL_RACE and not any(
            node.frame.loops or node.is_mapped for node in self._racing_nodes
        ):
            ranks = portfolio_order(setting)
            self._priority = lambda task: ranks[task.node]
        else:
            self._dice = Dice(mix(setting.seed // 2, setting.run, 1))
            self._direction = 1 - setting.seed % 2 * 2
            # Keeping a priority lets one step wait out a whole chain of conflicting; fresh ones interleave.
            self._keeps_priority = self._dice.below(3) == 0

    def _random_priority(self, task: Task) -> int:
        inherited, self._inherited = self._inherited, None
        if inherited is not None and self._keeps_priority and self._dice.below(1000):
            return inherited
        return self._direction * self._dice.below(PRIORITIES)

    def add(self, task: Task) -> None:
        (self._arrived.append if task.node in self._racing_nodes else self._harmless.add)(task)

    def pick(self) -> Task:
        if self._harmless.tasks:
            return self._harmless.pick()
        for task in sorted(self._arrived, key=written_order):  # so the order of the harmless steps has no say
            self._added += 1
            heapq.heappush(self._held, (self._priority(task), self._added, task))
        self._arrived.clear()
        self._inherited, _, task = heapq.heappop(self._held)
        return task
