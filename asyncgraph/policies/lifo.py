"""Picks the task that became ready last. Tasks that become ready together do so in creation order."""

from __future__ import annotations

from ..dataflow.analysis.flow import Task
from .setting import Setting


class Lifo:
    def __init__(self, setting: Setting) -> None:
        tasks: list[Task] = []
        self.add = tasks.append
        self.pick = tasks.pop
