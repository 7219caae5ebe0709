"""Adds control edges to a copy of the ops that they affect, so that other runs stay as they were."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...dataflow.analysis.accesses import created_by
from ...dataflow.analysis.flow import Flow, Node
from ...dataflow.check.edges import Solution
from ...dataflow.graph.ops import Tensor
from ...dataflow.graph.records import Kind
from .loading import split_name


class OrderedCopy(NamedTuple):
    nodes: list[Any]  # NodeDefs; their inputs name each other or the original ops
    fetches: list[str]  # in place of the flow's


def ordered_copy(
    graph_def: Any, flow: Flow, solution: Solution, also: Iterable[Node] = (), taken: set[str] | None = None
) -> OrderedCopy:
    """Copy the edges' targets, `also`, and all that follows them. Variables and queues are shared."""
    seeds = [*(target for _, target in solution.edges), *(loop.enters[0] for loop in solution.serial), *also]
    following = flow.downstream(seeds, _is_copied)
    copied = {node.operation.name for node in following if node.is_op}
    taken = set() if taken is None else taken
    prefix = _free_prefix(taken | {node.name.partition("/")[0] for node in graph_def.node})
    taken.add(prefix[:-1])
    fed = {(tensor.op.name, tensor.value_index) for tensor in flow.feeds}
    serial = {loop.name for loop in solution.serial}
    added: dict[str, list[str]] = {}
    for source, target in solution.edges:
        added.setdefault(target.operation.name, []).append("^" + source.operation.name)

    def renamed(text: str) -> str:
        name, port = split_name(text)
        if name not in copied or (name, port) in fed:
            return text
        return "^" + prefix + name if port < 0 else prefix + text

    nodes = []
    for original in graph_def.node:
        if original.name in copied:
            node = type(original)()
            node.CopyFrom(original)
            node.name = prefix + original.name
            controls = [edge for edge in added.get(original.name, ()) if edge not in original.input]
            node.input[:] = map(renamed, [*original.input, *controls])
            if "_class" in node.attr:
                del node.attr["_class"]
            if "frame_name" in node.attr:
                if node.attr["frame_name"].s.decode(errors="replace") in serial:
                    node.attr["parallel_iterations"].i = 1
                node.attr["frame_name"].s = prefix.encode() + node.attr["frame_name"].s
            nodes.append(node)
    fetches = [
        renamed(f.name) if isinstance(f, Tensor) or f.name not in copied else prefix + f.name for f in flow.fetches
    ]
    return OrderedCopy(nodes, fetches)


def _free_prefix(taken: set[str]) -> str:
    name, number = "ordered", 0
    while name in taken:
        number += 1
        name = f"ordered_{number}"
    return name + "/"


def _is_copied(node: Node) -> bool:
    resource = created_by(node.operation)
    return resource is None or resource.kind is Kind.LOCAL
