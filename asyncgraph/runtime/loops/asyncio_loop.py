"""asyncio's own selector loop, with the start of each turn handed to the scheduler.

Callbacks run as on any loop: in order, a turn at a time. What differs is when a timer, a socket or another thread adds
one. A stock loop is *adopted* by changing its class, so it does not matter who made it or how, and is given back when
the scope ends.
"""

from __future__ import annotations

import _socket
import asyncio
import collections
import contextlib
import heapq
import os
import selectors
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from ...policies.waits import Actor, Wait
from ..clock import STEP_TICK, real_sleep
from ..current import local
from ..outside import ends, is_listening
from ..scheduler import AWAY, Caller, Scheduler, at_once
from ..timers import JITTER, Timer

_STOCK: Any = asyncio.SelectorEventLoop
_END_SLEEP = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]
# The callbacks of asyncio.timeout, of anyio, of `wait` and Python 3.11's `wait_for`, and of aiohttp.
_DEADLINES = ("Timeout._on_timeout", "CancelScope._timeout", "_release_waiter", "TimeoutHandle.__call__")
_BYTES_IN_FLIGHT = 0.0003  # real seconds for the system to pass bytes between two sockets of ours


class LoopTimer(Timer):
    __slots__ = ("control", "handle")

    def __init__(self, control: LoopControl, handle: Any) -> None:
        callback = handle._callback
        is_deadline = getattr(callback, "__qualname__", "") in _DEADLINES
        super().__init__(control.scheduler.scope.current_actor(), handle._when, callback is _END_SLEEP, is_deadline)
        self.control = control
        self.handle = handle

    def take(self) -> None:
        self.control.scheduler.timers.end(self)
        self.control.timers.pop(id(self.handle), None)
        self.handle._scheduled = False
        self.control.deliver(self.handle, self)


class _Socket(Wait):
    __slots__ = ("control", "handle")
    kind = "Socket"

    def __init__(self, control: LoopControl, actor: Actor, handle: Any) -> None:
        super().__init__(actor, actor.next_key("-"))
        self.control = control
        self.handle = handle

    def take(self) -> None:
        self.control.deliver(self.handle, self)


class Turn(Wait):
    """The loop runs the callbacks that it has."""

    __slots__ = ("control",)
    kind = "Turn"
    control: LoopControl

    def take(self) -> Caller | None:
        self.control.is_parked = False
        return self.control.caller


