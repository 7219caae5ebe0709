"""Ops that sum, search or count along an axis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import dtypes
from ..graph.defaults import name_scope
from ..graph.dtypes import DType
from ..graph.ops import Operation, Tensor
from ..graph.records import FLOAT, NUMBER, REAL, Attrs
from ..graph.shapes import Shape
from . import math, static
from .aliasing import forwards_if_size_stays
from .apply import apply, convert_to_tensor, either, integers
from .arrays import all_axes, expand_dims, stop_gradient
from .backward import Gradients, Rule, blocks, call, is_known, masked, same_attrs, shape_of
from .define import define, named, on_indices
from .math import cast, divide_towards_zero
from .static import axis_in

__all__ = [
    "arg_max", "arg_min", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "lin_space", "linspace", "norm",
    "range", "reduce_all", "reduce_any", "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod",
    "reduce_sum",
]  # fmt: skip


def _reduced_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, axes, keep = inputs[0].static_shape, static.constant_value(inputs[1]), attrs.get("keep_dims")
    if shape is None or axes is None:
        return (None,) * len(shape) if shape is not None and keep else None
    gone = {static.axis_in(axis, len(shape)) for axis in np.ravel(axes)}
    return tuple(1 if axis in gone else size for axis, size in enumerate(shape) if keep or axis not in gone)


def _mean(x: Any, axis: tuple[int, ...], keepdims: Any) -> Any:
    if x.dtype.kind in "iu":
        total = np.add.reduce(x, axis, np.int64, keepdims=keepdims)
        return divide_towards_zero(total, np.int64(max(x.size // (total.size or 1), 1))).astype(x.dtype)
    total = np.add.reduce(x, axis, np.float32 if x.itemsize == 2 else x.dtype, keepdims=keepdims)
    mean = total / (x.size // (total.size or 1))
    return mean.astype(x.dtype) if x.itemsize == 2 else mean


def _limits(x: Any) -> tuple[Any, Any]:
    return (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def _with_kept_axes(op: Operation, reduced: Tensor) -> Tensor:
    """Something of the output's shape, made to broadcast against the input."""
    x, axes = op.inputs
    if op.attrs.get("keep_dims") or op.outputs[0].static_shape == ():
        return reduced
    if (known := static.constant_value(axes)) is not None and x.static_shape is not None:
        return functools.reduce(expand_dims, sorted({axis_in(axis, len(x.shape)) for axis in np.ravel(known)}), reduced)
    rank = call("Rank", x)
    is_gone = reduce_any(math.equal(call("Reshape", cast(axes, dtypes.int32) % rank, [-1, 1]), range(rank)), 0)
    return call("Reshape", reduced, call("SelectV2", is_gone, 1, call("Shape", x)))


def _sum_gradient(op: Operation, grad: Tensor) -> Gradients:
    return [call("BroadcastTo", _with_kept_axes(op, grad), shape_of(op.inputs[0]))]


