"""Splits a run's races into parts that can be searched apart, and orders the races within a part."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

from ..graph.records import Kind
from .conflicts import Conflicts
from .disjoint import DisjointSets
from .flow import Node


@dataclasses.dataclass
class Region:
    """Steps that races can affect, with the fetches and state that depend on them alone."""

    nodes: list[Node] = dataclasses.field(default_factory=list)
    fetches: list[int] = dataclasses.field(default_factory=list)
    state: list[str] = dataclasses.field(default_factory=list)


def affected(conflicts: Conflicts) -> list[Node]:
    """The racing steps and all that follow them."""
    return sorted(conflicts.flow.downstream(conflicts.racing), key=lambda node: node.index)


def whole_region(conflicts: Conflicts, state: list[str]) -> Region:
    flow = conflicts.flow
    return Region(flow.nodes, list(range(len(flow.fetches))), state)


def independent_regions(conflicts: Conflicts, nodes: list[Node]) -> list[Region]:
    """Regions whose outcomes combine freely. A barrier after several races does not join them."""
    flow, accesses, sets = conflicts.flow, conflicts.accesses, DisjointSets()
    members = set(nodes)
    leads_to_race = set(conflicts.racing)
    for node in reversed(nodes):
        if node in leads_to_race or flow.outer_loop(node):
            leads_to_race.update((node, *node.inputs, *node.controls))
    written = {a.resource.name for node in nodes for a in conflicts.by_node.get(node, ()) if a.writes}
    for node in nodes:
        controls = [c for c in node.controls if node in leads_to_race or conflicts.conditions.of(c)]
        links: list[Hashable] = [source for source in (*node.inputs, *controls) if source in members]
        links += [a.resource.name for a in conflicts.by_node.get(node, ()) if a.resource.name in written]
        for link in (*links, flow.outer_loop(node) or node):
            sets.join(node, link)
    for container, held in accesses.stored.items():
        for variable in held.aliases:
            sets.join(container.name, variable.name)
    for position, result in enumerate(flow.results):
        if result is not None and result[1] >= 0:
            aliased = [variable.name for variable in accesses.held(*result).aliases if variable.name in written]
            for link in (*aliased, result[0] if result[0] in members else position):
                sets.join(position, link)
    regions = {sets.find(node): Region() for node in conflicts.racing}
    for node in nodes:
        regions.get(sets.find(node), Region()).nodes.append(node)
    for position in range(len(flow.results)):
        regions.get(sets.find(position), Region()).fetches.append(position)
    stored = {resource.name for resource in (*accesses.makers, *accesses.stored) if resource.kind is not Kind.OUTSIDE}
    for name in sorted(stored):
        regions.get(sets.find(name), Region()).state.append(name)
    return list(regions.values())


def branching_ranks(conflicts: Conflicts, nodes: list[Node]) -> dict[Node, tuple[int, int]]:
    """It is enough to branch on the ready steps of the lowest rank.

    Racing steps that share a resource or a loop form a cluster. A cluster's rank is the set of clusters
    that can release any of its steps, so steps of another rank, no lower, can neither release those of the
    lowest nor conflict with them: the lowest are a persistent set (Godefroid, 1996).
    """
    flow, sets = conflicts.flow, DisjointSets()
    members = [node for node in nodes if node in conflicts.racing or flow.outer_loop(node)]
    for node in members:
        for link in (*(access.resource for access in conflicts.racing.get(node, ())), flow.outer_loop(node) or node):
            sets.join(node, link)
    clusters: dict[Hashable, int] = {}
    cluster_of = {node: clusters.setdefault(sets.find(node), len(clusters)) for node in members}
    needs = [1 << cluster for cluster in range(len(clusters))]
    settled = None
    while needs != settled and len(needs) > 1:
        settled = list(needs)
        upstream: dict[Node, int] = {}
        for node in nodes:
            mask = 0
            for source in node.inputs + node.controls:
                mask |= upstream.get(source, 0)
            if node in cluster_of:
                mask = needs[cluster_of[node]] = needs[cluster_of[node]] | mask
            upstream[node] = mask
    return {node: (needs[cluster_of[node]].bit_count(), needs[cluster_of[node]]) for node in conflicts.racing}
