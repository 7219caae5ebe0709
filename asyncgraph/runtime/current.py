"""Which scope and scheduler the calling thread belongs to. It imports little, since every session asks."""

from __future__ import annotations

import _thread
import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

if TYPE_CHECKING:
    from .scheduler import Scheduler
    from .scope import Scope
    from .threads.controlled import ControlledThread

UNSEEN_RUNS = "ASYNCGRAPH_UNSEEN_RUNS"  # under a command, names a file that a session in another process creates


class _Local(_thread._local):
    place: tuple[Scheduler, ControlledThread] | None = None
    is_suspended = False  # so that its lack of a place is no reason to adopt it


local = _Local()
schedulers: list[Scheduler] = []  # a thread that none of them knows still takes its policy from the last


def current_place() -> tuple[Scheduler, ControlledThread] | None:
    """The calling thread and its scheduler, if it takes turns."""
    place = local.place
    return None if place is None or place[0].is_closed else place


def program_place() -> tuple[Scheduler, ControlledThread] | None:
    """The same, unless the thread is running the scheduler's own code."""
    place = local.place
    return None if place is None or place[0].is_closed or place[1].is_picking else place


def current_scope() -> Scope | None:
    place = local.place
    if place is not None and place[0].scope.is_open:
        return place[0].scope
    scope = schedulers[-1].scope if schedulers else None
    while scope is not None and scope.outer is not None:
        scope = scope.outer
    return scope


def scope_for_graphs() -> Scope | None:
    """A graph's runs are ordered only in the root, so a child that makes one goes its own way."""
    place = current_place()
    if place is not None and place[0].processes is not None and not place[0].processes.is_root:
        place[0].close()
    return current_scope()


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """A block in which this thread, and those that it starts, see real locks, loops and clocks."""
    before = local.place, local.is_suspended
    local.place, local.is_suspended = None, True
    try:
        yield
    finally:
        local.place, local.is_suspended = before


def is_asyncio() -> bool:
    """Whether the calling coroutine runs on asyncio, and not on trio."""
    module = sys.modules.get("asyncio")
    return module is not None and module._get_running_loop() is not None and module.current_task() is not None
