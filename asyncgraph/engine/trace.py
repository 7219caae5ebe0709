"""The record of one run's order."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import TraceLimitError
from ..graph.display import Displayed
from ..program.flow import READ_HALF, Task
from ..program.schedule import Ending, Schedule
from .plan import Plan

LOOP_STEP_LIMIT = 20_000  # a trace keeps one step for each op, and this many more


class Step(NamedTuple):
    picked: str
    ready: tuple[str, ...]  # in the order they became ready, the picked one among them


class Trace(Displayed):
    """What the policy picked. It is all worked out from `events` when it is asked for."""

    def __init__(self, plan: Plan, unset: tuple[str, ...], policy: str, seed: int) -> None:
        self.policy = policy
        self.seed = seed
        self.truncated = False
        self.plan = plan
        self.unset = unset
        self.events: list[Task] = []  # each task twice: when it became ready, and when it was picked
        self.ending = Ending.STOPPED
        self.failed: Task | None = None

    def walk(self) -> Iterator[tuple[Task, dict[Task, None]]]:
        """Each pick, with the ready set at that moment. The set is reused, so copy it to keep it."""
        ready: dict[Task, None] = {}
        for task in self.events:
            if task not in ready:
                ready[task] = None
                continue
            yield task, ready
            del ready[task]
            if task is self.failed:  # the policy may have run ahead of a step that failed later
                return

    @functools.cached_property
    def order(self) -> list[str]:
        """Op names in logical order. An update of two steps counts at its write."""
        return [task.op.name for task, _ in self.walk() if task.node.is_op and task.node.part != READ_HALF]

    @functools.cached_property
    def steps(self) -> list[Step]:
        return [Step(task.name, tuple(other.name for other in ready)) for task, ready in self.walk()]

    @functools.cached_property
    def schedule(self) -> str:
        """A string that repeats this outcome: pass it as `session.run(..., schedule=)`."""
        racing = self.plan.conflicts(self.unset).racing
        if self.truncated and (racing or self.failed):
            raise TraceLimitError(
                f"The run took over {LOOP_STEP_LIMIT:,} steps in loops, so its schedule was not kept. "
                f"Repeat it by seed: Session(policy={self.policy!r}, seed={self.seed})."
            )
        return str(Schedule.of(self.named_steps(), self.ending))

    def named_steps(self) -> list[Task]:
        racing = self.plan.conflicts(self.unset).racing
        return [task for task, _ in self.walk() if task.node in racing or task is self.failed]

    def __repr__(self) -> str:
        return f"<Trace of {len(self.order)} ops under {self.policy}, seed {self.seed}>"
