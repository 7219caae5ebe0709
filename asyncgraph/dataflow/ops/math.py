"""Arithmetic and comparisons, element by element."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..graph import dtypes
from ..graph.defaults import name_scope
from ..graph.dtypes import DType
from ..graph.ops import Operation, Tensor
from ..graph.records import ANY, FLOAT, INEXACT, NUMBER, REAL
from . import static
from .aliasing import forwards_if
from .apply import apply, convert_to_tensor, elementwise, first_operand
from .arrays import identity
from .backward import Gradients, Rule, as_type, blocks, broadcasting, call, masked, on_values, scaled_by, summed_back
from .define import define, named, never, on_indices

__all__ = [
    "abs", "accumulate_n", "acos", "acosh", "add", "add_n", "asin", "asinh", "atan", "atan2", "atanh", "cast", "ceil",
    "cos", "cosh", "div", "div_no_nan", "divide", "equal", "erf", "erfc", "exp", "expm1", "floor", "floor_div",
    "floordiv", "floormod", "greater", "greater_equal", "is_finite", "is_inf", "is_nan", "less", "less_equal", "log",
    "log1p", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "mod", "multiply",
    "negative", "not_equal", "pow", "realdiv", "reciprocal", "rint", "round", "rsqrt", "scalar_mul", "sigmoid",
    "sign", "sin", "sinh", "sqrt", "square", "squared_difference", "subtract", "tan", "tanh", "to_double", "to_float",
    "to_int32", "to_int64", "truediv", "truncatediv", "truncatemod",
]  # fmt: skip


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


def unary(
    name: str, op_type: str, kernel: Callable[..., Any], kinds: str, doc: str, result: str = "T", **fields: Any
) -> Unary:
    """Record an op of one input, and return its builder."""
    define(op_type, f"x:T -> {result}", kernel, static.same, kinds, **{"fails": never, **fields})

    def build(x: Any, name: str | None = None) -> Tensor:
        return apply(op_type, (x,), name)

    return named(build, name, f"{doc}, element by element.")


def _binary(
    name: str,
    op_type: str,
    kernel: Callable[..., Any],
    kinds: str,
    doc: str,
    types: str = "x:T y:T -> T",
    **fields: Any,
) -> Binary:
    define(op_type, types, kernel, static.broadcast, kinds, **{"fails": never, **fields})

    def build(x: Any, y: Any, name: str | None = None) -> Tensor:
        return elementwise(op_type, x, y, name)

    return named(build, name, f"{doc}, element by element, with broadcasting.")


def _each(function: Callable[[float], float]) -> Callable[[Any], Any]:
    return lambda x: np.vectorize(function, [x.dtype])(x)


def _bell(x: Tensor) -> Tensor:
    return exp(-x * x) * (2 / math.sqrt(math.pi))


def _by_output(slope: Callable[[Tensor], Any]) -> Rule:
    return scaled_by(slope, of_output=True)


# Python's operators, where they exist, are ten times as fast as the ufuncs on scalars.
negative = unary("negative", "Neg", operator.neg, "ifc", "-x", gradient=lambda op, grad: [-grad])
abs = unary(
    "abs", "Abs", operator.abs, "if", "The absolute value of x", gradient=scaled_by(lambda x: sign(x), waits=False)
)
sign: Unary = unary(
    "sign",
    "Sign",
    np.sign,
    "ifc",
    "-1, 0 or 1, by the sign of x",
    gradient=lambda op, grad: [call("ZerosLike", op.inputs[0])],
)
square = unary("square", "Square", lambda x: x * x, NUMBER, "x * x", gradient=scaled_by(lambda x: x * 2))
sqrt = unary("sqrt", "Sqrt", np.sqrt, INEXACT, "The square root of x", gradient=_by_output(lambda y: 0.5 / y))
rsqrt = unary(
    "rsqrt", "Rsqrt", lambda x: 1 / np.sqrt(x), INEXACT, "1 / sqrt(x)", gradient=_by_output(lambda y: -0.5 * y * y * y)
)
reciprocal = unary("reciprocal", "Reciprocal", np.reciprocal, INEXACT, "1 / x", gradient=_by_output(lambda y: -y * y))
exp = unary("exp", "Exp", np.exp, INEXACT, "e ** x", gradient=_by_output(lambda y: y))
expm1 = unary("expm1", "Expm1", np.expm1, INEXACT, "exp(x) - 1", gradient=scaled_by(exp))
log = unary("log", "Log", np.log, INEXACT, "The natural logarithm of x", gradient=scaled_by(reciprocal))
log1p = unary("log1p", "Log1p", np.log1p, INEXACT, "log(1 + x)", gradient=scaled_by(lambda x: 1 / (1 + x)))
sin = unary("sin", "Sin", np.sin, INEXACT, "The sine of x", gradient=scaled_by(lambda x: cos(x)))
cos: Unary = unary("cos", "Cos", np.cos, INEXACT, "The cosine of x", gradient=scaled_by(lambda x: -sin(x)))
tan = unary("tan", "Tan", np.tan, INEXACT, "The tangent of x", gradient=scaled_by(lambda x: 1 / square(cos(x))))
asin = unary("asin", "Asin", np.arcsin, FLOAT, "The inverse sine of x", gradient=scaled_by(lambda x: rsqrt(1 - x * x)))
acos = unary(
    "acos", "Acos", np.arccos, FLOAT, "The inverse cosine of x", gradient=scaled_by(lambda x: -rsqrt(1 - x * x))
)
atan = unary(
    "atan", "Atan", np.arctan, FLOAT, "The inverse tangent of x", gradient=scaled_by(lambda x: 1 / (1 + x * x))
)
sinh = unary("sinh", "Sinh", np.sinh, INEXACT, "The hyperbolic sine of x", gradient=scaled_by(lambda x: cosh(x)))
cosh: Unary = unary("cosh", "Cosh", np.cosh, INEXACT, "The hyperbolic cosine of x", gradient=scaled_by(sinh))
tanh = unary("tanh", "Tanh", np.tanh, INEXACT, "The hyperbolic tangent of x", gradient=_by_output(lambda y: 1 - y * y))
sigmoid = unary(
    "sigmoid",
    "Sigmoid",
    lambda x: 1 / (1 + np.exp(-x)),
    INEXACT,
    "1 / (1 + exp(-x))",
    gradient=_by_output(lambda y: y * (1 - y)),
)
floor = unary("floor", "Floor", np.floor, FLOAT, "x rounded down", gradient=blocks)
ceil = unary("ceil", "Ceil", np.ceil, FLOAT, "x rounded up", gradient=blocks)
rint = unary("rint", "Rint", np.rint, FLOAT, "The nearest whole number to x", gradient=blocks)
asinh = unary("asinh", "Asinh", np.arcsinh, FLOAT, "The inverse of sinh", gradient=_by_output(lambda y: 1 / cosh(y)))
acosh = unary("acosh", "Acosh", np.arccosh, FLOAT, "The inverse of cosh", gradient=_by_output(lambda y: 1 / sinh(y)))
atanh = unary("atanh", "Atanh", np.arctanh, FLOAT, "The inverse of tanh", gradient=scaled_by(lambda x: 1 / (1 - x * x)))
erf = unary("erf", "Erf", _each(math.erf), FLOAT, "The error function of x", gradient=scaled_by(lambda x: _bell(x)))
erfc = unary("erfc", "Erfc", _each(math.erfc), FLOAT, "1 - erf(x)", gradient=scaled_by(lambda x: -_bell(x)))
is_nan = unary("is_nan", "IsNan", np.isnan, FLOAT, "Whether x is NaN", "bool")
is_inf = unary("is_inf", "IsInf", np.isinf, FLOAT, "Whether x is infinite", "bool")
is_finite = unary("is_finite", "IsFinite", np.isfinite, FLOAT, "Whether x is finite", "bool")
define("Round", "x:T -> T", np.round, static.same, "if", fails=never, gradient=blocks)


def round(x: Any, name: str | None = None) -> Tensor:
    """x rounded to the nearest whole number, halves to the even one."""
    tensor = convert_to_tensor(x, name="x")
    return tensor if tensor.dtype.is_integer else apply("Round", [tensor], name)


def _checked_divisor(x: Any, y: Any) -> Any:
    if y.dtype.kind in "iu" and x.size and not y.all():
        raise ValueError("Integer division by zero")
    return y


def divide_towards_zero(x: Any, y: Any) -> Any:
    if x.dtype.kind not in "iu":
        return x / y
    return (x - np.fmod(x, _checked_divisor(x, y))) // y


def _floor_divide(x: Any, y: Any) -> Any:
    return np.floor(x / y) if x.dtype.kind == "f" else x // _checked_divisor(x, y)


def _squared_difference_gradient(op: Operation, grad: Tensor) -> Gradients:
    with op.graph.control_dependencies([grad]):
        slope = 2 * grad * (op.inputs[0] - op.inputs[1])
    return summed_back(op.inputs, (slope, -slope))


def _pow_gradient(op: Operation, grad: Tensor) -> Gradients:
    x, y = op.inputs
    logarithm = log(call("SelectV2", x > 0, x, 1))
    return summed_back(op.inputs, (grad * y * x ** (y - 1), grad * op.outputs[0] * logarithm))


def _choice_gradient(takes_x: Callable[[Tensor, Tensor], Tensor]) -> Rule:
    return broadcasting(lambda grad, x, y: (masked(first := takes_x(x, y), grad), masked(~first, grad)))


_add_gradient = broadcasting(lambda grad, x, y: (grad, grad))
_quotient_gradient = broadcasting(lambda grad, x, y: (grad / y, grad * (-x / y / y)))
add = _binary("add", "Add", operator.add, NUMBER + "O", "x + y", gradient=_add_gradient)
subtract = _binary(
    "subtract", "Sub", operator.sub, NUMBER, "x - y", gradient=broadcasting(lambda grad, x, y: (grad, -grad))
)
multiply = _binary(
    "multiply", "Mul", operator.mul, NUMBER, "x * y", gradient=broadcasting(lambda grad, x, y: (grad * y, x * grad))
)
realdiv = _binary("realdiv", "RealDiv", operator.truediv, INEXACT, "x / y, for floats", gradient=_quotient_gradient)
maximum = _binary(
    "maximum", "Maximum", np.maximum, REAL, "The larger of x and y", gradient=_choice_gradient(operator.ge)
)
minimum = _binary(
    "minimum", "Minimum", np.minimum, REAL, "The smaller of x and y", gradient=_choice_gradient(operator.le)
)
squared_difference = _binary(
    "squared_difference",
    "SquaredDifference",
    lambda x, y: np.square(x - y),
    "if",
    "(x - y) ** 2",
    gradient=_squared_difference_gradient,
)
pow = _binary("pow", "Pow", np.power, "ifc", "x ** y", fails=on_indices, gradient=_pow_gradient)
mod = floormod = _binary(
    "floormod",
    "FloorMod",
    lambda x, y: x % _checked_divisor(x, y),
    REAL,
    "x % y",
    fails=on_indices,
    gradient=broadcasting(lambda grad, x, y: (grad, -grad * (x // y))),
)
_atan2 = _binary(
    "atan2",
    "Atan2",
    np.arctan2,
    FLOAT,
    "The angle of a point",
    gradient=broadcasting(lambda grad, y, x: (x * grad / (x * x + y * y), -y * grad / (x * x + y * y))),
)
div_no_nan: Binary = _binary(
    "div_no_nan",
    "DivNoNan",
    lambda x, y: np.where(y == 0, 0, x / y),
    FLOAT,
    "x / y, or 0 where y is 0",
    gradient=broadcasting(lambda grad, x, y: (div_no_nan(grad, y), grad * div_no_nan(div_no_nan(-x, y), y))),
)
truncatediv = _binary(
    "truncatediv", "TruncateDiv", divide_towards_zero, "iu", "x / y, rounded towards zero", fails=on_indices
)
truncatemod = _binary(
    "truncatemod",
    "TruncateMod",
    lambda x, y: np.fmod(x, _checked_divisor(x, y)),
    REAL,
    "The remainder with the sign of x",
    fails=on_indices,
    gradient=blocks,
)
define("AddV2", "x:T y:T -> T", operator.add, static.broadcast, NUMBER, fails=never, gradient=_add_gradient)
define(
    "Div", "x:T y:T -> T", divide_towards_zero, static.broadcast, NUMBER, fails=on_indices, gradient=_quotient_gradient
)
define("FloorDiv", "x:T y:T -> T", _floor_divide, static.broadcast, REAL, fails=on_indices, gradient=blocks)


def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """The angle of the point (x, y), element by element."""
    return _atan2(y, x, name)


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """A tensor or IndexedSlices, times a number."""
    return on_values(lambda values: multiply(scalar, values, name), x)


def same_type(*values: Any) -> list[Tensor]:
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
        x, y = same_type(x, y)
        if x.dtype.is_integer:
            wide = dtypes.float64 if x.dtype.size > 2 else dtypes.float32
            x, y = cast(x, wide), cast(y, wide)
        return realdiv(x, y, scope)


divide = truediv


def floordiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """x // y, element by element."""
    return apply("FloorDiv", (x, y), name or "floordiv")


