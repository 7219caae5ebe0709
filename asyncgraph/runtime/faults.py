"""Faults: steps that widen a search beyond the timing that a program assumes."""

from __future__ import annotations

import asyncio.tasks
import contextlib
import math
import sys
import types
from collections.abc import Callable, Collection, Generator
from typing import TYPE_CHECKING, Any

from ..agent.places import is_library
from ..core.sites import user_site
from ..policies.waits import FAULT, Actor, Wait
from .current import current_caller
from .loops.asyncio_loop import Loop, LoopTimer
from .patches import replaced
from .story import awaited_frames, own_frames
from .timers import Timer

if TYPE_CHECKING:
    from .scope import Scope

_PASS_SLEEPS_ON = ("asyncio.", "anyio.", "asyncgraph.runtime.")
_ON_THE_WAY = (
    "sleep",
    "wait_for",
    "call_later",
    "call_at",
    "set_timer",
    "timer_set",
    "block",
    "_sleep_zero",
    "_delays",
    "_is_called_by_the_program",
)


class _Fault(Wait):
    __slots__ = ("act",)
    kind = "Fault"

    def __init__(self, actor: Actor, key: str, act: Callable[[], Any]) -> None:
        super().__init__(actor, key, FAULT)
        self.act = act

    def take(self) -> None:
        self.act()


def _is_called_by_the_program() -> bool:
    """As against a checkpoint of asyncio's or anyio's own."""
    frame: Any = sys._getframe(1)
    while frame.f_code.co_name in _ON_THE_WAY and frame.f_globals["__name__"].startswith(_PASS_SLEEPS_ON):
        frame = frame.f_back
    caller = frame.f_globals.get("__name__", "")  # the loop's own if the sleep was made a task
    return caller == "asyncio.events" or not caller.startswith(("asyncio.", "anyio.", "asyncgraph."))


class Faults:
    """`targets` are the tasks and cancel scopes that a first run saw the program cancel."""

    def __init__(self, scope: Scope, kinds: Collection[str], targets: Collection[str]) -> None:
        self._scope = scope
        self._kinds = kinds
        self._targets = targets
        self._pending: dict[Wait, Callable[[bool], bool | None]] = {}  # each says if it is on offer; None for never
        self._choices: Any = None

    def patch(self, stack: contextlib.ExitStack) -> None:
        if "delay" in self._kinds:
            stack.enter_context(replaced(asyncio.tasks, "__sleep0", self._sleep_zero))
        if "cancel" in self._kinds:
            watch_cancel_scopes(stack, self._cancel_scope_made, None)

    def offer(self, has_callbacks: bool) -> None:
        scheduler = self._scope.scheduler
        for fault, test in list(self._pending.items()):
            is_on = test(has_callbacks)
            if is_on and fault not in scheduler.ready:
                scheduler.offer(fault)
            elif not is_on:
                scheduler.withdraw(fault)
            if is_on is None:
                del self._pending[fault]

    def _add(
        self,
        kind: str,
        actor: Actor,
        key: str,
        text: Callable[[], str],
        act: Callable[[], Any],
        test: Callable[[bool], bool | None],
    ) -> None:
        def inject() -> None:
            del self._pending[fault]
            self._scope.story.fault(kind, text(), actor)
            if (history := self._scope.history) is not None:
                history.python_runs(fault.key)
            act()

        fault = _Fault(actor, f"{kind}:{key}", inject)
        self._pending[fault] = test

    def timer_set(self, timer: Timer) -> None:
        if timer.is_sleep and "delay" in self._kinds:
            timer.is_delayed = _is_called_by_the_program() and self._delays(timer.actor, timer.key)
        elif timer.is_deadline and isinstance(timer, LoopTimer) and timer.when < math.inf:
            # Python 3.11's `wait_for` can lose a result that comes with its deadline, which is not the program's fault.
            anywhere = "cancel" in self._kinds and timer.handle._callback.__name__ != "_release_waiter"
            if kind := next((kind for kind in ("timeout", "cancel") if kind in self._kinds), None):
                self._add(
                    kind,
                    timer.actor,
                    timer.key,
                    lambda: f"{self._scope.story.describe(timer)} expires",
                    lambda: self._scope.scheduler.rush(timer.when, spares_sleeps=True),
                    lambda has_callbacks: None if timer.is_cancelled else anywhere or not has_callbacks,
                )

    def _delays(self, actor: Actor, key: str) -> bool:
        if self._choices is None:
            self._choices = self._scope.new_ready_set(lane=1)
        on_time, late = Wait(actor, key + "-on-time"), Wait(actor, f"delay:{key}", FAULT)
        if self._scope.choose(self._choices, on_time, late) is on_time:
            return False
        site = user_site()
        self._scope.story.fault(
            "delay",
            f"the sleep of {self._scope.story.name(actor)}{f' at line {site.line}' if site else ''} is slow",
            actor,
        )
        return True

    @types.coroutine
    def _sleep_zero(self) -> Generator[Any, None, None]:
        loop: Any = asyncio.get_running_loop()
        actor = self._scope.current_actor() if type(loop) is Loop else None
        if actor is None or not _is_called_by_the_program() or not self._delays(actor, actor.next_key("-z")):
            yield
            return
        future = loop.create_future()
        handle = loop.call_later(0, lambda: future.done() or future.set_result(None))
        timer = loop._control.timers[id(handle)]
        timer.is_sleep = timer.is_delayed = True
        try:
            yield from future
        finally:
            handle.cancel()

    def task_made(self, task: Any, actor: Actor) -> None:
        def is_on(has_callbacks: bool) -> bool | None:
            if task.done() or task.cancelling():
                return None
            return getattr(task.get_coro(), "cr_suspended", False) and task.get_loop()._control.is_parked

        if actor.key in self._targets:
            self._add(
                "cancel", actor, actor.key, lambda: f"{self._scope.story.name(actor)} is cancelled", task.cancel, is_on
            )

    def _cancel_scope_made(self, cancel_scope: Any, actor: Actor, key: str) -> None:
        def is_on(has_callbacks: bool) -> bool | None:
            return None if cancel_scope.cancel_called else bool(cancel_scope._active)

        if key in self._targets:
            text = f"a cancel scope of {self._scope.story.name(actor)} is cancelled"
            loop = asyncio.get_running_loop()
            self._add("cancel", actor, key, lambda: text, lambda: loop.call_soon(cancel_scope.cancel), is_on)


