"""Ops that exist for their control edges."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..graph import nest
from ..graph.defaults import get_default_graph, graph_of, name_scope
from ..graph.ops import Operation, Tensor
from .apply import apply, apply_op, convert_to_tensor

__all__ = ["group", "no_op", "tuple"]


def no_op(name: str | None = None) -> Operation:
    return apply_op("NoOp", [], name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An op with no endpoint that waits for all of `inputs`. It does not order them."""
    items = nest.flatten(inputs)
    graph = graph_of(items[:1])
    with graph.as_default(), graph.control_dependencies(items):
        return no_op(name or "group_deps")


def after(dependencies: Iterable[Any], tensor: Tensor, name: str | None = None) -> Tensor:
    """`tensor` again, once `dependencies` have run."""
    with tensor.graph.control_dependencies(dependencies):
        return apply("RefIdentity" if tensor.dtype.is_ref else "Identity", [tensor], name or "control_dependency")


def tuple(tensors: Iterable[Any], name: str | None = None, control_inputs: Iterable[Any] | None = None) -> list[Any]:
    """The same tensors, none of them available until all are."""
    tensors = list(tensors)
    with name_scope(name, "tuple", tensors):
        items = [item if item is None or isinstance(item, Operation) else convert_to_tensor(item) for item in tensors]
        gating = [item for item in items if item is not None] + list(control_inputs or ())
        if not gating:
            raise ValueError("tuple needs at least one tensor.")
        gate = group(*map(get_default_graph().as_operation, gating))
        return [
            None if item is None else group(gate, item) if isinstance(item, Operation) else after([gate], item)
            for item in items
        ]
