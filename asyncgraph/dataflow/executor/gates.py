"""Where a run's step waits for the scheduler, because another task or thread could act before it."""

from __future__ import annotations

from collections.abc import Callable

from ...core.sites import Site
from ...policies.waits import Actor, Wait
from ..analysis.flow import OpStep


class Gate(Wait):
    __slots__ = ("accesses", "op_step", "open")
    kind = "Op"
    may_wake_threads = True

    def __init__(self, actor: Actor, key: str, task: OpStep, open_it: Callable[[Gate], None]) -> None:
        super().__init__(actor, key)
        self.op_step, self.open = task, open_it
        self.accesses: list[tuple[str, bool, object]] = []  # the state, whether it writes, and what it commutes with

    @property
    def name(self) -> str:
        return self.op_step.name

    @property
    def site(self) -> Site | None:
        return self.op_step.op.site

    def take(self) -> None:
        self.open(self)
