"""Ops that take parts of a tensor."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.arguments import also_takes
from ..graph.defaults import name_scope
from ..graph.ops import Operand, Operation, Tensor
from ..graph.records import Attrs
from ..graph.shapes import Shape
from . import static
from .aliasing import forwards_if_size_stays, stays_a_copy
from .apply import apply, apply_op, convert_to_tensor, first_operand, integers
from .backward import Gradients, as_type, call, rows_gradient, same_attrs, shape_of
from .define import define, never, on_indices
from .filling import ones_like
from .static import axis_in, constant_value

__all__ = ["gather", "slice", "split", "strided_slice", "unstack"]

MASKS: Attrs = dict.fromkeys(["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"], 0)


def strided_index(begin: Sequence[Any], end: Sequence[Any], strides: Sequence[Any], masks: Attrs) -> tuple[Any, ...]:
    """The Python index that a StridedSlice's inputs and masks spell."""
    index: list[Any] = []
    for place, (first, last, stride) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << place
        if masks["ellipsis_mask"] & bit:
            index.append(...)
        elif masks["new_axis_mask"] & bit:
            index.append(None)
        elif masks["shrink_axis_mask"] & bit:
            index.append(first)
        else:
            start = None if masks["begin_mask"] & bit else first
            index.append(builtins.slice(start, None if masks["end_mask"] & bit else last, stride))
    return tuple(index) if ... in index else (*index, ...)


_UNKNOWN = "?"  # stands for an index that is not known before the run


def static_index(inputs: Sequence[Tensor], attrs: Attrs) -> tuple[Any, ...] | None:
    begin, end, strides = (static.partial_value(tensor) for tensor in inputs[1:4])
    if begin is None or end is None or strides is None:
        return None
    begin_, end_, strides_ = ([_UNKNOWN if v is None else v for v in part] for part in (begin, end, strides))
    return strided_index(begin_, end_, strides_, {**MASKS, **attrs})


def _has_unit_steps(op: Operation) -> bool:
    steps = [item.step for item in static_index(op.inputs, op.attrs) or () if isinstance(item, builtins.slice)]
    return not any(isinstance(step, int) and step != 1 for step in steps)


def _strided_slice(x: Any, begin: Any, end: Any, strides: Any, **masks: int) -> Any:
    return np.asarray(x)[strided_index(begin.tolist(), end.tolist(), strides.tolist(), masks)]


def _strided_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, index = inputs[0].static_shape, static_index(inputs, attrs)
    if shape is None or index is None:
        return None
    spare = len(shape) - sum(item is not None and item is not ... for item in index)
    if spare < 0 or index.count(...) > 1:
        raise ValueError(f"Too many indices for a tensor of shape {shapes.show(shape)}")
    remaining = iter(shape)
    sizes: list[int | None] = []
    for item in index:
        if item is ...:
            sizes += [next(remaining) for _ in range(spare)]
        elif item is None:
            sizes.append(1)
        elif isinstance(item, builtins.slice):
            size = next(remaining)
            known = size is not None and _UNKNOWN not in (item.start, item.stop, item.step)
            sizes.append(len(range(size or 0)[item]) if known else None)
        elif (size := next(remaining)) is not None and item != _UNKNOWN and not -size <= item < size:
            raise ValueError(f"Index {item} is out of bounds for a dimension of size {size}")
    return tuple(sizes)


def _spread(shape: Any, begin: Any, end: Any, strides: Any, part: Any, **masks: int) -> Any:
    whole = np.zeros(shape.tolist(), part.dtype)
    whole[strided_index(begin.tolist(), end.tolist(), strides.tolist(), masks)] = part
    return whole


define(
    "StridedSliceGrad",
    "shape:Index begin:Index end:Index strides:Index dy:T -> T",
    _spread,
    static.given_first,
    attrs=MASKS,
    fails=lambda op, position: position < 4,
    gradient=lambda op, grad: [*[None] * 4, call("StridedSlice", grad, *op.inputs[1:4], **same_attrs(op))],
)


define(
    "StridedSlice",
    "input:T begin:Index end:Index strides:Index -> T",
    _strided_slice,
    _strided_shape,
    attrs=MASKS,
    fails=on_indices,
    known_value=static.sliced_element,
    **forwards_if_size_stays(lambda arguments, _: bool(np.all(arguments[3] == 1)), _has_unit_steps),
    gradient=lambda op, grad: [
        call(
            "StridedSliceGrad",
            as_type(shape_of(op.inputs[0]), op.inputs[1].dtype),
            *op.inputs[1:],
            grad,
            **same_attrs(op),
        )
    ],
)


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
    """The op behind `tensor[...]`."""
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


