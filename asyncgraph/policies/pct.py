"""Probabilistic concurrency testing (Burckhardt et al., 2010), with chains of ops for threads.

The first task that a step makes ready carries on its chain and keeps its priority; any other starts a
chain with a random one. At a few random steps the running chain drops below all the others.
"""

from __future__ import annotations

import heapq

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.step import Step
from .setting import Rng, Setting

CHANGE_POINTS = 2
PRIORITIES = 2**30
_WAITS = 24  # a guess at a program's length, which doubles whenever it is passed


class Pct:
    """Tasks are kept as integers, the priority above a place in a list; the lowest goes first.

    Many that arrive together are sorted once, which costs far less than taking each from a large heap.
    """

    def __init__(self, setting: Setting) -> None:
        self._rng = Rng(setting.chance)
        self._horizon = _WAITS if setting.plan is None else max(len(setting.steps or setting.flow.nodes), 1)
        self._tasks: list[Step] = []  # by place; a pick frees its place for a later task
        self._free: list[int] = []
        self._recent: list[int] = []  # a heap
        self._settled: list[int] = []  # sorted, the lowest last
        self._inherited: int | None = None
        self._picked = self._redraw_at = 0
        self._change_points: set[int] = set()

    def add(self, task: Step) -> None:
        priority, self._inherited = self._inherited, None
        if self._free:
            place = self._free.pop()
            self._tasks[place] = task
        else:
            place = len(self._tasks)
            self._tasks.append(task)
        heapq.heappush(self._recent, (self._rng.below(PRIORITIES) if priority is None else priority) << 28 | place)

    def pick(self) -> Step:
        picked, recent, settled = self._picked, self._recent, self._settled
        if picked == self._redraw_at:  # loops make a run longer than its plan
            span = max(self._horizon, picked)
            self._change_points = {picked + self._rng.below(span) for _ in range(CHANGE_POINTS)}
            self._redraw_at += span
        if len(recent) > len(settled) + 256:
            settled += recent
            settled.sort(reverse=True)
            recent.clear()
        key = settled.pop() if settled and (not recent or settled[-1] < recent[0]) else heapq.heappop(recent)
        priority, place = divmod(key, 1 << 28)
        self._inherited = PRIORITIES + picked if picked in self._change_points else priority
        self._picked = picked + 1
        self._free.append(place)
        return self._tasks[place]
