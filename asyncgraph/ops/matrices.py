"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..graph import shapes
from ..graph.defaults import name_scope
from ..graph.ops import Tensor
from ..graph.records import NUMBER, Attrs
from ..graph.shapes import Shape
from . import static
from .apply import apply
from .define import define, never
from .math import same_type

__all__ = ["matmul"]


def _matmul_work(a: tuple[int, ...], b: tuple[int, ...]) -> float:
    """BLAS does some tens of multiplications in the time of one plain element."""
    return float((math.prod(a) * math.prod(b)) ** 0.75 / 50)


def _matmul(a: Any, b: Any, transpose_a: bool, transpose_b: bool) -> Any:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"Both inputs must be matrices, got shapes {a.shape} and {b.shape}")
    return (a.T if transpose_a else a) @ (b.T if transpose_b else b)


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


define(
    "MatMul",
    "a:T b:T -> T",
    _matmul,
    _matmul_shape,
    NUMBER,
    attrs={"transpose_a": False, "transpose_b": False},
    fails=never,
    work=_matmul_work,
)


def _batch_matmul(x: Any, y: Any, adj_x: bool, adj_y: bool) -> Any:
    if x.ndim < 2 or y.ndim < 2:
        raise ValueError(f"Both inputs need two dimensions or more, got shapes {x.shape} and {y.shape}")
    return (x.mT.conj() if adj_x else x) @ (y.mT.conj() if adj_y else y)


define(
    "BatchMatMulV2 BatchMatMul",
    "x:T y:T -> T",
    _batch_matmul,
    _matmul_shape,
    NUMBER,
    attrs={"adj_x": False, "adj_y": False},
    fails=never,
    work=_matmul_work,
)


def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False, *, name: str | None = None) -> Tensor:
    """The matrix product, of each pair in a batch if there are more than two dimensions."""
    with name_scope(name, "MatMul", [a, b]) as scope:
        a, b = same_type(a, b)
        if any(operand.shape.rank is None or operand.shape.rank > 2 for operand in (a, b)):
            return apply("BatchMatMulV2", [a, b], scope, adj_x=transpose_a, adj_y=transpose_b)
        return apply("MatMul", [a, b], scope, transpose_a=transpose_a, transpose_b=transpose_b)
