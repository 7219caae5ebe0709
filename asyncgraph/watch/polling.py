"""Tells a loop that waits from one that works.

A `while` loop that changes nothing in a round can only be waiting for another thread. So its thread gives up the turn
until another has run, and if none can, the program spins for ever, which is a deadlock. A loop that does change things
gives up the turn now and then, as the GIL would make it.
"""

from __future__ import annotations

from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.unpatched import getframe
from ..runtime.current import local
from ..runtime.frames import running_frames, site_of
from ..runtime.scheduler import Scheduler
from ..runtime.threads.controlled import ControlledThread, at_once
from .log import Function, Hook, hook_for, state

_IDLE_ROUNDS = 2  # that are like the one before, until a loop counts as polling
_ROUNDS_A_TURN = 1_000
_SECONDS_A_TURN = 0.0005  # less than so many rounds really take
_COMPARED_ROUNDS = 3
_SHOWN_FRAMES = 6


@hook_for("loop")
class Loop(Hook):
    """At the jump back. `details` says whether a local variable carries something into the next round."""

    __slots__ = ("changes", "idle", "outside_changes", "rounds", "step", "trails")

    def __init__(self, function: Function, *spec: Any) -> None:
        super().__init__(function, *spec)
        self.changes = self.outside_changes = self.step = -1
        self.idle = self.rounds = 0
        self.trails: list[Any] = []

    def note(self, nothing: None) -> None:
        if (place := local.place) is None:
            return
        step = state.listener.steps_by_others(place[1])
        self.rounds = self.rounds + 1 if step == self.step else 0
        self.idle = self.idle + 1 if state.changes == self.changes and not self.details else 0
        self.changes, self.step = state.changes, step
        if self.idle >= _IDLE_ROUNDS:
            state.listener.round_repeated()
            if self.rounds >= _IDLE_ROUNDS:
                self._wait(*place)
        elif self.rounds >= _ROUNDS_A_TURN:
            self._check_long_loop(*place)

    def _check_long_loop(self, scheduler: Scheduler, me: ControlledThread) -> None:
        """It may write and still spin, as one does that takes a lock. Then each round writes the same values."""
        place = self.rounds % _ROUNDS_A_TURN
        if place > _COMPARED_ROUNDS:
            return
        if place == 0:
            self.trails, self.outside_changes = [], state.outside_changes
        else:
            self.trails.append(state.trail)
        state.trail = [] if place < _COMPARED_ROUNDS else None
        if place < _COMPARED_ROUNDS:
            return
        is_alike = all(trail == self.trails[0] for trail in self.trails)
        if is_alike and not self.details and state.outside_changes == self.outside_changes:
            self._wait(scheduler, me)
        elif scheduler.has_others:
            scheduler.clock.now += _SECONDS_A_TURN
            scheduler.block(me, at_once, "")

    def _wait(self, scheduler: Scheduler, me: ControlledThread) -> None:
        if scheduler.world.may_interrupt():  # it may be waiting for something that we cannot see
            if scheduler.has_others:
                scheduler.block(me, at_once, "")
            return
        frames = [
            frame for frame in running_frames(getframe(1)) if "asyncgraph" not in frame.f_globals.get("__name__", "")
        ]
        inner = [site_of(frame) for frame in frames if frame.f_code.co_name != "<module>"][-_SHOWN_FRAMES:]
        me.spins_at = [site for site in inner if site.package != "asyncio"] or [self.site]
        del frames
        turns = scheduler.handovers
        try:
            scheduler.block(me, lambda: scheduler.handovers > turns, "another thread to change what it polls")
        finally:
            me.spins_at = []
