"""What the adapters share: a request with the state that it touches, and a way to ask a server aside."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.sites import Site
from ...runtime.clock import overhead
from ...runtime.current import current_place, local, program_place, suspended
from ...runtime.loops.base import running_loop_hidden
from ..log import (
    READ,
    READ_ITEMS,
    WRITE,
    WRITE_ALL,
    Action,
    Hook,
    hook_outside_code,
    hooks_off,
    note_named,
    stacks,
    state,
    user_stack,
)

_LONGEST_TEXT = 500


def _start_of_task() -> tuple[Site, ...]:
    """A task that a library starts has none of the user's lines but the one that led to its start."""
    place = program_place()
    actor = place[0].current_actor(place[1]) if place else None
    origin = actor.origin if actor is not None and actor.kind == "task" else None
    return (origin.site,) if origin is not None and origin.site is not None else ()


class Row(NamedTuple):
    """The rows of a table that have this value in this column."""

    column: str
    value: int | str


class Sent(NamedTuple):
    """What a report needs of a statement or a command."""

    text: str
    server: str
    columns: tuple[str, ...]  # that it compares with values


class StoreCall(NamedTuple):
    """A statement or a command, as the scope's observers are told of it before it is sent."""

    server: str
    connection: Any
    text: str  # of a command, with none of its values
    values: Any = None  # a statement's parameters, or all of a command's words
    driver: Any = None  # its row in `drivers.py`, if it has one
    stack: tuple[Site, ...] | None = None  # the user's lines that led to it, unless they are the caller's


# Who is told in place of the observers, where a call that a test makes goes on in a thread from before the test.
call_listener: contextvars.ContextVar[Callable[[StoreCall], None] | None] = contextvars.ContextVar(
    "call_listener", default=None
)


def is_followed() -> bool:
    """Whether this thread takes no turns, and its statements are to be announced all the same."""
    return call_listener.get() is not None and current_place() is None and not local.is_suspended


def announce(call: StoreCall) -> None:
    for observer in place[0].scope.observers if (place := current_place()) is not None else ():
        observer.store_called(call)
    if is_followed() and (tell := call_listener.get()) is not None:
        tell(call)


class Request:
    """A statement or a command. `note` logs its accesses, and is called when it reaches its server."""

    def __init__(self, driver: str, text: str, server: str, stack: tuple[Site, ...] | None = None) -> None:
        self.earlier: list[Request] = []  # whose accesses take effect with it
        self.snapshot_takers: Sequence[Request] = ()  # it sees its tables as they were when one of these ran
        self.columns: tuple[str, ...] = ()
        self._given = driver, text, server
        self._stack = (user_stack() if stack is None else stack) or _start_of_task()
        self._accesses: list[tuple[tuple[str, Hashable], Hashable, Action, Hashable]] = []
        self._places: list[Any] = []  # in the run, where it has reached its server

    def twin(self) -> Request:
        """One with the same text and line, and no accesses yet."""
        return Request(*self._given, self._stack)

    def touches(self, name: tuple[str, Hashable], part: Hashable, action: Action, mark: Hashable = None) -> None:
        self._accesses.append((name, part, action, mark))

    def reads(self, name: tuple[str, Hashable], part: Hashable) -> None:
        """With None, it reads every part."""
        self.touches(name, part, READ_ITEMS if part is None else READ)

    def changes(self, name: tuple[str, Hashable], part: Hashable) -> None:
        for action in (WRITE_ALL,) if part is None else (READ, WRITE):
            self.touches(name, part, action)

    def touches_everything(self) -> None:
        self.touches(("server", self._given[2]), None, WRITE_ALL)

    def touches_nothing_else(self) -> None:
        """It conflicts with a request that touches everything, even if it is given no access of its own."""
        self.touches(("server", self._given[2]), None, READ)

    def _hook(self) -> Hook:
        driver, text, server = self._given
        sent = Sent(text[:_LONGEST_TEXT], server, self.columns)
        return hook_outside_code("statement", driver, self._stack[-1] if self._stack else None, False, sent)

    def note(self) -> None:
        if state.listener is None:
            return
        self._places.append(state.listener.place_now())
        hook = self._hook()
        if state.is_detailed:
            stacks[hook] = self._stack
        if self._accesses:
            note_named(("server", self._given[2]), None, READ, hook)
            state.note_outside_change()
        for name, part, action, mark in self._accesses:
            note_named(name, part, action, hook, mark)
        for taker in self.snapshot_takers:
            for name, part, action, _ in [*self._accesses, (("server", self._given[2]), None, READ, None)]:
                for place in taker._places if name[0] in ("table", "server") and taker is not self else ():
                    state.listener.note_earlier(place, (name, part, action, None, taker._hook()))
        for request in self.earlier:
            request.note()


class unwatched:
    """A block of our own work, which the scheduler and the hooks do not see.

    The hooks go off first. `contextlib` has switch points, which a replay that skips this work would count otherwise.
    """

    def __enter__(self) -> None:
        self._hooks_off = hooks_off()
        self._hooks_off.__enter__()
        self._stack = contextlib.ExitStack()
        for each in (running_loop_hidden(), suspended(), overhead()):
            self._stack.enter_context(each)

    def __exit__(self, *details: object) -> None:
        self._stack.close()
        self._hooks_off.__exit__()