floor_div = floordiv


def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Python 2's `/`: integers round down."""
    with name_scope(name, "div", [x, y]) as scope:
        x, y = same_type(x, y)
        return floordiv(x, y, scope) if x.dtype.is_integer else realdiv(x, y, scope)


_COMPARES, _LOGIC = "x:T y:T -> bool", "x:bool y:bool -> bool"
equal = _binary("equal", "Equal", operator.eq, ANY, "x == y", _COMPARES)
not_equal = _binary("not_equal", "NotEqual", operator.ne, ANY, "x != y", _COMPARES)
less = _binary("less", "Less", operator.lt, REAL, "x < y", _COMPARES)
less_equal = _binary("less_equal", "LessEqual", operator.le, REAL, "x <= y", _COMPARES)
greater = _binary("greater", "Greater", operator.gt, REAL, "x > y", _COMPARES)
greater_equal = _binary("greater_equal", "GreaterEqual", operator.ge, REAL, "x >= y", _COMPARES)
logical_and = _binary("logical_and", "LogicalAnd", operator.and_, ANY, "x and y", _LOGIC)
logical_or = _binary("logical_or", "LogicalOr", operator.or_, ANY, "x or y", _LOGIC)

define("LogicalNot", "x:bool -> bool", np.logical_not, static.same, fails=never, truth=False)


