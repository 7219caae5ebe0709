"""Things that are no race but are rarely meant."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator

from ...core.text import listing
from ..analysis.conflicts import Conflicts
from ..analysis.flow import Flow, Node
from ..analysis.guards import ALWAYS, Guards
from ..graph.graph import Graph
from ..graph.ops import Operation
from ..graph.records import Route
from .hazards import is_initializer


@dataclasses.dataclass(frozen=True)
class Note:
    """Something that is no race, but is rarely meant."""

    kind: str  # "always-runs" or "never-runs"
    message: str
    ops: tuple[Operation, ...]

    def detached(self) -> Note:
        """With stand-ins for its ops, so that it does not keep their graph alive."""
        ops = [Operation(Graph(), op.name, op.type, (), (), {}, None) for op in self.ops[:100]]
        for op, original in zip(ops, self.ops, strict=False):
            op.site = original.site
        return dataclasses.replace(self, ops=tuple(ops))


def always_running(conflicts: Conflicts) -> Iterator[Note]:
    """Side effects made outside a cond that only one of its branches uses."""
    flow, conditions = conflicts.flow, conflicts.conditions
    if not any(node.route is Route.SWITCH for node in flow.nodes):
        return
    wanted: dict[Node, Guards] = {node: ALWAYS for node, _ in filter(None, flow.results)}  # when it is needed

    def need(source: Node, guards: Guards) -> None:
        wanted[source] = wanted[source] & guards if source in wanted else guards

    for node in reversed(flow.nodes):
        guards = wanted.get(node, ALWAYS) | conditions.of(node)
        for position, source in enumerate(node.inputs):
            is_predicate = node.route is Route.SWITCH and (position == 1 or source is node.inputs[1])
            need(
                source,
                conditions.of(node) if is_predicate else guards | conditions.of_output(source, node.ports[position]),
            )
        for source in node.controls:
            need(source, guards)
    for node, accesses in conflicts.accesses.by_node.items():
        only_if = wanted.get(node, ALWAYS) - conditions.of(node)
        if any(a.writes for a in accesses) and any(
            g.port >= 0 and not g.source.operation.record.ends_loop for g in only_if
        ):
            yield Note(
                "always-runs",
                f"{node.operation.name!r} is used by one branch of a cond, but it was made outside, so it runs "
                "whichever branch is taken. Create it inside the branch's function.",
                (node.operation,),
            )


def never_running(graph: Graph, running: Collection[Operation]) -> Iterator[Note]:
    """Assigns and updates that are not among `running`, apart from initializers and restores."""
    idle = tuple(
        op
        for op in graph.get_operations()
        if op.record.is_update and op not in running and not is_initializer(op) and not _restores(op)
    )
    if idle:
        more = f" and {len(idle) - 1} more" if len(idle) > 1 else ""
        yield Note(
            "never-runs",
            f"No fetch runs the update {idle[0].name!r}{more}. "
            "An op runs only if it is fetched, or a fetch depends on it.",
            idle,
        )


def _restores(op: Operation) -> bool:
    source = op.inputs[-1].op if op.inputs else op
    if source.record.truth and source.inputs:
        source = source.inputs[0].op
    return source.record.restores


def undeclared_ops(flow: Flow) -> str | None:
    """The assumption that a run's Python ops call for, if any."""
    functions = {
        op.attrs["token"] for op in flow.last_of if "_function" in op.attrs and op.attrs["_function"].is_undeclared
    }
    if not functions:
        return None
    return f"no shared state in {listing(sorted(map(repr, functions)), 5)} (declare reads=, writes= or pure=True)"