def watch_cancel_scopes(
    stack: contextlib.ExitStack, on_entry: Callable[[Any, Actor, str], None], on_cancel: Callable[[Any], None] | None
) -> None:
    """anyio cancels blocks, not tasks, so a fault must do the same."""
    from anyio._backends._asyncio import CancelScope

    enter, cancel = CancelScope.__enter__, CancelScope.cancel

    def entering(cancel_scope: Any) -> Any:
        if (me := current_caller()) is not None:
            actor = me.scheduler.scope.current_actor()
            on_entry(cancel_scope, actor, actor.next_key("-c"))
        return enter(cancel_scope)

    def cancelling(cancel_scope: Any, *reason: Any, **options: Any) -> None:
        if on_cancel is not None and not is_library(sys._getframe(1).f_code.co_filename):
            on_cancel(cancel_scope)
        cancel(cancel_scope, *reason, **options)

    stack.enter_context(replaced(CancelScope, "__enter__", entering))
    stack.enter_context(replaced(CancelScope, "cancel", cancelling))


def watch_cancels(scope: Scope, stack: contextlib.ExitStack, targets: list[str]) -> None:
    """Note in `targets` what the program itself cancels."""

    class WatchedTask(asyncio.Task[Any]):
        def cancel(self, msg: Any = None) -> bool:
            caller = sys._getframe(1)
            module, name = caller.f_globals.get("__name__", ""), caller.f_code.co_name
            # A deadline, a task group that wakes its own task and anyio all take their cancels back.
            is_passing = module.startswith(
                ("anyio", "asyncgraph.", "asyncio.runners", "asyncio.timeouts", "async_timeout")
            )
            is_passing |= name in ("_on_task_done", "_cancel_and_wait")
            if (
                not is_passing
                and not self.done()
                and (own_frames(awaited_frames(self)) or not is_library(caller.f_code.co_filename))
            ):
                targets.append(scope.actor_of(self).key)
            return super().cancel(msg)

    keys: dict[Any, str] = {}
    scope.task_class = WatchedTask
    watch_cancel_scopes(
        stack,
        lambda entered, _, key: keys.update({entered: key}),
        lambda it: targets.extend([keys[it]] if it in keys else []),
    )
