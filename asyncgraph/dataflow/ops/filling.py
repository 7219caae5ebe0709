"""Ops that tell a tensor's shape, and ops that fill a shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.defaults import name_scope
from ..graph.dtypes import DType
from ..graph.ops import Operand, Tensor
from ..graph.records import Attrs, Role
from ..graph.shapes import Shape
from . import static
from .apply import apply, constant, convert_to_tensor, first_operand, integers
from .arrays import all_axes
from .backward import blocks, call
from .define import define, never

__all__ = ["eye", "fill", "ones", "ones_like", "rank", "shape", "shape_n", "size", "zeros", "zeros_like"]


def rank_vector(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return (None if inputs[0].static_shape is None else len(inputs[0].static_shape),)


def _shape(x: Any, out_type: DType) -> Any:
    return np.array(x.shape, out_type.numpy)


define(
    "Shape",
    "input:T -> out_type",
    _shape,
    rank_vector,
    attrs={"out_type": dtypes.int32},
    rest=Role.SHAPE,
    fails=never,
    known_value=static.shape_elements,
)


def _static_shape(value: Any) -> shapes.Shape:
    return value.shape.sizes if isinstance(value, Operand) else None


def shape(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The shape of `input`, as a vector."""
    known = _static_shape(input)
    if shapes.element_count(known) is not None:
        with input.graph.as_default():
            return constant(np.array(known), out_type, name=name or "Shape")
    return apply("Shape", [input], name, out_type=dtypes.as_dtype(out_type))


def shape_n(input: Sequence[Any], out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """The shape of each tensor."""
    return [shape(each, name, out_type) for each in input]


def _size(x: Any, out_type: DType) -> Any:
    return out_type.numpy.type(x.size)


define(
    "Size", "input:T -> out_type", _size, static.scalar, attrs={"out_type": dtypes.int32}, rest=Role.SHAPE, fails=never
)


def size(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """How many elements `input` has."""
    count = shapes.element_count(_static_shape(input))
    if count is not None:
        with input.graph.as_default():
            return constant(count, out_type, name=name or "Size")
    return apply("Size", [input], name, out_type=dtypes.as_dtype(out_type))


define("Rank", "input:T -> int32", lambda x: np.int32(x.ndim), static.scalar, rest=Role.SHAPE, fails=never)


def rank(input: Any, name: str | None = None) -> Tensor:
    """How many dimensions `input` has."""
    known = _static_shape(input)
    if known is not None:
        with input.graph.as_default():
            return constant(len(known), name=name or "Rank")
    return apply("Rank", [input], name)


def _fill(dims: Any, value: Any) -> Any:
    if value.ndim:
        raise ValueError(f"The value must be a scalar, got shape {value.shape}")
    return np.full(np.ravel(dims), value, value.dtype)


define(
    "Fill",
    "dims:index_type value:T -> T",
    _fill,
    static.given_first,
    fails=lambda op, position: position == 0,
    gradient=lambda op, grad: [None, call("Sum", grad, all_axes(grad))],
)


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    """A tensor of shape `dims` that holds `value` throughout."""
    return apply("Fill", [integers(dims), value], name)


def _filled(shape: Any, number: int, dtype: Any, name: str) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    value = b"" if dtype is dtypes.string else dtype.numpy.type(number)
    if first_operand(shape) is None:
        return constant(np.full(integers(shape), value, dtype.numpy), dtype, name=name)
    return fill(shape, value, name)


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return _filled(shape, 0, dtype, name or "zeros")


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of ones."""
    return _filled(shape, 1, dtype, name or "ones")


def _zeros_like(x: Any) -> Any:
    if x.dtype != object:
        return np.zeros_like(x)
    return x[()].emptied() if hasattr(x[()], "emptied") else np.full_like(x, b"")  # a list of tensors, or strings


define(
    "ZerosLike",
    "x:T -> T",
    _zeros_like,
    static.same,
    rest=Role.SHAPE,
    fails=never,
    gradient=blocks,
)

define("OnesLike", "x:T -> T", np.ones_like, static.same, "biufc", rest=Role.SHAPE, fails=never, gradient=blocks)


def _filled_like(tensor: Any, number: int, dtype: Any, name: str) -> Tensor:
    with name_scope(name, values=[tensor]) as scope:
        source = tensor if isinstance(tensor, Operand) else convert_to_tensor(tensor, name="tensor")
        known = source.shape
        sizes = known.as_list() if known.is_fully_defined() else shape(source)
        return _filled(sizes, number, dtype or source.dtype, scope)


def zeros_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    """Zeros in the shape of `tensor`."""
    return _filled_like(tensor, 0, dtype, name or "zeros_like")


def ones_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    """Ones in the shape of `tensor`."""
    return _filled_like(tensor, 1, dtype, name or "ones_like")


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    sizes = [num_rows, num_rows if num_columns is None else num_columns]
    if first_operand(sizes) is None:
        made = constant(np.eye(int(sizes[0]), int(sizes[1])), dtype, name=name or "eye")
    else:
        one, zero = (constant(number, dtype) for number in (1, 0))
        made = apply("OneHot", [call("Range", 0, sizes[0], 1), sizes[1], one, zero], name or "eye", axis=-1)
    if batch_shape is None:
        return made
    return call("BroadcastTo", made, call("ConcatV2", [integers(batch_shape), shape(made)], 0))


def sizes_of(tensor: Tensor) -> list[Any]:
    """A number for each dimension that is known, and a tensor for each other."""
    known = tensor.shape.as_list()
    dynamic: Any = shape(tensor) if None in known else None
    return [dynamic[axis] if count is None else count for axis, count in enumerate(known)]
