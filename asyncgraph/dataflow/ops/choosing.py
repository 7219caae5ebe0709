"""Ops that pick elements by a condition or by their values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph import dtypes
from ..graph.defaults import name_scope
from ..graph.dtypes import DType
from ..graph.ops import Operation, Tensor
from ..graph.records import Attrs, Role
from ..graph.shapes import Shape
from . import static
from .apply import apply, apply_op, convert_to_tensor, integers
from .arrays import all_axes, expand_dims, inserted, reshape
from .backward import Gradients, as_type, blocks, call, masked, summed_back
from .define import define, never
from .filling import ones_like, rank_vector, shape, size, zeros_like
from .joining import concat
from .slicing import gather

__all__ = [
    "boolean_mask", "one_hot", "sequence_mask", "setdiff1d", "unique", "unique_with_counts", "where", "where_v2",
]  # fmt: skip


def _select(condition: Any, x: Any, y: Any) -> Any:
    if x.shape != y.shape or condition.shape not in (x.shape, x.shape[:1], ()):
        raise ValueError(f"Shapes {condition.shape}, {x.shape} and {y.shape} do not fit; see where_v2")
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


def _select_gradient(op: Operation, grad: Tensor) -> Gradients:
    zeros = zeros_like(op.inputs[1])
    return [None, where(op.inputs[0], grad, zeros), where(op.inputs[0], zeros, grad)]


def _select_v2_gradient(op: Operation, grad: Tensor) -> Gradients:
    sides = masked(op.inputs[0], grad), call("SelectV2", op.inputs[0], 0, grad)
    return [
        None,
        *(summed_back([x, op.outputs[0]], [side, side])[0] for x, side in zip(op.inputs[1:], sides, strict=True)),
    ]


define(
    "Select",
    "condition:bool t:T e:T -> T",
    _select,
    lambda inputs, attrs: static.all_equal(inputs[1:], attrs),
    fails=never,
    roles=(Role.READ,),
    rest=Role.MAYBE_ALIAS,
    settle_role=lambda op, _: Role.READ if op.inputs[0].static_shape else Role.MAYBE_ALIAS,
    is_idle=lambda arguments, position: not arguments[0].ndim and position == 2 - int(arguments[0]),
    gradient=_select_gradient,
)

define("SelectV2", "condition:bool t:T e:T -> T", np.where, static.broadcast, fails=never, gradient=_select_v2_gradient)


def _where(condition: Any) -> Any:
    if not condition.ndim:
        raise ValueError("The condition must have at least one dimension")
    return np.argwhere(condition)


define("Where", "input:T -> int64", _where, lambda inputs, attrs: (None, *(rank_vector(inputs, attrs) or ())))


def _choose(op_type: str, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("x and y must both be given, or neither.")
    return apply("Where", [condition], name) if x is None else apply(op_type, [condition, x, y], name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """The elements or rows of x where `condition` holds, else of y; or with neither, the true indices."""
    return _choose("Select", condition, x, y, name)


def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`where`, with NumPy's broadcasting."""
    return _choose("SelectV2", condition, x, y, name)


def _one_hot(indices: Any, depth: Any, on: Any, off: Any, axis: int) -> Any:
    if depth < 0:
        raise ValueError(f"depth must be 0 or more, got {depth}")
    return np.moveaxis(np.where(np.expand_dims(indices, -1) == np.arange(depth), on, off), -1, axis)


def _one_hot_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return inserted(inputs[0].static_shape, attrs["axis"], (static.shape_from(inputs[1]) or (None,))[0])


define(
    "OneHot",
    "indices:TI depth:int32 on_value:T off_value:T -> T",
    _one_hot,
    _one_hot_shape,
    attrs={"axis": -1},
    fails=lambda op, position: position == 1,
    gradient=blocks,
)


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """For each index, a vector of `depth` that is on at that index alone."""
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        given = on_value if on_value is not None else off_value
        dtype = dtypes.as_dtype(dtype or (dtypes.float32 if given is None else convert_to_tensor(given).dtype))
        on, off = (
            convert_to_tensor(dtype.numpy.type(default) if value is None else value, dtype)
            for value, default in ((on_value, 1), (off_value, 0))
        )
        return apply("OneHot", [indices, integers(depth), on, off], scope, axis=-1 if axis is None else axis)


def boolean_mask(tensor: Any, mask: Any, name: str = "boolean_mask", axis: int | None = None) -> Tensor:
    """The slices of `tensor` where `mask` holds. The mask covers the dimensions from `axis` on."""
    with name_scope(name, values=[tensor, mask]):
        tensor, mask, first = convert_to_tensor(tensor), convert_to_tensor(mask), axis or 0
        if not mask.shape.rank:
            raise ValueError("The mask needs a known rank of 1 or more.")
        last, sizes = first + len(mask.shape), shape(tensor)
        tensor.shape[first:last].assert_is_compatible_with(mask.shape)
        flat = reshape(tensor, concat([sizes[:first], [size(mask)], sizes[last:]], 0))
        flat.set_shape(tensor.shape[:first].concatenate([None]).concatenate(tensor.shape[last:]))
        return gather(flat, where(reshape(mask, [-1]))[:, 0], axis=first)


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool_, name: str | None = None) -> Tensor:
    """For each length, a row whose first so many elements are true."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert_to_tensor(lengths)
        longest = call("Max", lengths, all_axes(lengths)) if maxlen is None else convert_to_tensor(integers(maxlen))
        return as_type(
            call("Range", 0, longest, 1) < as_type(expand_dims(lengths, -1), longest.dtype), dtypes.as_dtype(dtype)
        )


class Unique(NamedTuple):
    y: Any
    idx: Any


class UniqueWithCounts(NamedTuple):
    y: Any
    idx: Any
    count: Any


def _unique(x: Any, out_idx: DType) -> tuple[Any, Any]:
    if x.ndim != 1:
        raise ValueError(f"unique takes a vector, got shape {x.shape}")
    _, firsts, places = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
    return x[np.sort(firsts)], np.argsort(np.argsort(firsts))[places].astype(out_idx.numpy)


define(
    "Unique",
    "x:T -> y:T idx:out_idx",
    _unique,
    lambda inputs, _: [(None,), inputs[0].static_shape],
    attrs={"out_idx": dtypes.int32},
    fails=never,
)


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """A vector's distinct elements, as they first appear, and each element's place among them."""
    return Unique(*apply_op("Unique", [x], name, out_idx=dtypes.as_dtype(out_idx)).outputs)


def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> UniqueWithCounts:
    """`unique`, and how often each element appears."""
    found, places = unique(x, out_idx, name)
    return UniqueWithCounts(found, places, call("UnsortedSegmentSum", ones_like(places), places, size(found)))


def _difference(x: Any, y: Any, out_idx: DType) -> tuple[Any, Any]:
    places = np.flatnonzero(~np.isin(x, y))
    return x[places], places.astype(out_idx.numpy)


define(
    "ListDiff",
    "x:T y:T -> out:T idx:out_idx",
    _difference,
    lambda inputs, _: (None,),
    attrs={"out_idx": dtypes.int32},
    fails=never,
)


def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: str | None = None) -> tuple[Tensor, ...]:
    """The elements of x that y lacks, and their places."""
    return apply_op("ListDiff", [x, y], name, out_idx=dtypes.as_dtype(index_dtype)).values()
