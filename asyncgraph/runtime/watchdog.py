"""A thread that looks at whoever has the turn, since nobody else can while that one keeps it.

- A thread that has blocked where the scheduler cannot see loses the turn. So does one that computes while a timer that
  another waits for falls due. It is then *away*, and runs freely until its next switch point.
- A thread that keeps the turn past the scope's time limit has a `LimitError` raised in it.
"""

from __future__ import annotations

import ctypes
import os

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.sites import Site, user_site
from ..errors import LimitError
from .clock import overhead, real_sleep, real_time
from .frames import frames_of
from .outside import CAN_LOOK, activity, progress, start_helper, thread_path, waits_on_a_lock
from .scheduler import Scheduler
from .threads.controlled import A_LONG_CALL, AWAY, PARKED, ControlledThread, Gate
from .world import WORK_GRACE

_UNSEEN_GRACE = 0.025  # asleep for this long, a thread is blocked in a call that we do not see
_A_POLL = 0.0005  # processor seconds; a thread that uses more between two looks is at work
_SPIN_GRACE = 2.0  # processor seconds for which a thread may keep the turn from another that is ready
_LOOK_ALONE = 0.25  # between looks while there is one thread, which can only pass the time limit
_raise_in_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)

_watchdogs: dict[Scheduler, Watchdog] = {}


def watch_over(scheduler: Scheduler) -> None:
    if scheduler not in _watchdogs:
        _watchdogs[scheduler] = Watchdog(scheduler)
    elif len(scheduler.threads) == 2 or scheduler.processes is not None:
        _watchdogs[scheduler].wake()


def dismiss(scheduler: Scheduler) -> None:
    if (watchdog := _watchdogs.pop(scheduler, None)) is not None:
        watchdog.is_dismissed = True
        watchdog.wake()


class Watchdog:
    def __init__(self, scheduler: Scheduler) -> None:
        self.is_dismissed = False
        self._scheduler = scheduler
        self._bell, self.running = Gate(), Gate()
        self._bell.acquire()
        self.running.acquire()
        self._handover, self._path, self._computed, self._slept = -1, "", 0.0, 0.0
        self._seconds, self._looked_at, self._progress = 0.0, 0.0, b""
        start_helper(self._watch)

    def wake(self) -> None:
        if self._bell.locked():
            self._bell.release()

    def _watch(self) -> None:
        scheduler = self._scheduler
        try:
            while not (scheduler.is_closed or self.is_dismissed):
                self._bell.acquire(True, _UNSEEN_GRACE / 5 if scheduler.has_others else _LOOK_ALONE)
                holder = scheduler.holder
                if holder is None or holder.is_picking or scheduler.is_closed:
                    continue
                if scheduler.scope.allowance.seconds_overdue() > _LOOK_ALONE and scheduler.is_timed():
                    self._stop(holder)
                elif scheduler.has_others and not scheduler.scope.waits.waits_out_long_calls:
                    self._look_at(holder)
        finally:
            self.running.release()

    def _stop(self, holder: ControlledThread) -> None:
        scope, site = self._scheduler.scope, _line_of(holder)
        error = LimitError(
            f"{scope.allowance.out_of_time()}" + (f"\n  It was running {site}: {site.source}" if site else "")
        )
        scope.stop(error)
        # Only a class can be raised in another thread, so this one makes the error that we want.
        kind = type("LimitError", (LimitError,), {"__init__": lambda self: LimitError.__init__(self, *error.args)})
        kind.__module__ = LimitError.__module__
        _raise_in_thread(holder.native.ident or 0, kind)

    def _look_at(self, holder: ControlledThread) -> None:
        scheduler, path, now = self._scheduler, thread_path(holder.native), real_time()
        (is_asleep, seconds), moved = activity(path), progress(path)
        if not CAN_LOOK:
            is_asleep, seconds = True, now
        if self._handover != scheduler.handovers or self._path != path:  # the turn can pass while we look
            self._handover, self._path, self._computed, self._slept = scheduler.handovers, path, 0.0, 0.0
        elif not overhead.depth and not _is_importing(holder):
            # One that polls wakes now and then. One that waits on a lock and moves is only sharing the processor.
            is_waiting = is_asleep and (moved == self._progress or not waits_on_a_lock(path))
            is_waiting = is_waiting and _seconds_run(moved) - _seconds_run(self._progress) < _A_POLL
            self._slept = self._slept + min(now - self._looked_at, _UNSEEN_GRACE / 4) if is_waiting else 0.0
            self._computed += (seconds - self._seconds) / overhead.slowdown
        self._seconds, self._looked_at, self._progress = seconds, now, moved
        if holder.hides and not is_asleep:  # such as a worker that imports what its job needs
            self._computed = 0.0
        if self._slept > _UNSEEN_GRACE * (1 if CAN_LOOK else 20):
            self._take_turn_from(holder, "blocked in a call that the scheduler cannot see", 0)
        elif CAN_LOOK and self._computed > (grace := self._grace_for(holder)):
            scheduler.world.settler.busy.add(path)
            self._take_turn_from(holder, f"computed for over {grace:.2g} s", grace)

    def _grace_for(self, holder: ControlledThread) -> float:
        scheduler = self._scheduler
        if scheduler.works_for_others(holder) and scheduler.timers.heap:
            grace = scheduler.world.work_grace()
            return grace if grace < WORK_GRACE[1] else _SPIN_GRACE
        return _SPIN_GRACE

    def _take_turn_from(self, holder: ControlledThread, why: str, seconds: float) -> None:
        scheduler = self._scheduler
        with scheduler.lock:
            if scheduler.holder is not holder or self._handover != scheduler.handovers or holder.is_picking:
                return
            scheduler.holder, holder.state = None, AWAY
        holder.why, holder.site = A_LONG_CALL, _line_of(holder)
        for observer in scheduler.scope.step_observers:
            observer.thread_stops(holder)
        others = [thread for thread in scheduler.threads if thread.state == PARKED and thread.until and thread.until()]
        if others or scheduler.processes or scheduler.offers.has_any() or scheduler.timers.next_time() is not None:
            where = f" at {holder.site}" if holder.site else ""
            scheduler.scope.evidence.doubt(f"a thread {why}{where} while others went on, so real time set the order")
        scheduler.clock.now += seconds
        scheduler.hand_on(None)


def _seconds_run(progress: bytes) -> float:
    return int(progress.split()[0]) / 1e9 if progress else 0.0


def _line_of(thread: ControlledThread) -> Site | None:
    frames = frames_of(thread.native)
    return user_site(frames[-1]) if frames else None


def _is_importing(thread: ControlledThread) -> bool:
    """An import is slow only the first time, so counting it would make the first run differ from the others."""
    return any("importlib._bootstrap" in frame.f_code.co_filename for frame in frames_of(thread.native))


def _stop_before_a_fork() -> None:
    """Python warns when a process with several threads forks, and the program has only one."""
    for scheduler, watchdog in list(_watchdogs.items()):
        if len(scheduler.threads) == 1:
            dismiss(scheduler)
            watchdog.running.acquire(True, 1)
            real_sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_before_a_fork, after_in_child=_watchdogs.clear)
