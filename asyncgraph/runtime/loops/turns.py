"""What every controlled loop does alike: it waits for each turn, and offers its ready sockets as steps."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...policies.waits import Actor, Wait
from ..clock import STEP_TICK
from ..connections import Connection
from ..scheduler import Scheduler
from ..threads.controlled import ControlledThread
from ..timers import JITTER
from .base import LoopControl, running_loop_hidden

__tracebackhide__ = True  # a deadlock is raised through here, and pytest need not show that


class SocketReady(Wait):
    """The loop learns that a socket can be read or written."""

    __slots__ = ("connection", "control", "event")
    kind = "Socket"

    def __init__(self, control: ControlledLoop, actor: Actor, connection: Connection, event: Any) -> None:
        super().__init__(actor, actor.next_key("-"))
        self.control, self.connection, self.event = control, connection, event

    def take(self) -> None:
        self.control.deliver(self)


class ControlledLoop(LoopControl):
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._io: dict[Hashable, SocketReady] = {}  # on offer, or delivered for the next turn
        self._counted_in: object = None  # the scope whose count of its turns is at hand
        self._counts: dict[str, int] = {}

    def has_io(self) -> bool:
        raise NotImplementedError

    def poll(self) -> list[tuple[int, Any]]:
        """Each descriptor that is ready, with an object that stands for the event while that lasts."""
        raise NotImplementedError

    def deliver(self, wait: SocketReady) -> None:
        raise NotImplementedError

    def leave(self) -> None:
        scheduler = self.scheduler
        scheduler.offers.departures.extend(self._io.values())
        scheduler.loops.remove(self)
        if not scheduler.is_closed:
            scheduler.engage()

    def offer_io(self) -> None:
        if self.is_parked and (self._io or self.has_io()):
            self._update_io(self.scheduler.offers.offer)

    def deliver_all_io(self) -> None:
        self._update_io(self.scheduler.offers.offer)
        for wait in list(self._io.values()):
            if wait in self.scheduler.offers.ready:
                self.scheduler.offers.withdraw(wait)
                self.deliver(wait)

    def _update_io(self, offer: Callable[[Wait], None]) -> None:
        scheduler, found = self.scheduler, {}
        for descriptor, event in self.poll():
            connection = scheduler.world.connections.of(descriptor)
            found[id(event)] = scheduler.scope.actors.sockets.get(connection.identity), connection, event
        for gone in [key for key in self._io if key not in found]:
            scheduler.offers.withdraw(self._io.pop(gone))
        # The system lists them in an order of its own, which may differ between runs.
        for key in sorted(found, key=lambda key: (len(actor.key), actor.key) if (actor := found[key][0]) else (0, "")):
            if key not in self._io:
                _, connection, event = found[key]
                actor = scheduler.scope.actors.of(connection.identity, "socket")
                self._io[key] = SocketReady(self, actor, connection, event)
                offer(self._io[key])

    def await_turn(self, me: ControlledThread, has_work: bool) -> None:
        scheduler = self.scheduler
        scope, clock, offers, heap = scheduler.scope, scheduler.clock, scheduler.offers, scheduler.timers.heap
        if self._counted_in is not scope:
            self._counted_in, self._counts = scope, scope.actors.of(self, "loop").counts
        turns = self._counts["-"] = self._counts.get("-", 0) + 1
        self.thread = me
        is_alone = not scheduler.has_others and not (offers.ready or offers.arrivals or scope.faults)
        if (
            is_alone
            and has_work
            and not (offers.optional and scope.rules.offers_timers_early)
            and not self.has_io()
            and not (scheduler.world.preexisting.threads and self._gains_a_thread(me))
            and (not heap or heap[0][0] > clock.now + JITTER)
        ):
            clock.now += STEP_TICK  # there is nothing to pick
            if not turns % 1024:
                clock.keep_up()
                scheduler.check_time_in(me)
            for observer in scope.step_observers:
                observer.turn_begins(self)
            return
        self.is_parked = True
        try:
            scheduler.block(me, None, "")
        finally:
            self.is_parked = False
            if self.turn is not None:
                offers.departures.append(self.turn)
            self.turn = None
            self._io = {key: wait for key, wait in self._io.items() if wait in offers.ready}

    def _gains_a_thread(self, me: ControlledThread) -> bool:
        """Wait for preexisting threads to go idle, without yielding. Return True if one called the loop meanwhile."""
        world = self.scheduler.world
        if not world.settler.busy:  # each look would hand the GIL to the thread that computes
            me.is_picking = True
            try:
                with running_loop_hidden():
                    world.settle()
            finally:
                me.is_picking = False
        return len(self.scheduler.threads) > 1
