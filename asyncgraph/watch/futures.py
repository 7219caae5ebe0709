"""asyncio's futures and tasks, which are written in C and are known by what they do."""

from __future__ import annotations

import types
from asyncio import Future
from collections.abc import Mapping, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import is_a
from .effects import Effect
from .instrument import discover, meet_type
from .log import READ, WRITE, Hook, hook_for, is_skipped, state

STATE = "state"


def _completes(hook: Hook, future: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.listener.future_completes(future, hook)


def _cancels(hook: Hook, future: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.listener.future_cancelled(future, hook)


def _asks(hook: Hook, future: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.listener.note_on(future, STATE, READ, hook)


def _asks_about_cancels(hook: Hook, task: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.listener.note_on(task, "cancel", READ, hook)


def _uncancels(hook: Hook, task: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.listener.note_on(task, "cancel", WRITE, hook)


def _adds_callback(hook: Hook, future: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    for callback in arguments[:1]:
        discover(callback)
        state.listener.callback_added(future, callback, hook)


def _waits(hook: Hook, future: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    state.listener.future_awaited(future, hook)


_EFFECTS: dict[str, Effect] = {
    **dict.fromkeys(["set_result", "set_exception"], _completes),
    **dict.fromkeys(["done", "cancelled", "result", "exception", "remove_done_callback", "__repr__"], _asks),
    **dict.fromkeys(["__await__", "__iter__"], _waits),
    "cancel": _cancels,
    "cancelling": _asks_about_cancels,
    "uncancel": _uncancels,
    "add_done_callback": _adds_callback,
}


def effect_of(kind: type, name: str) -> Effect | None:
    return _EFFECTS.get(name) if issubclass(kind, Future) else None


@hook_for("await")
class Await(Hook):
    __slots__ = ()

    def __getitem__(self, operand: Any) -> None:
        if type(operand) is not types.CoroutineType and not (state.is_special and is_skipped(self)):
            self.note_safely(operand)

    def note(self, operand: Any) -> None:
        if is_a(operand, Future):
            state.listener.future_awaited(operand, self)
        else:
            meet_type(type(operand))
