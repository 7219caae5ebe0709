"""trio's run loop, with its waits handed to the scheduler.

trio runs its ready tasks in batches, each in an order that it draws by chance. Here the policy picks that order, a
task at a time. Deadlines, sockets and calls from other threads are steps, as they are on asyncio.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import functools
import random
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.unpatched import getframe
from ...errors import DeadlockError, LimitError
from ...policies.waits import Actor, Wait
from ..current import current_place
from ..observer import Sync
from ..replacing import Patch, replaced
from ..scheduler import Scheduler
from ..threads.adoption import adopt_this_thread
from ..threads.controlled import AWAY, HANDING_OVER, ControlledThread, at_once
from ..timers import TOGETHER, Timer
from .asyncio_loop import lose_control
from .turns import ControlledLoop, SocketReady

_run: Any = sys.modules["trio._core._run"]  # this module loads only after the program has imported trio
_controls: dict[int, TrioControl] = {}  # by the ids of each runner's I/O manager and entry queue


class _Callback:
    """Work for the start of the next turn."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._callback = function


class _Events(list[Any]):
    """What `get_events` gives. The waiting is done when trio processes it, which in guest mode may be much later."""

    has_news = True

    def __bool__(self) -> bool:
        return self.has_news


class TrioTimer(Timer):
    __slots__ = ("control", "expire")

    def __init__(self, control: TrioControl, when: float, is_sleep: bool, expire: Callable[[], Any] | None) -> None:
        super().__init__(control.running_actor(), when, is_sleep, is_deadline=not is_sleep and expire is not None)
        self.control, self.expire = control, expire
        control.scheduler.scope.timer_set(self)
        control.scheduler.timers.add(self)

    def is_between_turns(self) -> bool:
        return self.control.is_parked

    def take(self) -> None:
        self.control.scheduler.timers.end(self)
        self.control.soon(self.expire or self.control.note_idle)


class TaskGoes(Wait):
    """A ready task gets the next place in its batch."""

    __slots__ = ("batch", "control", "task")
    kind = "Task"

    def __init__(self, control: TrioControl, actor: Actor, task: Any, batch: list[Any]) -> None:
        super().__init__(actor, actor.next_key("-b"))
        self.control, self.task, self.batch = control, task, batch

    def take(self) -> ControlledThread | None:
        self.batch.append(self.task)
        return self.control.thread if len(self.batch) == len(self.control.runner.runq) else None


class _Deadlines:
    """Stands for trio's table of deadlines, and makes each a timer."""

    def __init__(self, control: TrioControl) -> None:
        self.timers: dict[Any, tuple[float, TrioTimer]] = {}
        self._control = control

    def add(self, deadline: float, cancel_scope: Any) -> None:
        def expire() -> None:
            table = _run.Deadlines()
            table.add(deadline, cancel_scope)
            table.expire(deadline)

        control, frame = self._control, getframe(1)
        threads = [(frame := frame.f_back or frame).f_code.co_name for _ in range(6)]
        when = deadline - control.runner.clock.current_time() + control.scheduler.clock.now
        self.timers[cancel_scope] = deadline, TrioTimer(control, when, "sleep_until" in threads, expire)

    def remove(self, deadline: float, cancel_scope: Any) -> None:
        _, timer = self.timers.pop(cancel_scope)
        if not timer.is_cancelled:
            self._control.scheduler.timers.cancel(timer)
            self._control.scheduler.scope.synchronized(Sync.CLEAR, timer)

    def next_deadline(self) -> float:
        return float("inf")

    def expire(self, now: float) -> bool:
        return False


