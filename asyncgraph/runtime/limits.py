"""How many steps and seconds a run may take, and how many of them it has left."""

from __future__ import annotations

import dataclasses
import math

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..errors import LimitError
from .clock import real_time

MAX_STEPS, MAX_SECONDS = 500_000, 60.0
CLEANUP_STEPS, CLEANUP_SECONDS = 10_000, 2.0  # what a program that has been stopped gets, to wind down


@dataclasses.dataclass(frozen=True)
class Limits:
    steps: float = MAX_STEPS
    seconds: float = MAX_SECONDS


USUAL_LIMITS, NO_LIMITS = Limits(), Limits(math.inf, math.inf)


class Allowance:
    """Counts one run's steps and real time against its limits."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.steps_taken = 0
        self._started_at = 0.0
        self._seconds_left_out = 0.0
        self._deadline, self._last_step = math.inf, limits.steps

    def shorten_to(self, seconds: float) -> None:
        """It takes effect when the clock is next started."""
        self.limits = Limits(self.limits.steps, min(self.limits.seconds, seconds))

    def start_clock(self) -> None:
        self._started_at = self._started_at or real_time()
        self._deadline = real_time() + self.limits.seconds

    def renew(self, limits: Limits) -> None:
        """The run has this much from now on."""
        self._deadline, self._last_step = real_time() + limits.seconds, self.steps_taken + limits.steps

    def leave_out(self, seconds: float) -> None:
        """So much real time went on what a rerun will find ready, such as a session's fixture."""
        self._seconds_left_out += seconds
        self._deadline += seconds

    def seconds_taken(self) -> float:
        return real_time() - self._started_at - self._seconds_left_out

    def count_step(self) -> None:
        self.steps_taken += 1
        if self.steps_taken > self._last_step:
            raise LimitError(f"The program passed the limit of {self.limits.steps:,} steps, so it may never end.")

    def seconds_overdue(self) -> float:
        return real_time() - self._deadline

    def out_of_time(self) -> LimitError:
        return LimitError(f"The program passed the limit of {self.limits.seconds:.3g} s, so it may never end.")
