"""The scheduler of a controlled scope. It owns the scope's threads, event loops, timers and simultaneous runs.

One thread has the *turn*, and runs Python. When it would block, it picks what happens next:

1. It lets outside work settle, and gathers what has become ready.
2. It asks the policy for one ready step, and takes it. Most steps only change what is ready.
3. When the step is a thread's, or a turn of a thread's loop, it hands that thread the turn and waits for its own.

With nothing ready, the clock jumps to the next timer, or follows real time while outside work is outstanding.

A thread that blocks where we cannot see, or computes for too long, loses its turn to the watchdog. It is then *away*:
it runs freely, as outside work does, until it next would block.
"""

from __future__ import annotations

import _thread
import asyncio
import collections
import math
import socket
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core.sites import Site
from ..errors import DeadlockError, LimitError
from ..policies.waits import FAULT, READY, SLOW, Actor, Wait
from .clock import STEP_TICK, Clock, real_sleep, real_time
from .current import suspended
from .outside import (
    CAN_LOOK,
    Settler,
    activity,
    is_alive,
    own_path,
    process_paths,
    progress,
    start_helper,
    thread_path,
    waits_on_a_lock,
)
from .timers import HOLD, Timer, Timers

if TYPE_CHECKING:
    from .loops.asyncio_loop import LoopControl
    from .scope import Scope

PATIENCE = 200  # picks for which a step may be passed over, and 8 more for each other step that is ready
SERVER_SECONDS = 5.0  # how long a program may wait for nothing but a client or a signal
_UNSEEN_GRACE = 0.025  # asleep for this long, a thread is blocked in a call that we do not see
_SPIN_GRACE = 2.0  # processor seconds for which a thread may keep the turn
_WORK_GRACE = 0.05, 0.5  # and for which work may compute while the clock stands: until the next timer, within these
_POLL = 0.001
_RUSH_TURNS = 100
PARKED, RUNNING, AWAY, DONE = range(4)


class Caller:
    """A thread, as the scheduler knows it."""

    def __init__(self, scheduler: Scheduler, thread: threading.Thread, state: int) -> None:
        self.scheduler = scheduler
        self.thread = thread
        self.state = state
        self.gate = _thread.allocate_lock()  # it waits here for the turn
        self.gate.acquire()
        self.until: Callable[[], Any] | None = None  # while parked, what lets it go on
        self.why = ""
        self.site: Site | None = None
        self.step: Wait | None = None
        self.error: BaseException | None = None  # to be raised in it
        self.is_picking = False
        self.resumed_at = 0.0
        self.is_pooled = False
        self.is_idle_worker = False  # between a pool's jobs, where order decides nothing
        self.is_guest = False  # it was there before the scope, and takes a turn only to begin a job or to call a loop


class Resume(Wait):
    """A thread can go on."""

    __slots__ = ("caller",)
    kind = "Thread"

    def __init__(self, actor: Actor, caller: Caller) -> None:
        super().__init__(actor, actor.next_key("-"))
        self.caller = caller

    def take(self) -> Caller:
        return self.caller


class _Alarm(Timer):
    __slots__ = ("caller",)
    caller: Caller

    def take(self) -> Caller:
        self.caller.scheduler.timers.end(self)
        return self.caller


def at_once() -> bool:
    return True


