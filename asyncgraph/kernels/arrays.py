"""Constants, shapes, and ops that rearrange, join or choose elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.dtypes import DType
from ..graph.ops import Tensor
from ..graph.shapes import Shape
from . import static
from .static import axis_in, constant_value
from .table import FLOAT, Attrs, define


def identity(value: Any) -> Any:
    return value


def _unfed(dtype: DType, shape: Any) -> Any:
    described = f"dtype {dtype.name} and shape {shapes.show(shapes.as_shape(shape))}"
    raise ValueError(f"You must feed a value for this placeholder, with {described}.")


def _check_numerics(x: Any, message: str) -> Any:
    found = [name for name, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(x).any()]
    if found:
        raise ValueError(f"{message} : Tensor had {' and '.join(found)} values")
    return x


def _ensure_shape(x: Any, shape: Any) -> Any:
    shapes.merge(x.shape, shapes.as_shape(shape))
    return x


def _ensured_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return shapes.merge(inputs[0].static_shape, static.declared(inputs, attrs))


def _rank_vector(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return (None if inputs[0].static_shape is None else len(inputs[0].static_shape),)


def _fill(dims: Any, value: Any) -> Any:
    if value.ndim:
        raise ValueError(f"The value must be a scalar, got shape {value.shape}")
    return np.full(np.ravel(dims), value, value.dtype)


def _shape(x: Any, out_type: DType) -> Any:
    return np.array(x.shape, out_type.numpy)


def _size(x: Any, out_type: DType) -> Any:
    return out_type.numpy.type(x.size)


define("Const", "-> dtype", identity, lambda _, attrs: np.shape(attrs["value"]), value=None)
define("Placeholder PlaceholderV2", "-> dtype", _unfed, static.declared, dtype=None, shape=None)
define("PlaceholderWithDefault", "input:dtype -> dtype", identity, static.declared)
define("Identity StopGradient PreventGradient", "input:T -> T", identity, static.same)
define("CheckNumerics", "tensor:T -> T", _check_numerics, static.same, FLOAT, message="")
define("EnsureShape", "input:T -> T", _ensure_shape, _ensured_shape, shape=None)
define("Shape", "input:T -> out_type", _shape, _rank_vector, out_type=dtypes.int32)
define("Size", "input:T -> out_type", _size, static.scalar, out_type=dtypes.int32)
define("Rank", "input:T -> int32", lambda x: np.int32(x.ndim), static.scalar)
define("ZerosLike", "x:T -> T", lambda x: np.full_like(x, b"" if x.dtype == object else 0), static.same)
define("OnesLike", "x:T -> T", np.ones_like, static.same, "biufc")
define("Fill", "dims:index_type value:T -> T", _fill, static.given_first)


def _reshape(x: Any, shape: Any) -> Any:
    if np.any(shape < -1):
        raise ValueError(f"Sizes must be -1 or more, got {shape}")
    return x.reshape(np.ravel(shape))


def _reshaped(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    wanted, count = static.partial_value(inputs[1]), shapes.element_count(inputs[0].static_shape)
    if wanted is None:
        return None
    if count is None or None in wanted:
        return tuple(None if size is None or size < 0 else size for size in wanted)
    rest = math.prod(size or 0 for size in wanted if size != -1)
    sizes = tuple(count // max(rest, 1) if size == -1 else size for size in wanted)
    if wanted.count(-1) > 1 or rest < 0 or shapes.element_count(sizes) != count:
        raise ValueError(f"Cannot reshape a tensor with {count} elements to shape {wanted}")
    return sizes


def _squeezed(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, axes = inputs[0].static_shape, attrs["squeeze_dims"]
    if shape is None or (not axes and None in shape):
        return None
    gone = {axis_in(axis, len(shape)) for axis in axes} or {i for i, size in enumerate(shape) if size == 1}
    if any(shape[axis] not in (1, None) for axis in gone):
        raise ValueError(f"Can only squeeze dimensions of size 1, not {list(axes)} of {shapes.show(shape)}")
    return tuple(size for axis, size in enumerate(shape) if axis not in gone)


def _inserted(shape: Shape, axis: Any, size: int | None) -> Shape:
    if shape is None or axis is None:
        return None
    place = axis_in(axis, len(shape) + 1)
    return (*shape[:place], size, *shape[place:])


def _transposed(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, order = inputs[0].static_shape, constant_value(inputs[1])
    if shape is None or order is None:
        return None if shape is None else (None,) * len(shape)
    if sorted(axis_in(axis, len(shape)) for axis in order) != list(range(len(shape))):
        raise ValueError(f"{order.tolist()} is not an order of {len(shape)} dimensions")
    return tuple(shape[axis] for axis in order)


def _tile(x: Any, multiples: Any) -> Any:
    if multiples.shape != (x.ndim,):
        raise ValueError(f"Expected {x.ndim} multiples, got {multiples}")
    return np.tile(x, multiples)


def _tiled(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, multiples = inputs[0].static_shape, static.shape_from(inputs[1])
    if shape is None or multiples is None:
        return None
    if len(shape) != len(multiples):
        raise ValueError(f"Expected {len(shape)} multiples, got {len(multiples)}")
    return tuple(None if a is None or b is None else a * b for a, b in zip(shape, multiples, strict=True))


def _pad(x: Any, paddings: Any, value: Any = 0) -> Any:
    if paddings.shape != (x.ndim, 2):
        raise ValueError(f"Expected paddings of shape ({x.ndim}, 2), got {paddings.shape}")
    return np.pad(x, paddings, constant_values=value) if x.ndim else x


def _padded(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, paddings = inputs[0].static_shape, constant_value(inputs[1])
    if shape is None or paddings is None:
        return None if shape is None else (None,) * len(shape)
    if paddings.shape != (len(shape), 2) or np.any(paddings < 0):
        raise ValueError(f"Expected {len(shape)} pairs of paddings, 0 or more, got {paddings.tolist()}")
    return tuple(None if size is None else size + int(paddings[i].sum()) for i, size in enumerate(shape))


define("Reshape", "tensor:T shape:Tshape -> T", _reshape, _reshaped)
define(
    "Squeeze",
    "input:T -> T",
    lambda x, squeeze_dims: np.squeeze(x, tuple(squeeze_dims) or None),
    _squeezed,
    squeeze_dims=(),
)
define(
    "ExpandDims",
    "input:T dim:Tdim -> T",
    lambda x, axis: np.expand_dims(x, axis_in(axis, x.ndim + 1)),
    lambda inputs, _: _inserted(inputs[0].static_shape, constant_value(inputs[1]), 1),
)
define("Transpose", "x:T perm:Tperm -> T", np.transpose, _transposed)
define("Tile", "input:T multiples:Tmultiples -> T", _tile, _tiled)
define("Pad", "input:T paddings:Tpaddings -> T", _pad, _padded)
define("PadV2", "input:T paddings:Tpaddings constant_values:T -> T", _pad, _padded)
define("BroadcastTo", "input:T shape:Tidx -> T", np.broadcast_to, lambda inputs, _: static.shape_from(inputs[1]))
define("ReverseV2", "tensor:T axis:Tidx -> T", lambda x, axes: np.flip(x, tuple(axes)), static.same)


def _concatenated(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    known = [tensor.static_shape for tensor in inputs[:-1] if tensor.static_shape is not None]
    axis = constant_value(inputs[-1])
    if not known or axis is None:
        return (None,) * len(known[0]) if known else None
    place = axis_in(axis, len(known[0]))
    others: Shape = None
    for shape in known:
        if len(shape) != len(known[0]):
            raise ValueError(f"Shape must be rank {len(known[0])} but is rank {len(shape)}")
        others = shapes.merge(others, shape[:place] + shape[place + 1 :])
    sizes = [shape[place] for shape in known]
    complete = len(known) == len(inputs) - 1 and None not in sizes
    return _inserted(others, place, sum(size or 0 for size in sizes) if complete else None)


define(
    "Pack",
    "values:T*N -> T",
    lambda *values, axis: np.stack(values, axis),
    lambda inputs, attrs: _inserted(static.all_equal(inputs, attrs), attrs["axis"], len(inputs)),
    axis=0,
)
define("ConcatV2", "values:T*N axis:Tidx -> T", lambda *args: np.concatenate(args[:-1], args[-1]), _concatenated)


def _select(condition: Any, x: Any, y: Any) -> Any:
    if x.shape != y.shape or condition.shape not in (x.shape, x.shape[:1], ()):
        raise ValueError(f"Shapes {condition.shape}, {x.shape} and {y.shape} do not fit; see where_v2")
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


def _where(condition: Any) -> Any:
    if not condition.ndim:
        raise ValueError("The condition must have at least one dimension")
    return np.argwhere(condition)


def _one_hot(indices: Any, depth: Any, on: Any, off: Any, axis: int) -> Any:
    if depth < 0:
        raise ValueError(f"depth must be 0 or more, got {depth}")
    return np.moveaxis(np.where(np.expand_dims(indices, -1) == np.arange(depth), on, off), -1, axis)


def _one_hot_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return _inserted(inputs[0].static_shape, attrs["axis"], (static.shape_from(inputs[1]) or (None,))[0])


define("Select", "condition:bool t:T e:T -> T", _select, lambda inputs, attrs: static.all_equal(inputs[1:], attrs))
define("SelectV2", "condition:bool t:T e:T -> T", np.where, static.broadcast)
define("Where", "input:T -> int64", _where, lambda inputs, attrs: (None, *(_rank_vector(inputs, attrs) or ())))
define("OneHot", "indices:TI depth:int32 on_value:T off_value:T -> T", _one_hot, _one_hot_shape, axis=-1)
