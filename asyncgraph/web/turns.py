"""The policy for two requests: one runs up to a given statement, and is held there while the other can go on.

A request's *positions* count the points at which it can be held. In a thread, each statement or command is one. In a
task, each sending is, since a loop must not be stopped.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .. import policies
from ..policies.holds import PATIENCE
from ..policies.setting import Setting
from ..policies.waits import EARLY, READY, SLOW, Wait, WaitPolicy
from ..runtime.current import current_place
from ..runtime.observer import Observer, Sync
from ..runtime.threads.controlled import PAUSED, at_once
from ..watch.adapters.stores import StoreCall
from . import copies
from .messages import REQUEST, Step
from .steps import step_of

AT_ONCE = 0  # as a pause, it starts both requests together


class Turns(WaitPolicy):
    """First come, first served, but for the one step that is held."""

    patience = math.inf
    waits_out_long_calls = True  # or the held request would go on while the other hashes a password

    def __init__(self) -> None:
        self.held: Any = None  # a sending, or a thread
        self.on_overruled: Callable[[], None] = lambda: None
        self._ready: dict[Wait, None] = {}
        self._optional: dict[Wait, None] = {}
        self._passed = 0

    def _start(self, setting: Setting) -> Any:
        return self if setting.plan is None else policies.BUILT_IN["fifo"](setting)

    def add(self, wait: Wait) -> None:
        (self._ready if wait.rank in (READY, SLOW) else self._optional)[wait] = None

    def discard(self, wait: Wait) -> None:
        self._ready.pop(wait, None)
        self._optional.pop(wait, None)

    def _is_held(self, wait: Wait) -> bool:
        return self.held is not None and (wait is self.held or getattr(wait, "thread", None) is self.held)

    def pick(self) -> Wait:
        """The held step goes once the other request has ended, waits for it, or polls for it."""
        held = next(filter(self._is_held, self._ready), None)
        others = [*self._ready, *(wait for wait in self._optional if held is not None and wait.rank == EARLY)]
        picked = next((wait for wait in others if wait is not held), None)
        self._passed = 0 if held is None else self._passed + 1
        if held is not None and (picked is None or self._passed > PATIENCE):
            picked, self.held = held, None
            self.on_overruled()
        assert picked is not None
        self.discard(picked)
        return picked


class Positions(Observer):
    """Takes down each request's steps, and has `turns` hold one at each of the pauses."""

    follows_steps = True

    def __init__(self, turns: Turns, pauses: Sequence[int], start_second: Callable[[], None]) -> None:
        self.steps: list[Step] = []
        self.active = 0  # the request whose turn it is
        self._turns, self._pauses, self._start_second = turns, list(pauses), start_second
        self._counts = [0, 0]
        self._sendings: dict[Wait, tuple[int, int]] = {}  # each with its request and its position
        self._latest = 0, 0  # of those, the last that was taken
        turns.on_overruled = self._give_way

    def _give_way(self) -> None:
        self.active, self._pauses = 1 - self.active, []

    def _who(self) -> int:
        """A driver's own thread belongs to no request."""
        return self.active if (who := REQUEST.get()) is None else who

    def _is_paused(self, who: int) -> bool:
        self._counts[who] += 1
        if who != self.active or self._pauses[:1] != [self._counts[who]]:
            return False
        self.active, self._pauses = 1 - who, self._pauses[1:]
        self._start_second()
        return True

    def synchronized(self, operation: Sync, thing: Any) -> None:
        if operation is Sync.ARRANGE and thing.kind == "Send":
            who = self._who() if thing.actor.kind == "task" else self.active
            if self._is_paused(who):
                self._turns.held = thing
            self._sendings[thing] = who, self._counts[who]

    def taken(self, wait: Wait) -> None:
        """A task's statement may be declared long before it is sent, which is when it takes its place."""
        if wait in self._sendings:
            self._latest = self._sendings.pop(wait)
            self.steps.sort(key=lambda step: (step.who, step.position) == self._latest)

    def store_called(self, call: StoreCall) -> None:
        if call.text.endswith(copies.sqlite.OUR_OWN):
            return
        copies.check(call)
        place = current_place()
        assert place is not None
        (scheduler, me), who = place, self._who()
        if me.is_picking:  # psycopg makes a task's statement only as that is sent
            self.steps.append(step_of(call, *self._latest))
        elif asyncio._get_running_loop() is not None:
            self.steps.append(step_of(call, who, self._counts[who] + 1))
        else:
            if self._is_paused(who):
                self._turns.held = me
                scheduler.block(me, at_once, PAUSED)
            self.steps.append(step_of(call, who, self._counts[who]))