class Scheduler:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.clock = Clock()
        self.ready: dict[Wait, None] = {}
        self.timers = Timers(self.clock, self.offer, self.withdraw)
        self.first = Caller(self, threading.current_thread(), RUNNING)
        self.holder: Caller | None = self.first  # None while a pick is being made
        self.callers = [self.first]
        self.loops: list[LoopControl] = []
        self.children: list[int] = []
        self.sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self.arrivals: collections.deque[Wait] = collections.deque()  # to be offered at the next pick
        self.departures: collections.deque[Wait] = collections.deque()
        self.is_closed = False
        self._lock = _thread.allocate_lock()
        self._picks = self._turns = self._rush = self._optional = 0
        self._ended: list[threading.Thread] = []
        self._settler = Settler()
        self._strangers: dict[threading.Thread, bytes] | None = None  # each with its progress when first seen
        self.has_strangers = self._has_watchdog = False

    @property
    def is_engaged(self) -> bool:
        """Whether there is anything to schedule but one thread's runs."""
        return self.clock.is_virtual

    def engage(self) -> None:
        """To be called when a loop or a thread comes or goes."""
        self.clock.set_virtual(bool(self.loops) or len(self.callers) > 1)
        if self._strangers is None:
            self._strangers = {thread: progress(thread_path(thread)) for thread in threading.enumerate()}
            self.has_strangers = len(self._strangers) > 1
        if len(self.callers) > 1 and not self._has_watchdog:
            self._has_watchdog = True
            start_helper(self._watch)

    def admit(self, caller: Caller) -> None:
        if caller.is_guest and self._strangers is not None:
            self._strangers[caller.thread] = b"stirred"
        self.callers.append(caller)
        self.engage()

    def caller_of(self, thread: threading.Thread) -> Caller:
        """A thread from before the scope is admitted as a guest."""
        caller = next((each for each in self.callers if each.thread is thread), None)
        if caller is None:
            caller = Caller(self, thread, AWAY)
            caller.is_guest = True
            self.admit(caller)
        return caller

    def offer(self, wait: Wait) -> None:
        self.ready[wait] = None
        wait.since = self._picks
        self._optional += wait.rank == FAULT
        self.scope.offer(wait)

    def withdraw(self, wait: Wait) -> None:
        if wait in self.ready:
            self._remove(wait)
            self.scope.withdraw(wait)

    def _remove(self, wait: Wait) -> None:
        del self.ready[wait]
        self._optional -= wait.rank == FAULT

    def switch_to(self, scope: Scope) -> None:
        """Scopes nest: the inner one's policy takes over all that there is."""
        for wait in self.ready:
            self.scope.withdraw(wait)
            scope.offer(wait)
        self.scope = scope
        self.timers.skipped = 0.0

    def block(
        self,
        me: Caller,
        until: Callable[[], Any] | None,
        why: str,
        timeout: float | None = None,
        is_sleep: bool = False,
    ) -> None:
        """Give up the turn until the condition holds, the time is up, or a step hands the turn back."""
        me.until, me.why, alarm = until, why, None
        if why:
            self.scope.story.thread_stops(me)
        if timeout is not None:
            alarm = _Alarm(self.scope.actor_of(me), self.clock.read() + timeout, is_sleep)
            alarm.caller = me
            self.scope.timer_set(alarm)
            self.timers.add(alarm)
        try:
            self._pass_turn(me, PARKED)
        finally:
            me.until = None
            if alarm is not None:
                self.timers.cancel(alarm)
        if len(self.callers) == 1 and not self.loops:
            self.engage()
        if me.error is not None:
            error, me.error = me.error, None
            raise error

    def leave(self, me: Caller, state: int) -> None:
        """Give up the turn, and carry on: away, or to the thread's end."""
        self._pass_turn(me, state)

    def await_first_turn(self, me: Caller) -> None:
        self._settler.parking.add(path := own_path())
        me.gate.acquire()
        self._settler.parking.discard(path)
        me.until = None

    def _pass_turn(self, me: Caller, state: int) -> None:
        with self._lock:
            if self.is_closed:
                return
            me.state, picks = state, self.holder is me
            if picks:
                self.holder = None
        # Tools that forbid blocking calls in a loop must not take our waiting for the program's.
        loop = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        parking, path = self._settler.parking, own_path()
        parking.add(path)
        try:
            if picks and state == AWAY:  # a pick waits for outside work to settle, and so would wait for itself
                start_helper(lambda: self._hand_on(None))
            elif picks and state == DONE and self._has_free_threads():  # one of them may be waiting for this end
                start_helper(lambda: self._hand_on(me))
            elif picks:
                self._hand_on(me)
            if state == PARKED:
                me.gate.acquire()
        except BaseException:  # such as Ctrl-C
            with self._lock:
                me.gate.acquire(False)
                if self.holder is me or (picks and me.is_picking):
                    self.holder, me.state = me, RUNNING
                else:
                    me.state = AWAY
                me.is_picking = False
            raise
        else:
            while self._ended and state == PARKED:  # so that `is_alive` does not depend on timing
                with suspended():
                    (ended := self._ended.pop()).join(1)
                parking.discard(thread_path(ended))
        finally:
            if state != DONE:
                parking.discard(path)
            asyncio._set_running_loop(loop)

    def _hand_on(self, me: Caller | None) -> None:
        if me is not None:
            me.is_picking = True
            if self.loops and self.clock.now - me.resumed_at > HOLD and self._works_for_others(me):
                self.rush(self.clock.now, spares_sleeps=False)
        while not self.is_closed:
            try:
                following = self._next_caller()
            except Exception as error:
                following = self.scope.stop(error)
            with self._lock:
                if following is not None and following.state == PARKED and not self.is_closed:
                    self.holder, following.state = following, RUNNING
                    self._turns, following.resumed_at = self._turns + 1, self.clock.now
                    following.gate.release()
                    break
        if me is not None:
            me.is_picking = False

    def _next_caller(self) -> Caller | None:
        has_python_run = True
        while not self.is_closed:
            if has_python_run and (worker := self._gather()) is not None:
                return worker
            step = self._next_step()
            if step is None:
                self._idle()
            elif (caller := self._take(step)) is not None:
                return caller
            has_python_run = step is None or step.may_wake_threads
        return None

    def _take(self, step: Wait) -> Caller | None:
        self.clock.now += STEP_TICK
        caller: Caller | None = step.take()
        if caller is not None:
            self.scope.thread_resumes(step)
        return caller

    def _settle(self) -> None:
        self.clock.now += self._settler.settle(self._outside_work, self._work_grace())

    def gains_a_guest(self, me: Caller) -> bool:
        """Whether a thread from before the scope calls the loop once it has settled. `me` keeps the turn."""
        if not self._settler.busy:  # each look would hand the GIL to the thread that computes
            loop, me.is_picking = asyncio._get_running_loop(), True
            asyncio._set_running_loop(None)
            try:
                self._settle()
            finally:
                me.is_picking = False
                asyncio._set_running_loop(loop)
        return len(self.callers) > 1

    def _gather(self) -> Caller | None:
        """Offer what has become ready. A pool's idle worker goes on at once, and is returned."""
        if len(self.callers) > 1 or self.children or self.has_strangers:
            self._settle()
        for loop in self.loops:
            loop.offer_io()
        for caller in sorted(self.callers, key=self._place) if self.has_strangers else list(self.callers):
            can_go = caller.state == PARKED and caller.until is not None and caller.until()
            if caller.step is not None and not (can_go and caller.step in self.ready):
                self.withdraw(caller.step)
                caller.step = None
            if can_go and caller.is_idle_worker:
                return caller
            if can_go and caller.step is None:
                caller.step = Resume(self.scope.actor_of(caller), caller)
                self.offer(caller.step)
            if caller.state == DONE:
                self.callers.remove(caller)
                self._ended.append(caller.thread)
        return None

    def _place(self, caller: Caller) -> tuple[str, ...]:
        """Guests go last, by their jobs: which of a pool's threads took a job, or came first, is chance."""
        if not caller.is_guest:
            return ()
        actor = self.scope.actors.get(caller)
        return actor.key if actor else "", caller.thread.name

    def _next_step(self) -> Wait | None:
        ready, timers = self.ready, self.timers
        while self.departures:
            self.withdraw(self.departures.popleft())
        timers.offer_due()
        while self.arrivals:
            self.offer(self.arrivals.popleft())
        turns = [turn for loop in self.loops if (turn := loop.offer_turn()) is not None]
        if self._rush and turns:
            self._rush -= 1
            self.withdraw(turns[0])
            return turns[0]
        self._rush = 0
        if self.scope.faults is not None:
            self.scope.faults.offer(bool(turns))
        oldest = next((wait for wait in ready if wait.rank in (READY, SLOW)), None)
        if oldest is None:
            return None
        is_held = oldest.rank == READY or any(wait.rank == READY for wait in ready) or self._is_outstanding()
        timers.offer_early(is_held, bool(turns))
        self._picks += 1
        if not self._picks % 256:
            self.clock.keep_up()
        self.scope.count_step()
        if self._picks - oldest.since > PATIENCE + 8 * (len(ready) - self._optional):
            self.scope.cut_short = f"a step was passed over {PATIENCE} times, which is the limit"
            self.withdraw(oldest)
            return oldest
        step = self.scope.pick(ready)
        self._remove(step)
        return step

    def rush(self, until: float, spares_sleeps: bool) -> None:
        """Time has passed with no pick: end the loops' timers that were due, and let their callbacks run first."""
        self.clock.now = max(self.clock.now, until)
        for timer in self.timers.pending():
            if timer.when <= until and not isinstance(timer, _Alarm) and not (spares_sleeps and timer.is_sleep):
                timer.take()
                self._rush = _RUSH_TURNS

    def _idle(self) -> None:
        clock, timers, scope = self.clock, self.timers, self.scope
        when, timers.skipped = timers.next_time(), 0.0
        scope.check_time()
        if self._is_outstanding():
            started = real_time()
            real_sleep(_POLL)
            clock.rest_until(min(clock.now + real_time() - started, math.inf if when is None else when))
        elif any(loop.awaits_own_bytes() for loop in self.loops):
            return
        elif when is not None and when < math.inf:
            clock.rest_until(when)
        else:
            self._wait_for_the_world()

    def _wait_for_the_world(self) -> None:
        """Nothing that we know of can happen. A client, a signal or a thread from outside the scope still may."""
        waits = self.scope.story.who_waits(self)
        is_server = any(loop.has_open_door() for loop in self.loops) and not waits.has_lock
        strangers = self._stranger_threads()
        started = real_time()
        while real_time() - started < (SERVER_SECONDS if is_server else 0.1 if strangers else 0):
            real_sleep(_POLL)
            self.scope.check_time()
            if self._gather() or self.arrivals or len(self.ready) > self._optional or self._is_outstanding():
                return
            if any(loop.has_callbacks() for loop in self.loops):
                return
        if is_server:
            raise LimitError(
                f"The program waited {SERVER_SECONDS:g} s for a client or a signal, so it may never end.{waits.text}"
            )
        raise DeadlockError(f"Everything waits, and nothing is outstanding.{waits.text}")

    def _has_free_threads(self) -> bool:
        return self.has_strangers or any(caller.state == AWAY for caller in self.callers)

    def _stranger_threads(self) -> list[threading.Thread]:
        own = {caller.thread for caller in self.callers if not (caller.is_guest and caller.state == AWAY)}
        return [thread for thread in self._strangers or () if thread not in own and thread.is_alive()]

    def _stirred_strangers(self) -> list[str]:
        """Threads from before the scope that have been woken since, and so may be working for it."""
        known = self._strangers or {}
        paths = {thread_path(thread): known[thread] for thread in self._stranger_threads()}
        return [path for path, first in paths.items() if not activity(path).is_asleep or progress(path) != first]

    def _outside_work(self) -> list[str]:
        away = [thread_path(caller.thread) for caller in self.callers if caller.state == AWAY and not caller.is_guest]
        self.children[:] = filter(is_alive, self.children) if CAN_LOOK else ()
        return process_paths(self.children) + away + self._stirred_strangers()

    def _is_outstanding(self) -> bool:
        if self.children or any(caller.state == AWAY and not caller.is_guest for caller in self.callers):
            return True
        if any(loop.is_outstanding() for loop in self.loops):
            return True
        return not all(map(waits_on_a_lock, self._stirred_strangers()))

    def _works_for_others(self, caller: Caller) -> bool:
        return caller is not self.first and not any(loop.caller is caller for loop in self.loops)

    def _work_grace(self) -> float:
        heap = self.timers.heap
        return max(min(heap[0][0] - self.clock.now if heap else math.inf, _WORK_GRACE[1]), _WORK_GRACE[0])

    def _watch(self) -> None:
        """The watchdog's thread."""
        turn, first, last, slept, looked = -1, 0.0, b"", 0.0, 0.0
        while not self.is_closed:
            real_sleep(_UNSEEN_GRACE / 5)
            holder, now = self.holder, real_time()
            if holder is None or holder.is_picking or len(self.callers) < 2:
                continue
            path = thread_path(holder.thread)
            (is_asleep, seconds), moved = activity(path), progress(path)
            if turn != self._turns:
                turn, first, slept, looked = self._turns, seconds, 0.0, now
            # One that polls wakes now and then. One that waits on a lock and moves is only sharing the processor.
            is_waiting = is_asleep and (moved == last or not waits_on_a_lock(path))
            last, slept, looked = moved, (slept + min(now - looked, _UNSEEN_GRACE / 4)) * is_waiting, now
            grace = self._work_grace() if self._works_for_others(holder) and self.timers.heap else _SPIN_GRACE
            grace = grace if grace < _WORK_GRACE[1] else _SPIN_GRACE
            is_blocked = slept > _UNSEEN_GRACE * (1 if CAN_LOOK else 4)
            if is_blocked or seconds - first > grace:
                with self._lock:
                    if self.holder is not holder or turn != self._turns:
                        continue
                    self.holder, holder.state = None, AWAY
                if not is_blocked:
                    self._settler.busy.add(path)
                    self.clock.now += grace
                self._hand_on(None)

    def close(self) -> None:
        """Let every thread and loop go its own way."""
        with self._lock:
            if self.is_closed:
                return
            self.is_closed = True
        lead = self.clock.lead()
        self.clock.set_virtual(False)
        for loop in list(self.loops):
            loop.release(lead)
        for caller in self.callers:
            if caller.state == PARKED and caller.gate.locked():
                caller.gate.release()

    def freeze(self) -> None:
        """The process is about to end, so the threads that wait for the turn are left waiting."""
        self.is_closed = True
