"""The limits on a search."""

from __future__ import annotations

import sys
from collections.abc import Callable

from ..runtime.clock import real_time


class Spent(Exception):
    """The search must stop; the message says which limit it met."""


class Budget:
    def __init__(self, seconds: float | None, states: int | None, progress: Callable[[int], None] | None) -> None:
        self.states = 0
        self._seconds = seconds
        self._max_states = states
        self._progress = progress
        self._started = self._last_report = real_time()

    def seconds_left(self) -> float | None:
        return None if self._seconds is None else self._started + self._seconds - real_time()

    def states_left(self) -> int:
        return sys.maxsize if self._max_states is None else self._max_states - self.states

    def is_hopeless(self, states: int, share: float) -> bool:
        """Whether only this share is left, and at the rate so far that is too little for so many more states."""
        by_time = (real_time() - self._started) / self._seconds if self._seconds else 0
        spent = max(by_time, self.states / self._max_states if self._max_states else 0)
        return spent > 1 - share and states * spent > self.states * (1 - spent)

    def check_states(self) -> None:
        if self._max_states is not None and self.states >= self._max_states:
            raise Spent(f"it reached the limit of {self._max_states:,} states")

    def spend_state(self) -> None:
        self.check_states()
        self.states += 1
        self.check_clock()

    def check_clock(self) -> None:
        now = real_time()
        if self._seconds is not None and now - self._started > self._seconds:
            raise Spent(f"it reached the limit of {self._seconds:g} s")
        if self._progress is not None and now - self._last_report > 0.2:
            self._last_report = now
            self._progress(self.states)


SEARCH_SECONDS, SEARCH_STATES = 30.0, 1_000_000