class LoopControl:
    """The scheduler's side of one loop."""

    def __init__(self, loop: Any, scheduler: Scheduler) -> None:
        self.loop = loop
        self.scheduler = scheduler
        self.caller: Caller | None = None
        self.is_parked = False  # between turns
        self.timers: dict[int, LoopTimer] = {}  # by the id of their handles
        self.sockets: dict[int, Hashable] = {}  # what each descriptor stands for, since they are used again
        self._turn: Turn | None = None
        self._counted_in: object = None  # the scope whose count of its turns is at hand
        self._counts: dict[str, int] = {}
        self._io: dict[int, _Socket] = {}  # on offer or delivered, by the id of their handles
        loop.__class__, loop._control = Loop, self
        if not scheduler.loops:
            scheduler.scope.restart_clock()
        scheduler.loops.append(self)
        scheduler.engage()
        lead, scheduled = scheduler.clock.lead(), sorted(loop._scheduled)
        loop._scheduled.clear()
        is_on_real_time = vars(loop).pop("_is_on_real_time", loop.is_running())
        for handle in scheduled:
            if not handle._cancelled:
                handle._when += lead * is_on_real_time
                self.set_timer(handle)

    def release(self, lead: float) -> None:
        loop, scheduler = self.loop, self.scheduler
        for timer in self.timers.values():
            scheduler.timers.cancel(timer)
            if not loop.is_closed():
                timer.handle._when -= lead
                heapq.heappush(loop._scheduled, timer.handle)
        scheduler.departures.extend(self._io.values())
        loop.__class__, loop._timer_cancelled_count, loop._is_on_real_time = _STOCK, 0, True
        scheduler.loops.remove(self)
        if not scheduler.is_closed:
            scheduler.engage()

    def set_timer(self, handle: Any) -> None:
        handle._scheduled = True
        timer = self.timers[id(handle)] = LoopTimer(self, handle)
        self.scheduler.scope.timer_set(timer)
        self.scheduler.timers.add(timer)

    def deliver(self, handle: Any, wait: Wait) -> None:
        self.loop._ready.append(handle)
        if (history := self.scheduler.scope.history) is not None:
            history.delivered(self.loop._ready, wait)

    def has_callbacks(self) -> bool:
        return self.is_parked and bool(self.loop._ready or self.loop._stopping)

    def offer_turn(self) -> Turn | None:
        if not self.has_callbacks():
            return None
        if self._turn is None:
            actor = self.scheduler.scope.actor_of(self)
            self._turn = Turn(actor, f"{actor.key}-{actor.counts.get('-', 0)}")
            self._turn.control = self
            self.scheduler.offer(self._turn)
        return self._turn

    def _watched(self) -> list[int]:
        keys, own = self.loop._selector._fd_to_key, self.loop._ssock.fileno()
        return [fd for fd in keys if fd != own]

    def has_io(self) -> bool:
        return len(self.loop._selector._fd_to_key) > 1 or bool(self.loop._signal_handlers)

    def _poll(self) -> list[tuple[Actor, Any]]:
        found, actor_of = [], self.scheduler.scope.actor_of
        for key, mask in sorted(self.loop._selector.select(0), key=lambda event: self._order(event[0].fd)):
            for handle, event in zip(key.data, (selectors.EVENT_READ, selectors.EVENT_WRITE), strict=True):
                if mask & event and handle is not None and not handle._cancelled:
                    found.append((actor_of(self.sockets.get(key.fd, key.fd)), handle))
        return found

    def _order(self, fd: int) -> tuple[int, str]:
        actor = self.scheduler.scope.socket_actors.get(self.sockets.get(fd))
        return (len(actor.key), actor.key) if actor else (0, "")

    def offer_io(self) -> None:
        if not self.is_parked or not (self._io or self.has_io()):
            return
        found = {id(handle): (actor, handle) for actor, handle in self._poll()}
        for gone in self._io.keys() - found.keys():
            self.scheduler.withdraw(self._io.pop(gone))
        for key, (actor, handle) in found.items():
            if key not in self._io:
                self._io[key] = _Socket(self, actor, handle)
                self.scheduler.offer(self._io[key])

    def _sorts(self) -> Iterator[str]:
        """For each descriptor that it waits on: a listening socket, one whose peer is in the scope, or other."""
        watched = self._watched() if self.is_parked else []
        inside = collections.Counter(map(ends, list(self.scheduler.sockets))) if watched else {}
        for fd in watched:
            try:
                sock: Any = _socket.socket(fileno=fd)
            except OSError:
                yield "other"
                continue
            try:
                own, is_door = ends(sock), is_listening(sock)
            finally:
                sock.detach()
            is_inside = own is not None and inside.get(own[::-1], 0) > (own[0] == own[1])
            yield "door" if is_door else "inside" if is_inside else "other"

    def is_outstanding(self) -> bool:
        return "other" in self._sorts()

    def has_open_door(self) -> bool:
        return bool(self.loop._signal_handlers) or "door" in self._sorts()

    def awaits_own_bytes(self) -> bool:
        if not self.is_parked or not self._watched():
            return False
        real_sleep(_BYTES_IN_FLIGHT)
        return bool(self._poll())

    def await_turn(self, me: Caller) -> None:
        scheduler, loop = self.scheduler, self.loop
        scope, clock, heap = scheduler.scope, scheduler.clock, scheduler.timers.heap
        if self._counted_in is not scope:
            self._counted_in, self._counts = scope, scope.actor_of(self).counts
        counts = self._counts
        turns = counts["-"] = counts.get("-", 0) + 1
        is_alone = len(scheduler.callers) == 1 and not (scheduler.ready or scheduler.arrivals or scope.faults)
        if (
            is_alone
            and loop._ready
            and not self.has_io()
            and not (scheduler.has_strangers and scheduler.gains_a_guest(me))
            and (not heap or heap[0][0] > clock.now + JITTER)
        ):
            clock.now += STEP_TICK  # there is nothing to pick
            if not turns % 1024:
                clock.keep_up()
                scope.check_time_in(me)
            return
        self.caller, self.is_parked = me, True
        try:
            scheduler.block(me, None, "")
        finally:
            self.is_parked = False
            if self._turn is not None:
                scheduler.departures.append(self._turn)
            self._turn = None
            self._io = {key: wait for key, wait in self._io.items() if wait in scheduler.ready}


