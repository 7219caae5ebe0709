"""What a policy is told about a run, and its one source of chance."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Protocol

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.schedule import Schedule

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


class Rng:
    """A seeded source of random integers."""

    def __init__(self, state: int) -> None:
        self._state = state

    def below(self, limit: int) -> int:
        self._state = (self._state * MULTIPLIER + INCREMENT) & MASK
        return (self._state >> 32) * limit >> 32


class Planned(Protocol):
    """A graph's run, as far as a policy needs it. The parts of a policy that read a graph come from here."""

    @property
    def flow(self) -> Any: ...

    def conflicts(self, unset: tuple[str, ...]) -> Any: ...

    def adversary(self, setting: Setting) -> ReadySet: ...

    def guided(self, guide: Any, setting: Setting) -> ReadySet: ...

    def replay(self, schedule: Schedule, setting: Setting) -> ReadySet: ...


class Setting(NamedTuple):
    """What a policy is set to work on: the steps of a run, or with no plan, the waits of a scope."""

    plan: Planned | None
    unset: tuple[str, ...]
    seed: int
    run: int  # tells apart the runs under one seed: the session's index and the run's
    lane: int = 0  # tells apart the ready sets of one run or scope
    steps: Collection[Any] | None = None  # those that it will be given, if not all
    name: str = ""  # of the run, in a scope's schedule
    is_gated: bool = False  # other tasks or threads can act between its steps

    @property
    def flow(self) -> Any:
        assert self.plan is not None
        return self.plan.flow

    @property
    def conflicts(self) -> Any:
        assert self.plan is not None
        return self.plan.conflicts(self.unset)

    @property
    def chance(self) -> int:
        return mix(self.seed, self.run, self.lane) if self.lane else mix(self.seed, self.run)


class ReadySet(Protocol):
    """A policy at work. `pick` removes and returns a step that was added."""

    @property
    def add(self) -> Callable[[Any], None]: ...

    @property
    def pick(self) -> Callable[[], Any]: ...


Start = Callable[[Setting], ReadySet]


def fresh_seed() -> int:
    return int.from_bytes(os.urandom(4)) >> 1
