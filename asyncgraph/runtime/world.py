"""The world outside the scheduler: servers, child processes, signals, and threads that run freely.

Before each pick, what is going on out there is let settle. When nothing is ready, the world decides whether the clock
may jump, must follow real time, or the program is deadlocked. Whenever real time decides an order, that is a doubt.
"""

from __future__ import annotations

import math
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..errors import DeadlockError, LimitError
from .clock import overhead, real_sleep, real_time
from .connections import INSIDE, LISTENING, OUTSIDE, Connection, Connections, is_ready
from .observer import Sync
from .offers import Offers
from .outside import CAN_LOOK, Settler, is_alive, process_paths, thread_path
from .preexisting import Preexisting
from .story import Story
from .threads.controlled import A_LONG_CALL, AWAY, PARKED, ControlledThread, Hides
from .waiting import Waiting, Waits, waits_in, who_waits

if TYPE_CHECKING:
    from .processes.group import Group

__tracebackhide__ = True  # a deadlock is raised through here, and pytest need not show that

SERVER_SECONDS = 5.0  # how long a program may wait for nothing but a client or a signal
WORK_GRACE = 0.05, 0.5  # how long work may compute while the clock stands: until the next timer, within these
_BEFORE_A_TIMEOUT, _BEFORE_A_SLEEP = 0.02, 0.25  # the least that a reply is given before such a timer overtakes it
_POLL = 0.001
_BYTES_IN_FLIGHT = 0 if sys.platform == "linux" else 0.0003  # for the system to pass bytes between two of our sockets


