"""Keeps an error in our own code from reaching the program, which would take it for its own.

The error is noted on the scope and the program goes on. `control.py` raises `InternalFailure` when the scope closes.
"""

from __future__ import annotations

from collections.abc import Callable
from traceback import walk_tb
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..errors import DeadlockError, LimitError, PickError, ScheduleError
from .current import current_scope

__tracebackhide__ = True

_DEEPEST_WORK = 100  # frames; a recursion that is deeper than this inside our own code is ours


def is_for_the_program(error: Exception) -> bool:
    """Whether an error that was caught in our code is the scheduler's verdict, or comes from the user's own code."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    if isinstance(error, RecursionError):
        return len(frames) < _DEEPEST_WORK
    if isinstance(error, DeadlockError | LimitError | ScheduleError | PickError | MemoryError):
        return True
    if (scope := current_scope()) is not None and error is scope.error:
        return True
    # A signal's handler can run at any point, and so can the user's own policy.
    return not all(is_library(frame.f_code.co_filename) for frame in frames)


def absorb(error: Exception) -> None:
    """Call this from an `except` block around our own work. It raises the error again if that is the program's."""
    if is_for_the_program(error):
        raise error
    if (scope := current_scope()) is not None and scope.failure is None:
        scope.failure = error


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, which returns None in place of raising an error of ours."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            absorb(error)

    return call
