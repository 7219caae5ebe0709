"""Gives the steps that lead to shared state a policy of their own, so that their order can be had without the rest."""

from __future__ import annotations

from collections.abc import Collection

from ...policies.setting import Rng, Setting, Start, mix
from ..analysis.flow import Node, OpStep


class Split:
    """A uniform pick from two parts, in proportion, is a uniform pick from the whole."""

    def __init__(self, start: Start, setting: Setting, core: Collection[Node]) -> None:
        self._core = core
        self._sets = start(setting._replace(lane=1)), start(setting._replace(steps=core))
        self._counts = [0, 0]
        self._rng = Rng(mix(setting.chance))

    def add(self, task: OpStep) -> None:
        part = task in self._core
        self._counts[part] += 1
        self._sets[part].add(task)

    def pick(self) -> OpStep:
        others, core = self._counts
        part = bool(core) and (not others or self._rng.below(others + core) < core)
        self._counts[part] -= 1
        step: OpStep = self._sets[part].pick()
        return step
