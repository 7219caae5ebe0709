"""The `random` policy: every ready task is as likely as any other."""

from __future__ import annotations

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.step import Step
from .setting import INCREMENT, MASK, MULTIPLIER, Setting


class Uniform:
    def __init__(self, setting: Setting) -> None:
        self.tasks: list[Step] = []
        self.add = self.tasks.append
        self._state = setting.chance

    def pick(self) -> Step:
        tasks = self.tasks
        last = tasks.pop()
        if not tasks:
            return last
        state = self._state = (self._state * MULTIPLIER + INCREMENT) & MASK  # Rng.below, without the call
        place = (state >> 32) * (len(tasks) + 1) >> 32
        if place == len(tasks):
            return last
        picked, tasks[place] = tasks[place], last
        return picked
