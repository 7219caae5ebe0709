"""Arithmetic, comparisons, reductions and activations."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.dtypes import DType
from ..graph.ops import Tensor
from ..graph.shapes import Shape
from . import static
from .table import ANY, FLOAT, INEXACT, NUMBER, REAL, Attrs, define

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _elu(x: Any, alpha: float = 1.0) -> Any:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _log_softmax(x: Any) -> Any:
    if not x.ndim:
        raise ValueError("logits must have at least one dimension")
    shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


# Python's operators, where they exist, are ten times as fast as the ufuncs on scalars.
_UNARY: dict[str, tuple[Callable[..., Any], str]] = {
    "Neg": (operator.neg, "ifc"),
    "Abs": (operator.abs, "if"),
    "Sign": (np.sign, "ifc"),
    "Square": (lambda x: x * x, NUMBER),
    "Sqrt": (np.sqrt, INEXACT),
    "Rsqrt": (lambda x: 1 / np.sqrt(x), INEXACT),
    "Reciprocal": (np.reciprocal, INEXACT),
    "Exp": (np.exp, INEXACT),
    "Expm1": (np.expm1, INEXACT),
    "Log": (np.log, INEXACT),
    "Log1p": (np.log1p, INEXACT),
    "Sin": (np.sin, INEXACT),
    "Cos": (np.cos, INEXACT),
    "Tan": (np.tan, INEXACT),
    "Asin": (np.arcsin, FLOAT),
    "Acos": (np.arccos, FLOAT),
    "Atan": (np.arctan, FLOAT),
    "Sinh": (np.sinh, INEXACT),
    "Cosh": (np.cosh, INEXACT),
    "Tanh": (np.tanh, INEXACT),
    "Floor": (np.floor, FLOAT),
    "Ceil": (np.ceil, FLOAT),
    "Round": (np.round, "if"),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), INEXACT),
    "Relu": (lambda x: np.maximum(x, 0), REAL),
    "Relu6": (lambda x: np.minimum(np.maximum(x, 0), 6), REAL),
    "Elu": (_elu, FLOAT),
    "Selu": (lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA), FLOAT),
    "Softplus": (lambda x: np.logaddexp(x, 0), FLOAT),
    "Softsign": (lambda x: x / (1 + abs(x)), FLOAT),
    "Softmax": (lambda x: np.exp(_log_softmax(x)), FLOAT),
    "LogSoftmax": (_log_softmax, FLOAT),
}
for _type, (_compute, _kinds) in _UNARY.items():
    define(_type, "x:T -> T", _compute, static.same, _kinds)
for _type, _compute in {"IsNan": np.isnan, "IsInf": np.isinf, "IsFinite": np.isfinite}.items():
    define(_type, "x:T -> bool", _compute, static.same, FLOAT)
define("LogicalNot", "x:bool -> bool", np.logical_not, static.same)
define("L2Loss", "t:T -> T", lambda t: np.sum(t * t) / 2, static.scalar, FLOAT)
define("LeakyRelu", "features:T -> T", lambda x, alpha: np.where(x > 0, x, x * alpha), static.same, FLOAT, alpha=0.2)


def _checked_divisor(x: Any, y: Any) -> Any:
    if y.dtype.kind in "iu" and x.size and not y.all():
        raise ValueError("Integer division by zero")
    return y


def _divide_towards_zero(x: Any, y: Any) -> Any:
    if x.dtype.kind not in "iu":
        return x / y
    return (x - np.fmod(x, _checked_divisor(x, y))) // y


def _floor_divide(x: Any, y: Any) -> Any:
    return np.floor(x / y) if x.dtype.kind == "f" else x // _checked_divisor(x, y)


_BINARY: dict[str, tuple[Callable[..., Any], str]] = {
    "Add": (operator.add, NUMBER + "O"),
    "AddV2": (operator.add, NUMBER),
    "Sub": (operator.sub, NUMBER),
    "Mul": (operator.mul, NUMBER),
    "RealDiv": (operator.truediv, INEXACT),
    "Div": (_divide_towards_zero, NUMBER),
    "FloorDiv": (_floor_divide, REAL),
    "FloorMod": (lambda x, y: x % _checked_divisor(x, y), REAL),
    "Pow": (np.power, "ifc"),
    "Maximum": (np.maximum, REAL),
    "Minimum": (np.minimum, REAL),
    "SquaredDifference": (lambda x, y: np.square(x - y), "if"),
    "Atan2": (np.arctan2, FLOAT),
}
_COMPARISONS: dict[str, tuple[Callable[..., Any], str]] = {
    "Equal": (operator.eq, ANY),
    "NotEqual": (operator.ne, ANY),
    "Less": (operator.lt, REAL),
    "LessEqual": (operator.le, REAL),
    "Greater": (operator.gt, REAL),
    "GreaterEqual": (operator.ge, REAL),
}
for _type, (_compute, _kinds) in _BINARY.items():
    define(_type, "x:T y:T -> T", _compute, static.broadcast, _kinds)
for _type, (_compute, _kinds) in _COMPARISONS.items():
    define(_type, "x:T y:T -> bool", _compute, static.broadcast, _kinds)
define("LogicalAnd", "x:bool y:bool -> bool", operator.and_, static.broadcast)
define("LogicalOr", "x:bool y:bool -> bool", operator.or_, static.broadcast)


def _add_n(*terms: Any) -> Any:
    if any(term.shape != terms[0].shape for term in terms):
        raise ValueError(f"Inputs must have one shape, got {[term.shape for term in terms]}")
    return functools.reduce(operator.add, terms)


def _bias_add(value: Any, bias: Any, data_format: str) -> Any:
    axis = 1 if data_format == "NCHW" else value.ndim - 1
    if value.ndim < 2 or bias.shape != (value.shape[axis],):
        raise ValueError(f"A bias of shape {bias.shape} does not fit a value of shape {value.shape}")
    return value + bias.reshape((-1,) + (1,) * (value.ndim - 1 - axis))


def _cast(x: Any, DstT: DType) -> Any:
    if "O" in (x.dtype.kind, DstT.numpy.kind) and x.dtype != DstT.numpy:
        raise NotImplementedError(f"Cast to {DstT.name} is supported from numbers and bools only")
    return (x.real if x.dtype.kind == "c" and not DstT.is_complex else x).astype(DstT.numpy)


define("AddN", "inputs:T*N -> T", _add_n, static.all_equal, NUMBER)
define("BiasAdd", "value:T bias:T -> T", _bias_add, static.same, NUMBER, data_format="NHWC")
define("Cast", "x:SrcT -> DstT", _cast, static.same, DstT=None)


def _matmul(a: Any, b: Any, transpose_a: bool, transpose_b: bool) -> Any:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"Both inputs must be matrices, got shapes {a.shape} and {b.shape}")
    return (a.T if transpose_a else a) @ (b.T if transpose_b else b)


def _batch_matmul(x: Any, y: Any, adj_x: bool, adj_y: bool) -> Any:
    if x.ndim < 2 or y.ndim < 2:
        raise ValueError(f"Both inputs need two dimensions or more, got shapes {x.shape} and {y.shape}")
    return (x.mT.conj() if adj_x else x) @ (y.mT.conj() if adj_y else y)


def _matmul_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    batched = "adj_x" in attrs
    flips = (attrs["adj_x"], attrs["adj_y"]) if batched else (attrs["transpose_a"], attrs["transpose_b"])
    operands = []
    for tensor, flipped in zip(inputs, flips, strict=True):
        shape = tensor.static_shape
        if shape is None and batched:
            return None
        shape = (None, None) if shape is None else shape
        if len(shape) < 2 or (len(shape) > 2 and not batched):
            raise ValueError(f"Shape must be rank 2 but is rank {len(shape)}")
        operands.append((*shape[:-2], shape[-1], shape[-2]) if flipped else shape)
    a, b = operands
    if not shapes.compatible((a[-1],), (b[-2],)):
        raise ValueError(f"Dimensions must be equal, but are {a[-1]} and {b[-2]}")
    return (*(static.broadcast_pair(a[:-2], b[:-2]) or ()), a[-2], b[-1])


define("MatMul", "a:T b:T -> T", _matmul, _matmul_shape, NUMBER, transpose_a=False, transpose_b=False)
define("BatchMatMulV2 BatchMatMul", "x:T y:T -> T", _batch_matmul, _matmul_shape, NUMBER, adj_x=False, adj_y=False)


def _mean(x: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    count = np.prod([x.shape[index] for index in axis], dtype=np.int64)
    if x.dtype.kind in "iu":
        total = x.sum(axis, keepdims=keepdims, dtype=np.int64)
        return _divide_towards_zero(total, np.maximum(count, 1)).astype(x.dtype)
    total = x.sum(axis, keepdims=keepdims, dtype=np.promote_types(x.dtype, np.float32))
    return (total / int(count)).astype(x.dtype)


def _limits(x: Any) -> tuple[Any, Any]:
    return (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def compute(x: Any, axes: Any, keep_dims: bool) -> Any:
        return reduce(x, tuple(static.axis_in(axis, x.ndim) for axis in np.ravel(axes)), keep_dims)

    return compute


def _reduced_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, axes, keep = inputs[0].static_shape, static.constant_value(inputs[1]), attrs.get("keep_dims")
    if shape is None or axes is None:
        return (None,) * len(shape) if shape is not None and keep else None
    gone = {static.axis_in(axis, len(shape)) for axis in np.ravel(axes)}
    return tuple(1 if axis in gone else size for axis, size in enumerate(shape) if keep or axis not in gone)


_REDUCTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "Sum": (lambda x, axis, keep: x.sum(axis, x.dtype, keepdims=keep), NUMBER),
    "Prod": (lambda x, axis, keep: x.prod(axis, x.dtype, keepdims=keep), NUMBER),
    "Mean": (_mean, NUMBER),
    "Max": (lambda x, axis, keep: x.max(axis, keepdims=keep, initial=_limits(x)[0]), REAL),
    "Min": (lambda x, axis, keep: x.min(axis, keepdims=keep, initial=_limits(x)[1]), REAL),
    "All": (lambda x, axis, keep: x.all(axis, keepdims=keep), "b"),
    "Any": (lambda x, axis, keep: x.any(axis, keepdims=keep), "b"),
}
for _type, (_compute, _kinds) in _REDUCTIONS.items():
    _element = "bool" if _kinds == "b" else "T"
    _signature = f"input:{_element} reduction_indices:Tidx -> {_element}"
    define(_type, _signature, _reduction(_compute), _reduced_shape, _kinds, keep_dims=False)


def _position_of(find: Callable[..., Any]) -> Callable[..., Any]:
    def compute(x: Any, axis: Any, output_type: DType) -> Any:
        return find(x, static.axis_in(axis, x.ndim)).astype(output_type.numpy)

    return compute


for _type, _compute in {"ArgMax": np.argmax, "ArgMin": np.argmin}.items():
    _signature = "input:T dimension:Tidx -> output_type"
    define(_type, _signature, _position_of(_compute), _reduced_shape, REAL + "b", output_type=dtypes.int64)


def _cumsum(x: Any, axis: Any, exclusive: bool, reverse: bool) -> Any:
    along = np.moveaxis(x, static.axis_in(axis, x.ndim), 0)[:: -1 if reverse else 1]
    sums = along.cumsum(0, x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, int(axis))


def _top_k(x: Any, k: Any) -> tuple[Any, Any]:
    if not x.ndim or not 0 <= k <= x.shape[-1]:
        raise ValueError(f"k is {k}, but the input has shape {x.shape}")
    # Sorting the reversed rows upwards puts the lower index first among equals, once turned round.
    indices = (x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable"))[..., ::-1][..., :k]
    return np.take_along_axis(x, indices, -1), indices.astype(np.int32)


def _top_k_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    shape, k = inputs[0].static_shape, static.constant_value(inputs[1])
    if shape is None:
        return None
    if not shape or (k is not None and shape[-1] is not None and not 0 <= k <= shape[-1]):
        raise ValueError(f"k is {k}, but the input has shape {shapes.show(shape)}")
    return (*shape[:-1], None if k is None else int(k))


def _range_size(start: Any, limit: Any, delta: Any) -> int:
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        raise ValueError(f"A step of {delta} does not lead from {start} to {limit}")
    return int(np.ceil(abs((limit - start) / delta)))


def _range(start: Any, limit: Any, delta: Any) -> Any:
    return start + np.arange(_range_size(start, limit, delta), dtype=start.dtype) * delta


def _range_shape(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    known = [static.constant_value(tensor) for tensor in inputs]
    return (None if any(value is None for value in known) else _range_size(*known),)


def _linspace(start: Any, stop: Any, num: Any) -> Any:
    if num <= 0:
        raise ValueError(f"num must be positive, got {num}")
    return np.linspace(start, stop, num, dtype=start.dtype)


define("Cumsum", "x:T axis:Tidx -> T", _cumsum, static.same, NUMBER, exclusive=False, reverse=False)
define("TopKV2", "input:T k:int32 -> T int32", _top_k, _top_k_shape, REAL)
define("Range", "start:Tidx limit:Tidx delta:Tidx -> Tidx", _range, _range_shape)
define("LinSpace", "start:T stop:T num:Tidx -> T", _linspace, lambda inputs, _: static.shape_from(inputs[2]), FLOAT)