class World:
    def __init__(self, offers: Offers, threads: list[ControlledThread]) -> None:
        self.connections = Connections()
        self.preexisting = Preexisting()
        self.settler = Settler()
        self.children: set[int] = set()  # one that has ended stays until the next settling, so that its end is seen
        self.processes: Group | None = None
        self._offers = offers
        self._clock = offers.clock
        self._threads = threads
        self._has_looked = False
        self._earlier_processes = set(_multiprocessing_children())
        self._noted_real_seconds = 0.0

    def look_around(self) -> None:
        if not self._has_looked:
            self._has_looked = True
            self.preexisting.look([thread.native for thread in self._threads])

    def has_free_threads(self) -> bool:
        return bool(self.preexisting.threads) or any(thread.state == AWAY for thread in self._threads)

    def may_interrupt(self) -> bool:
        """Whether code of the program's can run without a step: in a free thread, or in a signal's handler."""
        taking_turns = [thread.native for thread in self._threads if thread.state != AWAY]
        if any(thread.state == AWAY for thread in self._threads) or self.preexisting.may_act_later(taking_turns):
            return True
        return any(map(_has_own_handler, signal.valid_signals()))

    def work_grace(self) -> float:
        return max(min(self._until_next_timer(), WORK_GRACE[1]), WORK_GRACE[0])

    def _until_next_timer(self) -> float:
        heap = self._offers.timers.heap
        return heap[0][0] - self._clock.now if heap else math.inf

    # Settling.

    def settle(self) -> None:
        if self.processes is not None and self.processes.is_root:
            self.connections.may_be_freed = True
        if self.connections.in_flight is not None or self.connections.unanswered:
            self.await_reply()
        if self.children or self.has_free_threads():
            self._clock.now += (charged := self.settler.settle(self._outside_work, self.work_grace()))
            if charged:
                self._doubt_if_it_matters("a process or a free thread computed for so long that others went on")

    def request_sent(self, connection: Connection) -> None:
        scope = self._offers.scope
        self.connections.in_flight, self._offers.is_real_time = connection, True
        if connection.protocol is not None:
            connection.protocol.sent(connection)
        scope.synchronized(Sync.REQUEST, connection)
        scope.evidence.assume(
            "each server answers the same requests, in the same order, alike, on any connection of a pool"
        )

    def await_reply(self) -> None:
        offers, connections = self._offers, self.connections
        # With nothing else to do, only a timer can overtake the reply, so it is given until then.
        next_timer = 0 if offers.has_any() else self._until_next_timer()
        sent, timer, started = connections.in_flight, offers.timers.first(), real_time()
        patience = math.inf
        if timer is not None:
            patience = max(self._until_next_timer(), _BEFORE_A_SLEEP if timer.is_sleep else _BEFORE_A_TIMEOUT)
        with overhead():  # or the watchdog would take a slow reply for a call that we cannot see
            freed = connections.await_reply(next_timer, patience, offers.scope.choices)
        if timer is not None and sent in connections.unanswered and real_time() - started > patience:
            self._clock.rest_until(timer.when)  # that time has really passed
            offers.scope.evidence.doubt("a server took longer than a timer had left, so real time set the order")
        for connection in freed:
            offers.scope.synchronized(Sync.RESUME, connection)
        for connection, choices in connections.answered_late():
            offers.scope.synchronized(Sync.RESUME, connection)
            if offers.scope.choices > choices:
                offers.scope.evidence.doubt(
                    "a server answered after other steps had gone on, so real time set the order"
                )

    def _doubt_if_it_matters(self, what: str) -> None:
        if self._offers.has_any() or self._offers.timers.next_time() is not None:
            self._offers.scope.evidence.doubt(f"{what}, so real time set the order")

    def _free_threads(self) -> list[Any]:
        """The preexisting threads that have run since the scope began, and are not waiting for the scheduler."""
        taking_turns = {thread.native for thread in self._threads if thread.state != AWAY}
        return [native for native in self.preexisting.that_have_run() if native not in taking_turns]

    def _outside_work(self) -> list[str]:
        away = [thread.native for thread in self._threads if thread.state == AWAY and not thread.is_adopted]
        self.children = set(filter(is_alive, self.children))
        return process_paths(self.children if CAN_LOOK else ()) + list(map(thread_path, away + self._free_threads()))

    def note_limits(self) -> None:
        """At a scope's end, say what of the world it has relied on."""
        scope, adopted = self._offers.scope, {thread.native for thread in self._threads}
        for native in self.preexisting.that_have_run() if scope.allowance.steps_taken else ():
            if native not in adopted and self.preexisting.threads[native]:
                scope.evidence.assume(
                    f"thread {native.name!r}, which ran freely beside the program, races with nothing"
                )
        if self._clock.real_seconds > self._noted_real_seconds and scope.choices:
            scope.evidence.assume("it changes no order that the clock followed real time during a long call")
        self._noted_real_seconds = self._clock.real_seconds

    # With nothing ready.

    def _descriptors(self) -> list[int]:
        """Those that are waited on. What another of the scope's processes will make ready is left out."""
        parked = [each for each in self._threads if each.state == PARKED and each.hides is not Hides.EVERYTHING]
        waiting = [thread.descriptors for thread in parked]
        waiting += [loop.descriptors() for loop in self._offers.loops if loop.is_parked]
        found = [descriptor for descriptors in waiting for descriptor in descriptors]
        return found if self.processes is None else [each for each in found if not self.processes.is_inside(each)]

    def _has_other_processes(self) -> bool:
        others = set(_multiprocessing_children())
        if self.processes is None:
            return bool(others - self._earlier_processes)
        if self.processes.has_work_elsewhere() or any(each.waits_for_uncontrolled for each in self._threads):
            return True
        # One from before the scope may hold any of multiprocessing's locks and queues.
        return self.processes.is_root and not all(self.processes.controls(each.pid) for each in others)

    def _has_work_going(self) -> bool:
        """Whether a process or a thread is doing something that the program may be waiting for."""
        if self.children or self._has_other_processes():
            return True
        # An adopted thread that is away is at work only if it lost its turn in the middle of a call.
        if any(each.state == AWAY and (each.why == A_LONG_CALL or not each.is_adopted) for each in self._threads):
            return True
        if _has_own_handler(signal.SIGALRM) and 0 < signal.getitimer(signal.ITIMER_REAL)[0] < self._until_next_timer():
            return True
        taking_turns = [thread.native for thread in self._threads if thread.state != AWAY]
        return self.preexisting.may_act_later(taking_turns)

    def is_outstanding(self) -> bool:
        """Whether something may arrive at any moment, so that the clock must not run ahead of real time."""
        return self._has_work_going() or OUTSIDE in map(self.connections.sort_of, self._descriptors())

    def idle(self, has_news: Callable[[], bool]) -> None:
        offers, clock = self._offers, self._clock
        when = offers.timers.next_time()
        has_timer = when is not None and when < math.inf
        sorts = {descriptor: self.connections.sort_of(descriptor) for descriptor in self._descriptors()}
        outside = [descriptor for descriptor, sort in sorts.items() if sort == OUTSIDE]
        if self._has_work_going() or (outside and (has_timer or self._may_hear_from(outside))):
            started = real_time()
            if len(outside) == 1:
                is_ready(outside[0], seconds=_POLL)
            else:
                real_sleep(_POLL)
            self.preexisting.note_waiting(real_time() - started)
            clock.rest_until(min(clock.now + real_time() - started, math.inf if when is None else when))
        elif INSIDE in sorts.values() and _arrives_shortly(has_news):
            return
        elif when is not None and has_timer:
            offers.move_clock(when)
        else:
            self._wait_for_a_visitor(has_news, LISTENING in sorts.values())
        offers.note_idle()

    def _may_hear_from(self, descriptors: list[int]) -> bool:
        """Whether these connections can end the waiting. An idle one does not hide a deadlock."""
        if any(self.connections.known.get(descriptor) in self.connections.unanswered for descriptor in descriptors):
            return True
        return not (all(map(self.connections.is_idle, descriptors)) or self.who_waits().only_for_each_other)

    def waits_here(self) -> Waits:
        scope = self._offers.scope
        waits = waits_in(Story.of(scope), scope.actors, self._offers.loops, self._threads)
        for lock, actor, site in self.processes.held.values() if self.processes is not None else ():
            waits.lines.extend([(actor, f"holds {lock.title}, which it took", site)] if site else [])
        return waits

    def who_waits(self) -> Waiting:
        elsewhere = self.processes.waits_elsewhere() if self.processes is not None else []
        return who_waits(Story.of(self._offers.scope), [self.waits_here(), *elsewhere])

    def _wait_for_a_visitor(self, has_news: Callable[[], bool], is_listening: bool) -> None:
        """Nothing that we know of can happen. A client, a signal or a thread from outside the scope still may."""
        waits = self.who_waits()
        handles_signals = any(loop.handles_signals() for loop in self._offers.loops)
        handles_signals = handles_signals or any(map(_has_own_handler, signal.valid_signals()))
        is_server = (is_listening or handles_signals) and not waits.has_lock
        if is_server and not handles_signals and self._has_only_own_clients():
            is_server = False
        started = real_time()
        while real_time() - started < (SERVER_SECONDS if is_server else 0.1 if self.preexisting.alive() else 0):
            real_sleep(_POLL)
            if has_news() or self._has_work_going():
                return
        if is_server:
            raise LimitError(
                f"The program waited {SERVER_SECONDS:g} s for a client or a signal, so it may never end.{waits.text}"
            )
        raise DeadlockError(f"Everything waits, and nothing is outstanding.{waits.text}")

    def _has_only_own_clients(self) -> bool:
        """Whether each listening socket serves the program itself, as a test's server does."""
        listening = [fd for fd in self._descriptors() if self.connections.sort_of(fd) == LISTENING]
        return all(self.connections.of(descriptor).is_called_from_inside for descriptor in listening)

    def close(self) -> None:
        for connection in self.connections.known.values():
            if connection.unsent and not connection.is_closed:
                connection.flush()


def _multiprocessing_children() -> list[Any]:
    process = sys.modules.get("multiprocessing.process")
    return [child for child in list(getattr(process, "_children", ())) if is_alive(child.pid)]


def _has_own_handler(number: int) -> bool:
    code = getattr(signal.getsignal(number), "__code__", None)
    return code is not None and not is_library(code.co_filename)


def _arrives_shortly(has_news: Callable[[], bool]) -> bool:
    real_sleep(_BYTES_IN_FLIGHT)
    return has_news()
