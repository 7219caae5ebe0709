"""Ops that take parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import shapes
from ..graph.ops import Tensor
from ..graph.shapes import Shape
from . import static
from .static import axis_in, constant_value
from .table import Attrs, define

MASKS: Attrs = dict.fromkeys(["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"], 0)
_UNKNOWN = "?"  # stands for an index that is not known before the run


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
            index.append(slice(start, None if masks["end_mask"] & bit else last, stride))
    return tuple(index) if ... in index else (*index, ...)


def static_index(inputs: Sequence[Tensor], attrs: Attrs) -> tuple[Any, ...] | None:
    begin, end, strides = (static.partial_value(tensor) for tensor in inputs[1:4])
    if begin is None or end is None or strides is None:
        return None
    begin_, end_, strides_ = ([_UNKNOWN if v is None else v for v in part] for part in (begin, end, strides))
    return strided_index(begin_, end_, strides_, {**MASKS, **attrs})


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
        elif isinstance(item, slice):
            size = next(remaining)
            known = size is not None and _UNKNOWN not in (item.start, item.stop, item.step)
            sizes.append(len(range(size or 0)[item]) if known else None)
        elif (size := next(remaining)) is not None and item != _UNKNOWN and not -size <= item < size:
            raise ValueError(f"Index {item} is out of bounds for a dimension of size {size}")
    return tuple(sizes)


def _slice(x: Any, begin: Any, size: Any) -> Any:
    if not begin.shape == size.shape == (x.ndim,):
        raise ValueError(f"Expected {x.ndim} values in begin and in size, got {begin} and {size}")
    end = np.where(size == -1, x.shape, begin + size)
    if np.any((begin < 0) | (end < begin) | (end > x.shape)):
        raise ValueError(f"A slice at {begin} of size {size} does not fit shape {x.shape}")
    index: Any = (*map(slice, begin, end), ...)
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


def check_indices(indices: Any, limit: int) -> None:
    wrong = np.ravel(indices)[np.ravel((indices < 0) | (indices >= limit))]
    if wrong.size:
        raise ValueError(f"Index {wrong[0]} is not in [0, {limit})")


def gather(params: Any, indices: Any, axis: Any = 0, batch_dims: int = 0) -> Any:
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
    return shape[:place] + indices + shape[place + 1 :]


def _split_sizes(total: int | None, sizes: list[int]) -> list[int | None]:
    if total is None:
        return [None if size == -1 else size for size in sizes]
    filled = [total - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if sum(filled) != total or min(filled) < 0 or sizes.count(-1) > 1:
        raise ValueError(f"Sizes {sizes} do not add up to {total}")
    return list(filled)


def _split_v(x: Any, sizes: Any, axis: Any) -> list[Any]:
    place = axis_in(axis, x.ndim)
    return np.split(x, np.cumsum(np.array(_split_sizes(x.shape[place], sizes.tolist())))[:-1], place)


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


define("StridedSlice", "input:T begin:Index end:Index strides:Index -> T", _strided_slice, _strided_shape, **MASKS)
define("Slice", "input:T begin:Index size:Index -> T", _slice, _sliced)
define("GatherV2", "params:Tparams indices:Tindices axis:Taxis -> Tparams", gather, _gathered, batch_dims=0)
define("Gather", "params:Tparams indices:Tindices -> Tparams", gather, _gathered)
define(
    "Split",
    "split_dim:int32 value:T -> T*num_split",
    lambda axis, x, num_split: np.split(x, num_split, axis_in(axis, x.ndim)),
    _split_shapes,
    num_split=1,
)
define("SplitV", "value:T size_splits:Tlen split_dim:int32 -> T*num_split", _split_v, _split_shapes)
define("Unpack", "value:T -> T*num", _unpack, _unpacked, num=1, axis=0)