class TrioControl(ControlledLoop):
    """It is also the instrument through which trio reports each step."""

    library = "trio"
    runner: Any = None

    def __init__(self, scheduler: Scheduler, me: ControlledThread) -> None:
        super().__init__(scheduler)
        self.thread = me
        self._callbacks: collections.deque[_Callback] = collections.deque()
        self._io_events: dict[int, list[int]] = {}  # epoll reports each only once, so they are kept until delivered
        self._timeout, self._is_idle = 0.0, False
        self._error: Exception | None = None
        scheduler.add_loop(self)

    def take_over(self, runner: Any) -> None:
        self.runner = runner
        self._own = {runner.entry_queue.wakeup.wakeup_sock.fileno(), runner.io_manager._force_wakeup_fd}
        for wakeup in (runner.entry_queue.wakeup, runner.io_manager._force_wakeup):
            for end in (wakeup.wakeup_sock, wakeup.write_sock):
                self.scheduler.world.connections.of(end.fileno()).is_for_wakeups = True
        if type(runner.clock) is _run.SystemClock:  # a mock clock keeps its own deadlines
            runner.clock, runner.deadlines = _run.SystemClock(offset=10_000.0), _Deadlines(self)
        runner.instruments.add_instrument(self)
        _controls[id(runner.io_manager)] = _controls[id(runner.entry_queue)] = self

    def release(self, lead: float) -> None:
        runner = self.runner
        if runner is not None and _controls.pop(id(runner.io_manager), None) is not None:
            del _controls[id(runner.entry_queue)]
            runner.instruments.remove_instrument(self)
            if isinstance(ours := runner.deadlines, _Deadlines):
                runner.deadlines = _run.Deadlines()
                for cancel_scope, (deadline, timer) in ours.timers.items():
                    self.scheduler.timers.cancel(timer)
                    runner.deadlines.add(deadline, cancel_scope)
            self._callbacks.extend(_Callback(self._io_callback(*each)) for each in self._io_events.values())
            for callback in self._callbacks if runner.tasks else ():
                runner.entry_queue.run_sync_soon(callback._callback)
        self.leave()

    # What the scheduler asks.

    def running_actor(self) -> Actor:
        assert self.thread is not None
        return self.scheduler.current_actor(self.thread)

    def has_callbacks(self) -> bool:
        return self.is_parked and bool(self._callbacks or self.runner.runq)

    def soon(self, callback: Callable[[], Any]) -> None:
        self._callbacks.append(_Callback(callback))

    def queued(self) -> Any:
        return self._callbacks if self.is_parked or self.runner is None else self.runner.runq

    def tasks(self) -> Iterable[Any]:
        return list(self.runner.tasks) if self.runner else []

    def current_task(self) -> Any:
        context = vars(_run.GLOBAL_RUN_CONTEXT)
        return context.get("task") if context.get("runner") is self.runner else None

    def descriptors(self) -> list[int]:
        return [each for each in self.runner.io_manager._registered if each not in self._own]

    def has_io(self) -> bool:
        return bool(self.descriptors())

    def poll(self) -> list[tuple[int, Any]]:
        manager = self.runner.io_manager
        for descriptor, flags in _get_events(manager, 0):
            if descriptor not in self._own:
                self._io_events.setdefault(descriptor, [descriptor, 0])[1] |= flags
        self._io_events = {key: event for key, event in self._io_events.items() if key in manager._registered}
        return list(self._io_events.items())

    def deliver(self, wait: SocketReady) -> None:
        self.soon(self._io_callback(*self._io_events.pop(wait.event[0])))

    def _io_callback(self, descriptor: int, flags: int) -> Callable[[], Any]:
        return functools.partial(_process_events, self.runner.io_manager, [(descriptor, flags)])

    # A turn.

    def note_idle(self) -> None:
        self._is_idle = True

    def take_turn(self, me: ControlledThread, events: _Events) -> None:
        """trio's timeout is for `wait_all_tasks_blocked`, or for a mock clock."""
        runner, scheduler, timer = self.runner, self.scheduler, None
        if not runner.runq and self._timeout < _run._MAX_TIMEOUT:
            timer = TrioTimer(self, scheduler.clock.now + self._timeout + 2 * TOGETHER, False, None)
        try:
            self.await_turn(me, bool(runner.runq or self._callbacks))
            self._run_callbacks()
            if len(runner.runq) > 1 and not scheduler.is_closed and scheduler.scope.error is None:
                self._order_the_batch(me)
        except (DeadlockError, LimitError) as error:
            if self._error is not None:
                raise
            self._error = error
            runner.main_task._parent_nursery.cancel_scope.cancel()
        finally:
            if timer is not None:
                scheduler.timers.cancel(timer)
        events.has_news, self._is_idle = not self._is_idle, False

    def _run_callbacks(self) -> None:
        for _ in range(len(self._callbacks) if not self.scheduler.is_closed else 0):
            callback = self._callbacks.popleft()
            for observer in self.scheduler.scope.step_observers:
                observer.callback_begins(None, callback, None)
            try:
                callback._callback()
            finally:
                for observer in self.scheduler.scope.step_observers:
                    observer.callback_ends(None, None)

    def _order_the_batch(self, me: ControlledThread) -> None:
        scheduler, ready, batch = self.scheduler, self.runner.runq, list[Any]()
        waits = [TaskGoes(self, scheduler.scope.actors.of(task, "task"), task, batch) for task in ready]
        scheduler.offers.arrivals.extend(waits)
        try:
            scheduler.block(me, None, "")
        finally:
            scheduler.offers.departures.extend(waits if len(batch) < len(waits) else ())
        if len(batch) == len(ready):
            ready.clear()
            ready.extend(batch)

    # What trio reports.

    def before_io_wait(self, timeout: float) -> None:
        self._timeout = timeout

    def task_spawned(self, task: Any) -> None:
        scope = self.scheduler.scope
        scope.add_actor(task, scope.actors.child_of(self.running_actor(), ".", "task"))

    def before_task_step(self, task: Any) -> None:
        scope = self.scheduler.scope
        for observer in scope.step_observers:
            observer.callback_begins(scope.actors.of(task, "task"), task, task)
        self._note_cancel_scopes(task)

    def after_task_step(self, task: Any) -> None:
        scope = self.scheduler.scope
        self._note_cancel_scopes(task)
        for descriptor in self.descriptors():
            waiters = self.runner.io_manager._registered[descriptor]
            if task is waiters.read_task or task is waiters.write_task:
                with contextlib.suppress(OSError):
                    connection = self.scheduler.world.connections.of(descriptor)
                    scope.actors.of(connection.identity, "socket").user = scope.actors.of(task, "task")
                    scope.synchronized(Sync.LISTEN, connection)
        for observer in scope.step_observers:
            observer.callback_ends(scope.actors.of(task, "task"), task)

    def _note_cancel_scopes(self, task: Any) -> None:
        """Each step of a task depends on whether a scope around it has been cancelled."""
        status = task._cancel_status
        while status is not None and status._parent is not None and status._parent._parent is not None:
            self.scheduler.scope.synchronized(Sync.PEEK, status._scope)
            status = status._parent

    def after_run(self) -> None:
        if self._error is not None:
            self.runner.main_task_outcome = _run.Error(self._error)
        self.release(0.0)


