"""The hooks at the start and the end of a primitive's operation, which apply its rules."""

from __future__ import annotations

import asyncio
import functools
from types import FrameType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..runtime.current import local
from ..runtime.frames import awaited_frames, module_of, site_of
from ..runtime.loops.asyncio_loop import note_use_outside_the_loop
from .files import path_given
from .instrument import functions_of
from .log import Hook, hook_for, hook_outside_code, is_skipped, state
from .primitives import PRIMITIVES
from .primitives.condition import past_conditions
from .primitives.executor import counts_idle_workers
from .primitives.rules import caller_of_the_operation, peek

START = "operation"  # ends the label of the switch point at which an atomic operation starts
_OF_A_LOOP = ("asyncio.locks", "asyncio.queues")
_running_loop = asyncio._get_running_loop


@functools.lru_cache(1024)
def _is_atomic(module: str, function: str) -> bool:
    return any(function.partition(".")[0] in each.atomic.get(module, ()) for each in PRIMITIVES)


def is_inside(frame: FrameType | None) -> bool:
    """Whether the frame is in an atomic operation, whose own switch points and locks count for nothing."""
    frame = past_conditions(frame)
    return frame is not None and _is_atomic(module_of(frame), frame.f_code.co_qualname)


def note_wait_given_up(task: Any) -> None:
    """A cancel that ends a wait on a primitive sees, as a timeout does, that the wait has not yet succeeded."""
    for frame in awaited_frames(task):
        function = functions_of.get(id(frame.f_code))
        if function is None or function.rule is None or not function.rule.may_wait:
            continue
        if (primitive := frame.f_locals.get("self")) is not None:
            hook = hook_outside_code("primitive", function.name, site_of(frame))
            peek(hook, primitive._state if function.qualname.startswith("Memory") else primitive)


def _is_soft_here(frame: Any) -> bool:
    """Whether the function of this frame is running as part of a soft one."""
    function = None if frame is None else functions_of.get(id(frame.f_code))
    return function is not None and function.is_soft


@hook_for("entered")
class Entered(Hook):
    __slots__ = ()

    def note(self, operands: tuple[Any, ...]) -> None:
        function, operation = self.function, self.function.rule
        if operation is None or counts_idle_workers(function, caller := caller_of_the_operation()):
            return
        if state.is_threaded and _is_atomic(function.module, function.qualname) and not is_inside(caller):
            assert local.place is not None
            local.place[0].switch_point(local.place[1], f"{function.name}.{START}")
        if state.is_threaded and function.module in _OF_A_LOOP and operation.on_entry and _running_loop() is None:
            note_use_outside_the_loop()  # in another order it would have a task to wake
        if not operation.is_soft:
            function.is_soft = _is_soft_here(caller)
        if operation.on_entry is not None:
            operation.on_entry(self, *operands[2:])


@hook_for("left")
class Left(Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[Any, Any]) -> None:
        has_a_rule = self.function.rule is None or self.function.rule.on_return is not None
        if has_a_rule and operands[1] is not None and not (state.is_special and is_skipped(self)):
            self.note_safely(operands)

    def note(self, operands: tuple[Any, Any]) -> None:
        if self.function.rule is None:  # it is a `__fspath__`
            path_given(operands[1], self.function.qualname, operands[0])
        elif not counts_idle_workers(self.function, caller_of_the_operation()):
            self.function.rule.on_return(self, *operands)
