"""asyncio's own selector loop, with the start of each turn handed to the scheduler.

Callbacks run as on any loop: in order, a turn at a time. What differs is when a timer, a socket or another thread adds
one. A stock loop is *adopted* by changing its class, so it does not matter who made it or how, and is given back when
the scope ends.
"""

from __future__ import annotations

import asyncio
import asyncio.runners
import contextlib
import functools
import heapq
import logging
import selectors
import sys
from _thread import get_ident
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import is_a, stored_attribute, stored_text
from ...core.sites import user_site
from ...core.unpatched import getframe
from ...policies.waits import OWNER, Actor
from ..current import current_place, local, program_place
from ..observer import Sync
from ..replacing import Patch, replaced, when_imported
from ..scheduler import Scheduler
from ..threads.adoption import adopt_this_thread
from ..threads.controlled import AWAY, HANDING_OVER, at_once
from ..timers import Timer
from .turns import ControlledLoop, SocketReady

__tracebackhide__ = True  # a deadlock is raised through here, and pytest need not show that

_STOCK: Any = asyncio.SelectorEventLoop
_TASK = asyncio.Task
END_SLEEP = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]
# The callbacks of asyncio.timeout, of anyio, of `wait` and Python 3.11's `wait_for`, of aiohttp and of async_timeout.
_DEADLINES = ("Timeout._on_timeout", "CancelScope._timeout", "_release_waiter", "TimeoutHandle.__call__")
_real_select = selectors.DefaultSelector.select


def _name_of(callback: Any, attribute: str) -> str:
    return stored_text(callback.__func__ if type(callback) is MethodType else callback, attribute)


class LoopTimer(Timer):
    __slots__ = ("control", "handle")

    def __init__(self, control: AsyncioControl, handle: Any) -> None:
        callback, when = handle._callback, handle._when - control.scheduler.clock.origins["monotonic"]
        is_deadline = _name_of(callback, "__qualname__") in _DEADLINES
        super().__init__(control.running_actor(), when, callback is END_SLEEP, is_deadline)
        self.control = control
        self.handle = handle

    @property
    def callback_name(self) -> str:
        return _name_of(self.handle._callback, "__name__")

    def is_between_turns(self) -> bool:
        return self.control.is_parked

    def take(self) -> None:
        self.control.scheduler.timers.end(self)
        self.control.timers.pop(id(self.handle), None)
        self.handle._scheduled = False
        self.control.loop._ready.append(self.handle)


class ControlledTask(asyncio.Task[Any]):
    """A task whose cancels the scope hears of, and whose place in a set does not depend on its address."""

    def __init__(self, coro: Any, *, number: int = 0, **options: Any) -> None:
        self._number = number
        super().__init__(coro, **options)

    def __hash__(self) -> int:
        return self._number

    def cancel(self, msg: Any = None) -> bool:
        if (place := current_place()) is not None:
            place[0].scope.synchronized(Sync.CANCEL, self)
        return super().cancel(msg)


ControlledTask.__name__ = ControlledTask.__qualname__ = "Task"


