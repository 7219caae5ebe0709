"""Ops that gather, scatter or sum by lists of indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import dtypes
from ..graph.arguments import also_takes
from ..graph.defaults import name_scope
from ..graph.ops import Operation, Tensor
from ..graph.records import NUMBER, Attrs
from ..graph.shapes import Shape
from . import static
from .apply import apply, convert_to_tensor, integers
from .arrays import expand_dims, reshape
from .backward import Gradients, IndexedSlices, as_type, call, shape_of
from .choosing import where, where_v2
from .define import define, named, on_indices
from .filling import ones_like, shape, size, zeros_like
from .joining import broadcast_to, concat, stack
from .slicing import check_indices, gather

__all__ = [
    "confusion_matrix", "dynamic_partition", "dynamic_stitch", "gather_nd", "scatter_nd", "segment_max",
    "segment_mean", "segment_sum", "sparse_to_dense", "unsorted_segment_max", "unsorted_segment_mean",
    "unsorted_segment_sum",
]  # fmt: skip


def _by_segment(combine: np.ufunc) -> Callable[..., Any]:
    def kernel(data: Any, ids: Any, count: Any) -> Any:
        if data.shape[: ids.ndim] != ids.shape:
            raise ValueError(f"Segment ids of shape {ids.shape} do not fit data of shape {data.shape}")
        start = 0 if combine is np.add else dtypes.as_dtype(data.dtype).min
        whole = np.full((int(count), *data.shape[ids.ndim :]), start, data.dtype)
        kept = ids >= 0
        check_indices(ids[kept], int(count))
        combine.at(whole, ids[kept], data[kept])
        return whole

    return kernel


def _segmented(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    data, ids = inputs[0].static_shape, inputs[1].static_shape
    return None if data is None or ids is None else (*(static.shape_from(inputs[2]) or [None]), *data[len(ids) :])


def _of_segments(whole: Tensor, ids: Tensor) -> Tensor:
    """Each id's row, or zeros for a negative one."""
    return gather(concat([zeros_like(whole[:1]), whole], 0), call("Maximum", ids + 1, 0))


def _segment_max_gradient(op: Operation, grad: Tensor) -> Gradients:
    data, ids, count = op.inputs
    chosen = as_type(call("Equal", data, _of_segments(op.outputs[0], ids)), grad.dtype)
    return [chosen * _of_segments(grad / call("Maximum", unsorted_segment_sum(chosen, ids, count), 1), ids)]


for _type, _combine, _rule in (
    ("UnsortedSegmentSum", np.add, lambda op, grad: [_of_segments(grad, op.inputs[1])]),
    ("UnsortedSegmentMax", np.maximum, _segment_max_gradient),
):
    _signature = "data:T segment_ids:Tindices num_segments:Tnumsegments -> T"
    define(_type, _signature, _by_segment(_combine), _segmented, NUMBER, fails=on_indices, gradient=_rule)


def unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """The sum of the rows that have each id."""
    return apply("UnsortedSegmentSum", [data, segment_ids, integers(num_segments)], name)