_setup_runner, _Manager = _run.setup_runner, _run.TheIOManager
_get_events, _process_events = _Manager.get_events, _Manager.process_events
_run_sync_soon, _child_finished = _run.EntryQueue.run_sync_soon, _run.Nursery._child_finished
_CANCEL = "_cancel" if hasattr(_run.CancelScope, "_cancel") else "cancel"
_cancel, _exit_nursery = getattr(_run.CancelScope, _CANCEL), _run.Nursery._nested_child_finished


def _controlled_runner(*arguments: Any, **options: Any) -> Any:
    place = current_place()
    if (
        place is None
        or not hasattr(_Manager, "_epoll_wait")
        or asyncio._get_running_loop()
        or not place[0].scope.rules.orders_all_waits
    ):
        return _setup_runner(*arguments, **options)  # which the scope will hear of as a loop that it cannot control
    control = TrioControl(*place)
    try:
        runner = _setup_runner(*arguments, **options)
    except BaseException:
        control.leave()
        raise
    control.take_over(runner)
    return runner


def _events_for_later(manager: Any, timeout: float) -> Any:
    if id(manager) in _controls:
        return _Events()
    if (place := current_place()) is not None:  # it was running before the scope
        lose_control(place[0], "a run of trio from before the scope")
    return _get_events(manager, timeout)