def _mean_gradient(op: Operation, grad: Tensor) -> Gradients:
    x, y = op.inputs[0], op.outputs[0]
    if is_known(x, y):
        return _sum_gradient(op, grad / ((x.shape.num_elements() or 1) // (y.shape.num_elements() or 1)))
    count = call("Size", x) if y.static_shape == () else call("Size", x) // math.maximum(call("Size", y), 1)
    with op.graph.control_dependencies([y]):
        return _sum_gradient(op, grad / cast(count, grad.dtype))


def _extreme_gradient(op: Operation, grad: Tensor) -> Gradients:
    chosen = cast(math.equal(op.inputs[0], _with_kept_axes(op, op.outputs[0])), grad.dtype)
    return [chosen / reduce_sum(chosen, op.inputs[1], keepdims=True) * _with_kept_axes(op, grad)]


def _product_gradient(op: Operation, grad: Tensor) -> Gradients:
    x, axes = op.inputs
    is_zero = cast(math.equal(x, 0), x.dtype)
    others = reduce_prod(x + is_zero, axes, keepdims=True) / (x + is_zero)
    return [masked(math.equal(reduce_sum(is_zero, axes, keepdims=True), is_zero), others) * _with_kept_axes(op, grad)]


def _reduction(
    name: str, op_type: str, reduce: Callable[..., Any], kinds: str, doc: str, gradient: Rule | None = None
) -> Callable[..., Tensor]:
    def kernel(x: Any, axes: Any, keep_dims: bool) -> Any:
        listed = axes.tolist()
        return reduce(x, tuple(listed) if axes.ndim else (listed,), keep_dims) if listed != [] else x

    element = "bool" if kinds == "b" else "T"
    signature = f"input:{element} reduction_indices:Tidx -> {element}"
    fields = {"gradient": gradient, **forwards_if_size_stays()}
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


reduce_sum: Callable[..., Tensor] = _reduction(
    "reduce_sum",
    "Sum",
    lambda x, axis, keep: np.add.reduce(x, axis, x.dtype, keepdims=keep),
    NUMBER,
    "The sum",
    gradient=_sum_gradient,
)
reduce_prod: Callable[..., Tensor] = _reduction(
    "reduce_prod",
    "Prod",
    lambda x, axis, keep: x.prod(axis, x.dtype, keepdims=keep),
    NUMBER,
    "The product",
    gradient=_product_gradient,
)
reduce_mean = _reduction("reduce_mean", "Mean", _mean, NUMBER, "The mean", gradient=_mean_gradient)

reduce_max = _reduction(
    "reduce_max",
    "Max",
    lambda x, axis, keep: x.max(axis, keepdims=keep, initial=_limits(x)[0]),
    REAL,
    "The largest",
    gradient=_extreme_gradient,
)
reduce_min = _reduction(
    "reduce_min",
    "Min",
    lambda x, axis, keep: x.min(axis, keepdims=keep, initial=_limits(x)[1]),
    REAL,
    "The smallest",
    gradient=_extreme_gradient,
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


def _running(combine: np.ufunc) -> Callable[..., Any]:
    def kernel(x: Any, axis: Any, exclusive: bool, reverse: bool) -> Any:
        along = np.moveaxis(x, static.axis_in(axis, x.ndim), 0)[:: -1 if reverse else 1]
        totals = combine.accumulate(along, 0, x.dtype)
        if exclusive:
            totals = np.concatenate([np.full_like(totals[:1], combine.identity), totals[:-1]])
        return np.moveaxis(totals[:: -1 if reverse else 1], 0, int(axis))

    return kernel


def _sums_from_the_end(op: Operation, grad: Tensor) -> Tensor:
    return cumsum(grad, op.inputs[1], op.get_attr("exclusive"), not op.get_attr("reverse"))


def _cumprod_gradient(op: Operation, grad: Tensor) -> Gradients:
    return [_sums_from_the_end(op, grad * call("Cumprod", *op.inputs, **same_attrs(op))) / op.inputs[0]]


for _type, _combine, _rule in (
    ("Cumsum", np.add, lambda op, grad: [_sums_from_the_end(op, grad)]),
    ("Cumprod", np.multiply, _cumprod_gradient),
):
    _ways = {"exclusive": False, "reverse": False}
    define(
        _type,
        "x:T axis:Tidx -> T",
        _running(_combine),
        static.same,
        NUMBER,
        attrs=_ways,
        fails=on_indices,
        gradient=_rule,
    )


def cumsum(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    """Running sums along `axis`."""
    return apply("Cumsum", [x, axis], name, exclusive=exclusive, reverse=reverse)


def cumprod(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    """Running products along `axis`."""
    return apply("Cumprod", [x, axis], name, exclusive=exclusive, reverse=reverse)


def reduce_logsumexp(
    input_tensor: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """log(sum(exp(x))) along `axis`, without overflow."""
    axis, keep = either("axis", axis, "reduction_indices", reduction_indices), keepdims or keep_dims
    with name_scope(name, "ReduceLogSumExp", [input_tensor]):
        largest = reduce_max(input_tensor, axis, keepdims=True)
        shift = stop_gradient(masked(math.is_finite(largest), largest))
        return math.log(reduce_sum(math.exp(input_tensor - shift), axis, keep)) + reduce_sum(shift, axis, keep)


def count_nonzero(
    input_tensor: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """How many elements along `axis` are not zero."""
    ones = cast(cast(input_tensor, dtypes.bool_), dtype)
    return reduce_sum(ones, axis, keepdims, name or "count_nonzero", reduction_indices, keep_dims)


def _range_size(start: Any, limit: Any, delta: Any) -> int:
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        raise ValueError(f"A step of {delta} does not lead from {start} to {limit}")
    return int(np.ceil(abs((limit - start) / delta)))


def _range(start: Any, limit: Any, delta: Any) -> Any:
    return start + np.arange(_range_size(start, limit, delta), dtype=start.dtype) * delta


def _range_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    known = [static.constant_value(tensor) for tensor in inputs]
    return (None if any(value is None for value in known) else _range_size(*known),)


define("Range", "start:Tidx limit:Tidx delta:Tidx -> Tidx", _range, _range_shape, gradient=blocks)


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
    gradient=blocks,
)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`."""
    return apply("LinSpace", [start, stop, num], name)


arg_max, arg_min, lin_space = argmax, argmin, linspace
