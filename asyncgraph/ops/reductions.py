"""Ops that sum, search or count along an axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import dtypes
from ..graph.defaults import name_scope
from ..graph.dtypes import DType
from ..graph.ops import Tensor
from ..graph.records import FLOAT, NUMBER, REAL, Attrs
from ..graph.shapes import Shape
from . import math, static
from .aliasing import forwards_if_size_stays
from .apply import apply, convert_to_tensor, either, integers
from .arrays import all_axes
from .define import define, named, on_indices
from .math import cast, divide_towards_zero
from .static import axis_in

__all__ = [
    "argmax", "argmin", "cumsum", "linspace", "norm", "range", "reduce_all", "reduce_any", "reduce_max",
    "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum",
]  # fmt: skip


def _reduced_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, axes, keep = inputs[0].static_shape, static.constant_value(inputs[1]), attrs.get("keep_dims")
    if shape is None or axes is None:
        return (None,) * len(shape) if shape is not None and keep else None
    gone = {static.axis_in(axis, len(shape)) for axis in np.ravel(axes)}
    return tuple(1 if axis in gone else size for axis, size in enumerate(shape) if keep or axis not in gone)


def _mean(x: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    count = np.prod([x.shape[index] for index in axis], dtype=np.int64)
    if x.dtype.kind in "iu":
        total = x.sum(axis, keepdims=keepdims, dtype=np.int64)
        return divide_towards_zero(total, np.maximum(count, 1)).astype(x.dtype)
    total = x.sum(axis, keepdims=keepdims, dtype=np.promote_types(x.dtype, np.float32))
    return (total / int(count)).astype(x.dtype)


def _limits(x: Any) -> tuple[Any, Any]:
    return (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def _reduction(name: str, op_type: str, reduce: Callable[..., Any], kinds: str, doc: str) -> Callable[..., Tensor]:
    def kernel(x: Any, axes: Any, keep_dims: bool) -> Any:
        return reduce(x, tuple([axis_in(axis, x.ndim) for axis in axes.ravel().tolist()]), keep_dims)

    element = "bool" if kinds == "b" else "T"
    signature = f"input:{element} reduction_indices:Tidx -> {element}"
    fields = forwards_if_size_stays()
    define(op_type, signature, kernel, _reduced_shape, kinds, attrs={"keep_dims": False}, fails=on_indices, **fields)

    def build(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = either("axis", axis, "reduction_indices", reduction_indices)
        keep = bool(either("keepdims", keepdims, "keep_dims", keep_dims))
        with name_scope(name, op_type, [input_tensor]) as scope:
            tensor = convert_to_tensor(input_tensor, name="input")
            result = apply(
                op_type, [tensor, all_axes(tensor) if axis is None else integers(axis)], scope, keep_dims=keep
            )
        if axis is None and not keep:
            result.set_shape(())
        return result

    return named(build, name, f"{doc} along `axis`, or of all elements.")


reduce_sum = _reduction(
    "reduce_sum", "Sum", lambda x, axis, keep: np.add.reduce(x, axis, x.dtype, keepdims=keep), NUMBER, "The sum"
)
reduce_prod = _reduction(
    "reduce_prod", "Prod", lambda x, axis, keep: x.prod(axis, x.dtype, keepdims=keep), NUMBER, "The product"
)
reduce_mean = _reduction("reduce_mean", "Mean", _mean, NUMBER, "The mean")

reduce_max = _reduction(
    "reduce_max", "Max", lambda x, axis, keep: x.max(axis, keepdims=keep, initial=_limits(x)[0]), REAL, "The largest"
)
reduce_min = _reduction(
    "reduce_min", "Min", lambda x, axis, keep: x.min(axis, keepdims=keep, initial=_limits(x)[1]), REAL, "The smallest"
)
reduce_all = _reduction("reduce_all", "All", lambda x, axis, keep: x.all(axis, keepdims=keep), "b", "The logical and")
reduce_any = _reduction("reduce_any", "Any", lambda x, axis, keep: x.any(axis, keepdims=keep), "b", "The logical or")


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: int | None = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """A vector norm, of the whole tensor or along one axis."""
    ord = 2 if ord == "euclidean" else ord
    if isinstance(ord, str) or ord <= 0 or isinstance(axis, list | tuple):
        raise ValueError(f"norm takes 'euclidean' or a positive ord, and at most one axis; got {ord!r} and {axis!r}.")
    keep = either("keepdims", keepdims, "keep_dims", keep_dims)
    with name_scope(name, "norm", [tensor]):
        sizes = math.abs(tensor)
        if ord == float("inf"):
            return reduce_max(sizes, axis, keep)
        return math.pow(reduce_sum(math.pow(sizes, ord), axis, keep), 1 / ord)


def _position(name: str, op_type: str, find: Callable[..., Any], word: str) -> Callable[..., Tensor]:
    def kernel(x: Any, axis: Any, output_type: DType) -> Any:
        return find(x, axis_in(axis, x.ndim)).astype(output_type.numpy)

    signature, attrs = "input:T dimension:Tidx -> output_type", {"output_type": dtypes.int64}
    define(op_type, signature, kernel, _reduced_shape, REAL + "b", attrs=attrs, fails=on_indices)

    def build(
        input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
    ) -> Tensor:
        axis = either("axis", axis, "dimension", dimension)
        return apply(op_type, [input, 0 if axis is None else axis], name, output_type=dtypes.as_dtype(output_type))

    return named(build, name, f"The index of the {word} element along `axis`.")


argmax, argmin = (
    _position("argmax", "ArgMax", np.argmax, "largest"),
    _position("argmin", "ArgMin", np.argmin, "smallest"),
)


def _cumsum(x: Any, axis: Any, exclusive: bool, reverse: bool) -> Any:
    along = np.moveaxis(x, static.axis_in(axis, x.ndim), 0)[:: -1 if reverse else 1]
    sums = along.cumsum(0, x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, int(axis))


define(
    "Cumsum",
    "x:T axis:Tidx -> T",
    _cumsum,
    static.same,
    NUMBER,
    attrs={"exclusive": False, "reverse": False},
    fails=on_indices,
)


def cumsum(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    """Running sums along `axis`."""
    return apply("Cumsum", [x, axis], name, exclusive=exclusive, reverse=reverse)


def _range_size(start: Any, limit: Any, delta: Any) -> int:
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        raise ValueError(f"A step of {delta} does not lead from {start} to {limit}")
    return int(np.ceil(abs((limit - start) / delta)))


def _range(start: Any, limit: Any, delta: Any) -> Any:
    return start + np.arange(_range_size(start, limit, delta), dtype=start.dtype) * delta


def _range_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    known = [static.constant_value(tensor) for tensor in inputs]
    return (None if any(value is None for value in known) else _range_size(*known),)


define("Range", "start:Tidx limit:Tidx delta:Tidx -> Tidx", _range, _range_shape)


def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Tensor:
    """The numbers from `start` up to `limit`, as Python's `range` gives them."""
    if limit is None:
        start, limit = 0, start
    with name_scope(name, "range", [start, limit, delta]) as scope:
        bounds = [convert_to_tensor(integers(value), preferred_dtype=dtype) for value in (start, limit, delta)]
        widest = max((bound.dtype.base_dtype for bound in bounds), key=lambda d: (d.is_floating, d.size))
        return apply("Range", [cast(bound, dtype or widest) for bound in bounds], scope)


def _linspace(start: Any, stop: Any, num: Any) -> Any:
    if num <= 0:
        raise ValueError(f"num must be positive, got {num}")
    return np.linspace(start, stop, num, dtype=start.dtype)


define(
    "LinSpace",
    "start:T stop:T num:Tidx -> T",
    _linspace,
    lambda inputs, _: static.shape_from(inputs[2]),
    FLOAT,
    fails=lambda op, position: position == 2,
)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`."""
    return apply("LinSpace", [start, stop, num], name)
