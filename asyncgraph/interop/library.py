"""Loads a GraphDef for analysis, with a summary of what each call of a library function does."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..errors import GraphFileError
from ..graph import dtypes
from ..graph.graph import Graph
from ..graph.ops import Operation, Tensor
from ..graph.shapes import TensorShape
from ..kernels.effects import OUTSIDE_WRITERS, Call, Kind
from ..runtime.accesses import Accesses
from ..runtime.flow import Flow
from .loading import ANALYSIS_ELEMENTS, SavedNode, load_nodes, saved_nodes, split_name

# For each calling op: the attr that names a function, the op's input that is its first argument, and the
# value of input 0 for which it is called.
_CALLERS: dict[str, list[tuple[str, int, int | None]]] = {
    "If": [("then_branch", 1, 1), ("else_branch", 1, 0)],
    "Case": [("branches", 1, None)],
    "While": [("cond", 0, None), ("body", 0, None)],
    "For": [("body", 2, None)],
    "PartitionedCall": [("f", 0, None)],
    "RemoteCall": [("f", 1, None)],
}


def load_for_analysis(graph_def: Any, wanted: Iterable[str] = ()) -> Graph:
    producer = graph_def.versions.producer
    nodes = list(saved_nodes(graph_def.node, producer, ANALYSIS_ELEMENTS))
    functions = {function.signature.name: function for function in graph_def.library.function}
    bodies: dict[str, list[SavedNode]] = {}
    pending = _callees(nodes, functions)
    while pending:
        if (name := pending.pop()) not in bodies:
            bodies[name] = list(_body_nodes(functions[name], producer))
            pending += _callees(bodies[name], functions)
    try:
        order = list(
            graphlib.TopologicalSorter({n: _callees(body, functions) for n, body in bodies.items()}).static_order()
        )
    except graphlib.CycleError as error:
        raise GraphFileError(f"The library function {error.args[1][0]!r} calls itself.") from None
    summaries: dict[str, Call] = {}
    for name in order:
        summaries[name] = _summarize(functions[name], _with_calls(bodies[name], summaries))
    return load_nodes(_with_calls(nodes, summaries), wanted)


def _calls(node: SavedNode, known: Mapping[str, Any]) -> Iterator[tuple[str, str, int, int | None]]:
    if node.type in known:
        yield node.type, "", 0, None
    for attr, offset, side in _CALLERS.get(node.type.removeprefix("Stateless").removeprefix("Stateful"), ()):
        value = node.attrs.get(attr)
        for name in value if isinstance(value, list) else [value]:
            if not isinstance(name, str) or name not in known:
                raise GraphFileError(f"Op {node.name!r} calls the function {name!r}, which the file lacks.")
            yield name, attr, offset, side


def _callees(nodes: list[SavedNode], known: Mapping[str, Any]) -> list[str]:
    return [name for node in nodes for name, *_ in _calls(node, known)]


def _with_calls(nodes: list[SavedNode], summaries: Mapping[str, Call]) -> list[SavedNode]:
    for node in nodes:
        calls = []
        for name, attr, offset, side in _calls(node, summaries):
            call = summaries[name]
            returns = {(output, source + offset) for output, source in call.returns if attr != "cond"}
            if node.type.endswith("While"):  # with no iterations, each input comes straight out
                returns |= {(position, position) for position in range(len(node.inputs))}
            reads, writes, assumed = (frozenset(p + offset for p in group) for group in call[1:4])
            calls.append(Call(name, reads, writes, assumed, frozenset(returns), call.outside, side, call.body))
        if calls:
            node.attrs["_calls"] = calls
    return nodes


def _endpoint(text: str) -> tuple[str, int]:
    """Inside a function an input reads `op:output_name:index`."""
    name, index = split_name(text)
    op, _, output = name.partition(":")
    return op, 1 if output in ("output_true", "value_index") else index


def _body_nodes(function: Any, producer: int) -> Iterator[SavedNode]:
    for argument in function.signature.input_arg:
        # A tensor argument is shown as a variable, so that the analysis sees where its buffer is handed on.
        dtype = dtypes.from_number(argument.type)
        kind = "Placeholder" if dtype is dtypes.resource else "VariableV2"
        yield SavedNode(argument.name, kind, [], {"dtype": dtype, "shape": TensorShape(None)}, [])
    for node, saved in zip(function.node_def, saved_nodes(function.node_def, producer, ANALYSIS_ELEMENTS), strict=True):
        yield saved._replace(inputs=list(map(_endpoint, node.input)))


def _summarize(function: Any, nodes: list[SavedNode]) -> Call:
    signature = function.signature
    returned = [_endpoint(function.ret.get(output.name, "")) for output in signature.output_arg]
    names = [f"{op}:{port}" for op, port in returned]
    graph = load_nodes(nodes, names)
    try:
        results = [graph.get_tensor_by_name(name) for name in names]
    except (KeyError, ValueError):
        raise GraphFileError(f"The library function {signature.name!r} returns a tensor that it lacks.") from None
    body: tuple[Tensor | Operation, ...] = (*results, *graph.get_operations())
    flow = Flow(graph, body, ())
    accesses = Accesses(flow, ())
    positions = {argument.name: position for position, argument in enumerate(signature.input_arg)}
    found = [access for each in accesses.by_node.values() for access in each]
    own = [
        (positions[a.resource.name], a) for a in found if a.resource.name in positions and a.resource.kind is Kind.OTHER
    ]
    returns = {
        (output, positions[resource.name])
        for output, result in enumerate(flow.results[: len(results)])
        if result is not None
        for held in accesses.held(*result)
        for resource in held
        if resource.name in positions
    }
    outside = {op.type for op in flow.last_of if op.type in OUTSIDE_WRITERS}
    outside.update(kind for op in flow.last_of for call in op.attrs.get("_calls", ()) for kind in call.outside)
    return Call(
        signature.name,
        frozenset(position for position, access in own if not access.writes),
        frozenset(position for position, access in own if access.writes),
        frozenset(position for position, access in own if access.assumed),
        frozenset(returns),
        frozenset(outside),
        None,
        body,
    )
