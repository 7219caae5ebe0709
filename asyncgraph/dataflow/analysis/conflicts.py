"""The conflicts of one run, for the driver, the adversary, the explorer and the race finder alike."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

from ...core.clocks import bits
from ..graph.ops import Tensor
from ..graph.records import Kind, Route
from .accesses import Accesses, OpAccess, Resource
from .flow import Flow, Item, Node, OpStep
from .guards import Conditions
from .precedence import Precedence


class Conflicts:
    """Everything is worked out when it is first asked for."""

    def __init__(self, flow: Flow, unset: Collection[str], truths: Collection[tuple[Tensor, bool]] = ()) -> None:
        self.flow = flow
        self._truths = truths
        self.accesses = Accesses(flow, unset)
        if truths:  # a variable that only a dead branch hands on is not read further down
            known = self.conditions
            self.accesses = Accesses(
                flow, unset, is_dead=lambda node, port: known.cannot_hold(known.of_output(node, port))
            )
        self.memo: dict[str, Any] = {}  # for policies that prepare once for many runs

    @functools.cached_property
    def conditions(self) -> Conditions:
        trusting = Conditions(self.accesses, (), self._truths)
        mutable = self._switches_on_mutable_predicates(trusting)
        return Conditions(self.accesses, mutable, self._truths) if mutable else trusting

    def _switches_on_mutable_predicates(self, trusting: Conditions) -> set[Node]:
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
        changing = {a.resource for a in precedence.accesses if a.writes and a.step.frame.loops}
        for standing in precedence.standings():
            access = precedence.accesses[standing.bit]
            if not access.writes and writes[access.resource] & ~standing.before:
                changing.add(access.resource)
        return {node for node, accesses in switches.items() if any(a.resource in changing for a in accesses)}

    @functools.cached_property
    def by_node(self) -> dict[Node, list[OpAccess]]:
        """Each step's accesses, with the race to be a Merge's first live input as one more."""
        by_node = dict(self.accesses.by_node)
        for node, found in self.accesses.by_node.items() if self._truths else ():
            by_node[node] = [a for a in found if not self.conditions.cannot_hold(self.conditions.of_access(a))]
        for merge in self.conditions.open_merges:
            winner = Resource(merge.operation.name, Kind.MERGE)
            for source in merge.inputs:
                if source.route is not Route.FEED:
                    by_node[source] = [*by_node.get(source, ()), OpAccess(source, winner, True)]
        return by_node

    @functools.cached_property
    def racing(self) -> dict[Node, list[OpAccess]]:
        """The steps with a conflict that no path orders, and those accesses of theirs."""
        precedence = Precedence(self.flow, self.by_node, self.conditions)
        earlier, later = 0, []
        for standing in precedence.standings():
            if standing.unordered or standing.across:
                later.append(standing.bit)
                earlier |= standing.unordered
                for _, mask in standing.across:
                    earlier |= mask
        racing: dict[Node, list[OpAccess]] = {}
        for bit in sorted({*later, *bits(earlier)}):
            racing.setdefault(precedence.accesses[bit].step, []).append(precedence.accesses[bit])
        for node, found in self.accesses.by_node.items():
            if node.is_mapped and (own := [access for access in found if access.conflicts_with(access)]):
                racing[node] = list(dict.fromkeys([*racing.get(node, ()), *own]))
        return racing

    def is_racing(self, task: OpStep) -> bool:
        if task.node not in self.racing:
            return False
        return task.iteration.is_racing if type(task.iteration) is Item else not task.node.is_mapped

    def conflict(self, first: Node, second: Node) -> bool:
        return any(a.conflicts_with(b) for a in self.racing.get(first, ()) for b in self.racing.get(second, ()))

    def predecessors(self) -> dict[Node, set[Node]]:
        """For each racing step, the racing steps that must come first. For small races only."""
        precedence = Precedence(self.flow, {node: self.by_node[node] for node in self.racing}, self.conditions)
        accesses = precedence.accesses
        return {
            accesses[standing.bit].step: {
                accesses[bit].step for bit in bits(standing.before & ((1 << standing.bit) - 1))
            }
            for standing in precedence.standings()
        }
