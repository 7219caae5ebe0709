"""Drives the machine through one run: asks the policy, waits when it must, and cleans up.

A run starts with no event loop and steps inline. It takes one on only when a step suspends. Where a controlled scope
has other threads or tasks, each step that touches state first waits at a *gate*, which the scope's policy opens.
"""

from __future__ import annotations

import collections
import enum
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...core.schedule import Ending
from ...errors import CancelledError, DeadlineExceededError, OpError
from ...policies.setting import Start
from ...policies.waits import Wait
from ...runtime.current import current_place
from ..analysis.flow import OpStep
from ..analysis.lanes import FREE
from ..graph.ops import Operation
from .failures import WaiterFailed, blame
from .gates import Gate
from .lanes import Lanes
from .machine import Machine
from .overlap import Failure, Job, Overlap, resolved, should_suspend
from .signals import SessionRuns, Signal
from .store import Store
from .trace import LOOP_STEP_LIMIT, Trace

if TYPE_CHECKING:
    from ...runtime.scheduler import Scheduler
    from .workers import Workers

_STEPS_PER_SLICE = 256
_SECONDS_BETWEEN_PAUSES = 0.005
_STALL_SAMPLES = 10
_RENDEZVOUS_SECONDS = 5.0  # where `stall_timeout` is zero
_forget = collections.deque[OpStep](maxlen=0).append


class Environment(NamedTuple):
    """What a run takes from its session."""

    store: Store
    runs: SessionRuns
    stall_timeout: float | None
    backend: str | None
    quiet: bool = False

    def isolated_copy(self) -> Environment:
        """A copy that a run may change, in which nothing is printed and a stall is seen at once."""
        return Environment(self.store.copy(), SessionRuns(self.runs.max_concurrency), 0, self.backend, quiet=True)


class Pause(enum.Enum):
    DONE = enum.auto()
    BREATHE = enum.auto()  # more is ready
    WAIT = enum.auto()
    GATE = enum.auto()  # the next step needs the scheduler's leave
    SUSPEND = enum.auto()  # the next step needs the event loop


