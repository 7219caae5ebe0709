"""Arithmetic, comparisons and reductions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from ..graph import dtypes
from ..graph.defaults import name_scope
from ..graph.ops import Tensor
from .apply import apply, convert_to_tensor, either, elementwise, first_operand, integers
from .arrays import all_axes, identity

__all__ = [
    "abs", "acos", "add", "add_n", "argmax", "argmin", "asin", "atan", "atan2", "cast", "ceil",
    "clip_by_value", "cos", "cosh", "cumsum", "div", "divide", "equal", "exp", "expm1", "floor", "floordiv",
    "floormod", "greater", "greater_equal", "is_finite", "is_inf", "is_nan", "less", "less_equal", "linspace",
    "log", "log1p", "logical_and", "logical_not", "logical_or", "logical_xor", "matmul", "maximum", "minimum",
    "mod", "multiply", "negative", "norm", "not_equal", "pow", "range", "realdiv", "reciprocal", "reduce_all",
    "reduce_any", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum", "round", "rsqrt",
    "sigmoid", "sign", "sin", "sinh", "sqrt", "square", "squared_difference", "subtract", "tan", "tanh",
    "to_double", "to_float", "to_int32", "to_int64", "truediv",
]  # fmt: skip


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


def _unary(op_type: str) -> Unary:
    def build(x: Any, name: str | None = None) -> Tensor:
        return apply(op_type, (x,), name)

    return build


def _binary(op_type: str) -> Binary:
    def build(x: Any, y: Any, name: str | None = None) -> Tensor:
        return elementwise(op_type, x, y, name)

    return build


negative, abs, sign, square = map(_unary, ["Neg", "Abs", "Sign", "Square"])
sqrt, rsqrt, reciprocal = map(_unary, ["Sqrt", "Rsqrt", "Reciprocal"])
exp, expm1, log, log1p = map(_unary, ["Exp", "Expm1", "Log", "Log1p"])
sin, cos, tan, asin, acos, atan = map(_unary, ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan"])
sinh, cosh, tanh, sigmoid = map(_unary, ["Sinh", "Cosh", "Tanh", "Sigmoid"])
floor, ceil = map(_unary, ["Floor", "Ceil"])
is_nan, is_inf, is_finite, logical_not = map(_unary, ["IsNan", "IsInf", "IsFinite", "LogicalNot"])
add, subtract, multiply, realdiv, pow = map(_binary, ["Add", "Sub", "Mul", "RealDiv", "Pow"])
maximum, minimum, squared_difference, atan2 = map(_binary, ["Maximum", "Minimum", "SquaredDifference", "Atan2"])
equal, not_equal, less, less_equal = map(_binary, ["Equal", "NotEqual", "Less", "LessEqual"])
greater, greater_equal = map(_binary, ["Greater", "GreaterEqual"])
logical_and, logical_or = map(_binary, ["LogicalAnd", "LogicalOr"])
mod = floormod = _binary("FloorMod")


def round(x: Any, name: str | None = None) -> Tensor:
    tensor = convert_to_tensor(x, name="x")
    return tensor if tensor.dtype.is_integer else apply("Round", [tensor], name)


def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), name)


def _same_type(*values: Any) -> list[Tensor]:
    dtype = getattr(first_operand(values), "dtype", None)
    tensors = []
    for value in values:
        tensors.append(convert_to_tensor(value, None if first_operand(value) is not None else dtype))
        dtype = dtype or tensors[0].dtype
    if len({tensor.dtype.base_dtype for tensor in tensors}) > 1:
        found = " and ".join(tensor.dtype.base_dtype.name for tensor in tensors)
        raise TypeError(f"The operands must have the same dtype, got {found}. Use cast().")
    return tensors


def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Python 3's `/`: integers become floats first."""
    with name_scope(name, "truediv", [x, y]) as scope:
        x, y = _same_type(x, y)
        if x.dtype.is_integer:
            wide = dtypes.float64 if x.dtype.size > 2 else dtypes.float32
            x, y = cast(x, wide), cast(y, wide)
        return realdiv(x, y, scope)


divide = truediv


def floordiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    return apply("FloorDiv", (x, y), name or "floordiv")


def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Python 2's `/`: integers round down."""
    with name_scope(name, "div", [x, y]) as scope:
        x, y = _same_type(x, y)
        return floordiv(x, y, scope) if x.dtype.is_integer else realdiv(x, y, scope)


def cast(x: Any, dtype: Any, name: str | None = None) -> Tensor:
    wanted = dtypes.as_dtype(dtype).base_dtype
    with name_scope(name, "Cast", [x]) as scope:
        tensor = convert_to_tensor(x, name="x")
        return tensor if tensor.dtype.base_dtype is wanted else apply("Cast", [tensor], scope, DstT=wanted)


def _caster(dtype: dtypes.DType, default_name: str) -> Unary:
    def build(x: Any, name: str | None = None) -> Tensor:
        return cast(x, dtype, name or default_name)

    return build


to_float, to_double = _caster(dtypes.float32, "ToFloat"), _caster(dtypes.float64, "ToDouble")
to_int32, to_int64 = _caster(dtypes.int32, "ToInt32"), _caster(dtypes.int64, "ToInt64")


def add_n(inputs: Any, name: str | None = None) -> Tensor:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError("add_n takes a list of one tensor or more.")
    if len(inputs) == 1:
        return identity(inputs[0], name) if name else convert_to_tensor(inputs[0])
    return apply("AddN", [inputs], name)


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "clip_by_value", [t]) as scope:
        return maximum(minimum(t, clip_value_max), clip_value_min, scope)


def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False, *, name: str | None = None) -> Tensor:
    with name_scope(name, "MatMul", [a, b]) as scope:
        a, b = _same_type(a, b)
        if any(operand.shape.rank is None or operand.shape.rank > 2 for operand in (a, b)):
            return apply("BatchMatMulV2", [a, b], scope, adj_x=transpose_a, adj_y=transpose_b)
        return apply("MatMul", [a, b], scope, transpose_a=transpose_a, transpose_b=transpose_b)


def _reduction(op_type: str) -> Callable[..., Tensor]:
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

    return build


reduce_sum, reduce_mean, reduce_prod = map(_reduction, ["Sum", "Mean", "Prod"])
reduce_max, reduce_min, reduce_all, reduce_any = map(_reduction, ["Max", "Min", "All", "Any"])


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
        sizes = abs(tensor)
        if ord == float("inf"):
            return reduce_max(sizes, axis, keep)
        return pow(reduce_sum(pow(sizes, ord), axis, keep), 1 / ord)


def _position(op_type: str) -> Callable[..., Tensor]:
    def build(
        input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
    ) -> Tensor:
        axis = either("axis", axis, "dimension", dimension)
        return apply(op_type, [input, 0 if axis is None else axis], name, output_type=dtypes.as_dtype(output_type))

    return build


argmax, argmin = map(_position, ["ArgMax", "ArgMin"])


def cumsum(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    return apply("Cumsum", [x, axis], name, exclusive=exclusive, reverse=reverse)


def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Tensor:
    if limit is None:
        start, limit = 0, start
    with name_scope(name, "range", [start, limit, delta]) as scope:
        bounds = [convert_to_tensor(integers(value), preferred_dtype=dtype) for value in (start, limit, delta)]
        widest = max((bound.dtype.base_dtype for bound in bounds), key=lambda d: (d.is_floating, d.size))
        return apply("Range", [cast(bound, dtype or widest) for bound in bounds], scope)


def linspace(start: Any, stop: Any, num: Any, name: str | None = None) -> Tensor:
    return apply("LinSpace", [start, stop, num], name)
