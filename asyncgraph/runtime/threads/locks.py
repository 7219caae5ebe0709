"""Locks and `SimpleQueue`, with a switch point at each operation and with waits that go through the scheduler.

Conditions, events, semaphores, barriers, futures and `queue.Queue` are built on these. The objects stay the real ones,
so it does not matter when they were made. In a thread that takes no turns, each method acts as the original.
"""

from __future__ import annotations

import _queue
import _thread
import contextlib
import threading
import types
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.unpatched import getframe
from ..current import local, program_place, schedulers
from ..observer import Sync
from ..replacing import Patch, replaced
from ..scheduler import Scheduler
from .adoption import adopt_if_it_shares
from .controlled import A_LOCK, PRIMITIVES, ControlledThread

__tracebackhide__ = True  # a deadlock is raised through here, and pytest need not show that

_LOCK: Any = _thread.LockType
_RLOCK: Any = _thread.RLock
_QUEUE: Any = _queue.SimpleQueue
POOLS = "concurrent.futures.thread"
_put, _get, _size = _QUEUE.put, _QUEUE.get, _QUEUE.qsize
_is_locked, _is_owned = _LOCK.locked, _RLOCK._is_owned
_restore, _save = _RLOCK._acquire_restore, _RLOCK._release_save


def wait_until(
    is_done: Callable[[], Any], can_go: Callable[[], Any], why: str, timeout: float | None
) -> float | bool | None:
    """True once `is_done`, False if time runs out, or else the time left for a real wait."""
    while (place := program_place()) is not None:
        scheduler, me = place
        if not scheduler.is_engaged:  # only a thread from outside the scope can end this wait
            break
        started = scheduler.clock.now
        scheduler.block(me, can_go, why, timeout)
        if is_done():
            return True
        if timeout is not None and (timeout := timeout - (scheduler.clock.now - started)) <= 1e-9:
            return False
    return timeout


def _place_for(thing: Any) -> tuple[Scheduler, ControlledThread] | None:
    """The calling thread, if its use of this lock or queue is for the scheduler to order."""
    place = local.place
    if place is None or place[0].is_closed:
        return adopt_if_it_shares(thing) if schedulers else None
    scheduler, me = place
    if me.is_picking:
        return None
    if not scheduler.scope.rules.orders_all_waits:
        return place if scheduler.scope.rules.orders_lock(thing) else None
    if (preexisting := scheduler.world.preexisting).threads:
        preexisting.shared.setdefault(id(thing), len(preexisting.shared))
    return place


def _label(operation: str) -> str:
    """A switch point is named after the function that it is in."""
    return f"{getframe(2).f_code.co_name.strip('<>')}.{operation}"


def _is_free(lock: Any) -> bool:
    return not _is_locked(lock) if type(lock) is _LOCK else _RLOCK.__repr__(lock).startswith("<unlocked")


def _may_take(scheduler: Scheduler, lock: Any) -> bool:
    return scheduler.scope.rules.lets_newcomers_barge or id(lock) not in scheduler.lock_waiters


def _wait_for_lock(
    scheduler: Scheduler, me: ControlledThread, lock: Any, take: Callable[[], Any], timeout: float | None
) -> float | bool | None:
    # A condition's waiter is a lock that its own thread holds, and the wait is for what the condition stands for.
    frame = getframe(2)
    is_signal = frame.f_code is threading.Condition.wait.__code__ and frame.f_locals.get("waiter") is lock
    scheduler.lock_waiters[id(lock)] += 1
    me.waits_for = None if is_signal else lock
    try:
        return wait_until(take, lambda: _is_free(lock), _what_is_awaited(frame) if is_signal else A_LOCK, timeout)
    finally:
        me.waits_for = None
        scheduler.lock_waiters[id(lock)] -= 1
        if not scheduler.lock_waiters[id(lock)]:
            del scheduler.lock_waiters[id(lock)]


def _what_is_awaited(frame: Any) -> str:
    return PRIMITIVES.get(frame.f_back.f_code.co_qualname.partition(".")[0], PRIMITIVES[""])


def _methods_of(kind: Any) -> dict[str, Any]:
    real_acquire, real_release = kind.acquire, kind.release
    is_reentrant = kind is _RLOCK

    def acquire(lock: Any, blocking: bool = True, timeout: float = -1) -> Any:
        place = _place_for(lock)
        if place is None or not place[0].clock.is_virtual or (is_reentrant and _is_owned(lock)):
            is_taken = real_acquire(lock, blocking, timeout)
            if is_taken and place is not None and place[0].scope.step_observers:
                place[0].scope.synchronized(Sync.ACQUIRE, lock)
            return is_taken
        scheduler, me = place
        scope = scheduler.scope
        if len(scheduler.threads) > 1:
            scheduler.switch_point(me, _label("acquire"))
        is_a_try = not blocking or not timeout or (timeout < 0 and timeout != -1)
        if scope.step_observers:
            scope.synchronized(Sync.PEEK if is_a_try or timeout > 0 else Sync.ATTEMPT, lock)
        if is_a_try:
            is_taken = real_acquire(lock, blocking, timeout)
        elif _may_take(scheduler, lock) and real_acquire(lock, False):
            is_taken = True
        else:
            left = _wait_for_lock(
                scheduler, me, lock, lambda: real_acquire(lock, False), None if timeout < 0 else timeout
            )
            is_taken = left if isinstance(left, bool) else real_acquire(lock, True, -1 if left is None else left)
        if scheduler.scope.step_observers and not scheduler.is_closed:
            scheduler.scope.synchronized(Sync.ACQUIRE if is_taken else Sync.PEEK, lock)
        return is_taken

    def release(lock: Any, *details: object) -> None:
        place = _place_for(lock)
        real_release(lock)
        if place is not None:
            scheduler, me = place
            if scheduler.scope.step_observers:
                scheduler.scope.synchronized(Sync.RELEASE, lock)
            if len(scheduler.threads) > 1 and not (is_reentrant and _is_owned(lock)):
                scheduler.switch_point(me, _label("release"))

    def locked(lock: Any) -> bool:
        if (place := _place_for(lock)) is not None:
            place[0].switch_point(place[1], _label("locked"))
            place[0].scope.synchronized(Sync.PEEK, lock)
        return not _is_free(lock)

    methods = {"acquire": acquire, "__enter__": acquire, "release": release, "__exit__": release}
    return methods | ({"locked": locked} if hasattr(kind, "locked") else {})


