"""Picks the task that became ready last. Tasks that become ready together do so in creation order."""

from __future__ import annotations

from ..runtime.flow import Task
from .occasion import Occasion


class Lifo:
    def __init__(self, occasion: Occasion) -> None:
        tasks: list[Task] = []
        self.add = tasks.append
        self.pick = tasks.pop
