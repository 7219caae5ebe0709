"""The steps of a controlled scope as policies see them, and the interface of a policy that orders them."""

from __future__ import annotations

import contextvars
from collections.abc import Collection
from typing import Any, cast

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.step import Step
from .setting import ReadySet, Rng

# How readily a step is taken. Left alone, the scheduler takes the oldest of the lowest rank, and never a fault.
READY, EARLY, SLOW, FAULT = range(4)
_FAULT_ODDS = (2, 4, 3, 8, 2, 16, 3, 6, 2, 4, 64)  # against a fault at each pick, by seed: programs differ in length
_SWITCH_ODDS = (2, 8, 3, 32, 2, 128, 4)  # against a switch of threads, the first time that one reaches a point


class Actor:
    """Whatever takes steps: a task, a thread, an executor's job, an event loop or a socket."""

    __slots__ = ("counts", "key", "kind", "label", "noun", "origin", "owner", "process", "user")

    def __init__(self, key: str, kind: str, owner: Actor | None = None) -> None:
        self.key = key  # the same in every run that has gone the same way
        self.kind = kind
        self.label = ""  # the user's function, once it has been seen
        self.noun = ""  # what a story calls it, if not its kind
        self.process = ""  # the key of the child process that it is in
        self.origin: Any = None  # what is known of its start, to name it by if it never runs the user's code
        self.owner = owner  # the op whose function it works for
        self.user: Actor | None = None  # for a socket, the task or thread that last used it
        self.counts: dict[str, int] = {}

    def count(self, mark: str) -> int:
        count = self.counts[mark] = self.counts.get(mark, 0) + 1
        return count

    def next_key(self, mark: str) -> str:
        return f"{self.key}{mark}{self.count(mark)}"


OWNER: contextvars.ContextVar[Actor | None] = contextvars.ContextVar("op", default=None)


class Wait(Step):
    """A step of a controlled scope: a wait that can end, a turn of a loop, a run's next op, or a fault."""

    __slots__ = ("actor", "key", "rank", "since")
    kind = "Wait"
    may_wake_threads = False
    is_remote = False  # a child process takes it, and tells its own observers

    def __init__(self, actor: Actor, key: str, rank: int = READY) -> None:
        self.actor = actor
        self.key = key
        self.rank = rank
        self.since = 0  # how many picks there had been when it became ready

    @property
    def name(self) -> str:
        return self.key

    def take(self) -> Any:
        """Let it happen. Returns the thread whose turn it then is, if any."""


def point_key(actor: Actor, label: str, count: int) -> str:
    """The name of the step that goes on from a switch point: who, where, and the how-manyth time."""
    fault, colon, place = label.rpartition(":")
    return f"{fault}{colon}{actor.key}/{place}/{count}"


class WaitPolicy:
    """A policy at work on the waits of one scope."""

    patience: float = 200  # picks for which a step may be passed over, and 8 more for each other step that is ready
    waits_out_long_calls = False  # a thread keeps its turn, however long it blocks or computes

    def add(self, wait: Wait) -> None:
        raise NotImplementedError

    def discard(self, wait: Wait) -> None:
        """The step is no longer ready."""
        raise NotImplementedError

    def pick(self) -> Wait:
        """Remove a ready step, and return it."""
        raise NotImplementedError

    def pauses_at(self, actor: Actor, label: str, count: int) -> bool:
        """Whether a thread that reaches this switch point for the `count`th time should stop there for a pick.

        A thread can reach millions of points, so most must pass without one.
        """
        return False

    def labels(self) -> Collection[str] | None:
        """The switch points that `pauses_at` must hear of. None if it may stop a thread at any."""
        return None


class _Ticket(Step):
    __slots__ = ("wait",)

    def __init__(self, wait: Wait) -> None:
        self.wait = wait


class BuiltIn(WaitPolicy):
    """A built-in policy at work on waits. One that takes chances is given all but the faults, which it rolls for."""

    def __init__(self, inner: ReadySet, rng: Rng | None, seed: int) -> None:
        self._inner = inner
        self._rng = rng
        self._fault_odds = _FAULT_ODDS[seed % len(_FAULT_ODDS)]
        self._switch_odds = _SWITCH_ODDS[seed % len(_SWITCH_ODDS)]
        self._tickets: dict[Wait, _Ticket] = {}  # the inner policy cannot discard, so it holds a ticket for each
        self._reserve: dict[Wait, None] = {}

    def add(self, wait: Wait) -> None:
        if wait.rank >= SLOW or (wait.rank and self._rng is None):
            self._reserve[wait] = None
        else:
            ticket = self._tickets[wait] = _Ticket(wait)
            self._inner.add(ticket)

    def discard(self, wait: Wait) -> None:
        self._tickets.pop(wait, None)
        self._reserve.pop(wait, None)

    def pick(self) -> Wait:
        if self._rng and self._reserve and not self._rng.below(self._fault_odds):
            wait = list(self._reserve)[self._rng.below(len(self._reserve))]
        elif not self._tickets:
            wait = min(self._reserve, key=lambda wait: wait.rank)
        else:
            ticket: Any = self._inner.pick()
            while self._tickets.get(ticket.wait) is not ticket:
                ticket = self._inner.pick()
            wait = cast("_Ticket", ticket).wait
        self.discard(wait)
        return wait

    def pauses_at(self, actor: Actor, label: str, count: int) -> bool:
        """The chance falls with the count, so a long loop stops only a few times."""
        return self._rng is not None and not self._rng.below(self._switch_odds + count - 1)

    def labels(self) -> Collection[str] | None:
        return () if self._rng is None else None
