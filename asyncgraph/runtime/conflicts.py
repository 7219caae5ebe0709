"""The conflicts of one run, for the driver, the adversary, the explorer and the race finder alike."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

from ..kernels.effects import Kind
from .accesses import Access, Accesses, Resource
from .flow import Flow, Node, Route
from .guards import Conditions
from .precedence import Precedence, bits


class Conflicts:
    """Everything is worked out when it is first asked for."""

    def __init__(self, flow: Flow, unset: Collection[str]) -> None:
        self.flow = flow
        self.accesses = Accesses(flow, unset)
        self.memo: dict[str, Any] = {}  # for policies that prepare once for many runs

    @functools.cached_property
    def conditions(self) -> Conditions:
        trusting = Conditions(self.accesses)
        fickle = self._fickle_switches(trusting)
        return Conditions(self.accesses, fickle) if fickle else trusting

    def _fickle_switches(self, trusting: Conditions) -> set[Node]:
        """Switches on a predicate that aliases a variable, unless every write of it comes first."""
        by_node = self.accesses.by_node
        switches = {
            node: [access for access in accesses if access.position == 1]
            for node, accesses in by_node.items()
            if node.route is Route.SWITCH
        }
        watched = {access.resource for accesses in switches.values() for access in accesses}
        if not watched:
            return set()
        relevant = {
            node: switches.get(node) or [a for a in accesses if a.writes and a.resource in watched]
            for node, accesses in by_node.items()
        }
        precedence = Precedence(self.flow, relevant, trusting)
        writes: dict[Resource, int] = {}
        for bit, access in enumerate(precedence.accesses):
            writes[access.resource] = writes.get(access.resource, 0) | access.writes << bit
        changing = {a.resource for a in precedence.accesses if a.writes and a.node.frame.loops}
        for rivalry in precedence.rivalries():
            access = precedence.accesses[rivalry.bit]
            if not access.writes and writes[access.resource] & ~rivalry.before:
                changing.add(access.resource)
        return {node for node, accesses in switches.items() if any(a.resource in changing for a in accesses)}

    @functools.cached_property
    def by_node(self) -> dict[Node, list[Access]]:
        """Each step's accesses, with the race to be a Merge's first live input as one more."""
        by_node = dict(self.accesses.by_node)
        for merge in self.conditions.open_merges:
            winner = Resource(merge.operation.name, Kind.MERGE)
            for source in merge.inputs:
                if source.route is not Route.FEED:
                    by_node[source] = [*by_node.get(source, ()), Access(source, winner, True)]
        return by_node

    @functools.cached_property
    def contested(self) -> dict[Node, dict[Resource, bool]]:
        """The steps with a conflict that no path orders; for each, whether it writes each resource."""
        precedence = Precedence(self.flow, self.by_node, self.conditions)
        racing, later = 0, []
        for rivalry in precedence.rivalries():
            if rivalry.unordered or rivalry.across:
                later.append(rivalry.bit)
                racing |= rivalry.unordered
                for _, mask in rivalry.across:
                    racing |= mask
        contested: dict[Node, dict[Resource, bool]] = {}
        for bit in sorted({*later, *bits(racing)}):
            access = precedence.accesses[bit]
            footprint = contested.setdefault(access.node, {})
            footprint[access.resource] = footprint.get(access.resource, False) or access.writes
        return contested

    def are_rivals(self, first: Node, second: Node) -> bool:
        theirs = self.contested.get(second, {})
        mine = self.contested.get(first, {})
        return any(resource in theirs and (writes or theirs[resource]) for resource, writes in mine.items())

    def predecessors(self) -> dict[Node, set[Node]]:
        """For each contested step, the contested steps that must come first. For small races only."""
        precedence = Precedence(self.flow, {node: self.by_node[node] for node in self.contested}, self.conditions)
        accesses = precedence.accesses
        return {
            accesses[rivalry.bit].node: {accesses[bit].node for bit in bits(rivalry.before & ((1 << rivalry.bit) - 1))}
            for rivalry in precedence.rivalries()
        }
