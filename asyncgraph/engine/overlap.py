"""Lets steps overlap while the outcome stays that of the logical order.

The machine runs ahead: a step that cannot finish at once becomes a Job, and its consumers receive Pending
values. A job really starts when its inputs exist and every earlier conflicting job has finished.
"""

from __future__ import annotations

import collections
import heapq
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph.records import Route
from ..ops.cells import Alias, Cell, contents
from ..ops.control import DEAD, taken_side
from ..program.accesses import Accesses, Resource
from ..program.flow import Task
from .failures import blame
from .frames import LoopRun
from .machine import Machine
from .plan import HEAVY_ELEMENTS, Work

_LOOP_BACKLOG = 2_000  # how many unfinished steps a loop may run ahead of, which bounds its memory


class Job:
    __slots__ = ("arguments", "blockers", "dependents", "outputs", "position", "task")

    def __init__(self, task: Task | None, position: int, arguments: list[Any], blockers: set[Job]) -> None:
        self.task = task  # None for the barrier at the end of an iteration
        self.position = position
        self.arguments = arguments
        self.blockers = len(blockers)
        self.dependents: list[Job] = []
        self.outputs: Sequence[Any] | None = None
        for blocker in blockers:
            blocker.dependents.append(self)


class Pending(NamedTuple):
    job: Job
    port: int


class Failure(NamedTuple):
    position: int
    task: Task | None
    error: BaseException


def resolved(value: Any) -> Any:
    if type(value) is not Pending:
        return value
    return None if value.port < 0 or value.job.outputs is None else value.job.outputs[value.port]


def should_suspend(task: Task, arguments: Sequence[Any]) -> bool:
    """Whether a step that `may_suspend` does, given its inputs."""
    if task.node.work is Work.FUNCTION:
        return True
    size = sum(_size(argument) for argument in arguments)
    return size * (2 if task.op.record.work else 1) >= HEAVY_ELEMENTS


def _size(value: Any) -> int:
    if type(value) is Alias:
        return math.prod(value.shape)
    if type(value) is Cell:
        return 0 if value.buffer is None else int(value.buffer.value.size)
    return int(value.size) if isinstance(value, np.ndarray) else 0


class _Gate:
    """Holds a loop's real work to `parallel_iterations`, though the machine is further on."""

    def __init__(self) -> None:
        self.open: dict[int, list[Job]] = {}  # by iteration
        self.barriers: collections.deque[tuple[int, Job]] = collections.deque()


