"""The fault `delay`: a sleep stands for I/O of unknown length, and may end any time later.

A thread or a reply can be held up too; that is the `Tick` in `offers.py`.
"""

from __future__ import annotations

import asyncio.tasks
import contextlib
import types
from collections.abc import Generator
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.unpatched import getframe
from ...policies.waits import Wait
from ..current import program_place
from ..frames import module_of
from ..loops.asyncio_loop import control_of
from ..observer import Observer
from ..replacing import replaced
from ..scheduler import Scheduler
from ..timers import JITTER, Timer

_RUNTIME = __name__.rsplit(".", 2)[0]
_LOOPS = ("asyncio.", "anyio.", "trio.")
_PASS_SLEEPS_ON: tuple[str, ...] = ("sleep", "sleep_until", "wait_for", "call_later", "call_at", "__enter__", "wrapper")
_PASS_SLEEPS_ON += ("_might_change_registered_deadline", "__exit__", "entering")


def _is_called_by_the_program() -> bool:
    """As against a checkpoint of asyncio's or anyio's own."""
    frame: Any = getframe(1)
    while module_of(frame).startswith(_RUNTIME):
        frame = frame.f_back
    while frame.f_code.co_name in _PASS_SLEEPS_ON and module_of(frame).startswith((*_LOOPS, "contextlib", _RUNTIME)):
        frame = frame.f_back
    caller = module_of(frame)  # the loop's own if the sleep was made a task
    return caller == "asyncio.events" or not caller.startswith((*_LOOPS, "asyncgraph."))


class Delay(Observer):
    follows_steps = True

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._scope = scheduler, scheduler.scope

    def scope_opens(self, stack: contextlib.ExitStack) -> None:
        stack.enter_context(replaced(asyncio.tasks, "__sleep0", _sleep_zero))

    def timer_set(self, timer: Timer) -> None:
        if timer.is_sleep and self._scope.has_fault("delay") and _is_called_by_the_program():
            timer.may_be_delayed = True
            timer.is_delayed = self._scope.chooses("delay", timer.actor, timer.key)

    def taken(self, wait: Wait) -> None:
        if isinstance(wait, Timer) and wait.is_delayed:
            late = self._scheduler.clock.now - wait.when
            how = f"ends {late * 1000:.3g} ms late" if late > JITTER / 2 else "is slow"
            self._scope.fault_injected(
                "delay", wait.actor, f"the sleep of {{}} {how}", late if late > JITTER / 2 else 0.0
            )


@types.coroutine
def _sleep_zero() -> Generator[Any, None, None]:
    place, control = program_place(), control_of(asyncio._get_running_loop())
    if place is not None and control is not None and place[0].scope.has_fault("delay") and _is_called_by_the_program():
        actor = place[0].current_actor(place[1])
        if place[0].scope.chooses("delay", actor, actor.next_key("-z")):
            future = control.loop.create_future()
            handle = control.loop.call_later(0, lambda: future.done() or future.set_result(None))
            timer = control.timers[id(handle)]
            timer.is_sleep = timer.is_delayed = timer.may_be_delayed = True
            try:
                yield from future
            finally:
                handle.cancel()
            return
    yield
