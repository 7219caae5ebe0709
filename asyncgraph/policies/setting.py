"""What a policy is told about a run, and its one source of chance."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..program.conflicts import Conflicts
from ..program.flow import Flow, Task

MASK = 2**64 - 1
# Knuth's MMIX generator. Seeding `random.Random` would cost a small run a third of its time.
MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407


def mix(*numbers: int) -> int:
    """64 well-stirred bits from some integers, by SplitMix64's finalizer."""
    state = 0
    for number in numbers:
        state = (state + number + 0x9E3779B97F4A7C15) & MASK
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & MASK
        state = (state ^ state >> 27) * 0x94D049BB133111EB & MASK
        state ^= state >> 31
    return state


class Dice:
    def __init__(self, state: int) -> None:
        self._state = state

    def below(self, limit: int) -> int:
        self._state = (self._state * MULTIPLIER + INCREMENT) & MASK
        return (self._state >> 32) * limit >> 32


class Planned(Protocol):
    """A plan, or just a flow that another executor will run."""

    @property
    def flow(self) -> Flow: ...

    def conflicts(self, unset: tuple[str, ...]) -> Conflicts: ...


class Setting(NamedTuple):
    plan: Planned
    unset: tuple[str, ...]
    seed: int
    run: int  # tells apart the runs under one seed: the session's index and the run's

    @property
    def conflicts(self) -> Conflicts:
        return self.plan.conflicts(self.unset)


class ReadySet(Protocol):
    """A policy at work on one run. `pick` removes and returns a task that was added."""

    @property
    def add(self) -> Callable[[Task], None]: ...

    @property
    def pick(self) -> Callable[[], Task]: ...
