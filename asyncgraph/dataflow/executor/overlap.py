"""Lets steps overlap while the outcome stays that of the logical order.

The machine runs ahead: a step that cannot finish at once becomes a Job, and its consumers receive Pending values. A
job really starts when, in this order:

1. its inputs exist, and every earlier job of the run that conflicts with it has finished;
2. its map has room for one more;
3. the scheduler lets it, if the run has company in a controlled scope;
4. no other run holds outside state that it conflicts on.
"""

from __future__ import annotations

import collections
import contextvars
import heapq
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...policies.setting import Setting
from ..analysis.flow import Item, OpStep
from ..graph.ops import Operation
from ..graph.records import Route
from ..graph.values import box, to_caller
from ..ops.cells import Cell, contents
from ..ops.control import DEAD, taken_side
from ..ops.functions import Mapped, call_function
from ..ops.keys import Key, overlapping
from .claims import INHERITED, PROCESS_CLAIMS, PROCESS_LOCK, Claims, Needs, needs_of
from .failures import blame
from .frames import LoopRun
from .machine import Machine
from .plan import HEAVY_WORK, Work, work_of

_LOOP_BACKLOG = 2_000  # how many unfinished steps a loop may run ahead of, which bounds its memory
_NEEDS_ROOM, _NEEDS_GATE, _NEEDS_STATE, _FREE_TO_START = range(4)
Position = tuple[float, ...]  # in the logical order


class Job:
    __slots__ = (
        "arguments",
        "batch",
        "blockers",
        "dependents",
        "keys",
        "outputs",
        "overlap",
        "position",
        "stage",
        "task",
        "worker",
    )

    def __init__(
        self, task: OpStep | None, position: Position, arguments: list[Any], blockers: Collection[Job]
    ) -> None:
        self.task = task  # None for one that only gathers its arguments, or waits
        self.position = position
        self.arguments = arguments
        self.blockers = len(blockers)
        self.dependents: list[Job] = []
        self.outputs: Sequence[Any] | None = None
        self.stage = _NEEDS_ROOM
        self.keys: Sequence[Key] = ()
        self.batch: _Batch | None = None
        self.worker: Any = None  # the event loop's task, once it has one
        self.overlap: Overlap
        for blocker in blockers:
            blocker.dependents.append(self)

    def __lt__(self, other: Job) -> bool:
        return self.position < other.position


class _Admission(Job):
    """Holds a job's place in the order until its keys, and those of earlier jobs that may match, are known."""

    __slots__ = ("job",)
    job: Job


class Pending:
    __slots__ = ("job", "port")

    def __init__(self, job: Job, port: int) -> None:
        self.job = job
        self.port = port


class Failure(NamedTuple):
    position: Position
    task: OpStep | None
    error: BaseException


def resolved(value: Any) -> Any:
    if type(value) is not Pending:
        return value
    return None if value.port < 0 or value.job.outputs is None else value.job.outputs[value.port]


class _Batch:
    """The items of one execution of a map."""

    def __init__(self, opener: OpStep, mapping: Mapped, count: int) -> None:
        self.opener = opener
        self.return_exceptions = mapping.return_exceptions
        self.room = mapping.limit or math.inf
        self.line: list[Job] = []  # a heap of those that wait for room
        self.jobs: dict[int, Job] = {}
        self.count = count


class _Window:
    """Holds a loop's real work to `parallel_iterations`, though the machine is further on."""

    def __init__(self) -> None:
        self.open: dict[int, list[Job]] = {}  # by iteration
        self.barriers: collections.deque[tuple[int, Job]] = collections.deque()


