"""Constants, placeholders, shapes, and ops that rearrange or join elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.defaults import name_scope
from ..graph.dtypes import DType
from ..graph.ops import Operand, Tensor
from ..graph.records import FLOAT, Attrs, Role
from ..graph.shapes import Shape, TensorShape
from . import static
from .aliasing import forwards_if, forwards_if_size_stays, same_value
from .apply import apply, constant, convert_to_tensor, either, first_operand, integers
from .define import ALIASES, define, never, on_indices
from .static import axis_in, constant_value

__all__ = [
    "broadcast_to", "check_numerics", "concat", "ensure_shape", "expand_dims", "eye", "fill", "identity", "one_hot",
    "ones", "ones_like", "pad", "placeholder", "placeholder_with_default", "rank", "reshape", "reverse", "shape",
    "size", "squeeze", "stack", "stop_gradient", "tile", "transpose", "where", "where_v2", "zeros", "zeros_like",
]  # fmt: skip

define(
    "Const",
    "-> dtype",
    same_value,
    lambda _, attrs: np.shape(attrs["value"]),
    attrs={"value": None},
    is_constant=True,
    known_value=static.constant_elements,
)


def _unfed(dtype: DType, shape: Any) -> Any:
    described = f"dtype {dtype.name} and shape {shapes.show(shapes.as_shape(shape))}"
    raise ValueError(f"You must feed a value for this placeholder, with {described}.")


define(
    "Placeholder PlaceholderV2",
    "-> dtype",
    _unfed,
    static.declared,
    attrs={"dtype": None, "shape": None},
    is_placeholder=True,
)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that each run must feed."""
    return apply("Placeholder", [], name, dtype=dtypes.as_dtype(dtype), shape=TensorShape(shape))


define("PlaceholderWithDefault", "input:dtype -> dtype", same_value, static.declared, roles=ALIASES, fails=never)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that is `input` unless it is fed."""
    return apply("PlaceholderWithDefault", [input], name, shape=TensorShape(shape))


define(
    "Identity StopGradient PreventGradient",
    "input:T -> T",
    same_value,
    static.same,
    roles=ALIASES,
    fails=never,
    truth=True,
)


def identity(input: Any, name: str | None = None) -> Tensor:
    """The same tensor under a new name. Of a ref variable it is an alias, not a copy."""
    return apply("Identity", [input], name)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """`input` again; no gradient flows back through it."""
    return apply("StopGradient", [input], name)


def _check_numerics(x: Any, message: str) -> Any:
    found = [name for name, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(x).any()]
    if found:
        raise ValueError(f"{message} : Tensor had {' and '.join(found)} values")
    return x


define(
    "CheckNumerics",
    "tensor:T -> T",
    _check_numerics,
    static.same,
    FLOAT,
    attrs={"message": ""},
    roles=(Role.MAYBE_ALIAS,),
    acts=True,
)


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """`tensor` again; the run fails if it holds NaN or Inf."""
    return apply("CheckNumerics", [tensor], name, message=message)


def _ensure_shape(x: Any, shape: Any) -> Any:
    shapes.merge(x.shape, shapes.as_shape(shape))
    return x


def _ensured_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return shapes.merge(inputs[0].static_shape, static.declared(inputs, attrs))


define("EnsureShape", "input:T -> T", _ensure_shape, _ensured_shape, attrs={"shape": None}, roles=ALIASES, fails=never)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """x again; the run fails unless it has this shape."""
    return apply("EnsureShape", [x], name, shape=TensorShape(shape))


def _rank_vector(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    return (None if inputs[0].static_shape is None else len(inputs[0].static_shape),)


def _shape(x: Any, out_type: DType) -> Any:
    return np.array(x.shape, out_type.numpy)


define(
    "Shape",
    "input:T -> out_type",
    _shape,
    _rank_vector,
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


define("Fill", "dims:index_type value:T -> T", _fill, static.given_first, fails=lambda op, position: position == 0)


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


define(
    "ZerosLike",
    "x:T -> T",
    lambda x: np.full_like(x, b"" if x.dtype == object else 0),
    static.same,
    rest=Role.SHAPE,
    fails=never,
)

define("OnesLike", "x:T -> T", np.ones_like, static.same, "biufc", rest=Role.SHAPE, fails=never)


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
    num_rows: int, num_columns: int | None = None, *, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """An identity matrix."""
    return constant(np.eye(num_rows, num_columns), dtype, name=name or "eye")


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


define("Reshape", "tensor:T shape:Tshape -> T", _reshape, _reshaped, roles=ALIASES, fails=on_indices)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1."""
    return apply("Reshape", [tensor, integers(shape)], name)


