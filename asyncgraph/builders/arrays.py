"""Placeholders, shapes, and ops that rearrange, join, take apart or choose."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.defaults import name_scope
from ..graph.ops import Operand, Tensor
from ..graph.shapes import TensorShape
from ..kernels import static
from ..kernels.slicing import MASKS
from .apply import apply, apply_op, constant, convert_to_tensor, either, first_operand, integers

__all__ = [
    "broadcast_to", "check_numerics", "concat", "ensure_shape", "expand_dims", "eye", "fill", "gather",
    "identity", "one_hot", "ones", "ones_like", "pad", "placeholder", "placeholder_with_default", "rank",
    "reshape", "reverse", "shape", "size", "slice", "split", "squeeze", "stack", "stop_gradient",
    "strided_slice", "tile", "transpose", "unstack", "where", "where_v2", "zeros", "zeros_like",
]  # fmt: skip


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    return apply("Placeholder", [], name, dtype=dtypes.as_dtype(dtype), shape=TensorShape(shape))


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    return apply("PlaceholderWithDefault", [input], name, shape=TensorShape(shape))


def identity(input: Any, name: str | None = None) -> Tensor:
    """The same tensor under a new name. Of a ref variable it is an alias, not a copy."""
    return apply("Identity", [input], name)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    return apply("StopGradient", [input], name)


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    return apply("CheckNumerics", [tensor], name, message=message)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    return apply("EnsureShape", [x], name, shape=TensorShape(shape))


def _static_shape(value: Any) -> shapes.Shape:
    return value.shape.sizes if isinstance(value, Operand) else None


def shape(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    known = _static_shape(input)
    if shapes.element_count(known) is not None:
        with input.graph.as_default():
            return constant(np.array(known), out_type, name=name or "Shape")
    return apply("Shape", [input], name, out_type=dtypes.as_dtype(out_type))


def size(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    count = shapes.element_count(_static_shape(input))
    if count is not None:
        with input.graph.as_default():
            return constant(count, out_type, name=name or "Size")
    return apply("Size", [input], name, out_type=dtypes.as_dtype(out_type))


def rank(input: Any, name: str | None = None) -> Tensor:
    known = _static_shape(input)
    if known is not None:
        with input.graph.as_default():
            return constant(len(known), name=name or "Rank")
    return apply("Rank", [input], name)


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    return apply("Fill", [integers(dims), value], name)


def _filled(shape: Any, number: int, dtype: Any, name: str) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    value = b"" if dtype is dtypes.string else dtype.numpy.type(number)
    if first_operand(shape) is None:
        return constant(np.full(integers(shape), value, dtype.numpy), dtype, name=name)
    return fill(shape, value, name)


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    return _filled(shape, 0, dtype, name or "zeros")


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    return _filled(shape, 1, dtype, name or "ones")


def _filled_like(tensor: Any, number: int, dtype: Any, name: str) -> Tensor:
    with name_scope(name, values=[tensor]) as scope:
        source = tensor if isinstance(tensor, Operand) else convert_to_tensor(tensor, name="tensor")
        known = source.shape
        sizes = known.as_list() if known.is_fully_defined() else shape(source)
        return _filled(sizes, number, dtype or source.dtype, scope)


def zeros_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    return _filled_like(tensor, 0, dtype, name or "zeros_like")


def ones_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    return _filled_like(tensor, 1, dtype, name or "ones_like")


def eye(
    num_rows: int, num_columns: int | None = None, *, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    return constant(np.eye(num_rows, num_columns), dtype, name=name or "eye")


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    return apply("Reshape", [tensor, integers(shape)], name)


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    axis = either("axis", axis, "squeeze_dims", squeeze_dims)
    return apply("Squeeze", [input], name, squeeze_dims=[] if axis is None else np.ravel(axis).tolist())


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    return apply("ExpandDims", [input, either("axis", axis, "dim", dim)], name)


def all_axes(tensor: Tensor) -> Any:
    if tensor.static_shape is not None:
        return np.arange(len(tensor.static_shape), dtype=np.int32)
    return apply("Range", [0, rank(tensor), 1], "range")


def transpose(a: Any, perm: Any = None, name: str | None = "transpose") -> Tensor:
    with name_scope(name, "transpose", [a]) as scope:
        a = convert_to_tensor(a, name="a")
        return apply("Transpose", [a, all_axes(a)[::-1] if perm is None else integers(perm)], scope)


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    return apply("Tile", [input, integers(multiples)], name)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Tensor:
    if mode.upper() != "CONSTANT":
        raise ValueError(f"pad supports mode='CONSTANT' only, not {mode!r}.")
    if isinstance(constant_values, Operand) or constant_values != 0:
        return apply("PadV2", [tensor, paddings, constant_values], name)
    return apply("Pad", [tensor, paddings], name)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    return apply("BroadcastTo", [input, integers(shape)], name)


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    return apply("ReverseV2", [tensor, integers(axis)], name)


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    if axis == 0 and (isinstance(values, Operand) or first_operand(values) is None):
        return convert_to_tensor(integers(values) if isinstance(values, list) and values else values, name=name)
    return apply("Pack", [list(values)], name or "stack", axis=axis)


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    if isinstance(values, int):
        raise TypeError("concat takes the values first: concat(values, axis).")
    values = values if isinstance(values, list | tuple) else [values]
    if len(values) == 1:
        return identity(values[0], name or "concat")
    return apply("ConcatV2", [values, axis], name or "concat")


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str | None = "split"
) -> list[Tensor]:
    if isinstance(num_or_size_splits, int | np.integer | shapes.Dimension):
        return list(apply_op("Split", [axis, value], name or "split", num_split=int(num_or_size_splits)).outputs)
    sizes = integers(num_or_size_splits)
    count = num or int(sizes.shape[0] if isinstance(sizes, Operand) else len(sizes))
    return list(apply_op("SplitV", [value, sizes, axis], name or "split", num_split=count).outputs)


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack") -> list[Tensor]:
    value = convert_to_tensor(value)
    if num is None and value.static_shape is not None:
        num = value.static_shape[static.axis_in(axis, len(value.static_shape))]
    if num is None:
        raise ValueError(f"Cannot infer num from shape {value.shape}; pass num=.")
    return list(apply_op("Unpack", [value], name or "unstack", num=int(num), axis=axis).outputs)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    return apply("Slice", [input_, integers(begin), integers(size)], name)


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    masks = dict(zip(MASKS, (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask), strict=True))
    if strides is None:
        strides = ones_like(begin)
    op = apply_op("StridedSlice", [input_, integers(begin), integers(end), integers(strides)], name, **masks)
    if var is not None:
        op.outputs[0] = VariableSlice(op.outputs[0], var)
    return op.outputs[0]


class VariableSlice(Tensor):
    """`variable[...]`: a tensor that can also be assigned to."""

    __slots__ = ("variable",)

    def __init__(self, tensor: Tensor, variable: Any) -> None:
        super().__init__(tensor.op, 0, tensor.dtype, tensor.static_shape)
        self.variable = variable

    def assign(self, value: Any, name: str | None = None) -> Any:
        op = self.op
        return self.variable.assign_slice(
            op.inputs[1:], value, name or op.name.rpartition("/")[2] + "/_assign", op.attrs
        )


def subscript(tensor: Any, key: Any, variable: Any = None) -> Tensor:
    """`tensor[key]`."""
    rows: list[Sequence[Any]] = []
    masks = dict.fromkeys(MASKS, 0)
    with name_scope("strided_slice", values=[tensor]) as scope:
        for place, item in enumerate(key if isinstance(key, tuple | list) else [key]):
            bit = 1 << place
            if isinstance(item, builtins.slice):
                masks["begin_mask"] |= bit * (item.start is None)
                masks["end_mask"] |= bit * (item.stop is None)
                parts = zip((item.start, item.stop, item.step), (0, 0, 1), strict=True)
                rows.append([default if part is None else _index(part) for part, default in parts])
            elif item is ... or item is None:
                masks["ellipsis_mask" if item is ... else "new_axis_mask"] |= bit
                rows.append([0, 0, 1])
            else:
                masks["shrink_axis_mask"] |= bit
                first = _index(item)
                rows.append([first, first + 1, 1])
        columns = [[row[column] for row in rows] for column in range(3)]
        dtype = getattr(first_operand(columns), "dtype", dtypes.int32)
        begin, end, strides = (convert_to_tensor(integers(column), dtype, "stack") for column in columns)
        return strided_slice(tensor, begin, end, strides, var=variable, name=scope, **masks)


def _index(item: Any) -> Any:
    if isinstance(item, int | np.integer | shapes.Dimension) and not isinstance(item, bool):
        return int(item)
    if isinstance(item, Operand) and item.dtype.is_integer and item.shape.rank in (0, None):
        return item.as_tensor()
    raise TypeError(
        f"Only integers, slices, ..., None and scalar integer tensors are valid indices, got {item!r}. "
        "Use gather() for a list of indices."
    )


def gather(
    params: Any, indices: Any, validate_indices: Any = None, name: str | None = None, axis: Any = None
) -> Tensor:
    if hasattr(params, "sparse_read") and isinstance(axis or 0, int) and not axis:
        return params.sparse_read(indices, name)  # type: ignore[no-any-return]
    return apply("GatherV2", [params, integers(indices), 0 if axis is None else axis], name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    return _choose("Select", condition, x, y, name)


def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    return _choose("SelectV2", condition, x, y, name)


def _choose(op_type: str, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("x and y must both be given, or neither.")
    return apply("Where", [condition], name) if x is None else apply(op_type, [condition, x, y], name)


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        given = on_value if on_value is not None else off_value
        dtype = dtypes.as_dtype(dtype or (dtypes.float32 if given is None else convert_to_tensor(given).dtype))
        on, off = (
            convert_to_tensor(dtype.numpy.type(default) if value is None else value, dtype)
            for value, default in ((on_value, 1), (off_value, 0))
        )
        return apply("OneHot", [indices, integers(depth), on, off], scope, axis=-1 if axis is None else axis)