class Overlap:
    def __init__(self, machine: Machine, accesses: Accesses) -> None:
        self.unfinished: dict[Job, None] = {}
        self.startable: list[tuple[int, Job]] = []  # a heap of jobs that need the loop or a thread
        self.failure: Failure | None = None
        self._machine = machine
        self._accesses = accesses.by_node
        self._position = 0
        self._last_write: dict[Resource, Job] = {}
        self._reads: dict[Resource, dict[Job, None]] = {}
        self._gates: dict[LoopRun, _Gate] = {}

    def submit(self, task: Task) -> bool:
        """Take the policy's next pick. False means not yet: the policy is held back until a job ends."""
        machine, node = self._machine, task.node
        arguments = machine.peek(task)
        inputs = {value.job for value in arguments if type(value) is Pending and value.job.outputs is None}
        earlier = self._conflicting(task)
        if node.work is Work.QUEUE and (inputs or earlier):
            return False
        if node.route is Route.SWITCH and (earlier or (type(arguments[1]) is Pending and arguments[1].job in inputs)):
            return False
        if task.iteration is not None and len(self.unfinished) > _LOOP_BACKLOG:
            return False
        self._position += 1
        blockers = inputs | earlier | self._barriers(task)
        try:
            if blockers or node.may_suspend:
                self._defer(task, blockers)
            else:
                (task.iteration or machine.root).slots[node.first : node.end] = map(resolved, arguments)
                machine.step(task)
        except Exception as error:
            self.fail(Failure(self._position, task, blame(task, error)))
        return True

    def _defer(self, task: Task, blockers: set[Job]) -> None:
        arguments = self._machine.take(task)
        dead_port = None
        if task.node.route is Route.SWITCH:  # which side is dead must be known now
            arguments[1] = contents(resolved(arguments[1]))
            dead_port = 1 - taken_side(arguments[1])
        job = Job(task, self._position, arguments, blockers)
        self.unfinished[job] = None
        for access in self._accesses.get(task.node, ()):
            if access.writes:
                self._last_write[access.resource] = job
                self._reads.pop(access.resource, None)
            else:
                self._reads.setdefault(access.resource, {})[job] = None
        iteration = task.iteration
        while iteration is not None and iteration.loop is not None:
            self._gates.setdefault(iteration.loop, _Gate()).open.setdefault(iteration.path[-1], []).append(job)
            iteration = iteration.loop.parent
        ports = range(max(len(task.op.outputs), 2))
        outputs = [DEAD if port == dead_port else Pending(job, port) for port in ports]
        self._machine.deliver(task, outputs, Pending(job, -1))
        if not blockers:
            self._release([job])

    def _conflicting(self, task: Task) -> set[Job]:
        jobs: set[Job] = set()
        for access in self._accesses.get(task.node, ()):
            if access.resource in self._last_write:
                jobs.add(self._last_write[access.resource])
            if access.writes:
                jobs.update(self._reads.get(access.resource, ()))
        return jobs

    def _barriers(self, task: Task) -> set[Job]:
        """The ends of the iterations that had to be over before this step's could start."""
        found: set[Job] = set()
        iteration = task.iteration
        while iteration is not None and (loop := iteration.loop) is not None:
            if (gate := self._gates.get(loop)) is not None:
                over = iteration.path[-1] - loop.frame.parallel_iterations
                for number in sorted(number for number in gate.open if number <= over):
                    self._close(gate, number)
                while gate.barriers and gate.barriers[0][1].outputs is not None:
                    gate.barriers.popleft()
                if task.node.work is Work.FUNCTION or task.node.route is Route.EXIT:
                    found.update(next(([job] for n, job in reversed(gate.barriers) if n <= over), ()))
            iteration = loop.parent
        if len(self._gates) > _LOOP_BACKLOG:
            self._gates = {loop: gate for loop, gate in self._gates.items() if loop.iterations}
        return found

    def _close(self, gate: _Gate, number: int) -> None:
        jobs = [*gate.open.pop(number), *([gate.barriers[-1][1]] if gate.barriers else [])]
        if blockers := {job for job in jobs if job.outputs is None}:
            gate.barriers.append((number, Job(None, 0, [], blockers)))

    def finish(self, job: Job, outputs: Sequence[Any]) -> None:
        self._release(self._complete(job, outputs))

    def _complete(self, job: Job, outputs: Sequence[Any]) -> list[Job]:
        """Record a job's end, and return the jobs that it was the last to block."""
        job.outputs, job.arguments = outputs, []
        self.unfinished.pop(job, None)
        for access in self._accesses.get(job.task.node, ()) if job.task else ():
            self._reads.get(access.resource, {}).pop(job, None)
            if self._last_write.get(access.resource) is job:
                del self._last_write[access.resource]
        dependents, job.dependents = job.dependents, []
        for dependent in dependents:
            dependent.blockers -= 1
        return [dependent for dependent in reversed(dependents) if not dependent.blockers]

    def _release(self, jobs: list[Job]) -> None:
        while jobs:
            job = jobs.pop()
            if job.task is None:
                jobs += self._complete(job, ())
            elif job in self.unfinished:
                job.arguments = [resolved(value) for value in job.arguments]
                if job.task.node.may_suspend and should_suspend(job.task, job.arguments):
                    heapq.heappush(self.startable, (job.position, job))
                    continue
                try:
                    jobs += self._complete(job, self._machine.compute(job.task, job.arguments))
                except Exception as error:
                    self.fail(Failure(job.position, job.task, blame(job.task, error)))

    def fail(self, failure: Failure) -> None:
        """Keep the earliest failure, and drop every job from it onwards."""
        if self.failure is None or failure.position < self.failure.position:
            self.failure = failure
            self.unfinished = {job: None for job in self.unfinished if job.position < failure.position}

    def fail_now(self, task: Task | None, error: BaseException) -> None:
        self.fail(Failure(self._position + 1, task, error))