def _index(item: Any) -> Any:
    if isinstance(item, int | np.integer | shapes.Dimension) and not isinstance(item, bool):
        return int(item)
    if isinstance(item, Operand) and item.dtype.is_integer and item.shape.rank in (0, None):
        return item.as_tensor()
    raise TypeError(
        f"Only integers, slices, ..., None and scalar integer tensors are valid indices, got {item!r}. "
        "Use gather() for a list of indices."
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


def _slice(x: Any, begin: Any, size: Any) -> Any:
    if not begin.shape == size.shape == (x.ndim,):
        raise ValueError(f"Expected {x.ndim} values in begin and in size, got {begin} and {size}")
    end = np.where(size == -1, x.shape, begin + size)
    if np.any((begin < 0) | (end < begin) | (end > x.shape)):
        raise ValueError(f"A slice at {begin} of size {size} does not fit shape {x.shape}")
    index: Any = (*map(builtins.slice, begin, end), ...)
    return np.asarray(x)[index]


def _sliced(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    sizes = static.partial_value(inputs[2])
    if sizes is None:
        return None
    unknown = [None] * len(sizes)
    whole, begin = inputs[0].static_shape or unknown, static.partial_value(inputs[1]) or unknown
    return tuple(
        size if size != -1 else None if total is None or first is None else total - first
        for size, total, first in zip(sizes, whole, begin, strict=True)
    )


def _slice_gradient(op: Operation, grad: Tensor) -> Gradients:
    before = as_type(op.inputs[1], dtypes.int32)
    return [
        call("Pad", grad, call("Pack", [before, shape_of(op.inputs[0]) - shape_of(op.outputs[0]) - before], axis=1))
    ]


define(
    "Slice",
    "input:T begin:Index size:Index -> T",
    _slice,
    _sliced,
    fails=on_indices,
    **forwards_if_size_stays(takes_rows=bool),
    gradient=_slice_gradient,
)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The part of `input_` at `begin` with this `size`; -1 takes the rest."""
    return apply("Slice", [input_, integers(begin), integers(size)], name)


def check_indices(indices: Any, limit: int) -> None:
    wrong = np.ravel(indices)[np.ravel((indices < 0) | (indices >= limit))]
    if wrong.size:
        raise ValueError(f"Index {wrong[0]} is not in [0, {limit})")


def take_along(params: Any, indices: Any, axis: Any = 0, batch_dims: int = 0) -> Any:
    if batch_dims:
        raise NotImplementedError("gather supports batch_dims=0 only")
    place = axis_in(axis, params.ndim)
    check_indices(indices, params.shape[place])
    return np.take(params, indices, place)


def _gathered(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, indices = inputs[0].static_shape, inputs[1].static_shape
    axis = constant_value(inputs[2]) if len(inputs) > 2 else 0
    if shape is None or indices is None or axis is None:
        return None
    place = axis_in(axis, len(shape))
    return shape[:place] + indices[attrs.get("batch_dims", 0) :] + shape[place + 1 :]


def _gather_gradient(op: Operation, grad: Tensor) -> Gradients:
    params, indices = op.inputs[:2]
    axis, sizes = constant_value(op.inputs[2]) if len(op.inputs) > 2 else 0, shape_of(params)
    if axis is not None and axis == 0:
        return [rows_gradient(grad, indices, sizes)]
    count = call("Size", params)
    sources = call("GatherV2", call("Reshape", call("Range", 0, count, 1), sizes), *op.inputs[1:])
    return [call("Reshape", call("UnsortedSegmentSum", grad, sources, count), sizes)]


define(
    "GatherV2",
    "params:Tparams indices:Tindices axis:Taxis -> Tparams",
    take_along,
    _gathered,
    attrs={"batch_dims": 0},
    fails=on_indices,
    gradient=_gather_gradient,
)

define(
    "Gather",
    "params:Tparams indices:Tindices -> Tparams",
    take_along,
    _gathered,
    fails=on_indices,
    gradient=_gather_gradient,
)


@also_takes(batch_dims=0)
def gather(
    params: Any, indices: Any, validate_indices: Any = None, name: str | None = None, axis: Any = None
) -> Tensor:
    """The slices of `params` at `indices`, along `axis`."""
    if hasattr(params, "handle") and isinstance(axis or 0, int) and not axis:
        return params.sparse_read(indices, name)  # type: ignore[no-any-return]
    return apply("GatherV2", [params, integers(indices), 0 if axis is None else axis], name)


def _split_sizes(total: int | None, sizes: list[int]) -> list[int | None]:
    if total is None:
        return [None if size == -1 else size for size in sizes]
    filled = [total - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if sum(filled) != total or min(filled) < 0 or sizes.count(-1) > 1:
        raise ValueError(f"Sizes {sizes} do not add up to {total}")
    return list(filled)


def _split_shapes(inputs: Sequence[Tensor], attrs: Attrs) -> list[Shape]:
    even, count = len(inputs) == 2, attrs["num_split"]
    value, axis = (inputs[1], inputs[0]) if even else (inputs[0], inputs[2])
    shape, known_axis = value.static_shape, constant_value(axis)
    if shape is None or known_axis is None:
        return [None if shape is None else (None,) * len(shape)] * int(count)
    place = axis_in(known_axis, len(shape))
    total = shape[place]
    sizes: list[int | None] = [None] * count
    if even and total is not None:
        if count <= 0 or total % count:
            raise ValueError(f"A dimension of size {total} does not split evenly in {count}")
        sizes = [total // count] * count
    elif not even and (given := constant_value(inputs[1])) is not None:
        sizes = _split_sizes(total, given.tolist())
    return [(*shape[:place], size, *shape[place + 1 :]) for size in sizes]


define(
    "Split",
    "split_dim:int32 value:T -> T*num_split",
    lambda axis, x, num_split: np.split(x, num_split, axis_in(axis, x.ndim)),
    _split_shapes,
    attrs={"num_split": 1},
    fails=lambda op, position: position == 0,
    **forwards_if_size_stays(stays_a_copy, bool, position=1),
    gradient=lambda op, *grads: [None, call("ConcatV2", grads, op.inputs[0])],
)


def _split_v(x: Any, sizes: Any, axis: Any) -> list[Any]:
    place = axis_in(axis, x.ndim)
    return np.split(x, np.cumsum(np.array(_split_sizes(x.shape[place], sizes.tolist())))[:-1], place)


define(
    "SplitV",
    "value:T size_splits:Tlen split_dim:int32 -> T*num_split",
    _split_v,
    _split_shapes,
    fails=on_indices,
    **forwards_if_size_stays(stays_a_copy, bool),
    gradient=lambda op, *grads: [call("ConcatV2", grads, op.inputs[2])],
)


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str | None = "split"
) -> list[Tensor]:
    """Cuts `value` along `axis` into equal parts, or parts of the listed sizes."""
    if isinstance(num_or_size_splits, int | np.integer | shapes.Dimension):
        return list(apply_op("Split", [axis, value], name or "split", num_split=int(num_or_size_splits)).outputs)
    sizes = integers(num_or_size_splits)
    count = num or int(sizes.shape[0] if isinstance(sizes, Operand) else len(sizes))
    return list(apply_op("SplitV", [value, sizes, axis], name or "split", num_split=count).outputs)


def _unpack(x: Any, num: int, axis: int) -> list[Any]:
    along = np.moveaxis(x, axis, 0)
    if len(along) != num:
        raise ValueError(f"Expected {num} elements along axis {axis}, got shape {x.shape}")
    return [along[index, ...] for index in range(num)]


def _unpacked(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape = inputs[0].static_shape
    if shape is None:
        return None
    place = axis_in(attrs["axis"], len(shape))
    shapes.merge((shape[place],), (attrs["num"],))
    return shape[:place] + shape[place + 1 :]


define(
    "Unpack",
    "value:T -> T*num",
    _unpack,
    _unpacked,
    attrs={"num": 1, "axis": 0},
    fails=never,
    **forwards_if_size_stays(stays_a_copy, bool),
    gradient=lambda op, *grads: [call("Pack", grads, axis=op.attrs.get("axis", 0))],
)


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack") -> list[Tensor]:
    """The slices of `value` along `axis`, as a list."""
    value = convert_to_tensor(value)
    if num is None and value.static_shape is not None:
        num = value.static_shape[static.axis_in(axis, len(value.static_shape))]
    if num is None:
        raise ValueError(f"Cannot infer num from shape {value.shape}; pass num=.")
    return list(apply_op("Unpack", [value], name or "unstack", num=int(num), axis=axis).outputs)
