"""Picks the task that became ready first."""

from __future__ import annotations

import collections

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.step import Step
from .setting import Setting


class Fifo:
    def __init__(self, setting: Setting) -> None:
        tasks: collections.deque[Step] = collections.deque()
        self.add = tasks.append
        self.pick = tasks.popleft
