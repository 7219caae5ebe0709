"""Which scope and scheduler the calling thread belongs to. It is light, since every session asks."""

from __future__ import annotations

import _thread
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .scheduler import Caller
    from .scope import Scope


UNSEEN_RUNS = "ASYNCGRAPH_UNSEEN_RUNS"  # under a command, names a file that a session in another process creates


class _Local(_thread._local):
    caller: Caller | None = None


local = _Local()
outermost: list[Scope] = []  # a thread that no scheduler knows still takes its policy from the last of these


def current_caller() -> Caller | None:
    """The calling thread, if it takes turns."""
    caller = local.caller
    return None if caller is None or caller.scheduler.is_closed else caller


def current_scope() -> Scope | None:
    caller = local.caller
    if caller is not None and caller.scheduler.scope.is_open:
        return caller.scheduler.scope
    return outermost[-1] if outermost else None


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """A block in which this thread, and those that it starts, see real locks, loops and clocks."""
    caller, local.caller = local.caller, None
    try:
        yield
    finally:
        local.caller = caller
