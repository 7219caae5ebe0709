"""Sums that all of a session's xdist workers add to and read: the time spent, and the leads that have been tried."""

from __future__ import annotations

import collections
import json


class Ledger:
    """With a path, it is a file of lines that only grows. The system makes each append whole, so it needs no lock."""

    def __init__(self, path: str | None = None) -> None:
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._file = None if path is None else open(path, "a+b", buffering=0)  # noqa: SIM115
        self._read, self._unfinished = 0, b""

    def add(self, name: str, amount: float) -> None:
        if self._file is None:
            self._sums[name] += amount
        else:
            self._file.write(json.dumps([name, amount]).encode() + b"\n")

    def __getitem__(self, name: str) -> float:
        if self._file is not None:
            self._file.seek(self._read)
            self._read += len(block := self._file.read())
            *lines, self._unfinished = (self._unfinished + block).split(b"\n")
            for each, amount in map(json.loads, lines):
                self._sums[each] += amount
        return self._sums.get(name, 0.0)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
