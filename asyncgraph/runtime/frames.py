"""Finds out where a task waits, and for what, from its suspended frames."""

from __future__ import annotations

import asyncio
import gc
import sys
import threading
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.sites import Site
from ..core.unpatched import getframe

_PRIMITIVES = {
    "Lock": "a lock",
    "Semaphore": "a semaphore",
    "CapacityLimiter": "a semaphore",
    "Queue": "a queue",
    "Event": "an event",
    "Condition": "a condition",
    "Barrier": "a barrier",
    "MemoryObjectReceiveStream": "a stream",
    "MemoryObjectSendStream": "a stream",
}
# Beyond these lie the lines that started the loop, or the process.
OUTERMOST = frozenset(("Loop._run_observed", "unrolled_run", "Popen._launch"))
_JOINS = ("__aexit__", "_aexit", "_wait", "_nested_child_finished")  # where a task waits for other tasks to end


def awaited_frames(task: Any) -> list[FrameType]:
    """Where a task of asyncio or trio is suspended, outermost first."""
    frames, waiter = [], task.get_coro() if hasattr(task, "get_coro") else task.coro
    while (frame := getattr(waiter, "cr_frame", None) or getattr(waiter, "gi_frame", None)) is not None:
        frames.append(frame)
        waiter = getattr(waiter, "cr_await", None) or getattr(waiter, "gi_yieldfrom", None)
    return frames


def raise_at_its_await(task: Any, error: Exception) -> bool:
    """Wake an asyncio task with the error, although what it awaits has not ended. Returns whether it could."""
    awaited: Any = getattr(task, "_fut_waiter", None)
    for callback, context in getattr(awaited, "_callbacks", None) or ():
        if id(getattr(callback, "__self__", None)) == id(task):
            awaited.remove_done_callback(callback)
            (failed := task.get_loop().create_future()).set_exception(error)
            task.get_loop().call_soon_unpicked(callback, failed, context=context)
            return True
    return False


def own_frames(frames: Iterable[FrameType]) -> list[FrameType]:
    return [frame for frame in frames if not is_library(frame.f_code.co_filename)]


def running_frames(frame: FrameType | None) -> list[FrameType]:
    """A thread's stack, outermost first."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def frames_of(thread: threading.Thread) -> list[FrameType]:
    """Another thread's stack, outermost first.

    Python 3.11 may collect garbage while it makes a frame's object. The thread can then run on and free that frame,
    which crashes the process, so the collector is off for as long.
    """
    pauses_collector = sys.version_info < (3, 12) and gc.isenabled()
    if pauses_collector:
        gc.disable()
    try:
        return running_frames(sys._current_frames().get(thread.ident or 0))
    finally:
        if pauses_collector:
            gc.enable()


def site_of(frame: FrameType) -> Site:
    return Site(frame.f_code.co_filename, frame.f_lineno or frame.f_code.co_firstlineno)


def raised_through(error: BaseException) -> list[Site]:
    """The lines of its traceback, outermost first."""
    return [Site(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def calling_frame() -> Any:
    """The innermost that is neither ours nor Python's, if there is one."""
    frame: Any = getframe(1)
    while frame is not None:
        package = module_of(frame).partition(".")[0]
        is_pythons = not package or (package in sys.stdlib_module_names and is_library(frame.f_code.co_filename))
        if package != "asyncgraph" and not is_pythons:
            return frame
        frame = None if frame.f_code.co_qualname in OUTERMOST else frame.f_back
    return None


def primitive_awaited(frames: list[FrameType]) -> Any:
    """The lock, queue or event that the user's own line, or else an op itself, awaits."""
    own = own_frames(frames) or [frame for frame in frames if frame.f_code.co_name in ("_work", "_converted")]
    for frame in frames[frames.index(own[-1]) + 1 :] if own else ():
        if not module_of(frame).startswith(("asyncio", "anyio", "trio", "asyncgraph.scripts")):
            break
        if "self" in frame.f_locals:
            return frame.f_locals["self"] if primitive_name(frame.f_locals["self"]) else None
    return None


def primitive_name(primitive: Any) -> str | None:
    return next((_PRIMITIVES[kind.__name__] for kind in type(primitive).__mro__ if kind.__name__ in _PRIMITIVES), None)


def waits_for_tasks(task: Any, frames: list[FrameType]) -> bool:
    """Whether only the end of other tasks can wake it."""
    waiter = getattr(task, "_fut_waiter", None)
    if isinstance(waiter, asyncio.Task) or all(
        isinstance(each, asyncio.Task) for each in getattr(waiter, "_children", [0])
    ):
        return True
    return any(
        frame.f_code.co_name in _JOINS and module_of(frame).startswith(("asyncio.task", "anyio", "trio"))
        for frame in frames[-3:]
    )