def _squeezed(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, axes = inputs[0].static_shape, attrs["squeeze_dims"]
    if shape is None or (not axes and None in shape):
        return None
    gone = {axis_in(axis, len(shape)) for axis in axes} or {i for i, size in enumerate(shape) if size == 1}
    if any(shape[axis] not in (1, None) for axis in gone):
        raise ValueError(f"Can only squeeze dimensions of size 1, not {list(axes)} of {shapes.show(shape)}")
    return tuple(size for axis, size in enumerate(shape) if axis not in gone)


define(
    "Squeeze",
    "input:T -> T",
    lambda x, squeeze_dims: np.squeeze(x, tuple(squeeze_dims) or None),
    _squeezed,
    attrs={"squeeze_dims": ()},
    roles=ALIASES,
    fails=never,
)


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    """`input` without its dimensions of size 1, or those of them in `axis`."""
    axis = either("axis", axis, "squeeze_dims", squeeze_dims)
    return apply("Squeeze", [input], name, squeeze_dims=[] if axis is None else np.ravel(axis).tolist())


def _inserted(shape: Shape, axis: Any, size: int | None) -> Shape:
    if shape is None or axis is None:
        return None
    place = axis_in(axis, len(shape) + 1)
    return (*shape[:place], size, *shape[place:])


define(
    "ExpandDims",
    "input:T dim:Tdim -> T",
    lambda x, axis: np.expand_dims(x, axis_in(axis, x.ndim + 1)),
    lambda inputs, _: _inserted(inputs[0].static_shape, constant_value(inputs[1]), 1),
    roles=ALIASES,
    fails=on_indices,
)


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """`input` with a dimension of size 1 at `axis`."""
    return apply("ExpandDims", [input, either("axis", axis, "dim", dim)], name)


def all_axes(tensor: Tensor) -> Any:
    if tensor.static_shape is not None:
        return np.arange(len(tensor.static_shape), dtype=np.int32)
    return apply("Range", [0, rank(tensor), 1], "range")


def _moves_nothing(arguments: Sequence[Any], position: int) -> bool:
    sizes = arguments[0].shape
    moved = [axis % len(sizes) for axis in arguments[1] if sizes[axis] != 1]
    return moved == sorted(moved)


def _transposed(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, order = inputs[0].static_shape, constant_value(inputs[1])
    if shape is None or order is None:
        return None if shape is None else (None,) * len(shape)
    if sorted(axis_in(axis, len(shape)) for axis in order) != list(range(len(shape))):
        raise ValueError(f"{order.tolist()} is not an order of {len(shape)} dimensions")
    return tuple(shape[axis] for axis in order)


define(
    "Transpose",
    "x:T perm:Tperm -> T",
    np.transpose,
    _transposed,
    fails=on_indices,
    **forwards_if_size_stays(_moves_nothing),
)


def transpose(a: Any, perm: Any = None, name: str | None = "transpose") -> Tensor:
    """`a` with its dimensions in the order `perm`, or reversed."""
    with name_scope(name, "transpose", [a]) as scope:
        a = convert_to_tensor(a, name="a")
        return apply("Transpose", [a, all_axes(a)[::-1] if perm is None else integers(perm)], scope)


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


define("Tile", "input:T multiples:Tmultiples -> T", _tile, _tiled, fails=on_indices, **forwards_if_size_stays())


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """`input`, repeated along each dimension."""
    return apply("Tile", [input, integers(multiples)], name)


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


define("Pad", "input:T paddings:Tpaddings -> T", _pad, _padded, fails=on_indices, **forwards_if_size_stays())

define(
    "PadV2",
    "input:T paddings:Tpaddings constant_values:T -> T",
    _pad,
    _padded,
    fails=on_indices,
    **forwards_if_size_stays(),
)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Tensor:
    """`tensor` with (before, after) elements added along each dimension."""
    if mode.upper() != "CONSTANT":
        raise ValueError(f"pad supports mode='CONSTANT' only, not {mode!r}.")
    if isinstance(constant_values, Operand) or constant_values != 0:
        return apply("PadV2", [tensor, paddings, constant_values], name)
    return apply("Pad", [tensor, paddings], name)


define(
    "BroadcastTo",
    "input:T shape:Tidx -> T",
    np.broadcast_to,
    lambda inputs, _: static.shape_from(inputs[1]),
    fails=on_indices,
    **forwards_if_size_stays(),
)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """`input`, broadcast to `shape`."""
    return apply("BroadcastTo", [input, integers(shape)], name)


define("ReverseV2", "tensor:T axis:Tidx -> T", lambda x, axes: np.flip(x, tuple(axes)), static.same, fails=on_indices)


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """`tensor`, reversed along the dimensions in `axis`."""
    return apply("ReverseV2", [tensor, integers(axis)], name)


define(
    "Pack",
    "values:T*N -> T",
    lambda *values, axis: np.stack(values, axis),
    lambda inputs, attrs: _inserted(static.all_equal(inputs, attrs), attrs["axis"], len(inputs)),
    attrs={"axis": 0},
    fails=never,
    known_value=static.packed_elements,
    **forwards_if(lambda op: len(op.inputs) == 1),
)


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Joins tensors along a new dimension."""
    if axis == 0 and (isinstance(values, Operand) or first_operand(values) is None):
        return convert_to_tensor(integers(values) if isinstance(values, list) and values else values, name=name)
    return apply("Pack", [list(values)], name or "stack", axis=axis)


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
    "ConcatV2",
    "values:T*N axis:Tidx -> T",
    lambda *args: np.concatenate(args[:-1], args[-1]),
    _concatenated,
    fails=lambda op, position: position == len(op.inputs) - 1,
    **forwards_if(lambda op: len(op.inputs) == 2),
)


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """Joins tensors along a dimension that they have."""
    if isinstance(values, int):
        raise TypeError("concat takes the values first: concat(values, axis).")
    values = values if isinstance(values, list | tuple) else [values]
    if len(values) == 1:
        return identity(values[0], name or "concat")
    return apply("ConcatV2", [values, axis], name or "concat")


def _select(condition: Any, x: Any, y: Any) -> Any:
    if x.shape != y.shape or condition.shape not in (x.shape, x.shape[:1], ()):
        raise ValueError(f"Shapes {condition.shape}, {x.shape} and {y.shape} do not fit; see where_v2")
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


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
)

define("SelectV2", "condition:bool t:T e:T -> T", np.where, static.broadcast, fails=never)


def _where(condition: Any) -> Any:
    if not condition.ndim:
        raise ValueError("The condition must have at least one dimension")
    return np.argwhere(condition)


define("Where", "input:T -> int64", _where, lambda inputs, attrs: (None, *(_rank_vector(inputs, attrs) or ())))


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
    return _inserted(inputs[0].static_shape, attrs["axis"], (static.shape_from(inputs[1]) or (None,))[0])


define(
    "OneHot",
    "indices:TI depth:int32 on_value:T off_value:T -> T",
    _one_hot,
    _one_hot_shape,
    attrs={"axis": -1},
    fails=lambda op, position: position == 1,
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
