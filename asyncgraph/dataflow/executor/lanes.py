"""Steps a run that has lanes, each with its own ready set. `program.lanes` says why."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ...policies.setting import ReadySet, Start
from ..analysis.flow import Node, OpStep
from ..analysis.lanes import FREE, free_place
from .overlap import Overlap
from .trace import Trace


class _Lane:
    def __init__(self, number: int, ready: ReadySet, events: list[OpStep]) -> None:
        self.number = number
        self.ready = ready
        self.events = events
        self.count = self.picked = 0
        self.held: list[OpStep] = []  # picked, but they cannot be stepped yet


class Lanes:
    def __init__(self, lane_of: Mapping[Node, int], start: Start, trace: Trace) -> None:
        members: dict[int, set[Node]] = {}
        for node in trace.plan.flow.nodes:
            members.setdefault(lane_of.get(node, 0), set()).add(node)
        self._trace = trace
        self._lane_of = lane_of
        self._lanes = {
            number: _Lane(
                number, start(trace.setting._replace(lane=number, steps=nodes)), trace.logs.setdefault(number, [])
            )
            for number, nodes in sorted(members.items())
        }

    def add(self, task: OpStep) -> None:
        lane = self._lanes[self._lane_of.get(task.node, 0)]
        lane.count += 1
        lane.ready.add(task)
        if lane.number != FREE:
            self._log(lane, task)

    def _log(self, lane: _Lane, task: OpStep) -> None:
        if not self._trace.truncated:
            lane.events.append(task)

    def advance(self, overlap: Overlap, steps: int) -> int:
        """Take up to so many steps, and return how many were taken."""
        taken = 0
        for lane in self._lanes.values():
            retries, lane.held = lane.held, []
            while taken < steps and (retries or (lane.count and (lane.number == FREE or not lane.held))):
                if (
                    overlap.failure is not None
                    and lane.number != FREE
                    and (lane.number, math.inf) > overlap.failure.position
                ):
                    break
                task = retries.pop() if retries else self._pick(lane)
                position = (FREE, *free_place(task)) if lane.number == FREE else (lane.number, lane.picked)
                if overlap.failure is not None and position > overlap.failure.position:
                    continue
                if overlap.submit(task, position):
                    taken += 1
                else:
                    lane.held.append(task)
            lane.held += retries
            if not lane.number and (lane.count or lane.held):
                break
        return taken

    def _pick(self, lane: _Lane) -> OpStep:
        task: OpStep = lane.ready.pick()
        lane.count, lane.picked = lane.count - 1, lane.picked + 1
        self._log(lane, task)
        return task
