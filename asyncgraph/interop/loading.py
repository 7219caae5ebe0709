"""Turns saved nodes into ops, whether or not there is a kernel for their type."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import GraphFileError, OpError
from ..graph import dtypes
from ..graph.dtypes import DType
from ..graph.graph import Graph
from ..graph.ops import Operation, Tensor
from ..graph.shapes import Shape, TensorShape
from ..kernels.table import TABLE, all_attrs, endpoints, input_attrs
from ..runtime.flow import in_dependency_order
from .messages import decode_attr, decode_shape

ANALYSIS_ELEMENTS = 4096  # the race finder needs only the constants that are shapes, axes and the like
MAX_ENDPOINTS = 10_000
_LAST_PRODUCER_WITHOUT_UNKNOWN_RANK = 21
_ENDPOINT = re.compile(r"(.*):(\d{1,9})", re.DOTALL | re.ASCII)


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
        yield SavedNode(node.name, node.op, list(map(split_name, node.input)), attrs, shapes)


def load_nodes(nodes: Sequence[SavedNode], wanted: Iterable[str] = ()) -> Graph:
    """A new graph of `nodes`. `wanted` names tensors that should exist though nothing in it uses them."""
    graph = Graph()
    saved: dict[str, SavedNode] = {}
    for node in nodes:
        if saved.setdefault(node.name, node) is not node:
            raise GraphFileError(f"Two ops are named {node.name!r}.")
        if not node.name or not node.type:
            raise GraphFileError("A node has no name or no op type, so this is not a graph.")
    ops = {name: Operation(graph, name, node.type, (), (), node.attrs, None) for name, node in saved.items()}
    used: dict[str, int] = {}
    for node in nodes:
        for source, port in node.inputs:
            if source not in saved or port >= MAX_ENDPOINTS:
                raise GraphFileError(f"Op {node.name!r} has the input {source!r}:{max(port, 0)}, which does not exist.")
            used[source] = max(used.get(source, 0), port + 1)
    for source, port in map(split_name, wanted):
        if source in saved and saved[source].type not in TABLE and port < MAX_ENDPOINTS:
            used[source] = max(used.get(source, 0), port + 1)
    try:
        order = list(in_dependency_order([*ops.values()], lambda op: [ops[s] for s, _ in saved[op.name].inputs]))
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


def _endpoints(op: Operation, node: SavedNode, used: int) -> list[tuple[DType, Shape]]:
    definition = TABLE.get(op.type)
    if definition is None:
        count = max(used, len(node.shapes))
        return [(dtypes.unknown, node.shapes[i] if i < len(node.shapes) else None) for i in range(count)]
    try:
        input_attrs(definition, op.inputs)
        attrs = all_attrs(op)
        counts = [attrs[output.count_attr] for output in definition.outputs if output.count_attr]
        if any(not isinstance(count, int) or count > MAX_ENDPOINTS for count in counts):
            raise ValueError(f"it may have up to {MAX_ENDPOINTS:,} endpoints")
        found = [(attrs["dtype"], node.shapes[0])] if op.type == "Const" else endpoints(definition, op.inputs, attrs)
        if not all(isinstance(dtype, DType) for dtype, _ in found):
            raise ValueError("a type attr is not a type")
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        detail = f"it lacks the attr {error}" if isinstance(error, KeyError) else error
        raise GraphFileError(f"Op {op.name!r} is not a valid {op.type}: {detail}") from None
    if used > len(found):
        raise GraphFileError(f"The input {op.name!r}:{used - 1} does not exist: the op has {len(found)} endpoints.")
    if len(node.inputs) > len(op.inputs) + len(op.controls) and op.type.endswith("Merge"):
        found[0] = found[0][0], None  # what comes round a loop may have another shape
    if len(node.shapes) == len(found):
        return [(dtype, _better(shape, known)) for (dtype, shape), known in zip(found, node.shapes, strict=True)]
    return found


def _better(inferred: Shape, recorded: Shape) -> Shape:
    return inferred if inferred is not None and None not in inferred else recorded if recorded is not None else inferred