def _release_save(lock: Any) -> Any:
    state = _save(lock)
    if (place := _place_for(lock)) is not None:
        for _ in range(state[0]):
            place[0].scope.synchronized(Sync.RELEASE, lock)
    return state


def _acquire_restore(lock: Any, state: Any) -> None:
    if (place := _place_for(lock)) is not None:
        scheduler, me = place
        scheduler.switch_point(me, _label("acquire"))
        scheduler.scope.synchronized(Sync.ATTEMPT, lock)
        if not _is_free(lock) or not _may_take(scheduler, lock):
            try:
                _wait_for_lock(scheduler, me, lock, lambda: _is_free(lock), None)
            except BaseException:
                if _is_free(lock):  # the caller's `with` block is about to release it
                    _restore(lock, state)
                raise
        for _ in range(state[0]):
            scheduler.scope.synchronized(Sync.ACQUIRE, lock)
    _restore(lock, state)


def put(queue: Any, item: Any, block: bool = True, timeout: float | None = None) -> None:
    if (place := _place_for(queue)) is not None:
        place[0].switch_point(place[1], _label("put"))
        place[0].scope.synchronized(Sync.PUT, queue)
    _put(queue, item)


def get(queue: Any, block: bool = True, timeout: float | None = None) -> Any:
    if (place := _place_for(queue)) is None:
        return _get(queue, block, timeout)
    scheduler, me = place
    is_for_a_job = getframe(1).f_globals.get("__name__") == POOLS
    if not is_for_a_job:
        scheduler.switch_point(me, _label("get"))
    if block and not _size(queue) and (timeout is None or timeout > 0):
        if me.is_pooled:
            me.is_idle_worker = is_for_a_job
        scheduler.scope.synchronized(Sync.ATTEMPT, queue)
        left = wait_until(lambda: _size(queue), lambda: _size(queue), PRIMITIVES["Queue"], timeout)
        block, timeout = (False, None) if isinstance(left, bool) else (True, left)
    elif not block or timeout is not None:
        scheduler.scope.synchronized(Sync.PEEK, queue)
    if not scheduler.is_closed:
        scheduler.scope.synchronized(Sync.GET if _size(queue) else Sync.PEEK, queue)
    return _get(queue, block, timeout)


def get_nowait(queue: Any) -> Any:
    is_for_a_job = getframe(1).f_globals.get("__name__") == POOLS
    return _get(queue, False) if is_for_a_job else get(queue, False)


def qsize(queue: Any) -> Any:
    if (place := _place_for(queue)) is not None:
        place[0].switch_point(place[1], _label("qsize"))
        place[0].scope.synchronized(Sync.PEEK, queue)
    return _size(queue)


class StoredMethod:
    """A condition keeps its lock's bound methods. One from before the scope would keep the originals."""

    def __init__(self, owner: type, name: str) -> None:
        self._name = name
        self._fallback = vars(owner).get(name)

    def __get__(self, condition: Any, kind: Any = None) -> Any:
        if condition is None or self._name not in vars(condition):
            return self._fallback.__get__(condition, kind) if self._fallback else self
        method = vars(condition)[self._name]
        if isinstance(method, types.BuiltinMethodType):
            return getattr(method.__self__, method.__name__)
        return method

    def __set__(self, condition: Any, method: Any) -> None:
        vars(condition)[self._name] = method

    def __delete__(self, condition: Any) -> None:
        with contextlib.suppress(KeyError):
            del vars(condition)[self._name]


_METHODS: dict[Any, dict[str, Any]] = {
    _LOCK: _methods_of(_LOCK),
    _RLOCK: _methods_of(_RLOCK) | {"_release_save": _release_save, "_acquire_restore": _acquire_restore},
    _QUEUE: {"put": put, "put_nowait": put, "get": get, "get_nowait": get_nowait, "qsize": qsize},
    threading.Condition: {
        name: StoredMethod(threading.Condition, name)
        for name in ("acquire", "release", "_release_save", "_acquire_restore")
    },
}
_METHODS[_QUEUE]["empty"] = lambda queue: not qsize(queue)


def patches() -> list[Patch]:
    return [replaced(kind, name, method) for kind, methods in _METHODS.items() for name, method in methods.items()]