class Loop(_STOCK):  # type: ignore[misc]
    _control: LoopControl

    def _run_once(self) -> None:
        control, me = self._control, local.caller
        if me is None or me.scheduler is not control.scheduler:  # a thread from outside the scope runs it
            control.release(control.scheduler.clock.lead())
            return
        control.await_turn(me)
        ready, scope = self._ready, me.scheduler.scope
        watch = scope.run_callback if scope.history is not None or scope.story.has_room else None
        left = len(ready)
        while left:  # most turns have one callback, for which a range costs more than it saves
            handle, left = ready.popleft(), left - 1
            if handle._cancelled:
                continue
            if watch is None:
                handle._run()
            else:
                watch(handle, ready)

    def time(self) -> float:
        return self._control.scheduler.clock.read()

    def call_soon(self, callback: Callable[..., Any], *arguments: Any, context: Any = None) -> Any:
        """Every step of a task comes through here, so the usual case skips asyncio's two inner calls."""
        if self._debug or self._closed:
            return super().call_soon(callback, *arguments, context=context)
        self._ready.append(handle := asyncio.Handle(callback, arguments, self, context))
        return handle

    def call_at(self, when: float, callback: Callable[..., Any], *arguments: Any, context: Any = None) -> Any:
        handle = super().call_at(when, callback, *arguments, context=context)
        self._control.set_timer(self._scheduled.pop())
        return handle

    def _timer_handle_cancelled(self, handle: Any) -> None:
        if (timer := self._control.timers.pop(id(handle), None)) is not None:
            self._control.scheduler.timers.cancel(timer)

    def call_soon_threadsafe(self, callback: Callable[..., Any], *arguments: Any, context: Any = None) -> Any:
        """The calling thread waits until the policy picks it. So all that orders the call still does."""
        scheduler, me = self._control.scheduler, local.caller
        is_home = self._thread_id in (None, threading.get_ident())
        if is_home or (me is not None and (me.is_picking or me.scheduler is not scheduler)):
            return self.call_soon_unpicked(callback, *arguments, context=context)
        me = me or scheduler.caller_of(threading.current_thread())
        scheduler.block(me, at_once, "the loop to take its result")
        try:
            if scheduler.is_closed:
                return _STOCK.call_soon_threadsafe(self, callback, *arguments, context=context)
            return self.call_soon_unpicked(callback, *arguments, context=context)
        finally:
            if me.is_guest:
                scheduler.leave(me, AWAY)

    def call_soon_unpicked(self, callback: Callable[..., Any], *arguments: Any, context: Any = None) -> Any:
        self._check_closed()
        return self._call_soon(callback, arguments, context)

    def _check_thread(self) -> None:
        if local.caller is None or not local.caller.is_picking:  # any thread may be the one that picks
            super()._check_thread()

    def create_task(self, coro: Any, **options: Any) -> Any:
        scope = self._control.scheduler.scope
        actor = scope.new_actor(".", "task")
        if scope.task_class is not None and self._task_factory is None:
            self._check_closed()
            task = scope.task_class(coro, loop=self, **options)
        else:
            task = super().create_task(coro, **options)
        scope.task_made(task, actor)
        return task

    def _add_reader(self, fd: Any, *call: Any, **options: Any) -> Any:
        self._note_socket(fd)
        return super()._add_reader(fd, *call, **options)

    def _add_writer(self, fd: Any, *call: Any, **options: Any) -> Any:
        self._note_socket(fd)
        return super()._add_writer(fd, *call, **options)

    def _note_socket(self, file: Any) -> None:
        with contextlib.suppress(OSError, TypeError, AttributeError, OverflowError):  # asyncio says what is wrong
            fd = file if isinstance(file, int) else file.fileno()
            self._control.sockets[fd] = identity = fd, os.fstat(fd).st_ino
            self._control.scheduler.scope.socket_watched(identity)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if "never retrieved" in context.get("message", ""):
            self._control.scheduler.scope.story.unretrieved(context["exception"])
        super().call_exception_handler(context)

    def close(self) -> None:
        control = self._control
        super().close()
        control.release(0.0)


Loop.__name__ = _STOCK.__name__


def adopt(loop: Any, scheduler: Scheduler) -> bool:
    """Whether the loop is now under the scheduler's control. Another sort, such as uvloop's, cannot be."""
    if type(loop) is _STOCK and not loop.is_closed() and hasattr(loop, "_signal_handlers"):
        LoopControl(loop, scheduler)
    return type(loop) is Loop
