"""The one walk over a graph of anything. It never recurses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

T = TypeVar("T")


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """`starts` and all that they lead to, each once, the nearest first. It is lazy, so a caller may stop early."""
    line = list(dict.fromkeys(starts))
    seen = set(line)
    for item in line:
        yield item
        for neighbour in neighbours(item):
            if neighbour not in seen:
                seen.add(neighbour)
                line.append(neighbour)
