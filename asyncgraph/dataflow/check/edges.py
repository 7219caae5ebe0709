"""Finds control edges that order every racing pair as one sequence does, and checks that they do."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from ...core.walk import reachable
from ..analysis.flow import Frame, Node
from ..graph.records import Route
from .hazards import Hazards, Pair
from .sequence import Sequenced, sequence

_MAX_ROUNDS = 30
_PATH_SEARCH_LIMIT = 200  # steps looked at to see whether an edge is already implied

Edge = tuple[Node, Node]


class Solution(NamedTuple):
    edges: dict[Edge, Pair]  # each with the pair that called for it
    serial: dict[Frame, list[Pair]]  # loops that need parallel_iterations=1
    unsolved: list[Pair]  # what a fresh check still finds


def written_first(node: Node) -> int:
    return node.index


class EdgeFinder:
    def __init__(
        self, hazards: Hazards, priority: Callable[[Node], Any] = written_first, may_serialize: bool = True
    ) -> None:
        self._hazards = hazards
        self._flow = hazards.flow
        self._conditions = hazards.conflicts.conditions
        self._priority = priority
        self._may_serialize = may_serialize
        self._extra: dict[Node, list[Node]] = {}
        self._solution = Solution({}, {}, [])
        self._tried: set[frozenset[Node]] = set()
        first = sequence(hazards.conflicts.accesses, priority, {})
        assert first is not None
        self._adopt(first)

    def _adopt(self, sequenced: Sequenced) -> None:
        self._sequenced = sequenced
        self._place = {node: place for place, node in enumerate(sequenced.order)}

    def solve(self) -> Solution:
        solution = self._solution
        for _ in range(_MAX_ROUNDS):
            pairs = self._check()
            before = len(self._tried), len(solution.serial)
            tried_earlier = set(self._tried)
            # Near pairs first: their edges often order the far ones too.
            for pair in sorted(pairs, key=lambda p: abs(self._place[p.first.step] - self._place[p.second.step])):
                key = frozenset((pair.first.step, pair.second.step))
                if pair.loop is not None:
                    self._serialize(pair.loop, pair)
                elif key in tried_earlier:  # an Exit waits only for the iterations that its value came through
                    for loop in sorted(
                        {*pair.first.step.frame.loops} ^ {*pair.second.step.frame.loops}, key=lambda f: f.name
                    ):
                        self._serialize(loop, pair)
                elif key not in self._tried:
                    self._tried.add(key)
                    self._order(pair)
            if before == (len(self._tried), len(solution.serial)):
                return solution._replace(unsolved=pairs)
        return solution._replace(unsolved=self._check())

    def _check(self) -> list[Pair]:
        return self._hazards.pairs(self._sequenced.order, self._extra, self._solution.serial)

    def _serialize(self, loop: Frame, pair: Pair) -> None:
        if self._may_serialize and loop.parallel_iterations > 1:
            self._solution.serial.setdefault(loop, []).append(pair)

    def _order(self, pair: Pair) -> None:
        first, second = sorted((pair.first.step, pair.second.step), key=self._place.__getitem__)
        if not first.is_op or not second.is_op:
            return  # a fetch is no op, so no edge can reach it
        candidates = [edges for edges in (self._lifted(first, second), self._lifted(second, first)) if edges]
        for edges in candidates:
            if all(self._place[source] < self._place[target] for source, target in edges) or self._resequence(edges):
                for source, target in edges:
                    if not self._is_implied(source, target):
                        self._extra.setdefault(target, []).append(source)
                        self._solution.edges[source, target] = pair
                return

    def _resequence(self, edges: list[Edge]) -> bool:
        extra = {target: list(sources) for target, sources in self._extra.items()}
        for source, target in edges:
            extra.setdefault(target, []).append(source)
        sequenced = sequence(self._hazards.conflicts.accesses, self._priority, extra)
        if sequenced is None or sequenced.stalls > self._sequenced.stalls:
            return False
        self._adopt(sequenced)
        return True

    def _lifted(self, first: Node, second: Node) -> list[Edge]:
        """Edges for `first` before `second` that cross no frame and carry no deadness."""
        flow = self._flow
        targets = [flow.first_of(second.operation)]
        outside = [loop for loop in second.frame.loops if loop not in first.frame.loops]
        if outside:
            targets = [enter for enter in outside[0].enters if not enter.operation.attrs.get("is_constant")]
        return [
            (source, target) for target in targets for source in self._way_out(flow.last_of[first.operation], target)
        ]

    def _way_out(self, start: Node, target: Node) -> list[Node]:
        """The nearest steps from `start` on that run, in the target's frame, whenever the target does."""

        def serves(node: Node) -> bool:
            is_level = node.route not in (Route.ENTER, Route.NEXT) and self._flow.output_frame(node) is target.frame
            return is_level and node.is_op and self._conditions.of_output(node, -1) <= self._conditions.of(target)

        steps = reachable([start], lambda node: () if serves(node) else self._consumers.get(node, ()))
        return [self._flow.last_of[node.operation] for node in steps if serves(node)]

    @functools.cached_property
    def _consumers(self) -> dict[Node, list[Node]]:
        consumers: dict[Node, list[Node]] = {}
        for node in self._flow.nodes:
            for source in node.inputs + node.controls:
                consumers.setdefault(source, []).append(node)
        return consumers

    def _is_implied(self, source: Node, target: Node) -> bool:
        def awaited(node: Node) -> list[Node]:
            data = () if node.route in (Route.MERGE, Route.LOOP_MERGE) else node.inputs
            earlier = (*data, *node.controls, *self._extra.get(node, [])[-_PATH_SEARCH_LIMIT:])
            return [other for other in earlier if self._place[other] >= self._place[source]]

        return source in itertools.islice(reachable(awaited(target), awaited), 2 * _PATH_SEARCH_LIMIT)
