"""Follows a schedule: its steps go in its order, and the others as those need them."""

from __future__ import annotations

import collections

from ..errors import ScheduleError
from ..graph.walk import reachable
from ..program.flow import Node, Task
from ..program.schedule import Ending, Schedule, StepName
from .setting import Setting


def misfit(schedule: Schedule, setting: Setting) -> str | None:
    """Why the schedule cannot be for this run, as far as can be told before it starts."""
    nodes = _by_name(setting)
    for step in schedule.steps:
        node = nodes.get((step.op, step.part))
        if node is None or len(step.path) != len(node.frame.loops):
            return f"The schedule names {str(step)!r}, but this run has no such step."
    if schedule.ending is Ending.FINISHED:
        conflicts, named = setting.conflicts, {(step.op, step.part) for step in schedule.steps}
        for node in conflicts.racing:
            if (node.operation.name, node.part) not in named and not conflicts.conditions.of(node):
                return _unplaced(node)
    return None


def _by_name(setting: Setting) -> dict[tuple[str, str], Node]:
    flow = setting.plan.flow
    return {(node.operation.name, node.part): node for node in flow.nodes[len(flow.feeds) :]}


def _unplaced(task: Task) -> str:
    return f"The schedule does not place {task.name!r}, which races in this run ({task.op.describe()})."


class Replay:
    def __init__(self, schedule: Schedule, setting: Setting) -> None:
        if (problem := misfit(schedule, setting)) is not None:
            raise ScheduleError(problem)
        self.schedule = schedule
        self._remaining = collections.deque(schedule.steps)
        self._named = set(schedule.steps)
        self._is_whole = schedule.ending is Ending.FINISHED
        self._racing_nodes = setting.conflicts.racing
        self._held: dict[StepName, Task] = {}
        # A step that no named one needs goes last: in a failed run it may never have run.
        self._needed: collections.deque[Task] = collections.deque()
        self._spare: collections.deque[Task] = collections.deque()
        self._unplaced: collections.deque[Task] = collections.deque()
        nodes = _by_name(setting)
        self._named_nodes = {nodes[step.op, step.part] for step in schedule.steps}
        self._ancestors = set(reachable(self._named_nodes, Node.sources))

    def add(self, task: Task) -> None:
        if task.node in self._named_nodes and (name := StepName.of(task)) in self._named:
            self._held[name] = task
        elif task.node in self._racing_nodes:
            self._unplaced.append(task)
        else:
            (self._needed if task.node in self._ancestors else self._spare).append(task)

    def pick(self) -> Task:
        # Where nothing fails, harmless steps go first, so that two replays part exactly at a race.
        if self._remaining and self._remaining[0] in self._held and not (self._is_whole and self._needed):
            return self._held.pop(self._remaining.popleft())
        if self._needed or self._spare:
            return (self._needed or self._spare).popleft()
        self.check_followed()
        if self._is_whole:
            raise ScheduleError(_unplaced(self._unplaced[0]))
        return self._unplaced.popleft()

    def check_followed(self) -> None:
        if self._remaining:
            raise ScheduleError(f"The schedule wants {str(self._remaining[0])!r} next, but it is not ready then.")
