"""Waits as policies see them, and what lets a built-in policy pick among them."""

from __future__ import annotations

import contextvars
from collections.abc import Mapping
from typing import Any

from ..dataflow.analysis.flow import Task
from ..dataflow.graph.ops import Operation
from .setting import Dice, ReadySet

# How readily a step is taken. Left alone, the scheduler takes the oldest of the lowest rank, and never a fault.
READY, EARLY, SLOW, FAULT = range(4)
_ODDS = (2, 4, 3, 8, 2, 16, 3, 6, 2, 4, 64)  # against a fault at each pick, by seed: programs differ in length
_NO_GRAPH: Any = None


class Actor:
    """Whatever waits: a task, a thread, an event loop or a socket."""

    __slots__ = ("counts", "key", "kind", "label", "origin", "owner")

    def __init__(self, key: str, kind: str, owner: Actor | None = None) -> None:
        self.key = key  # the same in every run that has gone the same way
        self.kind = kind
        self.label = ""  # the user's function, once it has been seen
        self.origin = 0  # the user's line that started it, for a thread
        self.owner = owner  # the op whose function it works for
        self.counts: dict[str, int] = {}

    def next_key(self, mark: str) -> str:
        count = self.counts[mark] = self.counts.get(mark, 0) + 1
        return f"{self.key}{mark}{count}"


class Wait(Task):
    """A step of a controlled scope: a wait that can end, a turn of a loop, a run's next op, or a fault."""

    __slots__ = ("actor", "key", "rank", "since")
    kind = "Wait"
    may_wake_threads = False

    def __init__(self, actor: Actor, key: str, rank: int = READY) -> None:
        self.iteration = None
        self.actor = actor
        self.key = key  # its name in a schedule
        self.rank = rank
        self.since = 0  # how many picks there had been when it became ready

    @property
    def op(self) -> Operation:
        """A stand-in, whose type says what sort of wait this is."""
        return Operation(_NO_GRAPH, self.key, self.kind, (), (), {}, None)

    @property
    def name(self) -> str:
        return self.key

    def take(self) -> Any:
        """Let it happen. Returns the caller whose turn it then is, if any."""


class Waits:
    """A built-in policy at work on waits. One that takes chances is given all but the faults, which it rolls for."""

    def __init__(self, inner: ReadySet, dice: Dice | None, seed: int) -> None:
        self._inner = inner
        self._dice = dice
        self._odds = _ODDS[seed % len(_ODDS)]
        self._tickets: dict[Task, Task] = {}  # the inner policy cannot discard, so it holds a ticket for each
        self._reserve: dict[Any, None] = {}

    def add(self, wait: Any) -> None:
        if wait.rank >= SLOW or (wait.rank and self._dice is None):
            self._reserve[wait] = None
        else:
            ticket = self._tickets[wait] = Task(wait, None)
            self._inner.add(ticket)

    def discard(self, wait: Task) -> None:
        self._tickets.pop(wait, None)
        self._reserve.pop(wait, None)

    def pick(self) -> Task:
        wait: Task
        if self._dice and self._reserve and not self._dice.below(self._odds):
            wait = list(self._reserve)[self._dice.below(len(self._reserve))]
        elif not self._tickets:
            wait = min(self._reserve, key=lambda wait: wait.rank)
        else:
            while self._tickets.get(wait := (ticket := self._inner.pick()).node) is not ticket:
                pass
        self.discard(wait)
        return wait


OWNER: contextvars.ContextVar[Actor | None] = contextvars.ContextVar("op", default=None)


def in_turn(ready: Mapping[Wait, bool]) -> list[Wait]:
    """First come, first served. A wait marked as passed over stays behind for as long as time may move on."""
    return list(ready) if len(ready) == 1 else sorted(ready, key=lambda wait: wait.rank + 1.5 * ready[wait])