def unsorted_segment_max(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """The largest of the rows that have each id."""
    return apply("UnsortedSegmentMax", [data, segment_ids, integers(num_segments)], name)


def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """The mean of the rows that have each id."""
    counts = call("Maximum", unsorted_segment_sum(ones_like(data), segment_ids, num_segments), 1)
    return apply("Div", [unsorted_segment_sum(data, segment_ids, num_segments), counts], name)


def _sorted_form(public_name: str, unsorted: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def build(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
        count = call("Maximum", call("Max", segment_ids, 0), -1) + 1
        is_used = unsorted_segment_sum(ones_like(segment_ids), segment_ids, count) > 0
        found = unsorted(data, segment_ids, count)
        return where(is_used, found, zeros_like(found), name)

    return named(
        build, public_name, f"`unsorted_{public_name}` for as many segments as the ids need; empty ones are 0."
    )


segment_sum = _sorted_form("segment_sum", unsorted_segment_sum)
segment_max = _sorted_form("segment_max", unsorted_segment_max)
segment_mean = _sorted_form("segment_mean", unsorted_segment_mean)


def _coordinates(indices: Any, shape: Sequence[int]) -> tuple[Any, ...]:
    if not indices.ndim or indices.shape[-1] > len(shape):
        raise ValueError(f"Indices of shape {indices.shape} do not fit a tensor of shape {tuple(shape)}")
    columns = tuple(np.moveaxis(indices, -1, 0))
    for column, limit in zip(columns, shape, strict=False):
        check_indices(column, limit)
    return columns


def _gathered_nd(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    params, indices = inputs[0].static_shape, inputs[1].static_shape
    return None if params is None or not indices or indices[-1] is None else indices[:-1] + params[indices[-1] :]


def _gather_nd_gradient(op: Operation, grad: Tensor) -> Gradients:
    params, indices = op.inputs
    if indices.shape.rank == 2 and indices.shape[1] == 1:
        return [IndexedSlices(grad, indices[:, 0], shape_of(params))]
    return [scatter_nd(indices, grad, as_type(shape_of(params), indices.dtype))]


define(
    "GatherNd",
    "params:Tparams indices:Tindices -> Tparams",
    lambda params, indices: params[_coordinates(indices, params.shape)],
    _gathered_nd,
    fails=on_indices,
    gradient=_gather_nd_gradient,
)


@also_takes(batch_dims=0)
def gather_nd(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """The slices of `params` at the coordinates that the last dimension of `indices` holds."""
    return apply("GatherNd", [params, indices], name)


def _scatter_nd(indices: Any, updates: Any, shape: Any) -> Any:
    whole = np.zeros(shape.tolist(), updates.dtype)
    np.add.at(whole, _coordinates(indices, whole.shape), updates)
    return whole


define(
    "ScatterNd",
    "indices:Tindices updates:T shape:Tindices -> T",
    _scatter_nd,
    lambda inputs, _: static.shape_from(inputs[2]),
    fails=lambda op, position: position != 1,
    gradient=lambda op, grad: [None, gather_nd(grad, op.inputs[0])],
)


def scatter_nd(indices: Any, updates: Any, shape: Any, name: str | None = None) -> Tensor:
    """Zeros of this shape, with `updates` added at `indices`."""
    return apply("ScatterNd", [indices, updates, integers(shape)], name)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """A tensor that holds `sparse_values` at `sparse_indices`, and `default_value` elsewhere."""
    with name_scope(name, "SparseToDense", [sparse_indices, sparse_values]):
        sizes = reshape(integers(output_shape), [-1])
        places = as_type(reshape(sparse_indices, [-1, size(sizes)]), sizes.dtype)
        values = broadcast_to(sparse_values, shape(places)[:1])
        is_given = scatter_nd(places, ones_like(places[:, 0]), sizes) > 0
        return where_v2(is_given, scatter_nd(places, values, sizes), default_value)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: Any = None,
) -> Tensor:
    """How often each label (a row) met each prediction (a column)."""
    with name_scope(name, "confusion_matrix", [labels, predictions]):
        pairs = stack([as_type(reshape(each, [-1]), dtypes.int32) for each in (labels, predictions)], 1)
        count = call("Max", pairs, [0, 1]) + 1 if num_classes is None else num_classes
        amounts = ones_like(pairs[:, 0]) if weights is None else convert_to_tensor(weights)
        return scatter_nd(pairs, as_type(amounts, dtypes.as_dtype(dtype)), [count, count])


def dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: str | None = None) -> list[Tensor]:
    """For each number below `num_partitions`, the slices of `data` that `partitions` gives it."""
    with name_scope(name, "DynamicPartition", [data, partitions]):
        data, partitions = convert_to_tensor(data), convert_to_tensor(partitions)
        return [gather_nd(data, where(call("Equal", partitions, number))) for number in range(num_partitions)]


def dynamic_stitch(indices: Sequence[Any], data: Sequence[Any], name: str | None = None) -> Tensor:
    """One tensor whose rows at `indices[i]` are `data[i]`. Of two rows for one place the later wins."""
    with name_scope(name, "DynamicStitch", [*indices, *data]):
        indices = [convert_to_tensor(each) for each in indices]
        places = concat([reshape(each, [-1]) for each in indices], 0)
        rows = [
            gather_nd(part, where(ones_like(at, dtypes.bool_))) if at.shape.rank != 0 else expand_dims(part, 0)
            for part, at in zip(data, indices, strict=True)
        ]
        latest = unsorted_segment_max(call("Range", 0, size(places), 1), places, call("Max", places, 0) + 1)
        return _of_segments(concat(rows, 0), latest)
