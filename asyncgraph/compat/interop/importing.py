"""`import_graph_def`: adds a saved graph to the default one, to be run."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...dataflow.analysis.flow import is_back_edge
from ...dataflow.graph.arguments import ANY_VALUE, also_takes
from ...dataflow.graph.defaults import get_default_graph
from ...dataflow.graph.ops import Operation, Tensor
from ...dataflow.graph.records import RECORDS, UNKNOWN, Record
from ...dataflow.ops.apply import convert_to_tensor
from ...errors import GraphFileError, NotFoundError
from .loading import load_nodes, saved_nodes, split_name


@also_takes(op_dict=ANY_VALUE, producer_op_list=None)
def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
) -> list[Any] | None:
    """Nothing is added unless all of it can be."""
    if not hasattr(graph_def, "node"):
        raise TypeError(f"Expected a GraphDef, got {type(graph_def).__name__}.")
    missing = sorted({node.op for node in graph_def.node if not _can_run(RECORDS.get(node.op, UNKNOWN))})
    if missing:
        raise NotFoundError.because(
            f"asyncgraph cannot run these op types: {', '.join(missing)}. `asyncgraph check FILE` needs no kernels."
        )
    source = load_nodes(list(saved_nodes(graph_def.node, graph_def.versions.producer, math.inf)))
    graph = get_default_graph()
    try:
        wanted = [source.as_graph_element(element) for element in return_elements or ()]
        replaced = {
            source.get_tensor_by_name("{}:{}".format(*split_name(key))): convert_to_tensor(value)
            for key, value in (input_map or {}).items()
        }
    except KeyError as error:
        raise ValueError(error.args[0]) from None
    for tensor, replacement in replaced.items():
        if replacement.dtype.base_dtype is not tensor.dtype.base_dtype:
            raise ValueError(
                f"input_map gives {replacement.dtype.name} for {tensor.name}, which is {tensor.dtype.name}."
            )
    for op in source.get_operations():
        if op.record.kernel is None:
            raise GraphFileError(f"Op {op.name!r} is not a valid {op.type}: it lacks inputs.")
        if op.record.is_constant and op.attrs["value"] is None:
            raise NotFoundError.because(f"The constant {op.name!r} has a dtype that asyncgraph lacks.")

    with graph.name_scope(
        "import" if name is None else name or graph.get_name_scope() + ("/" if graph.get_name_scope() else "")
    ) as scope:
        made: dict[Operation, Operation] = {}

        def mapped(tensor: Tensor) -> Tensor:
            return replaced[tensor] if tensor in replaced else made[tensor.op].outputs[tensor.value_index]

        for op in source.get_operations():
            attrs = dict(op.attrs)
            if "frame_name" in attrs:
                attrs["frame_name"] = scope + str(attrs["frame_name"])
            inputs = tuple(mapped(tensor) for tensor in op.inputs if not is_back_edge(tensor.op, op))
            outputs = [(tensor.dtype, tensor.static_shape) for tensor in op.outputs]
            controls = tuple(made[control] for control in op.controls)
            made[op] = graph.add_op(op.type, graph.free_name(scope + op.name), inputs, attrs, outputs, controls)
        for op, copy in made.items():
            if len(copy.inputs) < len(op.inputs):
                copy.inputs = tuple(map(mapped, op.inputs))
    if return_elements is None:
        return None
    return [mapped(element) if isinstance(element, Tensor) else made[element] for element in wanted]


def _can_run(record: Record) -> bool:
    return record.kernel is not None and "_function" not in record.attrs
