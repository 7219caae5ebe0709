"""Reads and writes of ref and resource variables."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import shapes
from ..graph.ops import Tensor
from ..graph.shapes import Shape
from . import static
from .cells import Buffer, Cell, new_cell
from .slicing import MASKS, check_indices, gather, strided_index
from .table import ANY, NUMBER, Attrs, define

# An update is worked out from the old contents, then stored: (the rows it changes or None for all, values).
Patch = tuple[Any, Any]
Prepare = Callable[..., Patch]


def _assign(cell: Cell, value: Any, validate_shape: bool) -> Cell:
    with cell.lock:
        buffer = cell.buffer
        shape = cell.declared_shape if buffer is None else buffer.value.shape
        if validate_shape and shape != value.shape and not shapes.compatible(shape, value.shape):
            raise ValueError(
                f"Assign requires shapes of both tensors to match: {cell.name} has "
                f"{shapes.show(shape)} and the value has {value.shape}."
            )
        if buffer is None or buffer.value.size != value.size:
            cell.buffer = Buffer(cell, value)
        else:
            buffer.value = value
    return cell


def _whole(combine: Callable[[Any, Any], Any]) -> Prepare:
    def prepare(old: Any, delta: Any) -> Patch:
        if old.shape != delta.shape:
            raise ValueError(f"The variable has shape {old.shape}, but the update has shape {delta.shape}.")
        return None, combine(old, delta)

    return prepare


def _rows(combine: np.ufunc | None) -> Prepare:
    def prepare(old: Any, indices: Any, updates: Any) -> Patch:
        if not old.ndim or (updates.ndim and updates.shape != indices.shape + old.shape[1:]):
            raise ValueError(
                f"Updates of shape {updates.shape} do not fit indices of shape {indices.shape} "
                f"and a variable of shape {old.shape}."
            )
        check_indices(indices, len(old))
        if combine is None:
            return indices, updates
        rows, places = np.unique(indices, return_inverse=True)
        values = old[rows]
        combine.at(values, places.reshape(indices.shape), updates)
        return rows, values

    return prepare


def _sliced(old: Any, begin: Any, end: Any, strides: Any, value: Any, **masks: int) -> Patch:
    return strided_index(begin.tolist(), end.tolist(), strides.tolist(), masks), value


def store_patch(cell: Cell, patch: Patch) -> Cell:
    """The write half of an update."""
    where, values = patch
    buffer = cell.current()
    if where is not None:
        changed = np.array(buffer.value)
        changed[where] = values
        values = changed
    elif values.shape != buffer.value.shape:
        if values.size != buffer.value.size:
            return cell  # the update went to a buffer that a reshaping assign has since replaced
        values = values.reshape(buffer.value.shape)
    buffer.value = values
    return cell


def _atomic(prepare: Prepare) -> Callable[..., Cell]:
    def update(cell: Cell, *operands: Any, **attrs: Any) -> Cell:
        with cell.lock:
            return store_patch(cell, prepare(cell.current().value, *operands, **attrs))

    return update


def _assigned_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return static.all_equal(inputs, attrs) if attrs["validate_shape"] else inputs[1].static_shape


def _declared_by_handle(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    maker = inputs[0].op
    return shapes.as_shape(maker.attrs.get("shape")) if maker.type == "VarHandleOp" else None


def _is_initialized(cell: Cell) -> Any:
    return np.bool_(cell.buffer is not None)


# The read halves of the updates that are two steps unless they are locked.
READ_MODIFY_WRITE: dict[str, Prepare] = {
    "AssignAdd": _whole(operator.add),
    "AssignSub": _whole(operator.sub),
    "ScatterAdd": _rows(np.add),
    "ScatterSub": _rows(np.subtract),
}

define("VariableV2 Variable", "-> &dtype", new_cell, static.declared)
define("VarHandleOp", "-> resource", new_cell, static.scalar)
define("IsVariableInitialized", "ref:&dtype -> bool", _is_initialized, static.scalar)
define("VarIsInitializedOp", "resource:resource -> bool", _is_initialized, static.scalar)
define("Assign", "ref:&T value:T -> &T", _assign, _assigned_shape, validate_shape=True)
define("ReadVariableOp", "resource:resource -> dtype", lambda cell: cell.current().value, _declared_by_handle)
define(
    "ResourceGather",
    "resource:resource indices:Tindices -> dtype",
    lambda cell, indices, batch_dims: gather(cell.current().value, indices, 0, batch_dims),
    static.unknown,
    batch_dims=0,
)
define(
    "AssignVariableOp",
    "resource:resource value:dtype ->",
    lambda cell, value: _assign(cell, value, validate_shape=False),
    static.unknown,
)
for _type in ("AssignAdd", "AssignSub"):
    _update = _atomic(READ_MODIFY_WRITE[_type])
    define(_type, "ref:&T value:T -> &T", _update, static.all_equal, NUMBER)
    define(_type + "VariableOp", "resource:resource value:dtype ->", _update, static.unknown)
for _type in ("ScatterUpdate", "ScatterAdd", "ScatterSub"):
    _update = _atomic(READ_MODIFY_WRITE.get(_type) or _rows(None))
    _kinds = NUMBER if _type in READ_MODIFY_WRITE else ANY
    define(_type, "ref:&T indices:Tindices updates:T -> &T", _update, static.same, _kinds)
    define("Resource" + _type, "resource:resource indices:Tindices updates:dtype ->", _update, static.unknown)
_SLICE = "begin:Index end:Index strides:Index value:T"
define("StridedSliceAssign", f"ref:&T {_SLICE} -> &T", _atomic(_sliced), static.same, **MASKS)
define("ResourceStridedSliceAssign", f"ref:resource {_SLICE} ->", _atomic(_sliced), static.unknown, **MASKS)
