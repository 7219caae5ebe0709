"""Puts a flow's steps in one order that could really run, for fixes to follow."""

from __future__ import annotations

import collections
import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..analysis.accesses import Accesses, Resource
from ..analysis.flow import Node
from ..graph.records import Move


class Sequenced(NamedTuple):
    order: list[Node]
    stalls: int  # how often every ready step was waiting on a queue


class _QueueModel:
    """Counts elements, starting from empty, so that producers go before the ops that wait for them."""

    def __init__(self, accesses: Accesses) -> None:
        self._moves: dict[Node, tuple[Resource, int]] = {}
        self._left: collections.Counter[tuple[Resource, int]] = collections.Counter()
        self._levels: collections.Counter[Resource] = collections.Counter()
        self._makers = accesses.makers
        for node in accesses.by_node:
            change = _change(node) if node.is_op else None
            for queue in accesses.containers(node)[:1] if change is not None else ():
                assert change is not None
                self._moves[node] = queue, change
                self._left[queue, _sign(change)] += 1

    def _limit(self, queue: Resource, name: str) -> float | None:
        value = self._makers[queue].attrs.get(name) if queue in self._makers else None
        return value if isinstance(value, int) and value > 0 else None

    def waits(self, node: Node, has_moved: bool = False) -> bool:
        if node not in self._moves:
            return False
        queue, change = self._moves[node]
        level = self._levels[queue] + (0 if has_moved else change)
        if change > 0:
            return level > (self._limit(queue, "capacity") or math.inf) and self._left[queue, -1] > 0
        if change < 0:
            may_get_more = self._left[queue, 1] > 0 or self._left[queue, 0] > 0
            return level < (self._limit(queue, "min_after_dequeue") or 0) and may_get_more
        return self._left[queue, 1] > 0  # a close would make them fail

    def urgency(self, node: Node) -> int:
        return {1: 0, -1: 1, 0: 2}[_sign(self._moves[node][1])]

    def move(self, node: Node) -> bool:
        if node in self._moves:
            queue, change = self._moves[node]
            self._levels[queue] += change
            self._left[queue, _sign(change)] -= 1
        return node in self._moves


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)


def _change(node: Node) -> int | None:
    record = node.operation.record
    count = max((record.moved(node.operation) if record.moved else None) or 1, 1)
    return {Move.ADD: count, Move.TAKE: -count, Move.CLOSE: 0}.get(record.move or Move.COUNT)


def sequence(
    accesses: Accesses, priority: Callable[[Node], Any], extra: Mapping[Node, Sequence[Node]]
) -> Sequenced | None:
    """The order that takes the lowest priority that can run; None if `extra` edges make a cycle."""
    nodes, queues = accesses.flow.nodes, _QueueModel(accesses)
    consumers: list[list[Node]] = [[] for _ in nodes]
    waiting = []
    for node in nodes:
        sources = (*node.forward_sources(), *extra.get(node, ()))
        waiting.append(len(sources))
        for source in sources:
            consumers[source.index].append(node)
    ready = sorted((priority(node), node.index) for node in nodes if not waiting[node.index])
    order: list[Node] = []
    parked: list[Node] = []  # ready, but they would wait
    unfinished: list[Node] = []  # started on a batch that does not fit yet
    stalls = 0

    def finish(node: Node) -> None:
        for consumer in consumers[node.index]:
            waiting[consumer.index] -= 1
            if not waiting[consumer.index]:
                heapq.heappush(ready, (priority(consumer), consumer.index))

    while ready or parked or unfinished:
        if ready:
            node = nodes[heapq.heappop(ready)[1]]
            if queues.waits(node):
                parked.append(node)
                continue
        elif parked:
            node = min(parked, key=lambda node: (queues.urgency(node), priority(node)))
            parked.remove(node)
        else:
            stalls += 1
            finish(unfinished.pop(0))
            continue
        order.append(node)
        if not queues.move(node):
            finish(node)
            continue
        unfinished.append(node)
        for other in [other for other in unfinished if not queues.waits(other, has_moved=True)]:
            unfinished.remove(other)
            finish(other)
        while parked:
            other = parked.pop()
            heapq.heappush(ready, (priority(other), other.index))
    return Sequenced(order, stalls) if len(order) == len(nodes) else None
