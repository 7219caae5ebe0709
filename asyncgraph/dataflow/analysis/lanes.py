"""Splits a run so that a step which must wait for a value delays only the steps that it can affect.

A *blocker* is a Switch, a queue op or a map that comes after an async op: the machine cannot pass it until the real
value is there. Each lane has a ready set of its own, so its order is the same however long the others wait.

- Lane 0 holds what no blocker can affect. It goes first.
- A further lane holds a group of blockers, the races that they lead to, and all that conflicts with those.
- The free lane holds what follows a blocker and leads to no race. Its order decides nothing.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from ...core.walk import reachable
from ..graph.records import Route
from .accesses import Resource
from .conflicts import Conflicts
from .disjoint import DisjointSets
from .flow import Frame, Node, OpStep

FREE = 2**30


def lanes_of(conflicts: Conflicts) -> dict[Node, int]:
    """The lane of each step outside lane 0."""
    flow = conflicts.flow
    users: dict[Resource, list[Node]] = {}
    for node, found in conflicts.racing.items():
        for access in found:
            users.setdefault(access.resource, []).append(node)
    loops: dict[Frame | None, list[Node]] = {}
    for node in flow.nodes:
        loops.setdefault(flow.outer_loop(node), []).append(node)

    def affected(item: Any) -> Sequence[Any]:
        """A resource or a loop stands between its steps, so that the walk is linear."""
        if not isinstance(item, Node):
            return loops[item] if isinstance(item, Frame) else users.get(item, ())
        shared = [access.resource for access in conflicts.racing.get(item, ())]
        return [*flow.consumers[item.index], *shared, *filter(None, [flow.outer_loop(item)])]

    slow = [node for node in flow.nodes if node.function and node.function.suspends]
    late = reachable([each for node in slow for each in affected(node)], affected)
    blockers = [node for node in late if isinstance(node, Node) and _blocks(node)]
    if not blockers:
        return {}

    def needed(item: Any) -> Sequence[Any]:
        return loops[item] if isinstance(item, Frame) else [*item.sources(), *filter(None, [flow.outer_loop(item)])]

    ordered = set(reachable(conflicts.racing, needed))
    sets, lanes = DisjointSets(), {}
    for item in reachable(blockers, affected):
        if isinstance(item, Node):
            lanes[item] = FREE
        for other in affected(item):
            if all(each in ordered or not isinstance(each, Node) for each in (item, other)):
                sets.join(item, other)
    numbers: dict[Hashable, int] = {}
    for node in flow.nodes:
        if node in lanes and node in ordered:
            lanes[node] = numbers.setdefault(sets.find(node), len(numbers) + 1)
    return lanes


def _blocks(node: Node) -> bool:
    return node.route is Route.SWITCH or node.operation.record.move is not None or node.is_mapped


def free_place(task: OpStep) -> tuple[float, ...]:
    """Sorts tasks into an order that could run, whichever order they did run in."""
    place: list[float] = []
    for loop, iteration in zip(task.node.frame.loops, task.path, strict=False):
        place += loop.enters[-1].index + 0.5, iteration
    return *place, task.node.index, *task.path[len(task.node.frame.loops) :]
