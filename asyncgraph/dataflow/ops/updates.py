"""The ops that write variables."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ...core.equality import exact_key
from ...errors import OutOfRangeError
from ..graph import shapes
from ..graph.dtypes import DType
from ..graph.ops import Operation, Tensor
from ..graph.records import NUMBER, Attrs
from ..graph.shapes import Shape
from . import static
from .apply import apply, integers
from .cells import Cell
from .define import WRITES, bind, define, named
from .slicing import MASKS, VariableSlice, check_indices, strided_index

__all__ = ["assign", "assign_add", "assign_sub", "count_up_to", "scatter_add", "scatter_sub", "scatter_update"]

# An update is worked out from the old contents, then stored: for each variable, (where or None for all, values).
Patch = tuple[Any, Any]

Prepare = Callable[..., Sequence[Patch]]

RESOURCE_UPDATE: dict[str, Any] = {"roles": WRITES, "is_update": True}
REF_UPDATE: dict[str, Any] = {**RESOURCE_UPDATE, "returns_ref": True}


def atomic(prepare: Prepare, variables: int = 1) -> Callable[..., Cell]:
    """The kernel that takes both halves of an update in one step."""

    def update(*inputs: Any, **attrs: Any) -> Cell:
        cells: Sequence[Cell] = inputs[:variables]
        with cells[0].lock:
            patches = prepare(*[cell.current().value for cell in cells], *inputs[variables:], **attrs)
            for cell, patch in zip(cells, patches, strict=True):
                cell.store(*patch)
        return cells[0]

    return update


def halves(op: Operation) -> tuple[Callable[..., Any], Callable[..., Cell]]:
    """The two kernels of an unlocked update. The first hands the second its variables, then their patches."""
    assert op.record.read_half is not None
    prepare, count = bind(op, op.record.read_half), len(op.record.roles)

    def read(*inputs: Any) -> tuple[Any, ...]:
        cells = inputs[:count]
        return *cells, prepare(*[cell.current().value for cell in cells], *inputs[count:])

    return read, _write_half


def _write_half(first: Cell, *rest: Any) -> Cell:
    with first.lock:
        for cell, patch in zip((first, *rest), rest[-1], strict=False):
            cell.store(*patch)
    return first


def _write(op_type: str, ref: Any, operands: Sequence[Any], name: str | None, **attrs: Any) -> Any:
    if hasattr(ref, "write"):  # a variable, which knows the op type for its kind
        return ref.write(op_type, operands, name, **attrs)
    return apply(op_type, [ref, *operands], name, **attrs)


def _equal_constants(op: Operation, constant: Any) -> Hashable:
    return None if constant is None else exact_key(constant, is_strict=True)


def _assign(cell: Cell, value: Any, validate_shape: bool) -> Cell:
    with cell.lock:
        buffer = cell.buffer
        shape = cell.declared_shape if buffer is None else buffer.value.shape
        if validate_shape and shape != value.shape and not shapes.compatible(shape, value.shape):
            raise ValueError(
                f"Assign requires shapes of both tensors to match: {cell.name} has "
                f"{shapes.show(shape)} and the value has {value.shape}."
            )
        cell.assign(value)
    return cell


def _assigned_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return static.all_equal(inputs, attrs) if attrs["validate_shape"] else inputs[1].static_shape


define(
    "Assign",
    "ref:&T value:T -> &T",
    _assign,
    _assigned_shape,
    attrs={"validate_shape": True},
    overwrites=True,
    commutes=_equal_constants,
    **REF_UPDATE,
)

define(
    "AssignVariableOp",
    "resource:resource value:dtype ->",
    lambda cell, value: _assign(cell, value, validate_shape=False),
    static.unknown,
    overwrites=True,
    commutes=_equal_constants,
    **RESOURCE_UPDATE,
)


def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """An op that stores `value` in a variable or a slice of one, when it runs."""
    if isinstance(ref, VariableSlice):
        return ref.assign(value, name)
    attrs = {"validate_shape": validate_shape is None or validate_shape, "use_locking": use_locking is not False}
    return _write("Assign", ref, [value], name, **attrs)


def _whole(combine: Callable[[Any, Any], Any]) -> Prepare:
    def prepare(old: Any, delta: Any) -> Sequence[Patch]:
        if old.shape != delta.shape:
            raise ValueError(f"The variable has shape {old.shape}, but the update has shape {delta.shape}.")
        return [(None, combine(old, delta))]

    return prepare


def _integer_add(op: Operation, constant: Any) -> Hashable:
    dtype = op.attrs.get("T", op.attrs.get("dtype", op.inputs[-1].dtype))
    return "integer add" if isinstance(dtype, DType) and dtype.is_integer else None


for _type, _prepare, _sign in (("AssignAdd", _whole(operator.add), 1), ("AssignSub", _whole(operator.sub), -1)):
    define(
        _type,
        "ref:&T value:T -> &T",
        atomic(_prepare),
        static.all_equal,
        NUMBER,
        read_half=_prepare,
        commutes=_integer_add,
        sign=_sign,
        **REF_UPDATE,
    )
    define(
        _type + "VariableOp",
        "resource:resource value:dtype ->",
        atomic(_prepare),
        static.unknown,
        commutes=_integer_add,
        sign=_sign,
        **RESOURCE_UPDATE,
    )


def assign_add(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Any:
    """Unless locked, this is a read step and a write step on a ref variable, so updates can be lost."""
    return _write("AssignAdd", ref, [value], name, use_locking=bool(use_locking))


def assign_sub(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Any:
    """As `assign_add`, but it subtracts."""
    return _write("AssignSub", ref, [value], name, use_locking=bool(use_locking))


def _rows(combine: np.ufunc | None) -> Prepare:
    def prepare(old: Any, indices: Any, updates: Any) -> Sequence[Patch]:
        if not old.ndim or (updates.ndim and updates.shape != indices.shape + old.shape[1:]):
            raise ValueError(
                f"Updates of shape {updates.shape} do not fit indices of shape {indices.shape} "
                f"and a variable of shape {old.shape}."
            )
        check_indices(indices, len(old))
        if combine is None:
            return [(indices, updates)]
        rows, places = np.unique(indices, return_inverse=True)
        values = old[rows]
        combine.at(values, places.reshape(indices.shape), updates)
        return [(rows, values)]

    return prepare


for _type, _combine in (("ScatterUpdate", None), ("ScatterAdd", np.add), ("ScatterSub", np.subtract)):
    _prepare = _rows(_combine)
    _adding: dict[str, Any] = {"kinds": NUMBER, "read_half": _prepare, "commutes": _integer_add} if _combine else {}
    define(_type, "ref:&T indices:Tindices updates:T -> &T", atomic(_prepare), static.same, **_adding, **REF_UPDATE)
    # TensorFlow scatters into a resource variable under a shared lock, so even integer adds do not commute.
    define(
        "Resource" + _type,
        "resource:resource indices:Tindices updates:dtype ->",
        atomic(_prepare),
        static.unknown,
        **RESOURCE_UPDATE,
    )


def _scatter(public_name: str, op_type: str, locked: bool, verb: str) -> Callable[..., Any]:
    def build(ref: Any, indices: Any, updates: Any, use_locking: bool = locked, name: str | None = None) -> Any:
        return _write(op_type, ref, [integers(indices), updates], name, use_locking=use_locking)

    return named(build, public_name, f"An op that {verb} the rows of a variable at `indices`.")


scatter_update = _scatter("scatter_update", "ScatterUpdate", True, "replaces")

scatter_add = _scatter("scatter_add", "ScatterAdd", False, "adds to")
scatter_sub = _scatter("scatter_sub", "ScatterSub", False, "subtracts from")


def _slice_patch(old: Any, begin: Any, end: Any, strides: Any, value: Any, **masks: int) -> Sequence[Patch]:
    return [(strided_index(begin.tolist(), end.tolist(), strides.tolist(), masks), value)]


_SLICE = "begin:Index end:Index strides:Index value:T"

define("StridedSliceAssign", f"ref:&T {_SLICE} -> &T", atomic(_slice_patch), static.same, attrs=MASKS, **REF_UPDATE)

define(
    "ResourceStridedSliceAssign",
    f"ref:resource {_SLICE} ->",
    atomic(_slice_patch),
    static.unknown,
    attrs=MASKS,
    **RESOURCE_UPDATE,
)


def _count_up(cell: Cell, limit: int) -> Any:
    with cell.lock:
        before = cell.current().value
        if before >= limit:
            raise OutOfRangeError.because(f"{cell.name} has reached its limit of {limit}.")
        cell.assign(before + 1)
    return before


for _type, _variable in (("CountUpTo", "ref:&T"), ("ResourceCountUpTo", "resource:resource")):
    define(_type, f"{_variable} -> T", _count_up, static.scalar, "i", attrs={"limit": 0}, **RESOURCE_UPDATE)


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    """Adds 1 to a variable and gives its old value; at `limit` it raises OutOfRangeError."""
    if hasattr(ref, "handle"):
        return apply("ResourceCountUpTo", [ref.handle], name, limit=limit, T=ref.dtype)
    return apply("CountUpTo", [ref], name, limit=limit)
