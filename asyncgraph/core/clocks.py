"""Vector clocks: which steps are known to have happened before another.

A clock is an integer with one bit for each step of interest, so joining two is `|`. That stays small and quick with
thousands of tasks, where a counter for each task would not.
"""

from __future__ import annotations

from collections.abc import Iterator


def includes(clock: int, step: int) -> bool:
    return bool(clock >> step & 1)


def latest(clock: int) -> int:
    """The highest step in it, or -1."""
    return clock.bit_length() - 1


def bits(mask: int) -> Iterator[int]:
    """Its steps, the lowest first."""
    digits = bin(mask)[:1:-1]
    place = digits.find("1")
    while place >= 0:
        yield place
        place = digits.find("1", place + 1)
