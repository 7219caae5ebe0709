"""Python's operators on tensors and variables. `==` stays identity, as in TensorFlow 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..graph import dtypes
from ..graph.ops import Operand, Tensor
from . import math, matrices, slicing
from .apply import elementwise


def _add(x: Any, y: Any, name: str) -> Tensor:
    is_text = (x if isinstance(x, Operand) else y).dtype.base_dtype is dtypes.string
    return elementwise("Add" if is_text else "AddV2", x, y, name)


_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "add": _add,
    "sub": math.subtract,
    "mul": math.multiply,
    "truediv": math.truediv,
    "floordiv": math.floordiv,
    "mod": math.mod,
    "pow": math.pow,
    "matmul": matrices.matmul,
    "and": math.logical_and,
    "or": math.logical_or,
    "xor": math.logical_xor,
}
_OTHERS: dict[str, Callable[..., Tensor]] = {
    "lt": math.less,
    "le": math.less_equal,
    "gt": math.greater,
    "ge": math.greater_equal,
    "neg": math.negative,
    "abs": math.abs,
    "invert": math.logical_not,
    "getitem": lambda value, key: slicing.subscript(value, key, value if hasattr(value, "assign_slice") else None),
}


def _install_both_ways(name: str, build: Callable[..., Tensor]) -> None:
    setattr(Operand, f"__{name}__", lambda x, y: build(x, y, name=name))
    setattr(Operand, f"__r{name}__", lambda y, x: build(x, y, name=name))


def install() -> None:
    for name, build in _ARITHMETIC.items():
        _install_both_ways(name, build)
    for name, build in _OTHERS.items():
        setattr(Operand, f"__{name}__", build)
