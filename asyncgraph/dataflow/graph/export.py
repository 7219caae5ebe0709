"""Writes ops as a GraphDef that TensorFlow loads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .messages import GraphDef, encode_attr, encode_tensor
from .ops import Operation

PRODUCER = 134  # TensorFlow 1.15's GraphDef version


def to_graph_def(ops: Iterable[Operation], add_shapes: bool = False) -> Any:
    graph_def = GraphDef()
    for op in ops:
        node = graph_def.node.add(name=op.name, op=op.type)
        node.input.extend(tensor.name.removesuffix(":0") for tensor in op.inputs)
        node.input.extend("^" + control.name for control in op.controls)
        for name, value in op.all_attrs().items():
            if op.record.is_constant and name == "value":
                encode_tensor(node.attr[name].tensor, value, op.outputs[0].dtype)
            elif value is not None and not name.startswith("_"):
                encode_attr(node.attr[name], value)
        if op._placed_with() is not None:
            node.attr["_class"].list.s.extend(op.colocation_groups())
        if add_shapes and op.outputs:
            encode_attr(node.attr["_output_shapes"], [tensor.shape for tensor in op.outputs])
    graph_def.versions.producer = PRODUCER
    return graph_def


def to_node_def(op: Operation) -> Any:
    return to_graph_def([op]).node[0]
