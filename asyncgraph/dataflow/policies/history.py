"""Names the state that a graph's runs have reached, so that a search can tell when two orders have led to the same one.

Two orders get one name if they differ only in steps that do not conflict.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence


class History:
    def __init__(self) -> None:
        self.total = 0  # a sum, which the order of its terms cannot change
        self._written: dict[Hashable, int] = {}
        self._read: dict[Hashable, int] = {}

    def term(self, name: Hashable, uses: Iterable[tuple[Hashable, bool]]) -> int:
        """What a step adds. `uses` are its resources, each with whether it writes."""
        written, read = self._written.get, self._read.get
        return hash((name, *[(written(key, 0), read(key, 0) if writes else 0) for key, writes in uses]))

    def note(self, name: Hashable, uses: Sequence[tuple[Hashable, bool]]) -> None:
        term = self.term(name, uses)
        self.total += term
        for key, writes in uses:
            if writes:
                self._written[key], self._read[key] = term, 0
            else:
                self._read[key] = self._read.get(key, 0) + term