def _wait_and_process(manager: Any, events: Any) -> None:
    control, place = _controls.get(id(manager)), current_place()
    if control is not None and place is not None and isinstance(events, _Events):
        control.take_turn(place[1], events)
    else:
        _process_events(manager, events)


def _call_soon(queue: Any, function: Any, *arguments: Any, idempotent: bool = False) -> None:
    """The calling thread waits until the policy picks it."""
    control, place = _controls.get(id(queue)), current_place()
    if control is None or control.thread is None:
        return _run_sync_soon(queue, function, *arguments, idempotent=idempotent)  # type: ignore[no-any-return]
    scheduler, runner = control.scheduler, control.runner

    def call() -> None:
        context = vars(_run.GLOBAL_RUN_CONTEXT)
        with (
            replaced(_run.GLOBAL_RUN_CONTEXT, "task", runner.init_task)
            if "task" not in context
            else contextlib.nullcontext()
        ):
            function(*arguments)

    is_home = threading.current_thread() is control.thread.native or (place is not None and place[1].is_picking)
    me = None if is_home else place[1] if place else adopt_this_thread(scheduler)
    try:
        if me is not None:
            scheduler.block(me, at_once, HANDING_OVER)
        if queue.done or id(queue) not in _controls:
            _run_sync_soon(queue, function, *arguments, idempotent=idempotent)
        else:
            control.soon(call)
            if me is not None:
                scheduler.scope.synchronized(Sync.HAND_OVER, control)
    finally:
        if me is not None and current_place() is None:
            scheduler.leave(me, AWAY)


def _tell(operation: Sync, thing: Any) -> None:
    if (place := current_place()) is not None:
        place[0].scope.synchronized(operation, thing)


def _cancelling(cancel_scope: Any, *reason: Any, **options: Any) -> Any:
    _tell(Sync.CANCEL, cancel_scope)
    return _cancel(cancel_scope, *reason, **options)


def _finishing_child(nursery: Any, *arguments: Any) -> Any:
    _tell(Sync.PUT, nursery)
    return _child_finished(nursery, *arguments)


async def _nested_child_finished(nursery: Any, error: Any) -> Any:
    __tracebackhide__ = True
    try:
        return await _exit_nursery(nursery, error)
    finally:
        del error
        _tell(Sync.JOIN, nursery)


def _start_thread_soon(cache: Any, function: Any, deliver: Any, name: str | None = None) -> None:
    """Each job gets a new thread, since a worker that outlived its job would carry one run's timing into the next."""
    thread = threading.Thread(target=lambda: deliver(_run.capture(function)), name=name, daemon=True)
    vars(thread)["has_one_job"] = True
    thread.start()


class _KeepsTheOrder(random.Random):
    """trio takes a batch from its end, after reversing it if this gives a small number."""

    def random(self) -> float:
        runner = vars(_run.GLOBAL_RUN_CONTEXT).get("runner")
        return 0.0 if runner is not None and id(runner.io_manager) in _controls else super().random()


def patches() -> list[Patch]:
    return [
        replaced(sys.modules["trio._core._thread_cache"].ThreadCache, "start_thread_soon", _start_thread_soon),
        replaced(_run, "setup_runner", _controlled_runner),
        replaced(_run, "_r", _KeepsTheOrder()),
        replaced(_run, "_ALLOW_DETERMINISTIC_SCHEDULING", False),
        replaced(_Manager, "get_events", _events_for_later),
        replaced(_Manager, "process_events", _wait_and_process),
        replaced(_run.EntryQueue, "run_sync_soon", _call_soon),
        replaced(_run.CancelScope, _CANCEL, _cancelling),
        replaced(_run.Nursery, "_child_finished", _finishing_child),
        replaced(_run.Nursery, "_nested_child_finished", _nested_child_finished),
    ]