class Run(Signal):
    """`company` is the scheduler, if the run must wait at gates."""

    _overlap: Overlap | None = None
    _workers: Workers | None = None
    _lanes: Lanes | None = None
    _held: OpStep | None = None  # picked, but not yet stepped
    _is_async = _has_leave = _is_at_gate = False
    _failure: Exception | None = None  # of a step that the scheduler took
    _stall_began = 0.0
    _progress_seen = _rendezvous_checked = -1
    _position = _gates_passed = 0
    met_heavy_kernel = _lacked_threads = False

    def __init__(
        self,
        trace: Trace,
        feeds: Sequence[Any],
        start: Start,
        environment: Environment,
        timeout: float | None = None,
        company: Scheduler | None = None,
        counts: dict[Operation, int] | None = None,
    ) -> None:
        self._trace = trace
        self._environment = environment
        self._timeout = timeout
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._company = company
        plan, log = trace.plan, _forget
        add: Callable[[OpStep], None]
        if plan.may_block and (lane_of := plan.lanes(trace.unset)):
            self._lanes = Lanes(lane_of, start, trace)
            add = self._lanes.add
        else:
            ready = start(trace.setting)
            add, self._pick, log = (
                ready.add,
                ready.pick,
                _forget if trace.truncated else trace.logs.setdefault(0, []).append,
            )
        if company is not None:
            place = current_place()
            self._actor = company.current_actor(place[1] if place else company.first)
            self._gates = dict[Wait, None]()
            self._shared = plan.shared(trace.unset)
        self.machine = Machine(plan, environment.store, feeds, add, self, log, environment.quiet, counts)
        if self._lanes is not None:
            self._begin_overlap()

    def finish(self) -> list[Any]:
        self._enter()
        try:
            while (pause := self.advance()) is not Pause.DONE:
                if pause is Pause.SUSPEND:
                    from .bridge import run_to_end

                    run_to_end(self._overlap_the_rest, self._environment.backend, bool(self._trace.plan.suspends))
                    break
                patience = self._patience(pause)
                if pause is Pause.GATE:
                    self._offer_gate()
                    while self._is_at_gate and not self._scheduler_is_gone():
                        self.wait(None)
                elif pause is Pause.WAIT:
                    self.wait(patience)
            if self._company is not None and not self._gates_passed:
                self.woken = True
                self.wait(None)  # the turn passes at every run call
        except Exception as error:
            self._raise_failure(error)
            raise
        finally:
            self._leave()
        return self._results()

    async def finish_async(self) -> list[Any]:
        self._is_async = True
        self._enter()
        try:
            if await self._drive() is Pause.SUSPEND:
                await self._overlap_the_rest()
        except Exception as error:
            self._raise_failure(error)
            raise
        finally:
            self._leave()
        return self._results()

    def _enter(self) -> None:
        runs = self._environment.runs
        runs.running.add(self)
        runs.started += 1

    def _leave(self) -> None:
        runs = self._environment.runs
        if self.machine.waiters:
            self.machine.withdraw()
            runs.stalled.discard(self)
        runs.running.discard(self)
        if self._company is not None:
            self._company.offers.departures.extend(self._gates)
        for job in list(self._overlap.claimants) if self._overlap is not None else ():
            job.overlap.let_go(job)

    def _raise_failure(self, hiding: Exception | None = None) -> None:
        """An op's failure is the real cause, also if the run then met its timeout."""
        if self._overlap is not None and (failure := self._overlap.failure) is not None:
            self._mark_failed(failure.task)
            if isinstance(hiding, OpError) and hiding is not failure.error:
                failure.error.add_note(f"After that: {hiding.message}")
            if hiding is None or isinstance(hiding, OpError):
                raise failure.error from failure.error.__cause__

    def _results(self) -> list[Any]:
        machine = self.machine
        if self._overlap is not None:
            self._raise_failure()
            machine.root.slots[:] = map(resolved, machine.root.slots)
        self._trace.ending = Ending.FINISHED
        return [machine.result(position) for position in range(len(machine.plan.result_slots))]

    async def _drive(self) -> Pause:
        import anyio.lowlevel

        # In a controlled scope the clock must not decide when other tasks get a turn.
        last_pause, is_timed = time.monotonic(), current_place() is None
        while (pause := self.advance()) not in (Pause.DONE, Pause.SUSPEND):
            patience = self._patience(pause)
            if pause is Pause.GATE:
                self._offer_gate()
                while self._is_at_gate and not self._scheduler_is_gone():
                    await self.wait_async(None)
            elif pause is Pause.WAIT:
                await self.wait_async(patience)
            elif not is_timed or time.monotonic() - last_pause > _SECONDS_BETWEEN_PAUSES:
                await anyio.lowlevel.checkpoint()
                last_pause = time.monotonic()
        return pause

    def _begin_overlap(self) -> Overlap:
        place = current_place()
        uses_threads = place is None or not place[0].is_engaged  # threads that take turns would gain nothing
        gate = None if self._company is None else self._gate_job
        self._overlap = Overlap(self.machine, self._trace.setting, self.wake, gate, uses_threads)
        return self._overlap

    async def _overlap_the_rest(self) -> None:
        import anyio

        from .workers import Workers

        assert self._overlap is not None
        self._workers = Workers(self._overlap, self._environment.runs, self, self._trace.setting.name or "r")
        was_done = False

        async def drive() -> None:
            nonlocal was_done
            try:
                await self._drive()
            finally:
                was_done = not self._work_remains() and self._overlap is not None and self._overlap.failure is None

        try:
            await self._workers.serve(drive)
        except anyio.get_cancelled_exc_class():
            if not was_done:  # a cancellation that comes after the last step does not discard the result
                raise

    def _work_remains(self) -> bool:
        machine = self.machine
        return bool(machine.ready or machine.waiters or (self._overlap and self._overlap.unfinished))

    def _mark_failed(self, task: OpStep | None) -> None:
        if task is not None:
            self._trace.ending, self._trace.failed = Ending.FAILED, task

    def advance(self, is_owner: bool = True) -> Pause:
        """Take up to a slice of steps. Only the run's own caller may call its Python functions."""
        machine, runs = self.machine, self._environment.runs
        with np.errstate(all="ignore"):
            if machine.waiters:
                runs.stalled.discard(self)
                self._poll()
            if self._overlap is not None:
                return self._advance_overlapped(self._overlap)
            if self._failure is not None:
                raise self._failure
            if machine.ready:
                runs.progress += 1
            pick, step, log, is_gated = self._pick, machine.step, machine.log, self._company is not None
            task, self._held = self._held, None
            for _ in range(_STEPS_PER_SLICE):
                if task is None:
                    if not machine.ready:
                        return Pause.WAIT if machine.waiters else Pause.DONE
                    task = pick()
                    log(task)
                if is_gated and (pause := self._pause_before(task, is_owner)) is not None:
                    self._held = task
                    return pause
                if task.node.may_suspend and self._worth_overlapping(task):
                    self._held = task
                    return self._advance_overlapped(self._begin_overlap())
                try:
                    step(task)
                except Exception as error:
                    self._mark_failed(task)
                    failure = blame(task, error)
                    break
                task = None
            else:
                return Pause.BREATHE if machine.ready else Pause.WAIT if machine.waiters else Pause.DONE
        raise failure

    def _pause_before(self, task: OpStep, is_owner: bool) -> Pause | None:
        is_function = task.node.function is not None
        if task.node in self._shared and not self._has_leave and not (is_function and task.node.may_suspend):
            return Pause.GATE
        if is_function and not is_owner:
            return Pause.BREATHE
        self._has_leave = False
        return None

    def _scheduler_is_gone(self) -> bool:
        assert self._company is not None
        if self._company.is_closed:
            self._has_leave, self._is_at_gate, self._shared = True, False, {}
        return self._company.is_closed

    def _new_gate(self, task: OpStep, open_it: Callable[[], None]) -> None:
        scheduler = self._company
        assert scheduler is not None

        def opening(gate: Gate) -> None:
            del self._gates[gate]
            for observer in scheduler.scope.observers:
                observer.op_runs(self._actor, task.name, task.op.site)
            open_it()

        self._gates_passed += 1
        gate = Gate(self._actor, f"{self._trace.setting.name}-{self._gates_passed}", task, opening)
        gate.accesses = [(each.resource.name, each.writes, each.commutes) for each in self._shared.get(task.node, ())]
        self._gates[gate] = None
        scheduler.arrange(gate)

    def _offer_gate(self) -> None:
        assert self._held is not None
        self._is_at_gate = True
        self._new_gate(self._held, self._pass_gate)

    def _pass_gate(self) -> None:
        """The thread that picks takes the steps itself, which saves waking this run's caller for each."""
        self._has_leave = True
        try:
            if self.advance(is_owner=False) is Pause.GATE and self._gates_passed % _STEPS_PER_SLICE:
                self._offer_gate()
                return
        except Exception as error:
            self._failure = error
        self._is_at_gate = False
        self.wake()

    def wake(self) -> None:
        if not self._is_at_gate:
            super().wake()

    def _gate_job(self, job: Job) -> None:
        def let_through() -> None:
            job.overlap.let_through.append(job)
            self.wake()

        assert job.task is not None and self._overlap is not None
        job.overlap = self._overlap
        if self._scheduler_is_gone():
            let_through()
        else:
            self._new_gate(job.task, let_through)

    def _poll(self) -> None:
        waiting = len(self.machine.waiters)
        try:
            self.machine.poll()
        except WaiterFailed as failed:
            if self._overlap is None:
                raise blame(failed.task, failed) from None
            self._overlap.fail(Failure((FREE + 1,), None, blame(failed.task, failed)))
        self._environment.runs.progress += len(self.machine.waiters) < waiting

    def _worth_overlapping(self, task: OpStep) -> bool:
        if task.node.function is not None:
            return True
        if not should_suspend(task, self.machine.peek(task)):
            return False
        self.met_heavy_kernel = True
        if self.machine.ready == 1 and not self._is_async:
            return False
        is_serial = self._environment.runs.max_concurrency == 1 and not self._is_async
        self._lacked_threads = is_serial or self._company is not None or self._environment.quiet
        return not self._lacked_threads

    def may_gain_from_threads(self) -> bool:
        """Whether two kernels of this finished run were heavy at once, or it had no way to tell."""
        if self._workers is None:
            return self._lacked_threads or self._overlap is not None
        return self._workers.had_several

    def _advance_overlapped(self, overlap: Overlap) -> Pause:
        machine, taken = self.machine, 0
        while overlap.let_through:
            overlap.release([overlap.let_through.popleft()])
        if self._lanes is not None:
            taken = self._lanes.advance(overlap, _STEPS_PER_SLICE)
        while self._lanes is None and taken < _STEPS_PER_SLICE and machine.ready and overlap.failure is None:
            if (task := self._held) is None:
                task = self._held = self._pick()
                machine.log(task)
            if not overlap.submit(task, (0, self._position)):
                break
            self._held, self._position, taken = None, self._position + 1, taken + 1
        self._environment.runs.progress += taken
        if overlap.failure is not None:
            machine.withdraw()
        if self._workers is not None:
            self._workers.wakes_always = bool(machine.ready or machine.waiters)
            self._workers.launch()
        elif overlap.startable:
            return Pause.SUSPEND
        if taken == _STEPS_PER_SLICE or (taken and machine.ready):
            return Pause.BREATHE
        if overlap.failure is not None:
            return Pause.WAIT if overlap.unfinished else Pause.DONE
        return Pause.WAIT if self._work_remains() else Pause.DONE

    def _patience(self, pause: Pause) -> float | None:
        """Raise if the run must stop here; otherwise say how long it may wait before looking again."""
        trace, machine, environment = self._trace, self.machine, self._environment
        if sum(map(len, trace.logs.values())) > 2 * (len(trace.plan.flow.nodes) + LOOP_STEP_LIMIT):
            trace.truncated, machine.log = True, _forget
        runs, overlap = environment.runs, self._overlap
        if runs.closed:
            raise CancelledError.because("The session was closed during this run.")
        now = time.monotonic()
        limits = []
        if self._deadline is not None:
            if now >= self._deadline:
                raise self._timed_out()
            limits.append(self._deadline - now)
        if pause is not Pause.WAIT:
            return None
        is_working = overlap is not None and bool(overlap.unfinished)
        if not is_working:
            runs.stalled.add(self)
        if runs.progress != self._progress_seen or (not is_working and len(runs.stalled) < len(runs.running)):
            self._progress_seen, self._stall_began = runs.progress, now
        if environment.stall_timeout is None:
            pass
        elif not is_working:
            if now - self._stall_began >= environment.stall_timeout:
                raise machine.deadlock()
            limits.append(environment.stall_timeout / _STALL_SAMPLES)
        elif overlap and trace.plan.excludes and self._rendezvous_checked != runs.progress:
            seconds = environment.stall_timeout or _RENDEZVOUS_SECONDS
            if now - self._stall_began < seconds:
                limits.append(seconds / 2 + 0.001)
            else:
                from .rendezvous import find_rendezvous

                self._rendezvous_checked = runs.progress
                if (refusal := find_rendezvous(overlap)) is not None:
                    raise refusal
        return min(limits, default=None)

    def _timed_out(self) -> Exception:
        jobs = self._overlap.unfinished if self._overlap else ()
        tasks = [job.task for job in jobs if job.task and not job.blockers] + [a.task for a in self.machine.waiters]
        names = f" It was waiting for {', '.join(repr(task.name) for task in tasks[:5])}." if tasks else ""
        message = f"The run passed its timeout of {self._timeout:g} s.{names}"
        return DeadlineExceededError.because(message, tasks[0].op if tasks else None)
