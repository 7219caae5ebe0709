"""How far a value that varies would be felt: in stored state, in a fetched value, or only in a summary."""

from __future__ import annotations

import functools
from collections.abc import Collection

from ...core.walk import reachable
from ..analysis.accesses import Accesses, Resource
from ..analysis.calls import Call
from ..analysis.flow import MERGE_ROUTE, WRITE_HALF, Node
from ..graph import shapes
from ..graph.records import Kind, Role, Route
from ..ops.define import never

NOWHERE, SUMMARY, FETCH, STATE = range(4)
SEVERITIES = {SUMMARY: "summary", FETCH: "fetch", STATE: "state"}


class Reach:
    """`logged` are the positions of fetches that go to a log and nowhere else."""

    def __init__(self, accesses: Accesses, logged: Collection[int] = ()) -> None:
        flow = self._flow = accesses.flow
        self._changes = {node for node, found in accesses.by_node.items() if any(a.writes for a in found)}
        self._value = [NOWHERE] * len(flow.nodes)  # if the step's outputs vary
        self._shape = [NOWHERE] * len(flow.nodes)  # if their shapes do
        self._presence = [NOWHERE] * len(flow.nodes)  # if whether it runs varies
        self._fetched: set[Node] = set()
        for position, result in enumerate(flow.results):
            if result is not None and result[1] >= 0:
                index, severity = result[0].index, SUMMARY if position in logged else FETCH
                self._value[index], self._presence[index] = max(self._value[index], severity), STATE
                self._fetched.add(result[0])
        # What goes into a stack or TensorArray comes out of another op.
        users: dict[Resource, list[Node]] = {}
        for node in accesses.by_node:
            for container in accesses.containers(node):
                if container.kind is Kind.LOCAL:
                    users.setdefault(container, []).append(node)
        self._takers: dict[Node, list[Node]] = {}
        for nodes in users.values():
            takers = [node for node in nodes if node.operation.record.takes]
            for node in nodes:
                if node.operation.record.roles[:1] == (Role.WRITE,):
                    self._takers.setdefault(node, []).extend(takers)
        while True:
            before = self._value.copy(), self._presence.copy(), self._shape.copy()
            self._sweep(flow.nodes)
            for node, takers in self._takers.items():
                self._value[node.index] = max(self._value[each.index] for each in (node, *takers))
            if not (flow.frames or self._takers) or before == (self._value, self._presence, self._shape):
                break

    def _sweep(self, nodes: list[Node]) -> None:
        value, shape, presence = self._value, self._shape, self._presence
        for node in reversed(nodes):
            index = node.index
            own = presence[index] = max(presence[index], self.of_running(node))
            if node.route is MERGE_ROUTE or node.route is Route.EXIT:
                # A cond has a result on either branch, but a bare Merge of one input is there or not.
                is_bare = node.route is MERGE_ROUTE and len(node.inputs) < 2
                own = max(value[index], shape[index], own * is_bare)
            asks_shape = node.operation.record.rest is Role.SHAPE
            for position, source in enumerate(node.inputs):
                if value[source.index] < STATE:
                    value[source.index] = max(value[source.index], self.of_input(node, position))
                if (asks_shape or shape[index]) and node.is_op and not _has_fixed_shape(node, position):
                    shape[source.index] = max(shape[source.index], shape[index], value[index] * asks_shape)
            for source in node.sources() if own else ():
                presence[source.index] = max(presence[source.index], own)

    def of_running(self, node: Node) -> int:
        """How far it is felt that the step runs at all."""
        op, record = node.operation, node.operation.record
        if record.logs_from is not None:
            return SUMMARY
        if node in self._changes or record.acts:
            return STATE
        if record.fails is never or self._value[node.index] >= FETCH:
            return NOWHERE
        if "_calls" in op.attrs:
            return int(max(call.presence for call in op.attrs["_calls"]))
        varying = (p for p, source in enumerate(node.inputs) if not source.operation.record.is_constant)
        return STATE if any(_may_fail(node, position) for position in varying) else NOWHERE

    def of_output(self, node: Node) -> int:
        return self._value[node.index]

    def of_input(self, node: Node, position: int, onward: int | None = None) -> int:
        """`onward` stands in for how far the step's own outputs are felt."""
        op, record = node.operation, node.operation.record
        onward = self._value[node.index] if onward is None else onward
        if not node.is_op or node.part == WRITE_HALF:
            return STATE if node.is_op else onward
        if record.logs_from is not None:
            return SUMMARY if position >= record.logs_from else onward
        if node.route is Route.SWITCH and position == 1:
            return self._presence[node.index]
        if record.acts:
            return STATE if _may_fail(node, position) else NOWHERE
        if node in self._changes:
            return STATE
        if record.rest is Role.SHAPE:
            return NOWHERE
        if op.attrs and "_calls" in op.attrs:
            return max(_through(call, position, onward) for call in op.attrs["_calls"])
        return STATE if onward < FETCH and record.fails is not never and _may_fail(node, position) else onward

    def of_shape(self, node: Node, position: int) -> int:
        """How far it is felt through a step that asks only for the input's shape."""
        return NOWHERE if _has_fixed_shape(node, position) else self._value[node.index]

    def is_felt_only_through(self, read: Node, position: int, steps: Collection[Node]) -> bool:
        """Whether all that a read can change goes by way of `steps`."""

        def uses(node: Node) -> list[tuple[Node, int]]:
            return [] if node in steps else [use for use in self._uses[node.index] if self.of_input(*use)]

        def followers(use: tuple[Node, int]) -> list[tuple[Node, int]]:
            return [further for node in (use[0], *self._takers.get(use[0], ())) for further in uses(node)]

        return not any(
            node not in steps and (node in self._fetched or self.of_input(node, place, NOWHERE))
            for node, place in reachable([(read, position)], followers)
        )

    @functools.cached_property
    def _uses(self) -> list[list[tuple[Node, int]]]:
        uses: list[list[tuple[Node, int]]] = [[] for _ in self._flow.nodes]
        for node in self._flow.nodes:
            for position, source in enumerate(node.inputs):
                uses[source.index].append((node, position))
        return uses


def _may_fail(node: Node, position: int) -> bool:
    fails = node.operation.record.fails
    return node.is_op and not node.part and (fails is None or fails(node.operation, position))


def _through(call: Call, position: int, onward: int) -> int:
    felt = call.felt.get(position)
    if felt is None:  # it decides whether the function is called
        return max(call.presence, onward)
    return max(onward, min(call.presence, SUMMARY)) if felt == FETCH else felt


def _has_fixed_shape(node: Node, position: int) -> bool:
    if node.part:
        return False
    tensor = node.operation.inputs[position]
    if tensor.op.record.creates is Kind.RESOURCE_VARIABLE:
        return shapes.element_count(shapes.as_shape(tensor.op.attrs.get("shape"))) is not None
    return shapes.element_count(tensor.static_shape) is not None
