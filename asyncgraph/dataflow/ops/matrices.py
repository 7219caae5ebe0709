"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..graph import shapes
from ..graph.defaults import name_scope
from ..graph.ops import Operation, Tensor
from ..graph.records import NUMBER, Attrs
from ..graph.shapes import Shape
from . import static
from .apply import apply, integers
from .arrays import identity, reshape, transpose
from .backward import Gradients, call, same_attrs, summed_back
from .define import define, never
from .filling import sizes_of
from .math import same_type

__all__ = ["einsum", "matmul", "tensordot"]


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


def _matmul_gradient(op: Operation, grad: Tensor) -> Gradients:
    (a, b), (flip_a, flip_b) = op.inputs, same_attrs(op).values()

    def product(x: Tensor, y: Tensor, *flips: bool) -> Tensor:
        return call(op.type, x, y, **dict(zip(op.record.attrs, flips, strict=True)))

    grads = (
        product(b, grad, flip_b, True) if flip_a else product(grad, b, False, not flip_b),
        product(grad, a, True, flip_a) if flip_b else product(a, grad, not flip_a, False),
    )
    return grads if op.type == "MatMul" else summed_back(op.inputs, grads, kept=2)


define(
    "MatMul",
    "a:T b:T -> T",
    _matmul,
    _matmul_shape,
    NUMBER,
    attrs={"transpose_a": False, "transpose_b": False},
    fails=never,
    work=_matmul_work,
    gradient=_matmul_gradient,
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
    gradient=_matmul_gradient,
)


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrix product, of each pair in a batch if there are more than two dimensions."""
    with name_scope(name, "MatMul", [a, b]) as scope:
        a, b = same_type(a, b)
        flip_a, flip_b = transpose_a or adjoint_a, transpose_b or adjoint_b
        if adjoint_a or adjoint_b or any(operand.shape.rank is None or operand.shape.rank > 2 for operand in (a, b)):
            return apply("BatchMatMulV2", [a, b], scope, adj_x=flip_a, adj_y=flip_b)
        return apply("MatMul", [a, b], scope, transpose_a=flip_a, transpose_b=flip_b)


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """Sums the products over pairs of dimensions: the last `axes` of a and the first of b, or two lists."""
    with name_scope(name, "Tensordot", [a, b]) as scope:
        a, b = same_type(a, b)
        if isinstance(axes, int):
            axes = range(-axes, 0), range(axes)
        if a.static_shape is None or b.static_shape is None or np.size(axes[0]) != np.size(axes[1]):
            raise ValueError(
                f"tensordot needs known ranks and as many axes of each, got {a.shape}, {b.shape} and {axes}."
            )
        left, right = list(range(len(a.shape))), [-1 - axis for axis in range(len(b.shape))]
        for mine, theirs in zip(np.ravel(axes[0]), np.ravel(axes[1]), strict=True):
            right[theirs] = left[mine]
        product, _ = _contract(a, left, b, right, set(left) ^ set(right))
        return identity(product, scope)


def _contract(
    a: Tensor, left: list[Any], b: Tensor, right: list[Any], kept: Collection[Any]
) -> tuple[Tensor, list[Any]]:
    """The product of two tensors with labelled dimensions, summed over shared labels not `kept`; and its labels."""
    batch = [label for label in left if label in right and label in kept]
    summed = [label for label in left if label in right and label not in kept]
    rows, columns = [label for label in left if label not in right], [label for label in right if label not in left]
    sizes = dict(zip(right + left, sizes_of(b) + sizes_of(a), strict=True))

    def as_matrices(tensor: Tensor, labels: list[Any], *groups: list[Any]) -> Tensor:
        arranged = transpose(tensor, [labels.index(label) for group in (batch, *groups) for label in group])
        merged = [math.prod(sizes[label] for label in group) for group in groups]
        return reshape(arranged, [sizes[label] for label in batch] + merged)

    product = matmul(as_matrices(a, left, rows, summed), as_matrices(b, right, summed, columns))
    return reshape(product, [sizes[label] for label in batch + rows + columns]), batch + rows + columns


def einsum(equation: str, *inputs: Any, name: str | None = None) -> Tensor:
    """Sums of products in Einstein's notation, such as `"ij,jk->ik"`."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = [list(term) for term in given.split(",")]
    wanted = list(result) if arrow else sorted(label for label in given if label != "," and given.count(label) == 1)
    with name_scope(name, "einsum", inputs) as scope:
        tensors = same_type(*inputs)
        if "." in equation or [len(set(term)) for term in terms] != [tensor.shape.rank for tensor in tensors]:
            raise ValueError(f"{equation!r} needs one distinct letter for each dimension of each input.")
        product, labels = tensors[0], terms[0]
        for place in range(1, len(terms)):
            product, labels = _contract(
                product, labels, tensors[place], terms[place], set(wanted).union(*terms[place + 1 :])
            )
        product = call("Sum", product, integers([axis for axis, label in enumerate(labels) if label not in wanted]))
        labels = [label for label in labels if label in wanted]
        return transpose(product, [labels.index(label) for label in wanted], scope)
