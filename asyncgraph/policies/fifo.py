"""Picks the task that became ready first."""

from __future__ import annotations

import collections

from ..runtime.flow import Task
from .occasion import Occasion


class Fifo:
    def __init__(self, occasion: Occasion) -> None:
        tasks: collections.deque[Task] = collections.deque()
        self.add = tasks.append
        self.pick = tasks.popleft
