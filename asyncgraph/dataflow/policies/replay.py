"""The policies that follow the schedule of one run.

What a schedule does not name goes in a fixed order, which does not depend on what is known to conflict. So it keeps
its outcome in a release that finds more conflicts.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping

from ...core.schedule import LONE_RUN, Ending, Schedule, ScopeSchedule, StepName
from ...core.walk import reachable
from ...errors import ScheduleError
from ...policies.setting import Setting
from ..analysis.flow import READ_HALF, WRITE_HALF, Node, OpStep
from ..graph.ops import Operation


def _by_name(setting: Setting, names: Mapping[Operation, str] | None) -> dict[tuple[str, str], Node]:
    steps = setting.flow.nodes[len(setting.flow.feeds) :]
    return {(StepName.of(node, names).op, node.part): node for node in steps}


def misfit(schedule: Schedule, setting: Setting, names: Mapping[Operation, str] | None = None) -> str | None:
    """Why the schedule cannot be for this run, as far as can be told before it starts."""
    nodes = _by_name(setting, names)
    named = set()
    for step in schedule.steps:
        node = nodes.get((step.op, step.part))
        if node is None and (step.op, WRITE_HALF) in nodes and not step.part:  # an update that had no halves then
            continue
        if node is None or len(step.path) - len(node.frame.loops) not in (0, node.is_mapped):
            return f"The schedule names {str(step)!r}, but this run has no such step."
        named.add(node)
    # Every release has seen the race between two plain assigns, so a schedule that is for this run names both.
    assigns = [node for node in named if _is_plain_assign(node)] if schedule.ending is Ending.FINISHED else []
    for node in setting.conflicts.racing if assigns else ():
        if node not in named and _is_plain_assign(node) and not setting.conflicts.conditions.of(node):
            rivals = [other for other in assigns if other.inputs[0] is node.inputs[0]]
            if any(setting.conflicts.conflict(node, other) for other in rivals):
                return f"The schedule does not place {node.name!r}, which races in this run ({node.op.describe()})."
    return None


def misfit_of_lone_run(schedule: ScopeSchedule, setting: Setting) -> str | None:
    if schedule.runs.keys() - {LONE_RUN}:
        return "The schedule is for a whole program. Give it to asyncgraph.run, or to `asyncgraph run`."
    return misfit(schedule.runs[LONE_RUN], setting, setting.flow.local_names) if schedule.runs else None


def _is_plain_assign(node: Node) -> bool:
    return node.is_op and node.operation.record.overwrites and node.inputs[0].operation.record.creates is not None


class Replay:
    """One run's schedule: its steps go in its order, and the others as those need them."""

    def __init__(self, schedule: Schedule, setting: Setting, names: Mapping[Operation, str] | None = None) -> None:
        nodes = _by_name(setting, names)
        steps = [
            step._replace(part=part)
            for step in schedule.steps
            for part in ((step.part,) if (step.op, step.part) in nodes else (READ_HALF, WRITE_HALF))
            if (step.op, part) in nodes and (setting.steps is None or nodes[step.op, part] in setting.steps)
        ]
        self.remaining = collections.deque(steps)
        self._names = names
        self._named = set(steps)
        self._is_whole = schedule.ending is Ending.FINISHED
        self._racing = {} if self._is_whole else setting.conflicts.racing
        self._held: dict[StepName, OpStep] = {}
        # A step that no named one needs goes last: in a failed run it may never have run.
        self._needed: collections.deque[OpStep] = collections.deque()
        self._spare: collections.deque[OpStep] = collections.deque()
        self._unplaced: collections.deque[OpStep] = collections.deque()
        self._named_nodes = {nodes[step.op, step.part] for step in steps}
        self._ancestors = set(reachable(self._named_nodes, Node.sources))

    def add(self, task: OpStep) -> None:
        if task.node in self._named_nodes and (name := StepName.of(task, self._names)) in self._named:
            self._held[name] = task
        elif task.node in self._racing and not task.node.is_mapped:
            self._unplaced.append(task)
        else:
            (self._needed if task.node in self._ancestors else self._spare).append(task)

    def pick(self) -> OpStep:
        # Where nothing fails, unnamed steps go first, so that two replays part exactly at a race.
        if self.remaining and self.remaining[0] in self._held and not (self._is_whole and self._needed):
            return self._held.pop(self.remaining.popleft())
        if line := self._needed or self._spare or self._unplaced:
            return line.popleft()
        return self._out_of_turn()

    def _out_of_turn(self) -> OpStep:
        raise self.strayed()

    def strayed(self) -> ScheduleError:
        return ScheduleError(f"The schedule wants {str(self.remaining[0])!r} next, but it is not ready then.")


class LooseReplay(Replay):
    """Takes the named steps as nearly in their order as the run allows."""

    def _out_of_turn(self) -> OpStep:
        name = next(name for name in self.remaining if name in self._held)
        self.remaining.remove(name)
        return self._held.pop(name)
