"""The scheduler of a controlled scope. It owns the scope's threads, event loops, timers and simultaneous runs.

One thread has the *turn*, and runs Python. When it would block, or stops at a switch point, it picks what happens next:

1. It lets outside work settle, and gathers what has become ready.
2. It asks the policy for one ready step, and takes it. Most steps only change what is ready.
3. When the step is a thread's, or a turn of a thread's loop, it hands that thread the turn and waits for its own.

With nothing ready, the clock jumps to the next timer, or follows real time while outside work is outstanding; see
`world.py`. A thread that blocks where we cannot see, or computes for too long, loses its turn; see `watchdog.py`.
"""

from __future__ import annotations

import _imp
import asyncio
import collections
import logging
import signal
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.sites import user_site
from ..core.unpatched import getframe
from ..errors import LimitError
from ..policies.replay import ScopeReplay
from ..policies.waits import Actor, Wait, point_key
from .clock import STEP_TICK, Clock, real_sleep
from .failures import is_for_the_program
from .frames import raise_at_its_await
from .loops.base import LoopControl
from .observer import Sync
from .offers import Offers
from .outside import own_path, start_helper, thread_path
from .scope import Scope
from .threads.controlled import AWAY, DONE, PARKED, PAUSED, RUNNING, ControlledThread, Gate, Hides, Resume, at_once
from .timers import HOLD, Timer
from .world import World

if TYPE_CHECKING:
    from .processes.group import Group

CLOCK = "the clock"  # the process that takes each `Tick`

__tracebackhide__ = True  # a deadlock is raised through here, and pytest need not show that

_CANCELS = 20  # a task that ignores half so many gets the error itself, and after all, has its loop stopped
_real_join = threading.Thread.join

_logging_lock: Any = vars(logging)["_lock"]


class Alarm(Timer):
    """The end of a thread's sleep, or of its timeout."""

    __slots__ = ("scheduler", "thread")
    is_of_a_loop = False
    thread: ControlledThread
    scheduler: Scheduler

    def take(self) -> ControlledThread:
        self.scheduler.timers.end(self)
        return self.thread


