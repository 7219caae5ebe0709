"""When an op that usually computes has nothing to do, and so returns its input's buffer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import shapes
from ..graph.ops import Operation
from . import static
from .cells import Alias, alias_of, contents
from .effects import EFFECTS, PLAIN, Role
from .slicing import static_index

_SPLITS = frozenset(["Split", "SplitV", "Unpack"])
_JOINS = {"Pack": 1, "AddN": 1, "ConcatV2": 2, "Concat": 2}  # how many inputs they have when idle


def _always_computes(op: Operation) -> bool:
    if op.type == "Cast":
        return op.attrs.get("SrcT", op.inputs[0].dtype.base_dtype) is not op.attrs.get("DstT")
    return len(op.inputs) != _JOINS.get(op.type, len(op.inputs))


def _keeps_order(op_type: str, shape: Sequence[int | None], arguments: Sequence[Any]) -> bool:
    """Given that the result has as many elements as the input, are they in the same order?"""
    if op_type == "Transpose":
        moved = [axis % len(shape) for axis in arguments[1] if shape[axis] != 1]
        return moved == sorted(moved)
    return op_type != "StridedSlice" or bool(np.all(arguments[3] == 1))


def declared_role(op: Operation, position: int) -> Role:
    role = EFFECTS.get(op.type, PLAIN).role(position)
    return Role.READ if role is Role.MAYBE_ALIAS and _always_computes(op) else role


def sharpened_role(op: Operation, position: int) -> Role:
    """The input's role, with MAYBE_ALIAS settled where static shapes allow."""
    role = declared_role(op, position)
    if role is not Role.MAYBE_ALIAS or not op.outputs or op.type.startswith("CheckNumerics"):
        return role
    shape = op.inputs[position].static_shape
    before, after = shapes.element_count(shape), shapes.element_count(op.outputs[0].static_shape)
    if op.type in _JOINS or op.type == "Cast":
        return Role.ALIAS
    if shape is None or before is None or after is None:
        return role
    if before != after:
        return role if _takes_rows(op, shape) else Role.READ
    arguments = [static.constant_value(tensor) for tensor in op.inputs]
    if op.type in _SPLITS or any(argument is None for argument in arguments[1:]):
        return role
    return Role.ALIAS if _keeps_order(op.type, shape, arguments) else Role.READ


def _takes_rows(op: Operation, shape: tuple[int | None, ...]) -> bool:
    """TensorFlow shares the buffer for a run of whole rows, when its alignment allows."""
    if op.type not in _SPLITS and op.type not in ("Slice", "StridedSlice"):
        return False
    if op.type == "StridedSlice":
        steps = [item.step for item in static_index(op.inputs, op.attrs) or () if isinstance(item, slice)]
        if any(isinstance(step, int) and step != 1 for step in steps):
            return False
    row = shapes.element_count(shape[1:]) or 1
    counts = [shapes.element_count(tensor.static_shape) for tensor in op.outputs]
    return any(count is None or (count > 1 and count % row == 0) for count in counts)


def aliasing_kernel(op: Operation, compute: Callable[..., Any], position: int) -> Callable[..., Any]:
    """Wrap `compute` so that it returns an alias when input `position` is one and nothing changes."""

    def kernel(*arguments: Any) -> Any:
        alias = alias_of(arguments[position])
        result = compute(*arguments[:position], contents(alias), *arguments[position + 1 :])
        if type(alias) is not Alias or op.type in _SPLITS or result.size != alias.buffer.value.size:
            return result
        return Alias(alias.buffer, result.shape) if _keeps_order(op.type, alias.shape, arguments) else result

    return kernel