class Overlap:
    """`gate` is given each job that the scheduler must let through, and `wake` is called when another run lets one."""

    def __init__(
        self,
        machine: Machine,
        setting: Setting,
        wake: Callable[[], None],
        gate: Callable[[Job], None] | None,
        uses_threads: bool,
    ) -> None:
        self.unfinished: dict[Job, None] = {}
        self.startable: list[tuple[Position, Job]] = []  # a heap of jobs that need the loop or a thread
        self.let_through: collections.deque[Job] = collections.deque()  # by the scheduler or another run
        self.failure: Failure | None = None
        self.order: Claims[Job] = Claims()
        self.claimants: dict[Job, None] = {}  # of the process's outside state
        self.wake = wake
        self._machine = machine
        self._setting = setting
        self._gate = gate
        self._uses_threads = uses_threads
        self._needs = machine.plan.needs(setting.unset)
        self._admissions: Claims[_Admission] | None = Claims() if machine.plan.has_open_keys else None
        self._items: dict[OpStep, tuple[_Batch, Any, Sequence[Key]]] = {}
        self._windows: dict[LoopRun, _Window] = {}
        self._inherited = INHERITED.get()

    @property
    def local_names(self) -> Mapping[Operation, str]:
        names: Mapping[Operation, str] = self._setting.flow.local_names
        return names

    def submit(self, task: OpStep, position: Position) -> bool:
        """Take the policy's next pick. False means not yet: its lane is held back until a job ends."""
        machine, node = self._machine, task.node
        try:
            if self._items and task in self._items:
                self._submit_item(task, position)
                return True
            arguments = machine.peek(task)
            blockers = {value.job for value in arguments if type(value) is Pending and value.job.outputs is None}
            needs = self._needs.get(node)
            is_clear = needs is None or self.order.are_free(needs)
            if task.iteration is not None:
                if len(self.unfinished) > _LOOP_BACKLOG:
                    return False
                barriers = self._barriers(task)
            if node.work is Work.QUEUE or node.work is Work.MAP:
                if blockers or not is_clear:
                    return False
            elif node.route is Route.SWITCH and (
                not is_clear or (type(arguments[1]) is Pending and arguments[1].job in blockers)
            ):
                return False
            if task.iteration is not None:
                blockers |= barriers
            if node.work is Work.MAP:
                self._open(task, position)
            elif blockers or node.may_suspend or not is_clear or (self._gate and needs and node.work is not Work.QUEUE):
                self._defer(task, position, blockers, needs)
            else:
                (task.iteration or machine.root).slots[node.first : node.end] = map(resolved, arguments)
                machine.step(task)
        except Exception as error:
            self.fail(Failure(position, task, blame(task, error)))
        return True

    def _defer(self, task: OpStep, position: Position, blockers: set[Job], needs: Needs | None) -> None:
        node, arguments = task.node, self._machine.take(task)
        job = Job(task, position, arguments, blockers)
        count = node.port_count
        outputs: list[Any] = [Pending(job, 0)] if count == 1 else [Pending(job, port) for port in range(count)]
        if node.route is Route.SWITCH:  # which side is dead must be known now
            arguments[1] = contents(resolved(arguments[1]))
            outputs[1 - taken_side(arguments[1])] = DEAD
        self.unfinished[job] = None
        if task.iteration is not None:
            self._note_in_loops(task, job)
        self._machine.deliver(task, outputs, Pending(job, -1))
        if (function := node.function) is not None and function.keys and function.excludes_others:
            job.keys = function.keys
        elif function is not None and function.suspends and not blockers and needs is None:
            arguments[:] = map(resolved, arguments)  # the usual job, which has nothing to wait for
            heapq.heappush(self.startable, (position, job))
            return
        self._enter(job, needs or (), blockers)

    def _enter(self, job: Job, needs: Needs, inputs: Collection[Job]) -> None:
        if job.keys and self._admissions is not None:
            admission = _Admission(None, job.position, [], inputs if any(key.is_open for key in job.keys) else ())
            admission.job, admission.arguments = job, list(needs)
            admission.blockers += not self._admissions.request(admission, needs_of(job.keys, from_root=True))
            job.blockers += 1
            job = admission
        elif needs or job.keys:
            job.blockers += not self.order.request(job, [*needs, *needs_of(job.keys)])
        if not job.blockers:
            self.release([job])

    def _admit(self, admission: _Admission) -> list[Job]:
        job = admission.job
        assert self._admissions is not None
        if job in self.unfinished:
            if any(key.is_open for key in job.keys):
                self._settle_keys(job)
            job.blockers -= self.order.request(job, [*admission.arguments, *needs_of(job.keys)])
        return [*([job] if not job.blockers else []), *_unblocked(self._admissions.release(admission))]

    def _settle_keys(self, job: Job) -> None:
        assert job.task is not None and job.task.node.function is not None
        if (late_keys := job.task.node.function.late_keys) is not None and job.batch is None:
            job.keys = late_keys(*function_inputs(job))

    def _open(self, task: OpStep, position: Position) -> None:
        machine, node = self._machine, task.node
        function = node.function
        assert function is not None and function.mapping is not None
        inputs = [to_caller(contents(resolved(value))) for value in machine.take(task)[: len(node.inputs)]]
        items = function.mapping.items(*inputs)
        keys = [function.late_keys(item) if function.late_keys else function.keys for item in items]
        conflicts = self._setting.conflicts
        if function.keys and any(other is not node and conflicts.conflict(node, other) for other in conflicts.racing):
            racing = [True] * len(items)
        else:
            racing = overlapping(keys) if function.keys and not function.commutes else [False] * len(items)
        batch = _Batch(task, function.mapping, len(items))
        tasks = [OpStep(node, Item((*task.path, place), is_racing)) for place, is_racing in enumerate(racing)]
        self._items.update({each: (batch, item, own) for each, item, own in zip(tasks, items, keys, strict=True)})
        machine.announce(tasks)
        if not items:
            self._gather(batch, position)

    def _submit_item(self, task: OpStep, position: Position) -> None:
        batch, item, keys = self._items.pop(task)
        self._machine.ready -= 1
        job = batch.jobs[task.path[-1]] = Job(task, position, [box(item)], ())
        job.batch, job.keys = batch, keys
        self.unfinished[job] = None
        if len(batch.jobs) == batch.count:
            self._gather(batch, max(batch.jobs.values()).position)
        self._enter(job, (), ())

    def _gather(self, batch: _Batch, position: Position) -> None:
        jobs = [batch.jobs[place] for place in range(batch.count)]
        results = [Pending(job, 0) for job in jobs]
        whole = Job(None, (*position, 1), results, [job for job in jobs if job.outputs is None])
        self.unfinished[whole] = None
        self._note_in_loops(batch.opener, whole)
        self._machine.deliver(batch.opener, [Pending(whole, 0)], Pending(whole, -1))
        if not whole.blockers:
            self.release([whole])

    def _note_in_loops(self, task: OpStep, job: Job) -> None:
        iteration = task.iteration
        while iteration is not None and iteration.loop is not None:
            self._windows.setdefault(iteration.loop, _Window()).open.setdefault(iteration.path[-1], []).append(job)
            iteration = iteration.loop.parent

    def _barriers(self, task: OpStep) -> set[Job]:
        """The ends of the iterations that had to be over before this step's could start."""
        found: set[Job] = set()
        iteration = task.iteration
        while iteration is not None and (loop := iteration.loop) is not None:
            if (window := self._windows.get(loop)) is not None:
                over = iteration.path[-1] - loop.frame.parallel_iterations
                for number in sorted(number for number in window.open if number <= over):
                    self._close(window, number)
                while window.barriers and window.barriers[0][1].outputs is not None:
                    window.barriers.popleft()
                if task.node.work is Work.FUNCTION or task.node.route is Route.EXIT:
                    found.update(next(([job] for n, job in reversed(window.barriers) if n <= over), ()))
            iteration = loop.parent
        if len(self._windows) > _LOOP_BACKLOG:
            self._windows = {loop: window for loop, window in self._windows.items() if loop.iterations}
        return found

    def _close(self, window: _Window, number: int) -> None:
        jobs = [*window.open.pop(number), *([window.barriers[-1][1]] if window.barriers else [])]
        if blockers := {job for job in jobs if job.outputs is None}:
            window.barriers.append((number, Job(None, (), [], blockers)))

    def finish(self, job: Job, outputs: Sequence[Any]) -> None:
        if following := self._complete(job, outputs):
            with np.errstate(all="ignore"):
                self.release(following)

    def fail_job(self, job: Job, error: Exception) -> None:
        assert job.task is not None
        if job.batch is not None and job.batch.return_exceptions:
            self.finish(job, [box(error)])
        else:
            self.fail(Failure(job.position, job.task, blame(job.task, error)))

    def _complete(self, job: Job, outputs: Sequence[Any]) -> list[Job]:
        """Record a job's end, and return the jobs that it was the last to block."""
        job.outputs = outputs
        job.arguments.clear()
        self.unfinished.pop(job, None)
        dependents, job.dependents = job.dependents, []
        if job.keys or (job.task is not None and job.task.node in self._needs):
            dependents += self.order.release(job)
            self.let_go(job)
        following = _unblocked(dependents) if dependents else dependents
        if (batch := job.batch) is not None and job.stage > _NEEDS_ROOM:
            batch.room += 1
            following += [heapq.heappop(batch.line)] if batch.line else []
        return following

    def let_go(self, job: Job) -> None:
        """Give up its claim on the process's outside state."""
        if job in self.claimants:
            del self.claimants[job]
            with PROCESS_LOCK:
                granted = PROCESS_CLAIMS.release(job)
            for other in granted:
                other.overlap.let_through.append(other)
                other.overlap.wake()

    def release(self, jobs: list[Job]) -> None:
        """Carry on with jobs that no longer wait for what they did."""
        for job in jobs:
            try:
                if type(job) is _Admission:
                    jobs += self._admit(job)
                elif job.task is None:
                    jobs += self._complete(job, [box([resolved(result)[()] for result in job.arguments])])
                elif job in self.unfinished and self._may_start(job):
                    job.arguments[:] = map(resolved, job.arguments)
                    if job.task.node.may_suspend and should_suspend(job.task, job.arguments, self._uses_threads):
                        heapq.heappush(self.startable, (job.position, job))
                    else:
                        jobs += self._complete(job, self.compute(job))
            except Exception as error:
                self.fail_job(job.job if type(job) is _Admission else job, error)

    def compute(self, job: Job) -> Sequence[Any]:
        assert job.task is not None
        if job.task.node.function is None:
            return self._machine.compute(job.task, job.arguments)
        return self.context_for(job).run(call_function, *function_inputs(job, False), _function=job.task.node.function)

    def context_for(self, job: Job) -> contextvars.Context:
        """Each function starts from the caller's context variables. A run inside it shares its claims."""
        context = self._machine.context.copy()
        if job.keys:
            context.run(INHERITED.set, self._inherited | {key for key, _ in needs_of(job.keys)})
        return context

    def _may_start(self, job: Job) -> bool:
        if job.stage == _NEEDS_ROOM:
            if (batch := job.batch) is not None:
                if not batch.room:
                    heapq.heappush(batch.line, job)
                    return False
                batch.room -= 1
            job.stage = _NEEDS_GATE
        if job.stage == _NEEDS_GATE:
            job.stage = _NEEDS_STATE
            if self._gate is not None and job.task is not None and (job.keys or job.task.node in self._needs):
                self._gate(job)
                return False
        if job.stage == _NEEDS_STATE and job.keys:
            job.stage, job.overlap = _FREE_TO_START, self
            self._settle_keys(job)
            self.claimants[job] = None
            with PROCESS_LOCK:
                return PROCESS_CLAIMS.request(
                    job, [need for need in needs_of(job.keys) if need[0] not in self._inherited]
                )
        return True

    def fail(self, failure: Failure) -> None:
        """Keep the earliest failure, and drop every job from it onwards."""
        if self.failure is None or failure.position < self.failure.position:
            self.failure = failure
            self.drop([job for job in self.unfinished if job.position >= failure.position])

    def drop(self, jobs: list[Job]) -> None:
        following: list[Job] = []
        for job in jobs:
            del self.unfinished[job]
        for job in jobs:
            if job.worker is None:  # one that has started keeps its claims until it has cleaned up
                following += self.abandon(job)
        self.release(following)

    def abandon(self, job: Job) -> list[Job]:
        """Free what a dropped job holds, for the earlier ones of other lanes."""
        self.let_go(job)
        following = _unblocked(self.order.release(job))
        if (batch := job.batch) is not None and job.stage > _NEEDS_ROOM:
            batch.room += 1
            following, batch.line = following + sorted(batch.line), []
        return following


def _unblocked(jobs: Iterable[Job]) -> list[Job]:
    following = []
    for job in jobs:
        job.blockers -= 1
        if not job.blockers:
            following.append(job)
    return following


def function_inputs(job: Job, copied: bool = True) -> list[Any]:
    assert job.task is not None
    values = job.arguments if job.batch else job.arguments[: len(job.task.node.inputs)]
    inputs = map(contents, map(resolved, values))
    return list(map(to_caller, inputs) if copied else inputs)


def should_suspend(task: OpStep, arguments: Sequence[Any], uses_threads: bool = True) -> bool:
    """Whether a step that `may_suspend` needs the event loop or a thread, given its inputs."""
    if (function := task.node.function) is not None:
        return function.suspends
    return (
        uses_threads and work_of(task.op, [_shape(value) for value in arguments[: len(task.node.inputs)]]) >= HEAVY_WORK
    )


def _shape(value: Any) -> tuple[int, ...]:
    if type(value) is Cell:
        return () if value.buffer is None else tuple(value.buffer.value.shape)
    return getattr(value, "shape", ())
