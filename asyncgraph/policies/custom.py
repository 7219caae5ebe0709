"""A user's own policy."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any, Protocol

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.step import Task
from ..errors import PickError
from .setting import Setting
from .waits import Actor, Wait, WaitPolicy

_OFFERED_ARRIVALS = 8  # of one thread at one switch point; a long loop would otherwise ask at every round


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
            raise PickError(f"{type(self._policy).__name__}.pick must return one of the ready tasks, not {picked!r}.")
        self._tasks.remove(picked)
        return picked


class _WaitTask(Task):
    """A step of a controlled scope, as the user's policy sees it."""

    __slots__ = ("wait",)

    def __init__(self, wait: Wait) -> None:
        self.wait = wait

    @property
    def name(self) -> str:
        return self.wait.name

    @property
    def op(self) -> Any:
        return getattr(getattr(self.wait, "op_step", None), "op", None)

    @property
    def kind(self) -> str:
        return self.wait.kind if self.op is None else super().kind

    @property
    def path(self) -> tuple[int, ...]:
        return getattr(getattr(self.wait, "op_step", None), "path", ())


class CustomOnWaits(WaitPolicy):
    def __init__(self, policy: Policy, setting: Setting) -> None:
        self._custom = Custom(policy, setting)
        self._tasks: dict[Wait, Task] = {}

    def add(self, wait: Wait) -> None:
        task = self._tasks[wait] = _WaitTask(wait)
        self._custom.add(task)

    def discard(self, wait: Wait) -> None:
        self._custom.discard(self._tasks.pop(wait))

    def pick(self) -> Wait:
        picked = self._custom.pick()
        assert isinstance(picked, _WaitTask)
        del self._tasks[picked.wait]
        return picked.wait

    def pauses_at(self, actor: Actor, label: str, count: int) -> bool:
        return count <= _OFFERED_ARRIVALS