def logical_not(x: Any, name: str | None = None) -> Tensor:
    """not x, element by element."""
    return apply("LogicalNot", (x,), name)


def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    """Whether exactly one of x and y holds, element by element."""
    return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), name)


def _cast(x: Any, DstT: DType) -> Any:
    if "O" in (x.dtype.kind, DstT.numpy.kind) and x.dtype != DstT.numpy:
        raise NotImplementedError(f"Cast to {DstT.name} is supported from numbers and bools only")
    return (x.real if x.dtype.kind == "c" and not DstT.is_complex else x).astype(DstT.numpy)


define(
    "Cast",
    "x:SrcT -> DstT",
    _cast,
    static.same,
    attrs={"DstT": None},
    fails=never,
    **forwards_if(lambda op: op.attrs.get("SrcT", op.inputs[0].dtype.base_dtype) is op.attrs.get("DstT")),
    gradient=lambda op, grad: [as_type(grad, op.inputs[0].dtype)],
)


def cast(x: Any, dtype: Any, name: str | None = None) -> Tensor:
    """x in another dtype."""
    wanted = dtypes.as_dtype(dtype).base_dtype
    with name_scope(name, "Cast", [x]) as scope:
        tensor = convert_to_tensor(x, name="x")
        return tensor if tensor.dtype.base_dtype is wanted else apply("Cast", [tensor], scope, DstT=wanted)


