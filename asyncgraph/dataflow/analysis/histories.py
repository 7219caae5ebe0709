"""Tells apart orders of a run's racing steps without running them: each value is named by how it came about.

A name is an integer. A copy keeps it, and adding to a variable adds to it, so that sums are equal in any order.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from ...core.clocks import bits
from ..graph.records import Kind, Route
from ..ops.define import never
from .accesses import Resource
from .conflicts import Conflicts
from .flow import READ_HALF, WRITE_HALF, Node

_VARIABLES = (Kind.REF_VARIABLE, Kind.RESOURCE_VARIABLE)


class Histories:
    def __init__(self, conflicts: Conflicts) -> None:
        flow, racing = conflicts.flow, conflicts.racing
        self._racing = racing
        self._places = {node: place for place, node in enumerate(racing)}
        resources = dict.fromkeys(access.resource for accesses in racing.values() for access in accesses)
        self._initial = {resource: _name(-1, place) for place, resource in enumerate(resources)}
        self._made_from = masks = [0] * len(flow.nodes)  # the racing steps whose results each step's is made from
        self._seen = 0  # those whose results count, and not only by what a racing step writes
        for node in flow.nodes:
            mask = 0
            for source in node.inputs:
                mask |= masks[source.index]
            masks[node.index] = 1 << self._places[node] if node in racing else mask
            if masks[node.index] and _has_effects(node, conflicts):
                self._seen |= masks[node.index] | mask
        for result in flow.results:
            self._seen |= masks[result[0].index] if result is not None and result[1] >= 0 else 0

    def outcome_of(self, order: Iterable[Node]) -> Hashable:
        """Equal for orders that give and leave the same."""
        state: dict[Resource, int] = {}
        results = [0] * len(self._places)

        def contents(resource: Resource) -> int:
            return state.get(resource, self._initial[resource])

        def given_by(source: Node) -> int:
            if source in self._places:
                return results[self._places[source]]
            return _name(source.index, *(results[place] for place in bits(self._made_from[source.index])))

        others = set()
        for node in order:
            record, accesses = node.operation.record, self._racing[node]
            read = {
                a.position: contents(a.resource) for a in accesses if not a.writes and a.resource.kind in _VARIABLES
            }
            inputs = [read[place] if place in read else given_by(source) for place, source in enumerate(node.inputs)]
            result = inputs[0] if _only_reads(node) else _name(node.index, *inputs)
            if record.sign and node.part == READ_HALF:
                result = inputs[0] + record.sign * inputs[-1]
            for resource, writes in dict.fromkeys((access.resource, access.writes) for access in accesses):
                old = contents(resource)
                if resource.kind not in _VARIABLES:
                    others.add((node.index, resource, old))
                    result = _name(result, old)
                if not writes:
                    continue
                if resource.kind in _VARIABLES and (record.overwrites or node.part == WRITE_HALF):
                    state[resource] = inputs[-1]
                elif resource.kind in _VARIABLES and record.sign:
                    state[resource] = old + record.sign * inputs[-1]
                else:
                    state[resource] = _name(node.index, old, *inputs)
            is_update = any(access.writes and access.resource.kind in _VARIABLES for access in accesses)
            results[self._places[node]] = 0 if is_update else result
        return tuple(results[place] for place in bits(self._seen)), frozenset(state.items()), frozenset(others)


def _has_effects(node: Node, conflicts: Conflicts) -> bool:
    """Whether its inputs count for more than its outputs, or than what it writes in a race on a variable."""
    record, written = node.operation.record, [a.resource for a in conflicts.by_node.get(node, ()) if a.writes]
    if not node.is_op or _only_reads(node) or node.part == READ_HALF:
        return False
    if written:
        return node not in conflicts.racing or any(resource.kind not in _VARIABLES for resource in written)
    return node.route is not Route.PLAIN or record.acts or record.fails is not never


def _only_reads(node: Node) -> bool:
    """It gives a resource variable's value as it is."""
    return node.is_op and [argument.type_attr for argument in node.operation.record.inputs] == ["resource"]


def _name(*parts: int) -> int:
    return hash(parts)  # of integers, and so the same in every process
