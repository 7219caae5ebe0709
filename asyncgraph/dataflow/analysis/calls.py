"""What a call of a library function does, summed up so that the caller's analysis need not look inside."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Call(NamedTuple):
    """A list of these is the calling op's `_calls` attr."""

    name: str
    reads: frozenset[int]  # positions among the calling op's inputs
    writes: frozenset[int]
    assumed: frozenset[int]  # the writes that rest on an op type that has no record
    returns: frozenset[tuple[int, int]]  # (output, input) where the output hands the input on
    prints: bool
    calls_python: bool
    is_seeded: bool  # it draws from a seeded random stream
    felt: Mapping[int, int]  # for each input, how far a change of it is felt inside; see `check.reach`
    presence: int  # and how far it is felt that the function runs at all
    body: tuple[Any, ...]  # the fetches that run its own graph
    side: int | None = None  # the value of input 0 for which it is called, for the branches of an If
    is_deferred: bool = False  # it belongs to a dataset, and runs when an element is taken
    is_parallel: bool = False  # several calls may run at once