def _caster(public_name: str, dtype: dtypes.DType, default_name: str) -> Unary:
    def build(x: Any, name: str | None = None) -> Tensor:
        return cast(x, dtype, name or default_name)

    return named(build, public_name, f"x as {dtype.name}.")


to_float, to_double = _caster("to_float", dtypes.float32, "ToFloat"), _caster("to_double", dtypes.float64, "ToDouble")

to_int32, to_int64 = _caster("to_int32", dtypes.int32, "ToInt32"), _caster("to_int64", dtypes.int64, "ToInt64")


def _add_n(*terms: Any) -> Any:
    if any(term.shape != terms[0].shape for term in terms):
        raise ValueError(f"Inputs must have one shape, got {[term.shape for term in terms]}")
    return functools.reduce(operator.add, [term[()] for term in terms] if terms[0].dtype == object else terms)


define(
    "AddN",
    "inputs:T*N -> T",
    _add_n,
    static.all_equal,
    NUMBER + "O",  # the gradient of a list of tensors is a list too
    fails=never,
    **forwards_if(lambda op: len(op.inputs) == 1),
    gradient=lambda op, grad: [grad] * len(op.inputs),
)


def add_n(inputs: Any, name: str | None = None) -> Tensor:
    """The sum of a list of tensors of one shape."""
    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError("add_n takes a list of one tensor or more.")
    if getattr(first_operand(inputs), "dtype", None) is dtypes.string:
        raise TypeError("add_n does not take strings.")
    if len(inputs) == 1:
        return identity(inputs[0], name) if name else convert_to_tensor(inputs[0])
    return apply("AddN", [inputs], name)


def accumulate_n(inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None) -> Tensor:
    """`add_n`, which also checks the sum's shape and dtype."""
    total = add_n(inputs, name)
    if tensor_dtype is not None and total.dtype != tensor_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype}, but the inputs are {total.dtype.name}.")
    total.set_shape(shape)
    return total
