"""How a primitive is described, and what the rules of several have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import is_a
from ...core.unpatched import program_frame
from ...runtime.timers import HOLD
from ..log import READ, READ_ITEMS, WRITE, Hook, hook_outside_code, note_read, state

Rule = Callable[..., None] | None


class Operation(NamedTuple):
    """A function that is known by what it does."""

    is_soft: bool  # or else it is soft only when a soft function calls it
    variables: tuple[str, ...] = ()  # the first is the primitive
    on_entry: Rule = None  # it is given the hook and the variables
    on_return: Rule = None  # it is given the hook, the result and the primitive
    may_wait: bool = False


class Primitive(NamedTuple):
    operations: Mapping[str, Mapping[str, Operation]]  # by module, and then by a pattern for the function's name
    atomic: Mapping[str, tuple[str, ...]] = {}  # by module, the classes whose methods hold a thread's lock throughout


def soft(*variables: str, on_entry: Rule = None, on_return: Rule = None, may_wait: bool = False) -> Operation:
    return Operation(True, variables, on_entry, on_return, may_wait)


def as_its_caller(*variables: str, on_entry: Rule = None, on_return: Rule = None) -> Operation:
    return Operation(False, variables, on_entry, on_return)


def hard(hook: Hook) -> Hook:
    """The same place, as one whose accesses count."""
    return hook_outside_code("primitive", hook.function.name, hook.site)


def decides(hook: Hook, primitive: Any, part: str, writes: bool = True) -> None:
    """The order of the steps that use this part decides something, such as which item is first."""
    state.listener.note_on(primitive, part, READ, hard(hook))
    if writes:
        state.listener.note_on(primitive, part, WRITE, hard(hook))


def number(value: Any, otherwise: float = 1) -> float:
    """An object that only acts as a number is not asked for its value."""
    return float.__float__(value) if is_a(value, float) else int.__index__(value) if is_a(value, int) else otherwise


def caller_of_the_operation() -> Any:
    """The frame that called the function whose hook is running."""
    return program_frame().f_back


def peek(hook: Hook, primitive: Any) -> None:
    note_read(primitive, None, READ_ITEMS, hard(hook))
    for part in ("head", "tail"):
        state.listener.note_on(primitive, part, READ, hard(hook))


def may_give_up(hook: Hook, primitive: Any, timeout: Any, blocks: Any = True) -> None:
    """A wait that can end without success sees the state of that moment."""
    is_brief = timeout is not None and (number(timeout, 0) <= HOLD or state.listener.allows_delays())
    if number(blocks) == 0 or is_brief:
        peek(hook, primitive)
    if timeout is not None:
        state.listener.on_timeout(number(timeout, 0), lambda: peek(hook, primitive))


def follow(hook: Hook, result: Any, primitive: Any) -> None:
    """The wait is over, and comes after whatever has signalled the primitive."""
    state.listener.follow(primitive)
