"""What makes threads take turns: locks, queues, sleeps, starts and joins that block through the scheduler.

Conditions, events, semaphores and `queue.Queue` are built on these locks. Outside a scope each acts as the real one.
"""

from __future__ import annotations

import _queue
import _thread
import concurrent.futures
import contextvars
import itertools
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from ...core.sites import user_site
from ..clock import real_sleep
from ..current import current_caller, local, suspended
from ..scheduler import AWAY, DONE, PARKED, Caller, at_once
from ..story import STARTING

_start, _join = threading.Thread.start, threading.Thread.join
_POOLS = "concurrent.futures.thread"
_submit = concurrent.futures.ThreadPoolExecutor.submit


def _can_block() -> Caller | None:
    me = local.caller
    return me if me is not None and not me.is_picking and not me.scheduler.is_closed else None


def _wait(
    is_done: Callable[[], Any], can_go: Callable[[], Any], why: str, timeout: float | None
) -> float | bool | None:
    """True once `is_done`, False if time runs out, or else the time left for a real wait."""
    while (me := _can_block()) is not None:
        scheduler = me.scheduler
        if not scheduler.is_engaged:  # only a thread from outside the scope can end this wait
            break
        started = scheduler.clock.now
        scheduler.block(me, can_go, why, timeout)
        if is_done():
            return True
        if timeout is not None and (timeout := timeout - (scheduler.clock.now - started)) <= 0:
            return False
    return timeout


class Lock:
    __slots__ = ("__weakref__", "_real", "_waiters")

    def __init__(self) -> None:
        self._real = _thread.allocate_lock()
        self._waiters = 0

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        real = self._real
        if not blocking or not timeout or (timeout < 0 and timeout != -1):
            return real.acquire(blocking, timeout)
        if not self._waiters and real.acquire(False):  # with waiters, the policy says who is next
            return True
        self._waiters += 1
        try:
            left = _wait(
                lambda: real.acquire(False), lambda: not real.locked(), "a lock", None if timeout < 0 else timeout
            )
        finally:
            self._waiters -= 1
        return left if isinstance(left, bool) else real.acquire(True, -1 if left is None else left)

    __enter__ = acquire

    def release(self) -> None:
        self._real.release()

    def __exit__(self, *details: object) -> None:
        self._real.release()

    def locked(self) -> bool:
        return self._real.locked()

    def _at_fork_reinit(self) -> None:
        self._real, self._waiters = _thread.allocate_lock(), 0


def reentrant_lock() -> Any:
    """Python's own, built on our lock. trio, which we do not control, insists on the one in C."""
    frames = itertools.islice(traceback.walk_stack(sys._getframe(1)), 3)
    is_trios = any(frame.f_globals.get("__name__", "").startswith("trio.") for frame, _ in frames)
    return _thread.RLock() if is_trios else threading._PyRLock()  # type: ignore[attr-defined]


class SimpleQueue(_queue.SimpleQueue):  # type: ignore[type-arg]
    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if block and self.empty() and (timeout is None or timeout > 0):
            if (me := local.caller) is not None and me.is_pooled:
                me.is_idle_worker = sys._getframe(1).f_globals.get("__name__") == _POOLS
            left = _wait(self.qsize, self.qsize, "a queue", timeout)
            block, timeout = (False, None) if isinstance(left, bool) else (True, left)
        return super().get(block, timeout)


def sleep(seconds: float, /) -> None:
    me = _can_block()
    if me is not None and me.scheduler.is_engaged and seconds >= 0:
        clock = me.scheduler.clock
        ends = clock.now + seconds
        me.scheduler.block(me, None if seconds else at_once, "a sleep", seconds or None, is_sleep=True)
        if not me.scheduler.is_closed:
            return
        seconds = max(ends - clock.now, 0)
    real_sleep(seconds)


def start(thread: threading.Thread) -> None:
    me = _can_block()
    if me is None or thread.ident is not None:
        return _start(thread)
    scheduler, run = me.scheduler, thread.run
    caller = Caller(scheduler, thread, PARKED)
    caller.is_pooled = caller.is_idle_worker = getattr(getattr(thread, "_target", None), "__module__", "") == _POOLS
    actor = scheduler.scope.actors[caller] = scheduler.scope.new_actor(".h", "thread")
    actor.origin = site.line if (site := user_site()) else 0

    def take_turns() -> None:
        scheduler.await_first_turn(caller)
        local.caller = caller
        try:
            run()
        except BaseException as error:
            scheduler.scope.thread_failed(thread, error)
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            thread._invoke_excepthook(thread)  # type: ignore[attr-defined]
        finally:
            vars(thread).pop("run", None)
            scheduler.scope.story.thread_stops(caller, has_ended=True)
            scheduler.leave(caller, DONE)
            local.caller = None

    thread.run = take_turns  # type: ignore[method-assign]
    with suspended():
        _start(thread)
    caller.until = at_once
    scheduler.admit(caller)
    if scheduler.is_closed and caller.gate.locked():
        caller.gate.release()
    if not caller.is_idle_worker:
        scheduler.block(me, at_once, STARTING)


def join(thread: threading.Thread, timeout: float | None = None) -> None:
    me = _can_block()
    other = next((each for each in me.scheduler.callers if each.thread is thread), None) if me else None
    if me is not None and other is not None and other is not me and not other.is_guest:
        left = _wait(lambda: other.state == DONE, lambda: other.state == DONE, f"{thread.name} to end", timeout)
        if left is False:
            return
        timeout = None if left is True else left
    with suspended():
        _join(thread, timeout)


def submit(pool: Any, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """The policy says when a job starts. A worker that has taken one may still be slow to begin it."""
    submitter = current_caller()
    if submitter is None:
        return _submit(pool, function, *arguments, **keywords)
    scheduler = submitter.scheduler
    for thread in pool._threads - {caller.thread for caller in scheduler.callers}:
        scheduler.caller_of(thread)  # now, so that a wait for the job gives up the turn
    job = scheduler.scope.new_actor(".j", "thread")
    job.label = getattr(_innermost(function, arguments), "__name__", "")

    def when_picked() -> Any:
        me = _can_block()
        if me is None and not scheduler.is_closed:
            me = scheduler.caller_of(threading.current_thread())
        if me is None:
            return function(*arguments, **keywords)
        me.scheduler.scope.actors[me] = job
        me.is_idle_worker = False
        me.scheduler.block(me, at_once, "")
        if me.is_guest:
            scheduler.leave(me, AWAY)
        return function(*arguments, **keywords)

    return _submit(pool, when_picked)


def _innermost(function: Any, arguments: Sequence[Any]) -> Any:
    """`asyncio.to_thread` hands over a partial of `Context.run`."""
    given = [*getattr(function, "args", ()), *arguments]
    function = getattr(function, "func", function)
    return given[0] if given and isinstance(getattr(function, "__self__", None), contextvars.Context) else function
