"""Picks the task that became ready last. Tasks that become ready together do so in creation order."""

from __future__ import annotations

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.step import Step
from .setting import Setting


class Lifo:
    def __init__(self, setting: Setting) -> None:
        tasks: list[Step] = []
        self.add = tasks.append
        self.pick = tasks.pop
