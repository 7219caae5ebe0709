"""Notes where a thread took a lock, or an item of a `SimpleQueue`, that others were waiting for.

Python promises no order here. Any waiter may get it, and so may a thread that comes just as it is set free.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..policies.waits import Actor
from ..runtime.threads.caller import PARKED, Caller
from .segments import Contest, Segment, Window


class _Attempt(NamedTuple):
    prize: Hashable
    step: Segment
    window: Window | None


class Contests:
    def __init__(self, found: list[Contest], actor_of: Callable[[Caller], Actor]) -> None:
        self._found, self._actor_of = found, actor_of
        self._attempts: dict[Caller | None, _Attempt] = {}

    def attempt(self, thread: Caller | None, prize: Hashable, segment: Segment, window: Window | None) -> None:
        self._attempts[thread] = _Attempt(prize, segment.head, window)

    def win(self, thread: Caller | None, segment: Segment, is_fair: bool) -> None:
        """A fair one, such as a semaphore, wakes its waiters in order. Only a newcomer can overtake them."""
        attempt = self._attempts.pop(thread, None)
        has_waited = attempt is not None and attempt.step is not segment.head
        if attempt is None or (is_fair and has_waited):
            return
        losers = tuple(
            self._next_step_of(other)
            for other, theirs in self._attempts.items()
            if other is not None and theirs.prize == attempt.prize and other.state == PARKED and not other.pause
        )
        if losers:
            self._found.append(Contest(attempt.prize, segment.head, None if has_waited else attempt.window, losers))

    def _next_step_of(self, thread: Caller) -> str:
        if thread.step is not None:
            return thread.step.key
        actor = self._actor_of(thread)
        return f"{actor.key}-{actor.counts.get('-', 0) + 1}"

    def close(self) -> None:
        self._attempts.clear()
