"""A user's own policy."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Protocol

from ..dataflow.analysis.flow import Task
from .setting import Setting


class Policy(Protocol):
    """Any object with this method can be passed as `Session(policy=...)`."""

    def pick(self, ready: Sequence[Task], rng: random.Random) -> Task:
        """Return one of `ready`, which is in order of becoming ready. `rng` is seeded for this run."""


class Custom:
    def __init__(self, policy: Policy, setting: Setting) -> None:
        self._policy = policy
        self._rng = random.Random(setting.chance)
        self._tasks: list[Task] = []
        self.add = self._tasks.append
        self.discard = self._tasks.remove

    def pick(self) -> Task:
        picked = self._policy.pick(tuple(self._tasks), self._rng)
        if not isinstance(picked, Task) or picked not in self._tasks:
            raise TypeError(f"{type(self._policy).__name__}.pick must return one of the ready tasks, not {picked!r}.")
        self._tasks.remove(picked)
        return picked