class AsyncioControl(ControlledLoop):
    def __init__(self, loop: Any, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self.loop = loop
        self.timers: dict[int, LoopTimer] = {}  # by the id of their handles
        loop.__class__, loop._control = Loop, self
        if loop.is_running() and (place := current_place()) is not None:
            self.thread = place[1]
        for end in (loop._ssock, loop._csock):
            scheduler.world.connections.of(end.fileno()).is_for_wakeups = True
        scheduler.add_loop(self)
        lead, scheduled = scheduler.clock.lead(), sorted(loop._scheduled)
        loop._scheduled.clear()
        is_on_real_time = vars(loop).pop("_is_on_real_time", loop.is_running())
        for handle in scheduled:
            if not handle._cancelled:
                handle._when += lead if is_on_real_time else 0
                self.set_timer(handle)

    def release(self, lead: float) -> None:
        loop = self.loop
        for timer in self.timers.values():
            self.scheduler.timers.cancel(timer)
            if not loop.is_closed():
                timer.handle._when -= lead
                heapq.heappush(loop._scheduled, timer.handle)
        loop.__class__, loop._timer_cancelled_count, loop._is_on_real_time = _STOCK, 0, True
        self.leave()

    def running_actor(self) -> Actor:
        place = current_place()
        if place is None or place[0] is not self.scheduler:
            return self.scheduler.scope.actors.of(self, "loop")
        return self.scheduler.current_actor(place[1])

    def set_timer(self, handle: Any) -> None:
        handle._scheduled = True
        timer = self.timers[id(handle)] = LoopTimer(self, handle)
        self.scheduler.scope.timer_set(timer)
        self.scheduler.timers.add(timer)

    def soon(self, callback: Callable[[], Any]) -> None:
        self.loop.call_soon_unpicked(callback)

    def has_callbacks(self) -> bool:
        return self.is_parked and bool(self.loop._ready or self.loop._stopping)

    def queued(self) -> Any:
        return self.loop._ready

    def tasks(self) -> Iterable[Any]:
        return asyncio.all_tasks(self.loop)

    def current_task(self) -> Any:
        if asyncio._get_running_loop() is not self.loop:
            return None
        return asyncio.current_task(self.loop) or self

    def has_io(self) -> bool:
        return len(self.loop._selector._fd_to_key) > 1 or bool(self.loop._signal_handlers)

    def has_other_work(self) -> bool:
        return bool(self.loop._ready or self.timers or self.has_io() or len(asyncio.all_tasks(self.loop)) > 1)

    def handles_signals(self) -> bool:
        return bool(self.loop._signal_handlers)

    def descriptors(self) -> list[int]:
        own = self.loop._ssock.fileno()
        return [descriptor for descriptor in self.loop._selector._fd_to_key if descriptor != own]

    def poll(self) -> list[tuple[int, Any]]:
        selector = self.loop._selector
        events = _real_select(selector, 0) if type(selector) is selectors.DefaultSelector else selector.select(0)
        return [
            (key.fd, handle)
            for key, mask in events
            for handle, event in zip(key.data, (selectors.EVENT_READ, selectors.EVENT_WRITE), strict=True)
            if mask & event and handle is not None and not handle._cancelled
        ]

    def deliver(self, wait: SocketReady) -> None:
        self.loop._ready.append(wait.event)


def control_of(loop: Any) -> AsyncioControl | None:
    return loop._control if type(loop) is Loop else None


def task_of(handle: Any) -> Any:
    """The task that a callback is a step of, if any."""
    owner = stored_attribute(handle._callback, "__self__")
    if is_a(owner, _TASK) and (_name_of(handle._callback, "__name__") or "step").endswith(("step", "wakeup")):
        return owner
    return None


def note_use_outside_the_loop() -> None:
    """An object of asyncio's is being used by a thread that may not be its loop's."""
    place = program_place()
    if place is None or place[1].is_collecting:
        return
    if any(type(each) is AsyncioControl and each.loop._thread_id not in (None, get_ident()) for each in place[0].loops):
        place[0].scope.evidence.doubt(
            f"another thread uses a loop's object at {user_site(getframe(1)) or 'a line of a library'}, which does not "
            "wake the loop if it is asleep; hand the call to loop.call_soon_threadsafe"
        )


def _until_released(method: Any) -> Any:
    """A bound method may be kept for longer than the loop is ours, and must then act as asyncio's."""

    @functools.wraps(method)
    def either(loop: Any, *arguments: Any, **options: Any) -> Any:
        return (method if type(loop) is Loop else getattr(_STOCK, method.__name__))(loop, *arguments, **options)

    return either


class Loop(_STOCK):  # type: ignore[misc]
    _control: AsyncioControl

    def _run_once(self) -> None:
        control, place = self._control, local.place
        if place is None or place[0] is not control.scheduler:  # a thread from outside the scope runs it
            control.release(control.scheduler.clock.lead())
            return
        scheduler, ready = place[0], self._ready
        # Its last turn runs the I/O that is ready, as promised.
        if self._stopping and scheduler.scope.rules.orders_all_waits:
            control.deliver_all_io()
        control.await_turn(place[1], bool(ready))
        is_plain = not (scheduler.scope.step_observers or self._debug)
        left = len(ready)
        while left and type(self) is Loop:  # most turns have one callback, for which a range costs more
            handle, left = ready.popleft(), left - 1
            if not is_plain:
                self._run_observed(handle)
            elif not handle._cancelled:
                handle._run()

    def _run_observed(self, handle: Any) -> None:
        scope, task = self._control.scheduler.scope, task_of(handle)
        actor = None if task is None else scope.actors.of(task, "task")
        for observer in scope.step_observers:
            observer.callback_begins(actor, handle, task)
        clock = self._control.scheduler.clock
        started = clock.read() if self._debug else 0.0
        try:
            self._current_handle = handle
            if not handle._cancelled:  # observers hear of it all the same, since in another order it would run
                handle._run()
        finally:
            self._current_handle = None
            for observer in self._control.scheduler.scope.step_observers if type(self) is Loop else ():
                observer.callback_ends(actor, task)
        if self._debug and (seconds := clock.read() - started) >= self.slow_callback_duration:
            logging.getLogger("asyncio").warning("Executing %s took %.3f seconds", task or handle, seconds)

    def time(self) -> float:
        if type(self) is not Loop:
            return float(_STOCK.time(self))
        return self._control.scheduler.clock.read_as("monotonic")

    def call_soon(self, callback: Callable[..., Any], *arguments: Any, context: Any = None) -> Any:
        """Every step of a task comes through here, so the usual case skips asyncio's two inner calls."""
        if self._thread_id != get_ident() and self._thread_id is not None:
            note_use_outside_the_loop()
        if self._debug or self._closed:
            return _STOCK.call_soon(self, callback, *arguments, context=context)
        self._ready.append(handle := asyncio.Handle(callback, arguments, self, context))
        return handle

    def call_later(self, delay: float, callback: Callable[..., Any], *arguments: Any, context: Any = None) -> Any:
        if (
            type(self) is not Loop
            or callback is not END_SLEEP
            or self._control.scheduler.scope.rules.sleeps_read_the_clock
        ):
            return _STOCK.call_later(self, delay, callback, *arguments, context=context)
        clock = self._control.scheduler.clock  # a sleep does not show the time to the program, and so costs none
        return self.call_at(clock.peek() + clock.origins["monotonic"] + delay, callback, *arguments, context=context)

    def call_at(self, when: float, callback: Callable[..., Any], *arguments: Any, context: Any = None) -> Any:
        handle = _STOCK.call_at(self, when, callback, *arguments, context=context)
        if type(self) is Loop:
            self._control.set_timer(self._scheduled.pop())
        return handle

    def _timer_handle_cancelled(self, handle: Any) -> None:
        if (timer := self._control.timers.pop(id(handle), None)) is not None:
            self._control.scheduler.timers.cancel(timer)
            self._control.scheduler.scope.synchronized(Sync.CLEAR, timer)

    @_until_released
    def call_soon_threadsafe(self, callback: Callable[..., Any], *arguments: Any, context: Any = None) -> Any:
        """The calling thread waits until the policy picks it. So all that orders the call still does."""
        scheduler, place = self._control.scheduler, current_place()
        is_home = self._thread_id in (None, get_ident())
        if is_home or (place is not None and (place[1].is_picking or place[0] is not scheduler)):
            return self.call_soon_unpicked(callback, *arguments, context=context)
        me = place[1] if place else adopt_this_thread(scheduler)
        scheduler.block(me, at_once, HANDING_OVER)
        try:
            if type(self) is not Loop:
                return _STOCK.call_soon_threadsafe(self, callback, *arguments, context=context)
            handle = self.call_soon_unpicked(callback, *arguments, context=context)
            scheduler.scope.synchronized(Sync.HAND_OVER, self)
            return handle
        finally:
            if current_place() is None:
                scheduler.leave(me, AWAY)

    def call_soon_unpicked(self, callback: Callable[..., Any], *arguments: Any, context: Any = None) -> Any:
        self._check_closed()
        if self._debug:
            self._check_callback(callback, "call_soon_threadsafe")
        return self._call_soon(callback, arguments, context)

    def _check_thread(self) -> None:
        if local.place is None or not local.place[1].is_picking:  # any thread may be the one that picks
            _STOCK._check_thread(self)

    @_until_released
    def create_task(self, coro: Any, **options: Any) -> Any:
        scope = self._control.scheduler.scope
        actor = scope.actors.child_of(self._control.running_actor(), ".", "task")
        if scope.task_class is not None and self._task_factory is None:
            self._check_closed()
            task = scope.task_class(coro, loop=self, number=scope.hash_of(actor), **options)
        else:
            task = _STOCK.create_task(self, coro, **options)
        scope.add_actor(task, actor)
        return task

    def _add_reader(self, fd: Any, *call: Any, **options: Any) -> Any:
        self._note_socket(fd)
        return _STOCK._add_reader(self, fd, *call, **options)

    def _add_writer(self, fd: Any, *call: Any, **options: Any) -> Any:
        self._note_socket(fd)
        return _STOCK._add_writer(self, fd, *call, **options)

    @_until_released
    def _make_socket_transport(self, sock: Any, *arguments: Any, **options: Any) -> Any:
        self._note_socket(sock)  # it starts to listen in a callback, where the task that it serves is not known
        return _STOCK._make_socket_transport(self, sock, *arguments, **options)

    def _note_socket(self, file: Any) -> None:
        with contextlib.suppress(OSError, TypeError, AttributeError, OverflowError):  # asyncio says what is wrong
            scheduler, user = self._control.scheduler, self._control.running_actor()
            connection = scheduler.world.connections.of(file if isinstance(file, int) else file.fileno())
            actor = scheduler.scope.actors.of(connection.identity, "socket")
            actor.owner, actor.user = OWNER.get(), user if user.kind != "loop" else actor.user
            scheduler.scope.synchronized(Sync.LISTEN, connection)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        message, error = context.get("message", ""), context.get("exception")
        # asyncio's own callback for a server's handler raises a cancel again, which loses no result.
        if type(self) is Loop and isinstance(error, BaseException) and not isinstance(error, asyncio.CancelledError):
            if "never retrieved" in message:
                self._control.scheduler.scope.error_lost(error, "a task")
            elif message.startswith("Exception in callback") and self._exception_handler is None:
                self._control.scheduler.scope.error_lost(error, "a callback")
        _STOCK.call_exception_handler(self, context)

    @_until_released
    def close(self) -> None:
        control = self._control
        _STOCK.close(self)
        control.release(0.0)


Loop.__name__ = _STOCK.__name__


def adopt(loop: Any, scheduler: Scheduler) -> bool:
    """Whether the loop is now under the scheduler's control. One of another class cannot be."""
    if type(loop) is _STOCK and not loop.is_closed() and hasattr(loop, "_signal_handlers"):
        AsyncioControl(loop, scheduler)
    return type(loop) is Loop


def lose_control(scheduler: Scheduler, sort: str) -> None:
    scope: Any = scheduler.scope
    while scope is not None:
        scope.uncontrolled, scope = sort, scope.outer
    scheduler.close()


_create_task, _set_hooks = asyncio.BaseEventLoop.create_task, sys.set_asyncgen_hooks
_cancel_all_tasks = vars(asyncio.runners)["_cancel_all_tasks"]


def _adopting_create_task(loop: Any, coro: Any, **options: Any) -> Any:
    place = current_place()
    if type(loop) is not Loop and place is not None and not loop.is_running() and adopt(loop, place[0]):
        return loop.create_task(coro, **options)
    return _create_task(loop, coro, **options)


def _set_asyncgen_hooks(*arguments: Any, **options: Any) -> None:
    """Every sort of event loop sets the hooks for async generators when it starts."""
    firstiter, place = options.get("firstiter"), current_place()
    loop = getattr(firstiter, "__self__", None)
    if firstiter is not None and place is not None and not adopt(loop, place[0]):
        name = (type(loop) if loop is not None else firstiter).__module__.partition(".")[0]
        if not any(control.thread is place[1] and control.library == name for control in place[0].loops):
            lose_control(place[0], "trio" if name == "trio" else f"a loop of {name}")
    _set_hooks(*arguments, **options)


def _noting_tasks_left(loop: Any) -> None:
    if (place := current_place()) is not None:
        for observer in place[0].scope.observers:
            observer.tasks_left(list(asyncio.all_tasks(loop)))
    if not vars(loop).get("_has_stuck_tasks"):  # a wait for those would never end
        _cancel_all_tasks(loop)


def _in_place_of_uvloop(module: Any) -> list[Patch]:
    real = module.Loop

    class StandIn(type):
        def __call__(cls) -> Any:
            if (place := current_place()) is None:
                return real()
            place[0].scope.evidence.assume("uvloop, which the program asked for, behaves as asyncio's own loop does")
            loop = _STOCK()
            loop._stands_for_uvloop = True
            return loop

        def __instancecheck__(cls, loop: Any) -> bool:
            return isinstance(loop, real) or hasattr(loop, "_stands_for_uvloop")

    return [replaced(module, "Loop", StandIn("Loop", (real,), {"__module__": "uvloop"}))]


def patches() -> list[Patch]:
    return [
        replaced(asyncio.BaseEventLoop, "create_task", _adopting_create_task),
        replaced(sys, "set_asyncgen_hooks", _set_asyncgen_hooks),
        replaced(asyncio.runners, "_cancel_all_tasks", _noting_tasks_left),
        when_imported("uvloop", _in_place_of_uvloop),
    ]
