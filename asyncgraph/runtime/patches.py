"""Puts the scheduler's clock, locks, threads and loop in place of Python's, and puts Python's back.

Each replacement acts as the original in a thread that no scheduler knows, so an object made in a scope outlives it.
"""

from __future__ import annotations

import _thread
import asyncio.runners
import concurrent.futures
import contextlib
import functools
import os
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .current import current_caller, local
from .loops.asyncio_loop import Loop, adopt
from .scheduler import Scheduler
from .threads import threads

_KEEP_THE_ORIGINALS = ("asyncgraph.", "_thread", "_queue", "_pytest.", "pytest_timeout", "execnet", "importlib")


class _Time:
    """Its bound methods stand in for builtins, since neither binds again when a class holds it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._real, self._real_ns = getattr(time, name), getattr(time, name + "_ns")

    def seconds(self) -> float:
        me = local.caller
        if me is None or me.scheduler.is_closed:
            return self._real()  # type: ignore[no-any-return]
        clock = me.scheduler.clock
        return clock.read() + clock.origins[self._name]

    def nanoseconds(self) -> int:
        return self._real_ns() if current_caller() is None else int(self.seconds() * 1e9)

    def sleep(self, seconds: float, /) -> None:
        threads.sleep(seconds)


_CLOCKS = {name: _Time(name) for name in ("time", "monotonic", "perf_counter")}
# Modules that said `from time import sleep` hold these under their own names.
_SHARED: list[tuple[Any, Any]] = [
    *((getattr(time, name), clock.seconds) for name, clock in _CLOCKS.items()),
    *((getattr(time, name + "_ns"), clock.nanoseconds) for name, clock in _CLOCKS.items()),
    (time.sleep, _CLOCKS["time"].sleep),
    (threading.Lock, threads.Lock),
    (queue.SimpleQueue, threads.SimpleQueue),
]
_FORWARDS = {id(real): ours for real, ours in _SHARED}
_BACKWARDS = {id(ours): real for real, ours in _SHARED}
_holders: dict[str, tuple[int, int, list[str]]] = {}  # for each module, its id and size, and the names that hold one


def _swap(table: dict[int, Any]) -> None:
    for title, module in list(sys.modules.items()):
        if type(module) is not ModuleType:
            continue
        names, known = vars(module), _holders.get(title)
        if known is None or known[:2] != (id(module), len(names)):
            items = () if title.startswith(_KEEP_THE_ORIGINALS) else list(names.items())
            held = [name for name, value in items if id(value) in _FORWARDS or id(value) in _BACKWARDS]
            known = _holders[title] = id(module), len(names), [name for name in held if "LockType" not in name]
        for name in known[2]:
            if id(names.get(name)) in table:
                names[name] = table[id(names[name])]


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = vars(owner).get(name, replaced)
    setattr(owner, name, value)
    try:
        yield
    finally:
        delattr(owner, name) if original is replaced else setattr(owner, name, original)


def _noting(owner: Any, name: str, note: Callable[..., None], is_after: bool = False) -> Any:
    """Patches a method so that, in a scope, `note` is called with the scheduler and the arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def noted(*arguments: Any, **options: Any) -> Any:
        if not is_after and (me := current_caller()) is not None:
            note(me.scheduler, *arguments, **options)
        result = original(*arguments, **options)
        if is_after and (me := current_caller()) is not None:
            note(me.scheduler, *arguments, **options)
        return result

    return replaced(owner, name, noted)


def _adopting_create_task() -> Any:
    original = asyncio.BaseEventLoop.create_task

    def create_task(loop: Any, coro: Any, **options: Any) -> Any:
        me = current_caller()
        if type(loop) is not Loop and me is not None and not loop.is_running() and adopt(loop, me.scheduler):
            return loop.create_task(coro, **options)
        return original(loop, coro, **options)

    return replaced(asyncio.BaseEventLoop, "create_task", create_task)


def _loop_starts(scheduler: Scheduler, *arguments: Any, firstiter: Any = None, **options: Any) -> None:
    """Every sort of event loop sets the hooks for async generators when it starts."""
    loop = getattr(firstiter, "__self__", None)
    if firstiter is not None and not adopt(loop, scheduler):
        name = (type(loop) if loop is not None else firstiter).__module__.partition(".")[0]
        scheduler.scope.lose_control("trio" if name == "trio" else f"a loop of {name}")


def _patch(stack: contextlib.ExitStack) -> None:
    _swap(_FORWARDS)
    stack.callback(_swap, _BACKWARDS)
    for patch in (
        replaced(threading, "_allocate_lock", threads.Lock),
        replaced(threading, "_CRLock", threads.reentrant_lock),
        replaced(threading.Thread, "start", threads.start),
        replaced(threading.Thread, "join", threads.join),
        replaced(concurrent.futures.ThreadPoolExecutor, "submit", threads.submit),
        _adopting_create_task(),
        _noting(sys, "set_asyncgen_hooks", _loop_starts),
        _noting(
            asyncio.runners,
            "_cancel_all_tasks",
            lambda scheduler, loop: scheduler.scope.cleans_up(asyncio.all_tasks(loop)),
        ),
        _noting(socket.socket, "__init__", lambda scheduler, sock, *_, **__: scheduler.sockets.add(sock), True),
        _noting(subprocess.Popen, "__init__", lambda scheduler, p, *_, **__: scheduler.children.append(p.pid), True),
    ):
        stack.enter_context(patch)


_lock = _thread.allocate_lock()
_stacks: list[contextlib.ExitStack] = []


@contextlib.contextmanager
def patched() -> Iterator[None]:
    """Scopes in several threads share the patches, and the last to end removes them."""
    with _lock:
        _stacks.append(contextlib.ExitStack())
        if len(_stacks) == 1:
            _patch(_stacks[0])
    try:
        yield
    finally:
        with _lock:
            _stacks.pop().close()


def _forget_the_parent() -> None:
    """A forked child has one thread and no watchdog, so nothing in it takes turns."""
    if (me := local.caller) is not None:
        me.scheduler.freeze()
        me.scheduler.clock.set_virtual(False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
