"""Turns saved nodes into ops, whether or not there is a kernel for their type."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ...dataflow.analysis.flow import in_dependency_order
from ...dataflow.graph import dtypes, shapes
from ...dataflow.graph.dtypes import DType
from ...dataflow.graph.graph import Graph
from ...dataflow.graph.messages import decode_attr, decode_shape
from ...dataflow.graph.ops import Operation, Tensor
from ...dataflow.graph.records import Attrs, Route
from ...dataflow.graph.shapes import Shape, TensorShape
from ...dataflow.ops.define import endpoints
from ...dataflow.ops.foreign import DATASET
from ...errors import GraphFileError, OpError

ANALYSIS_ELEMENTS = 4096  # the race finder needs only the constants that are shapes, axes and the like
MAX_ENDPOINTS = 10_000
_LAST_PRODUCER_WITHOUT_UNKNOWN_RANK = 21
_ENDPOINT = re.compile(r"(.*):(\d{1,9})", re.DOTALL | re.ASCII)

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


_DATASET = re.compile(r"(?!Reduce|Save|InitializeTable|Register)\w+Dataset(V\d+)?")  # the op types that make one


class SavedNode(NamedTuple):
    name: str
    type: str
    inputs: list[tuple[str, int]]  # (op, endpoint); the endpoint is -1 for a control edge
    attrs: dict[str, Any]
    shapes: list[Shape]  # as recorded, if they were


def split_name(text: str) -> tuple[str, int]:
    if text.startswith("^"):
        return text[1:], -1
    match = _ENDPOINT.fullmatch(text)
    return (match[1], int(match[2])) if match else (text, 0)


def saved_nodes(node_defs: Iterable[Any], producer: int, max_elements: float) -> Iterator[SavedNode]:
    for node in node_defs:
        try:
            attrs = {
                name: decode_attr(attr, max_elements) for name, attr in node.attr.items() if not name.startswith("_")
            }
        except (ValueError, TypeError, OverflowError) as error:
            raise GraphFileError(f"Op {node.name!r} has a malformed attr: {error}") from None
        shapes = []
        if "_output_shapes" in node.attr:
            shapes = [decode_shape(shape).sizes for shape in node.attr["_output_shapes"].list.shape]
        if node.op == "Const" and "value" in attrs:
            shapes = [decode_shape(node.attr["value"].tensor.tensor_shape).sizes]
        if "shape" in attrs and not isinstance(attrs["shape"], TensorShape):
            del attrs["shape"]
        is_old = node.op == "Variable" or (
            node.op == "Placeholder" and 0 < producer <= _LAST_PRODUCER_WITHOUT_UNKNOWN_RANK
        )
        if is_old and attrs.get("shape") == ():  # these wrote an unknown shape as a scalar's
            attrs["shape"] = TensorShape(None)
        if node.op.endswith("PrefetchDataset"):
            attrs["_prefetches"] = True
        yield SavedNode(node.name, node.op, list(map(split_name, node.input)), attrs, shapes)


def load_nodes(nodes: Sequence[SavedNode], wanted: Iterable[str] = (), graph: Graph | None = None) -> Graph:
    """Add `nodes` to a graph, or a new one. `wanted` names tensors that should exist though nothing uses them."""
    graph = graph or Graph()
    graph.is_loaded = True
    saved: dict[str, SavedNode] = {}
    for node in nodes:
        if saved.setdefault(node.name, node) is not node:
            raise GraphFileError(f"Two ops are named {node.name!r}.")
        if not node.name or not node.type:
            raise GraphFileError("A node has no name or no op type, so this is not a graph.")
    ops = {name: Operation(graph, name, node.type, (), (), node.attrs, None) for name, node in saved.items()}
    for op in ops.values():
        if not op.record.is_known and _DATASET.fullmatch(op.type):
            op.record = DATASET
        elif _lacks_inputs(op, saved[op.name]):  # as in a file cut down by hand; its effects are still known
            op.record = dataclasses.replace(op.record, kernel=None, read_half=None)
    made, used = list(ops.values()), dict[str, int]()
    for node in nodes:
        for source, port in node.inputs:
            if source not in ops and source in graph._ops:
                ops[source] = graph._ops[source]
            if source not in ops or port >= MAX_ENDPOINTS:
                raise GraphFileError(f"Op {node.name!r} has the input {source!r}:{max(port, 0)}, which does not exist.")
            used[source] = max(used.get(source, 0), port + 1)
    for source, port in map(split_name, wanted):
        if source in saved and ops[source].record.kernel is None and port < MAX_ENDPOINTS:
            used[source] = max(used.get(source, 0), port + 1)
    try:
        order = list(in_dependency_order(made, lambda op: [ops[s] for s, _ in saved[op.name].inputs if s in saved]))
    except OpError as error:
        raise GraphFileError(error.message) from None
    for op in order:
        # A back edge's source has no endpoints yet, so it is left out now and connected below.
        _connect(op, [(ops[source], port) for source, port in saved[op.name].inputs if ops[source].outputs or port < 0])
        kinds = _endpoints(op, saved[op.name], used.get(op.name, 0))
        op.outputs = [Tensor(op, index, dtype, shape) for index, (dtype, shape) in enumerate(kinds)]
        graph.insert(op)
    for op in order:
        if op.type.endswith("Merge"):
            _connect(op, [(ops[source], port) for source, port in saved[op.name].inputs])
    return graph


def _connect(op: Operation, sources: list[tuple[Operation, int]]) -> None:
    op.inputs = tuple(source.outputs[port] for source, port in sources if port >= 0)
    op.controls = tuple(dict.fromkeys(source for source, port in sources if port < 0))


def _lacks_inputs(op: Operation, node: SavedNode) -> bool:
    record = op.record
    if record.kernel is None or record.route is not Route.PLAIN or len(node.inputs) >= len(record.inputs):
        return False
    return 0 < len(node.inputs) < sum(not argument.is_list for argument in record.inputs)


def _endpoints(op: Operation, node: SavedNode, used: int) -> list[tuple[DType, Shape]]:
    record = op.record
    if record.kernel is None:
        count = max(used, len(node.shapes))
        return [(dtypes.unknown, node.shapes[i] if i < len(node.shapes) else None) for i in range(count)]
    try:
        attrs = op.all_attrs()
        counts = [attrs[output.count_attr] for output in record.outputs if output.count_attr]
        if any(not isinstance(count, int) or count > MAX_ENDPOINTS for count in counts):
            raise ValueError(f"it may have up to {MAX_ENDPOINTS:,} endpoints")
        found = [(attrs["dtype"], node.shapes[0])] if record.is_constant else _inferred(op, attrs)
        if not all(isinstance(dtype, DType) for dtype, _ in found):
            raise ValueError("a type attr is not a type")
    except _MALFORMED as error:
        detail = f"it lacks the attr {error}" if isinstance(error, KeyError) else error
        raise GraphFileError(f"Op {op.name!r} is not a valid {op.type}: {detail}") from None
    if used > len(found):
        raise GraphFileError(f"The input {op.name!r}:{used - 1} does not exist: the op has {len(found)} endpoints.")
    if len(node.inputs) > len(op.inputs) + len(op.controls) and op.type.endswith("Merge"):
        found[0] = found[0][0], None  # what comes round a loop may have another shape
    if len(node.shapes) == len(found):
        return [(dtype, _better(shape, known)) for (dtype, shape), known in zip(found, node.shapes, strict=True)]
    return found


def _inferred(op: Operation, attrs: Attrs) -> list[tuple[DType, Shape]]:
    """TensorFlow accepted the graph, so a shape that the rule here rejects is merely unknown."""
    try:
        return endpoints(op.record, op.inputs, attrs)
    except _MALFORMED:
        return endpoints(dataclasses.replace(op.record, shape=None), op.inputs, attrs)


def _better(inferred: Shape, recorded: Shape) -> Shape:
    is_sharper = inferred is not None and None not in inferred and shapes.compatible(inferred, recorded)
    return inferred if is_sharper or recorded is None else recorded
