"""The record of one run's order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple, cast

from ...core.display import Displayed
from ...core.schedule import Ending, Schedule
from ...errors import TraceLimitError
from ...policies.setting import Setting
from ..analysis.flow import READ_HALF, Node, OpStep
from ..analysis.lanes import FREE, free_place
from .plan import Plan

LOOP_STEP_LIMIT = 20_000  # a trace keeps one step for each op, and this many more


class Step(NamedTuple):
    """One pick of a trace."""

    picked: str
    ready: tuple[str, ...]  # in the order they became ready, the picked one among them


class Trace(Displayed):
    """What the policy picked. `policy` and `seed` repeat it; `truncated` says that later steps were not kept."""

    def __init__(self, setting: Setting, policy: str, seed: int) -> None:
        self.policy = policy
        self.seed = seed
        self.truncated = False
        self.setting = setting
        self.plan = cast("Plan", setting.plan)
        self.unset = setting.unset
        self.logs: dict[
            int, list[OpStep]
        ] = {}  # by lane, each task twice: when it became ready, and when it was picked
        self.work_out: Callable[[], list[OpStep]] | None = None  # the log of a run that asked the policy only in part
        self.ending = Ending.STOPPED
        self.failed: OpStep | None = None

    def _events(self) -> Iterator[OpStep]:
        if self.work_out is not None:
            self.logs[0], self.work_out = self.work_out(), None
        for lane, events in sorted(self.logs.items()):
            yield from (task for task in sorted(events, key=free_place) for _ in range(2)) if lane == FREE else events

    def walk(self) -> Iterator[tuple[OpStep, dict[OpStep, None]]]:
        """Each pick, with the ready set at that moment. The set is reused, so copy it to keep it."""
        ready: dict[OpStep, None] = {}
        for task in self._events():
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
        """Each pick, with the tasks that were ready."""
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

    def named_steps(self, also: Container[Node] = ()) -> list[OpStep]:
        is_racing = self.setting.conflicts.is_racing
        return [task for task, _ in self.walk() if is_racing(task) or task is self.failed or task.node in also]

    def among_others(self) -> Schedule:
        """Its part of a scope's schedule, where the order of its functions and gates matters as well."""
        flow = self.plan.flow
        also = {node for node in self.plan.stateful if node.function}.union(
            self.plan.shared(self.unset) if self.setting.is_gated else ()
        )
        return Schedule.of(self.named_steps(also), self.ending if self.failed else Ending.FINISHED, flow.local_names)

    def __repr__(self) -> str:
        return f"<Trace of {len(self.order)} ops under {self.policy}, seed {self.seed}>"
