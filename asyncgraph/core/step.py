"""The step: the unit that a policy orders.

In a graph, a step is an op. In a program, it is what a task or a thread does between two points where another could
go, or the event that lets it go on, such as the end of a sleep.
"""

from __future__ import annotations

from typing import Any


class Step:
    """Something that can happen next."""

    __slots__ = ()

    @property
    def name(self) -> str:
        """What a schedule calls it."""
        raise NotImplementedError


class Task(Step):
    """A step as your own policy sees it: an op or half of one, or in a controlled scope, a wait that can end."""

    __slots__ = ()

    @property
    def op(self) -> Any:
        """The operation, or None for a wait."""
        raise NotImplementedError

    @property
    def kind(self) -> str:
        """The operation's type, or what sort of wait it is, such as `Timer`, `Thread`, `Socket` or `Turn`."""
        return str(self.op.type)

    @property
    def path(self) -> tuple[int, ...]:
        """The iteration of each enclosing loop, outermost first."""
        return ()

    def __repr__(self) -> str:
        return f"<Task {self.name}>"
