"""Makes a thread from before the scope take turns, from the moment that it meets the program."""

from __future__ import annotations

import _thread
import threading
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..current import local, schedulers
from ..scheduler import Scheduler
from .controlled import DONE, ControlledThread, at_once

_farewells = _thread._local()


class _Farewell:
    """It lives as long as its thread, whose end the scheduler would otherwise not hear of."""

    def __init__(self, scheduler: Scheduler, thread: ControlledThread) -> None:
        self._scheduler, self._thread = scheduler, thread

    def __del__(self) -> None:
        self._scheduler.leave(self._thread, DONE)


def adopt_this_thread(scheduler: Scheduler) -> ControlledThread:
    """Where the rules do not order it, it takes only one turn, and the caller must then `leave`."""
    me = scheduler.adopt(threading.current_thread())
    if scheduler.scope.rules.orders_all_waits and me.is_adopted:
        local.place = scheduler, me
        _farewells.last = _Farewell(scheduler, me)
    return me


def adopt_if_it_shares(thing: Any) -> tuple[Scheduler, ControlledThread] | None:
    """Called by a thread that takes no turns, when it uses a lock or a queue."""
    for scheduler in () if local.is_suspended else schedulers:
        preexisting = scheduler.world.preexisting
        thread = vars(threading)["_active"].get(_thread.get_ident())
        if id(thing) in preexisting.shared and thread in preexisting.threads and not scheduler.is_closed:
            me = adopt_this_thread(scheduler)
            me.met_at = preexisting.shared[id(thing)]
            scheduler.block(me, at_once, "")
            return None if scheduler.is_closed else (scheduler, me)
    return None
