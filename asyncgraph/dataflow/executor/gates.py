"""Where a run's step waits for the scheduler, because another task or thread could act before it."""

from __future__ import annotations

from collections.abc import Callable

from ...policies.waits import Actor, Wait
from ..analysis.flow import Task
from ..graph.ops import Operation


class Gate(Wait):
    __slots__ = ("open", "task")
    kind = "Op"
    may_wake_threads = True

    def __init__(self, actor: Actor, key: str, task: Task, open_it: Callable[[Gate], None]) -> None:
        super().__init__(actor, key)
        self.task, self.open = task, open_it

    @property
    def op(self) -> Operation:
        return self.task.op

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def path(self) -> tuple[int, ...]:
        return self.task.path

    def take(self) -> None:
        self.open(self)
