"""The `adversarial` policy: it holds back one side of a race until the other has gone.

A graph says which of its steps race; see `dataflow/policies/adversarial.py`. A program's races are known only from a
watched run. Where there has been one, the hunter aims seeds at its leads. Otherwise the adversary slows down
some tasks, threads and sockets, or some single waits.
"""

from __future__ import annotations

import heapq
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .pct import PRIORITIES
from .setting import ReadySet, Rng, Setting, mix
from .uniform import Uniform


def start_adversary(setting: Setting) -> ReadySet:
    if setting.plan is not None:
        return setting.plan.adversary(setting)
    return WaitAdversary(setting) if setting.seed % 4 != 3 else Uniform(setting)


class WaitAdversary:
    def __init__(self, setting: Setting) -> None:
        self._rng = Rng(mix(setting.seed // 2, setting.run, setting.lane))
        self._direction = 1 - setting.seed % 2 * 2  # an odd seed turns its neighbour's priorities upside down
        self._by_actor: dict[str, int] | None = {} if self._rng.below(3) else None
        self._eager_turns = self._rng.below(4)  # how surely callbacks all run before the next wait ends
        self._held: list[tuple[int, int, Any]] = []
        self._added = 0

    def add(self, ticket: Any) -> None:
        wait = ticket.wait
        priority = self._direction * self._rng.below(PRIORITIES)
        if wait.actor.kind == "loop":
            priority = -PRIORITIES if self._rng.below(1 + self._eager_turns**3) else priority
        elif "/" in wait.key:
            # A thread that has stopped at a switch point goes behind the others, as at a change point of PCT.
            priority = PRIORITIES + self._added
        elif self._by_actor is not None and self._rng.below(8):
            priority = self._by_actor.setdefault(wait.actor.key, priority)
        self._added += 1
        heapq.heappush(self._held, (priority, self._added, ticket))

    def pick(self) -> Any:
        return heapq.heappop(self._held)[2]
