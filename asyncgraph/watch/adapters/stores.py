"""What the adapters share: a request with the state that it touches, and a way to ask a server aside."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.sites import Site
from ...runtime.clock import overhead
from ...runtime.current import program_place, suspended
from ...runtime.loops.base import running_loop_hidden
from ..log import READ, WRITE_ALL, Action, hook_outside_code, hooks_off, note_named, stacks, state, user_stack

_LONGEST_TEXT = 500


def _start_of_task() -> tuple[Site, ...]:
    """A task that a library starts has none of the user's lines but the one that led to its start."""
    place = program_place()
    actor = place[0].current_actor(place[1]) if place else None
    origin = actor.origin if actor is not None and actor.kind == "task" else None
    return (origin.site,) if origin is not None and origin.site is not None else ()


class Request:
    """A statement or a command. `note` logs its accesses, and is called when it reaches its server."""

    def __init__(self, driver: str, text: str, server: str, stack: tuple[Site, ...] | None = None) -> None:
        self.earlier: Sequence[Callable[[], None]] = ()  # the accesses of earlier requests that take effect with it
        self._given = driver, text, server
        self._stack = (user_stack() if stack is None else stack) or _start_of_task()
        self._accesses: list[tuple[tuple[str, Hashable], Hashable, Action]] = []

    def twin(self) -> Request:
        """One with the same text and line, and no accesses yet."""
        return Request(*self._given, self._stack)

    def touches(self, name: tuple[str, Hashable], part: Hashable, action: Action) -> None:
        self._accesses.append((name, part, action))

    def touches_everything(self) -> None:
        self.touches(("server", self._given[2]), None, WRITE_ALL)

    def note(self) -> None:
        driver, text, server = self._given
        if self._accesses and state.listener is not None:
            hook = hook_outside_code(
                "statement", driver, self._stack[-1] if self._stack else None, False, text[:_LONGEST_TEXT]
            )
            if state.is_detailed:
                stacks[hook] = self._stack
            note_named(("server", server), None, READ, hook)
            for access in self._accesses:
                note_named(*access, hook)
            state.note_outside_change()
        for note in self.earlier:
            note()


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """A block of our own work, which the scheduler and the hooks do not see."""
    with hooks_off(), running_loop_hidden(), suspended(), overhead():
        yield
