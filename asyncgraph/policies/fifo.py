"""Picks the task that became ready first."""

from __future__ import annotations

import collections

from ..dataflow.analysis.flow import Task
from .setting import Setting


class Fifo:
    def __init__(self, setting: Setting) -> None:
        tasks: collections.deque[Task] = collections.deque()
        self.add = tasks.append
        self.pick = tasks.popleft
