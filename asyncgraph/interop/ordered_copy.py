"""Adds control edges to a copy of the ops that they affect, so that other runs stay as they were."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from ..analysis.edges import Solution
from ..graph.ops import Operation, Tensor
from ..kernels.effects import Kind
from ..runtime.accesses import created_by
from ..runtime.flow import Flow, Frame, Node, Route
from .loading import split_name


class OrderedCopy(NamedTuple):
    nodes: list[Any]  # NodeDefs; their inputs name each other or the original ops
    fetches: list[str]  # in place of the flow's


def ordered_copy(graph_def: Any, flow: Flow, solution: Solution, also: Iterable[Node] = ()) -> OrderedCopy:
    """Copy the edges' targets, `also`, and all that follows them. Variables and queues are shared."""
    seeds = [*(target for _, target in solution.edges), *(loop.enters[0] for loop in solution.serial), *also]
    copied = {op.name for op in _downstream(flow, seeds)}
    prefix = _free_prefix({node.name.partition("/")[0] for node in graph_def.node})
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


def _downstream(flow: Flow, seeds: Iterable[Node]) -> set[Operation]:
    """A loop is copied whole or not at all, since a frame has one set of Enters."""
    followers: dict[Node | Frame, list[Node | Frame]] = {}
    for node in flow.nodes:
        for source in node.inputs + node.controls:
            followers.setdefault(source, []).append(node)
        for loop in (node.frame.loops or flow.output_frame(node).loops)[:1]:
            followers.setdefault(node, []).append(loop)
            followers.setdefault(loop, []).append(node)
    stack: list[Node | Frame] = list(seeds)
    found = set(stack)
    while stack:
        for follower in followers.get(stack.pop(), ()):
            if follower not in found and not _makes_state(follower):
                found.add(follower)
                stack.append(follower)
    return {item.operation for item in found if isinstance(item, Node) and item.is_op and item.route is not Route.FEED}


def _makes_state(item: Node | Frame) -> bool:
    resource = created_by(item.operation) if isinstance(item, Node) else None
    return resource is not None and resource.kind is not Kind.LOCAL
