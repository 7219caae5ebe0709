"""Drives the machine through one run: asks the policy, waits when it must, and cleans up.

A run starts with no event loop and steps inline. It takes on a task group only when a step suspends.
"""

from __future__ import annotations

import collections
import enum
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import CancelledError, DeadlineExceededError
from ..policies.setting import ReadySet
from ..program.flow import Task
from ..program.schedule import Ending
from .failures import WaiterFailed, blame
from .machine import Machine
from .overlap import Overlap, resolved, should_suspend
from .plan import Work
from .store import Store
from .trace import LOOP_STEP_LIMIT, Trace
from .waking import Signal, Traffic

_STEPS_PER_SLICE = 256
_SECONDS_BETWEEN_PAUSES = 0.005
_STALL_SAMPLES = 10
_forget = collections.deque[Task](maxlen=0).append


class Environment(NamedTuple):
    """What a run takes from its session."""

    store: Store
    traffic: Traffic
    stall_timeout: float | None
    backend: str | None
    quiet: bool = False


class _Pause(enum.Enum):
    DONE = enum.auto()
    BREATHE = enum.auto()  # more is ready
    WAIT = enum.auto()
    SUSPEND = enum.auto()  # the next step needs the event loop


class Run(Signal):
    _overlap: Overlap | None = None
    _held: Task | None = None  # picked, but not yet stepped
    _is_async = False
    _stall_began = 0.0
    _progress_seen = -1

    def __init__(
        self, trace: Trace, feeds: Sequence[Any], ready: ReadySet, environment: Environment, timeout: float | None
    ) -> None:
        self._trace = trace
        self._pick = ready.pick
        self._environment = environment
        self._timeout = timeout
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self.machine = Machine(
            trace.plan, environment.store, feeds, ready.add, self, trace.events.append, environment.quiet
        )

    def finish(self) -> list[Any]:
        self._environment.traffic.running.add(self)
        try:
            while (pause := self._advance()) is not _Pause.DONE:
                if pause is _Pause.SUSPEND:
                    from .bridge import run_to_end

                    run_to_end(self._overlap_the_rest, self._environment.backend)
                    break
                patience = self._patience(pause)
                if pause is _Pause.WAIT:
                    self.wait(patience)
        finally:
            self._leave()
        return self._results()

    async def finish_async(self) -> list[Any]:
        self._is_async = True
        self._environment.traffic.running.add(self)
        try:
            if await self._drive(lambda: None) is _Pause.SUSPEND:
                await self._overlap_the_rest()
        finally:
            self._leave()
        return self._results()

    def _leave(self) -> None:
        traffic = self._environment.traffic
        if self.machine.waiters:
            self.machine.withdraw()
            traffic.stalled.discard(self)
        traffic.running.discard(self)

    def _results(self) -> list[Any]:
        machine = self.machine
        self._trace.ending = Ending.FINISHED
        if self._overlap is not None:
            machine.root.slots[:] = map(resolved, machine.root.slots)
        return [machine.result(position) for position in range(len(machine.plan.result_slots))]

    async def _drive(self, launch: Callable[[], None]) -> _Pause:
        import anyio.lowlevel

        last_pause = time.monotonic()
        while (pause := self._advance()) not in (_Pause.DONE, _Pause.SUSPEND):
            launch()
            patience = self._patience(pause)
            if pause is _Pause.WAIT:
                await self.wait_async(patience)
            elif time.monotonic() - last_pause > _SECONDS_BETWEEN_PAUSES:
                await anyio.lowlevel.checkpoint()
                last_pause = time.monotonic()
        return pause

    async def _overlap_the_rest(self) -> None:
        import anyio

        from .workers import Workers

        machine, trace = self.machine, self._trace
        overlap = self._overlap = Overlap(machine, trace.plan.conflicts(trace.unset).accesses)
        stopped: BaseException | None = None
        try:
            async with anyio.create_task_group() as group:
                workers = Workers(group, machine, overlap, self._environment.traffic, self)
                try:
                    await self._drive(workers.launch)
                except (Exception, KeyboardInterrupt, SystemExit) as error:
                    stopped = error  # raised in here, the task group would wrap it
                group.cancel_scope.cancel()
        except anyio.get_cancelled_exc_class():
            if self._work_remains() or overlap.failure is not None or stopped is not None:
                raise
        finally:
            workers.close()
        if stopped is None and overlap.failure is not None:
            stopped = overlap.failure.error
            self._mark_failed(overlap.failure.task)
        if stopped is not None:
            raise stopped
        if self._work_remains():
            raise CancelledError.because("An async op was cancelled from inside itself.")

    def _work_remains(self) -> bool:
        machine = self.machine
        return bool(machine.ready or machine.waiters or (self._overlap and self._overlap.unfinished))

    def _mark_failed(self, task: Task | None) -> None:
        if task is not None:
            self._trace.ending, self._trace.failed = Ending.FAILED, task

    def _advance(self) -> _Pause:
        """Take up to a slice of steps."""
        machine, traffic = self.machine, self._environment.traffic
        with np.errstate(all="ignore"):
            if machine.waiters:
                traffic.stalled.discard(self)
                self._poll()
            if self._overlap is not None:
                return self._advance_overlapped(self._overlap)
            if machine.ready:
                traffic.progress += 1
            pick, step, log = self._pick, machine.step, machine.log
            for _ in range(_STEPS_PER_SLICE):
                if not machine.ready:
                    return _Pause.WAIT if machine.waiters else _Pause.DONE
                task = pick()
                log(task)
                if task.node.may_suspend and self._worth_overlapping(task):
                    self._held = task
                    return _Pause.SUSPEND
                try:
                    step(task)
                except Exception as error:
                    self._mark_failed(task)
                    failure = blame(task, error)
                    break
            else:
                return _Pause.BREATHE if machine.ready else _Pause.WAIT if machine.waiters else _Pause.DONE
        raise failure

    def _poll(self) -> None:
        waiting = len(self.machine.waiters)
        try:
            self.machine.poll()
        except WaiterFailed as failed:
            if self._overlap is None:
                raise blame(failed.task, failed) from None
            self._overlap.fail_now(None, blame(failed.task, failed))
        self._environment.traffic.progress += len(self.machine.waiters) < waiting

    def _worth_overlapping(self, task: Task) -> bool:
        is_alone = self.machine.ready == 1 or self._environment.traffic.max_concurrency == 1
        if is_alone and task.node.work is not Work.FUNCTION and not self._is_async:
            return False
        return should_suspend(task, self.machine.peek(task))

    def _advance_overlapped(self, overlap: Overlap) -> _Pause:
        machine = self.machine
        for _ in range(_STEPS_PER_SLICE):
            if overlap.failure is not None:
                machine.withdraw()
                return _Pause.WAIT if overlap.unfinished else _Pause.DONE
            if not machine.ready:
                return _Pause.WAIT if self._work_remains() else _Pause.DONE
            if self._held is None:
                self._held = self._pick()
                machine.log(self._held)
            if not overlap.submit(self._held):
                return _Pause.WAIT
            self._held = None
            self._environment.traffic.progress += 1
        return _Pause.BREATHE

    def _patience(self, pause: _Pause) -> float | None:
        """Raise if the run must stop here; otherwise say how long it may wait before looking again."""
        trace, machine, environment = self._trace, self.machine, self._environment
        if len(trace.events) > 2 * (len(trace.plan.flow.nodes) + LOOP_STEP_LIMIT):
            trace.truncated, machine.log = True, _forget
        if environment.traffic.closed:
            raise CancelledError.because("The session was closed during this run.")
        now = time.monotonic()
        limits = []
        if self._deadline is not None:
            if now >= self._deadline:
                raise self._timed_out()
            limits.append(self._deadline - now)
        if pause is _Pause.WAIT and not (self._overlap and self._overlap.unfinished):
            traffic = environment.traffic
            traffic.stalled.add(self)
            if traffic.progress != self._progress_seen or len(traffic.stalled) < len(traffic.running):
                self._progress_seen, self._stall_began = traffic.progress, now
            if environment.stall_timeout is not None:
                if now - self._stall_began >= environment.stall_timeout:
                    raise machine.deadlock()
                limits.append(environment.stall_timeout / _STALL_SAMPLES)
        return min(limits, default=None)

    def _timed_out(self) -> Exception:
        jobs = self._overlap.unfinished if self._overlap else ()
        tasks = [job.task for job in jobs if job.task and not job.blockers] + [a.task for a in self.machine.waiters]
        names = f" It was waiting for {', '.join(repr(task.name) for task in tasks[:5])}." if tasks else ""
        message = f"The run passed its timeout of {self._timeout:g} s.{names}"
        return DeadlineExceededError.because(message, tasks[0].op if tasks else None)
