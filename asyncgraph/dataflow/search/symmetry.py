"""Finds steps whose order a search need not try in full."""

from __future__ import annotations

import collections
from collections.abc import Collection, Hashable, Sequence

from ...core.equality import exact_key
from ...core.walk import reachable
from ..analysis.accesses import Resource
from ..analysis.conflicts import Conflicts
from ..analysis.flow import PLAIN_ROUTE, Node
from ..executor.plan import Work
from ..graph.records import Kind
from ..ops.define import never


def interchangeable_chains(conflicts: Conflicts, nodes: Sequence[Node]) -> list[list[list[Node]]]:
    """Classes of chains of steps that differ only in the values that they hold, such as ten increments.

    A chain ends in nothing that could tell it from another: control edges to the same steps, or a fetch of the
    variable itself. So two chains that hold equal values can trade places.
    """
    flow, members = conflicts.flow, set(nodes)
    fetched = {result[0] for result in flow.results if result is not None and result[1] >= 0}

    def is_plain(node: Node) -> bool:
        return (
            node.route is PLAIN_ROUTE
            and not node.frame.loops
            and node.work in (Work.VALUE, Work.VALUES)
            and not node.may_be_dead
        )

    def follower(node: Node) -> list[Node]:
        after = set(flow.consumers[node.index])
        if len(after) != 1 or node in fetched:
            return []
        return [each for each in after if is_plain(each) and members.intersection(each.sources()) == {node}]

    classes: dict[Hashable, list[list[Node]]] = {}
    taken: set[Node] = set()
    for first in nodes:
        if first in taken or first not in conflicts.racing or not is_plain(first):
            continue
        chain = list(reachable([first], follower))
        taken.update(chain)
        last, after = chain[-1], flow.consumers[chain[-1].index]
        if (last in fetched and last.is_op) or any(last in node.inputs for node in after):
            continue
        signature = [frozenset(after), last in fetched]
        for node in chain:
            op, accesses = node.operation, conflicts.by_node.get(node, ())
            sources = tuple(chain.index(s) if s in chain else s if s in members else None for s in node.sources())
            attrs = exact_key(dict(op.attrs), is_strict=True), tuple(tensor.dtype for tensor in op.inputs)
            signature.append(
                (
                    op.type,
                    node.part,
                    attrs,
                    sources,
                    node.ports,
                    node in conflicts.racing,
                    tuple(a.resource for a in accesses),
                )
            )
        classes.setdefault(tuple(signature), []).append(chain)
    return [chains for chains in classes.values() if len(chains) > 1]


def unused_reads(conflicts: Conflicts, unset: Collection[str]) -> set[Node]:
    """Reads of a resource variable whose value goes nowhere, as after an assign that is only waited for."""
    flow = conflicts.flow
    used = {source for node in flow.nodes for source in node.inputs} | {r[0] for r in flow.results if r and r[1] >= 0}
    return {
        node
        for node, found in conflicts.racing.items()
        if node not in used
        and len(node.inputs) == 1
        and node.route is PLAIN_ROUTE
        and node.operation.record.fails is never
        and all(
            not a.writes and a.resource.kind is Kind.RESOURCE_VARIABLE and a.resource.name not in unset for a in found
        )
    }


def loose_writes(conflicts: Conflicts, racing: Collection[Node]) -> dict[Node, Resource]:
    """Plain assigns that no racing step waits for. One that nothing reads can be moved to just before the last."""
    awaited = set(reachable([source for node in racing for source in node.sources()], Node.sources))
    accesses = [access for found in conflicts.by_node.values() for access in found]
    replaced = {access.resource.name for access in accesses if access.writes and access.resource.kind is Kind.BUFFER}
    writes = {
        node: found[0].resource
        for node in racing
        if node not in awaited
        and node.operation.record.overwrites
        and not node.frame.loops
        and len(found := conflicts.by_node[node]) == 1
        and found[0].resource.name not in replaced
    }
    counts = collections.Counter(writes.values())
    return {node: resource for node, resource in writes.items() if counts[resource] > 2}