class Scheduler:
    def __init__(self, scope: Scope, on_engaged: Callable[[Scheduler], None]) -> None:
        self.scope = scope
        self.clock = Clock()
        self.first = ControlledThread(threading.current_thread(), RUNNING)
        self.holder: ControlledThread | None = self.first  # None while a pick is being made
        self.threads = [self.first]
        self.loops: list[LoopControl] = []
        self.offers = Offers(scope, self.clock, self.loops)
        self.timers = self.offers.timers
        self.world = World(self.offers, self.threads)
        self.owners: dict[
            Scope, tuple[ControlledThread, Any]
        ] = {}  # the thread, and perhaps the task, that opened each scope
        self.lock_waiters: collections.Counter[int] = collections.Counter()
        self.processes: Group | None = None  # once the program has children that take turns, or is one
        self.is_closed = False
        self.handovers = 0
        self.lock = Gate()
        self._on_engaged = on_engaged
        self._ended: list[threading.Thread] = []
        self._stops = 0

    @property
    def is_engaged(self) -> bool:
        """Whether there is anything to schedule but one thread's runs."""
        return self.clock.is_virtual

    @property
    def has_others(self) -> bool:
        """Whether another thread or process takes turns."""
        return len(self.threads) > 1 or self.processes is not None

    def engage(self) -> None:
        """To be called when a loop or a thread comes or goes."""
        was_engaged = self.is_engaged
        self.clock.set_virtual(bool(self.loops) or self.has_others or self.scope.is_self_contained)
        if self.is_engaged and not was_engaged:
            self.offers.note_idle()
        self.world.look_around()
        if self.is_engaged:
            self._on_engaged(self)

    def add_loop(self, loop: LoopControl) -> None:
        if not self.loops and not self.scope.is_trial and self.scope.error is None:
            self.scope.allowance.start_clock()  # the time limit is for waits, so it counts from when a loop first runs
        self.loops.append(loop)
        self.engage()
        for observer in self.scope.observers:
            observer.loop_starts(loop)

    def admit(self, thread: ControlledThread) -> None:
        self.threads.append(thread)
        self.engage()
        for observer in self.scope.observers if len(self.threads) == 2 else ():
            observer.threads_begin()

    def adopt(self, native: threading.Thread) -> ControlledThread:
        """The caller of a thread that may be from before the scope. A new one is away until it first waits."""
        with self.lock:
            thread = next((each for each in self.threads if each.native is native), None)
            if thread is not None:
                return thread
            thread = ControlledThread(native, AWAY)
            thread.is_adopted = True
            self.threads.append(thread)
        self.world.preexisting.threads[native] = b""  # which counts as having run
        self.engage()
        for observer in self.scope.observers:
            observer.threads_begin()
        return thread

    def switch_to(self, scope: Scope) -> None:
        """Scopes nest: the inner one's policy takes over all that there is."""
        self.offers.switch_to(scope)
        self.scope, self._stops = scope, 0

    def arrange(self, wait: Wait) -> None:
        """Offer a step at the next pick."""
        self.scope.synchronized(Sync.ARRANGE, wait)
        self.offers.arrivals.append(wait)

    def actor_of(self, thread: ControlledThread) -> Actor:
        return self.scope.actors.of(thread, "thread")

    def current_actor(self, me: ControlledThread) -> Actor:
        """The task that a thread is in, or else its loop, or else the thread itself."""
        for loop in reversed(self.loops):
            if loop.thread is me and (running := loop.current_task()) is not None:
                return self.scope.actors.of(running, "loop" if running is loop else "task")
        return self.actor_of(me)

    def process_of(self, wait: Wait) -> str:
        """Who takes the step: a thread, which a loop's turn belongs to as well, the clock, or else the step itself."""
        if wait.is_remote:
            return str(getattr(wait, "process"))  # noqa: B009
        thread = getattr(getattr(wait, "control", None) if wait.kind == "Turn" else wait, "thread", None)
        if thread is not None:
            return self.actor_of(thread).key
        return CLOCK if wait.kind == "Tick" else wait.key

    def has_company(self, me: ControlledThread, is_async: bool) -> bool:
        """Whether another thread or task could act while the calling one is in a graph's run."""
        if len(self.threads) > 1 or not is_async:
            return len(self.threads) > 1
        loop = next((each for each in reversed(self.loops) if each.thread is me), None)
        return loop is not None and (len(self.scope.actors.known) > 20 or loop.has_other_work())

    # Giving up the turn.

    def switch_point(self, me: ControlledThread, label: str, is_outside: bool = False) -> None:
        """Another thread could go here, although this one would not block. The policy says whether one does.

        Another process could too, if what follows uses state that `is_outside` this one's memory.
        """
        scope, processes = self.scope, self.processes if is_outside else None
        if (len(self.threads) == 1 and processes is None) or me.is_idle_worker or me.is_picking or me.is_collecting:
            return
        if me.hides is Hides.EVERYTHING or (me.hides is Hides.MEMORY and not is_outside):
            return
        if not scope.rules.has_switch_points:
            return
        if _imp.lock_held() or _logging_lock._is_owned():  # our own code on another thread may import or log
            return
        if me.state == AWAY:
            self.block(me, at_once, "")
        me.is_picking = True
        try:
            actor = self.current_actor(me) if self.loops else self.actor_of(me)
            count = actor.counts[label] = actor.counts.get(label, 0) + 1
            # While a request is on its way, only real time orders the server. A stored schedule may stop there anyway.
            may_pause = not me.is_sending or isinstance(scope.order, ScopeReplay)
            pauses = scope.error is None and may_pause and scope.waits.pauses_at(actor, label, count)
        finally:
            me.is_picking = False
        if pauses:
            if me.step is not None:  # its timeout ended its last wait, and that step must not pass for this one
                self.offers.withdraw(me.step)
            me.pause = actor, point_key(actor, label, count)
            self.block(me, at_once, PAUSED)
        for observer in scope.step_observers:
            observer.point_reached(actor, label, count)
        if processes is not None:
            processes.goes_on(me)

    def block(
        self,
        me: ControlledThread,
        until: Callable[[], Any] | None,
        why: str,
        timeout: float | None = None,
        is_sleep: bool = False,
    ) -> None:
        """Give up the turn until the condition holds, the time is up, or a step hands the turn back."""
        me.until, me.why, alarm = until, why, None
        me.site = user_site(getframe(1)) if why else None
        if timeout is not None:
            now = self.clock.read() if self.scope.rules.sleeps_read_the_clock else self.clock.peek()
            alarm = Alarm(self.actor_of(me), now + timeout, is_sleep)
            alarm.thread, alarm.scheduler = me, self
            self.scope.timer_set(alarm)
            self.timers.add(alarm)
        try:
            self._pass_turn(me, PARKED)
            while me.signals:
                self._handle_signal(me)
        finally:
            me.until = me.pause = None
            if alarm is not None:
                self.timers.cancel(alarm)
        if self.processes is not None:
            self.processes.goes_on(me)
        elif len(self.threads) == 1 and not self.loops:
            self.engage()
        self.raise_error_in(me)

    def _handle_signal(self, me: ControlledThread) -> None:
        """The wait goes on afterwards, unless the handler raises an error."""
        wait, me.pause = (me.until, me.why, me.site, me.pause), None
        if me.step is not None:
            self.offers.withdraw(me.step)
            me.step = None
        self.scope.will_call(signal.getsignal(number := me.signals.pop()))
        signal.raise_signal(number)
        me.until, me.why, me.site, me.pause = wait
        self._pass_turn(me, PARKED)

    def raise_error_in(self, me: ControlledThread) -> None:
        if me.error is not None:
            error, me.error = me.error, None
            raise error

    def leave(self, me: ControlledThread, state: int) -> None:
        """Give up the turn, and carry on: away, or to the thread's end."""
        me.why, me.site = "", None
        self._pass_turn(me, state)

    def await_first_turn(self, me: ControlledThread) -> None:
        self.world.settler.parking.add(path := own_path())
        me.gate.acquire()
        self.world.settler.parking.discard(path)
        me.until = None

    def _pass_turn(self, me: ControlledThread, state: int) -> None:
        with self.lock:
            if self.is_closed:
                return
            me.state, picks = state, self.holder is me
            if picks:
                self.holder = None
        # Tools that forbid blocking calls in a loop must not take our waiting for the program's.
        loop = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        me.is_in_a_loop = loop is not None
        parking, path = self.world.settler.parking, own_path()
        parking.add(path)
        me.is_picking = True  # also while it is parked, when a signal's handler may run in it
        try:
            if picks:
                self.clock.forget_last_reading()
                for observer in self.scope.step_observers:
                    observer.thread_stops(me)
            if picks and state == AWAY:  # a pick waits for outside work to settle, and so would wait for itself
                start_helper(lambda: self.hand_on(None))
            elif picks and state == DONE and self.world.has_free_threads():  # one may be waiting for this end
                start_helper(lambda: self.hand_on(me))
            elif picks:
                self.hand_on(me)
                picks = False
            if state == PARKED:
                me.gate.acquire()
        except BaseException:  # such as Ctrl-C
            with self.lock:
                me.gate.acquire(False)
                if self.holder is me or (picks and self.holder is None):
                    self.holder, me.state = me, RUNNING
                else:
                    me.state = AWAY
            raise
        else:
            while self._ended and state == PARKED:  # so that `is_alive` does not depend on timing
                _real_join(ended := self._ended.pop(), 1)
                parking.discard(thread_path(ended))
        finally:
            me.is_picking = False
            if state != DONE:
                parking.discard(path)
            asyncio._set_running_loop(loop)

    # Picking.

    def hand_on(self, me: ControlledThread | None) -> None:
        """Take steps until one gives a thread the turn."""
        if me is not None and self.loops and self.clock.now - me.resumed_at > HOLD and self.works_for_others(me):
            self.offers.fire_timers_until(self.clock.now, spares_sleeps=False, runs_them_first=True)
        while not self.is_closed:
            try:
                following, step = self._next_thread()
            except Exception as error:
                if not is_for_the_program(error):
                    self.scope.failure = self.scope.failure or error
                following, step = self.stop(error), None
            if following is None or following.state != PARKED:
                continue
            for observer in self.scope.step_observers:
                observer.thread_resumes(following, step)
            with self.lock:
                if following.state == PARKED and not self.is_closed:
                    self.holder, following.state = following, RUNNING
                    self.handovers, following.resumed_at = self.handovers + 1, self.clock.now
                    following.gate.release()
                    break

    def _next_thread(self) -> tuple[ControlledThread | None, Wait | None]:
        has_python_run = True
        while not self.is_closed:
            if has_python_run and (worker := self._gather()) is not None:
                return worker, None
            step = self.pick() if self.processes is None else self.processes.next_step()
            if step is not None and (thread := self._take(step)) is not None:
                return thread, step
            has_python_run = step is None or step.may_wake_threads or self.processes is not None
        return None, None

    def pick(self) -> Wait | None:
        """With nothing ready, it lets time pass and returns None."""
        step = self.offers.pick(self.world.is_outstanding)
        if not self.scope.allowance.steps_taken % 256 or step is None:
            self.check_time()
        if step is None:
            self.world.idle(self._has_news)
        return step

    def _take(self, step: Wait) -> ControlledThread | None:
        for observer in () if step.is_remote else self.scope.step_observers:
            observer.taken(step)
        if self.scope.rules.takes_time(step) and not step.is_remote:
            self.clock.now += STEP_TICK
        thread: ControlledThread | None = step.take()
        return thread

    def _has_news(self) -> bool:
        self.check_time()
        return self._gather() is not None or self.offers.has_any()

    def _gather(self) -> ControlledThread | None:
        """Offer what has become ready. A pool's idle worker goes on at once, and is returned."""
        while (worker := self._gather_here()) is None and self.processes is not None and self.processes.gather():
            pass
        return worker

    def _gather_here(self) -> ControlledThread | None:
        offers = self.offers
        self.world.settle()
        for loop in self.loops:
            loop.offer_io()
        for thread in sorted(self.threads, key=self._place) if self.world.preexisting.threads else list(self.threads):
            can_go = thread.state == PARKED and thread.until is not None and thread.until()
            if thread.step is not None and not (can_go and thread.step in offers.ready):
                offers.withdraw(thread.step)
                thread.step = None
            if can_go and thread.is_idle_worker:
                return thread
            if can_go and thread.step is None:
                actor = self.actor_of(thread)
                thread.step = Resume(*(thread.pause or (actor, actor.next_key("-"))), thread)
                offers.offer(thread.step)
            if thread.state == DONE:
                self.threads.remove(thread)
                self._ended.append(thread.native)
        return None

    def _place(self, thread: ControlledThread) -> tuple[Any, ...]:
        """Adopted threads go last, by their jobs: which of a pool's threads took a job, or came first, is chance.

        Those that have no job yet, and the same name, go in the order in which the program called on them.
        """
        if not thread.is_adopted:
            return ()
        actor = self.scope.actors.known.get(thread)
        return actor.key if actor else "", thread.native.name, thread.met_at

    def works_for_others(self, thread: ControlledThread) -> bool:
        return thread is not self.first and not any(loop.thread is thread for loop in self.loops)

    # Stopping.

    def is_timed(self) -> bool:
        """Without a loop, a program that takes no steps is at work, or waits for input, and may take any time."""
        return bool(self.loops or self.scope.is_trial or self.scope.times_threads or self.scope.error)

    def check_time(self) -> None:
        if self.scope.allowance.seconds_overdue() > 0 and self.is_timed():
            raise LimitError(f"{self.scope.allowance.out_of_time()}{self.world.who_waits().text}")

    def check_time_in(self, me: ControlledThread) -> None:
        """For a thread that has the turn, and no reason to pick."""
        if self.scope.allowance.seconds_overdue() > 0 and self.stop(self.scope.allowance.out_of_time()) is me:
            self.raise_error_in(me)

    def stop(self, error: Exception) -> ControlledThread | None:
        """Raise the error where the scope was opened. Returns the thread that must run for that."""
        self.scope.stop(error)
        self._stops += 1
        if self.processes is not None and self.processes.scope is self.scope:
            self.processes.stop()
        owner, task = self.owners[self.scope]
        if task is not None and self._stops < _CANCELS and owner.until is None:
            if self._stops < _CANCELS // 2 or not raise_at_its_await(task, error):
                task.cancel()
            return None
        owner.error = error
        if owner.state == AWAY:
            real_sleep(0.01)
        return owner

    def finish_processes(self, scope: Scope, was_interrupted: bool = False) -> None:
        """The scope is at its end."""
        if self.processes is not None and self.processes.scope is scope and not self.is_closed:
            me = self.holder or self.first
            me.is_picking = True  # or the watchdog would take the wait for a child's answer for the program's
            try:
                self.processes.finish(was_interrupted)
            finally:
                me.is_picking = False

    def close(self) -> None:
        """Let every thread and loop go its own way."""
        with self.lock:
            if self.is_closed:
                return
            self.is_closed = True
        lead = self.clock.lead()
        self.clock.set_virtual(False)
        self.world.close()
        if self.processes is not None:
            self.processes.close()
        for loop in list(self.loops):
            loop.release(lead)
        for thread in self.threads:
            if thread.state == PARKED and thread.gate.locked():
                thread.gate.release()

    def freeze(self) -> None:
        """The process is about to end, so the threads that wait for the turn are left waiting."""
        self.is_closed = True
