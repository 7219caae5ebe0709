"""The fault `cancel`: what the program cancels at one await is cancelled at any await that it passes.

A first run finds out what the program cancels. Those tasks and cancel scopes are the *targets* of the later runs.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...agent.places import is_library
from ...core.unpatched import getframe
from ...policies.waits import Actor
from ..current import program_place
from ..frames import awaited_frames, module_of, own_frames
from ..loops.asyncio_loop import control_of
from ..observer import Observer, Sync
from ..replacing import Patch, replaced, when_imported
from ..scheduler import Scheduler
from ..scope import Scope
from .step import offer_fault

# A deadline, a task group that wakes its own task and anyio all take their cancels back.
_PASSING_MODULES = ("anyio", "asyncgraph.", "asyncio.runners", "asyncio.timeouts", "async_timeout")
_PASSING_FUNCTIONS = ("_on_task_done", "_cancel_and_wait")


class Cancel(Observer):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._scope = scheduler, scheduler.scope

    def scope_opens(self, stack: contextlib.ExitStack) -> None:
        _watch_cancel_scopes(stack, self._cancel_scope_entered, None)

    def actor_made(self, actor: Actor, task: Any) -> None:
        def is_on(has_callbacks: bool) -> bool | None:
            if task.done() or task.cancelling():
                return None
            control = control_of(task.get_loop())
            return getattr(task.get_coro(), "cr_suspended", False) and control is not None and control.is_parked

        if actor.key in self._scope.targets and isinstance(task, asyncio.Task):
            offer_fault(self._scheduler, f"cancel:{actor.key}", actor, "{} is cancelled", task, task.cancel, is_on)

    def _cancel_scope_entered(self, cancel_scope: Any, actor: Actor, key: str) -> None:
        def is_on(has_callbacks: bool) -> bool | None:
            if cancel_scope.cancel_called:
                return None
            return bool(getattr(cancel_scope, "_active", None) or getattr(cancel_scope, "_cancel_status", None))

        if key in self._scope.targets and (place := program_place()) is not None:
            loop = next(loop for loop in reversed(self._scheduler.loops) if loop.thread is place[1])
            what = "a cancel scope of {} is cancelled"
            offer_fault(
                self._scheduler,
                f"cancel:{key}",
                actor,
                what,
                cancel_scope,
                lambda: loop.soon(cancel_scope.cancel),
                is_on,
            )


class CancelTargets(Observer):
    """Notes in `keys` what the program itself cancels."""

    follows_steps = True

    def __init__(self, scope: Scope) -> None:
        self.keys: list[str] = []
        self._scope = scope
        self._cancel_scopes: dict[Any, str] = {}

    def scope_opens(self, stack: contextlib.ExitStack) -> None:
        _watch_cancel_scopes(stack, self._cancel_scope_entered, self._cancel_scope_cancelled)

    def _cancel_scope_entered(self, cancel_scope: Any, actor: Actor, key: str) -> None:
        self._cancel_scopes[cancel_scope] = key

    def _cancel_scope_cancelled(self, cancel_scope: Any) -> None:
        if cancel_scope in self._cancel_scopes and self._scope.are_faults_on:
            self.keys.append(self._cancel_scopes[cancel_scope])

    def synchronized(self, operation: Sync, task: Any) -> None:
        if (
            operation is not Sync.CANCEL
            or not isinstance(task, asyncio.Task)
            or task.done()
            or not self._scope.are_faults_on
        ):
            return
        caller = getframe(3)  # past the scope and the task's own method
        is_passing = module_of(caller).startswith(_PASSING_MODULES) or caller.f_code.co_name in _PASSING_FUNCTIONS
        if not is_passing and (own_frames(awaited_frames(task)) or not is_library(caller.f_code.co_filename)):
            self.keys.append(self._scope.actors.of(task, "task").key)


def _watch_cancel_scopes(
    stack: contextlib.ExitStack, on_entry: Callable[[Any, Actor, str], None], on_cancel: Callable[[Any], None] | None
) -> None:
    """anyio and trio cancel blocks, not tasks, so a fault must do the same."""

    def patches_for(module: Any) -> list[Patch]:
        enter, cancel = module.CancelScope.__enter__, module.CancelScope.cancel

        def entering(cancel_scope: Any) -> Any:
            if (place := program_place()) is not None:
                actor = place[0].current_actor(place[1])
                on_entry(cancel_scope, actor, actor.next_key("-c"))
            return enter(cancel_scope)

        def cancelling(cancel_scope: Any, *reason: Any, **options: Any) -> None:
            caller: Any = getframe(1)
            if module_of(caller) == "anyio._backends._trio":
                caller = caller.f_back
            if on_cancel is not None and not is_library(caller.f_code.co_filename):
                on_cancel(cancel_scope)
            cancel(cancel_scope, *reason, **options)

        return [replaced(module.CancelScope, "__enter__", entering), replaced(module.CancelScope, "cancel", cancelling)]

    for name in ("anyio._backends._asyncio", "trio"):
        stack.enter_context(when_imported(name, patches_for))
