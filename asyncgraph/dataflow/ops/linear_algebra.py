"""Diagonals, inverses and decompositions of matrices, or of batches of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import dtypes, shapes
from ..graph.arguments import also_takes
from ..graph.defaults import name_scope
from ..graph.ops import Operation, Tensor
from ..graph.records import FLOAT, INEXACT, Attrs, Role
from ..graph.shapes import Shape
from . import math, static
from .apply import apply, apply_op, convert_to_tensor
from .arrays import expand_dims, matrix_transpose, reshape
from .backward import Gradients, call
from .choosing import where_v2
from .define import define, never, on_indices
from .filling import eye, rank, shape
from .joining import concat, stack
from .matrices import matmul
from .reductions import reduce_sum
from .slicing import unstack

__all__ = [
    "cholesky", "cross", "diag", "diag_part", "matrix_band_part", "matrix_determinant", "matrix_diag",
    "matrix_diag_part", "matrix_inverse", "matrix_solve", "matrix_solve_ls", "matrix_triangular_solve", "qr",
    "self_adjoint_eig", "svd", "trace",
]  # fmt: skip


def _band(x: Any, lower: Any, upper: Any) -> Any:
    below = np.arange(x.shape[-2])[:, None] - np.arange(x.shape[-1])
    return np.where(((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper)), x, np.zeros((), x.dtype))


define(
    "MatrixBandPart",
    "input:T num_lower:Tindex num_upper:Tindex -> T",
    _band,
    static.same,
    fails=on_indices,
    roles=(Role.MAYBE_ALIAS,),
    is_idle=lambda arguments, _: arguments[1] < 0 and arguments[2] < 0,
    gradient=lambda op, grad: [matrix_band_part(grad, *op.inputs[1:])],
)


def matrix_band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Zeroes all but so many diagonals below and above the main one; -1 keeps them all."""
    return apply("MatrixBandPart", [input, num_lower, num_upper], name)


@also_takes(k=0, num_rows=-1, num_cols=-1, padding_value=0)
def matrix_diag(diagonal: Any, name: str | None = "diag") -> Tensor:
    """Matrices with these diagonals."""
    with name_scope(name, "diag", [diagonal]) as scope:
        diagonal = convert_to_tensor(diagonal)
        count = shape(diagonal)[-1]
        return where_v2(eye(count, dtype=dtypes.int32) > 0, expand_dims(diagonal, -1), 0, scope)


@also_takes(k=0, padding_value=0)
def matrix_diag_part(input: Any, name: str | None = "diag_part") -> Tensor:
    """The main diagonal of each matrix."""
    with name_scope(name, "diag_part", [input]) as scope:
        input = convert_to_tensor(input)
        known = input.shape[-2:].sizes or (None,)
        count = math.minimum(shape(input)[-2], shape(input)[-1]) if None in known else min(map(int, input.shape[-2:]))
        return reduce_sum(matrix_band_part(input[..., :count, :count], 0, 0), -1, name=scope)


def diag(diagonal: Any, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with `diagonal` on its diagonal."""
    with name_scope(name, "Diag", [diagonal]) as scope:
        diagonal = convert_to_tensor(diagonal)
        made = reshape(matrix_diag(reshape(diagonal, [-1])), concat([shape(diagonal)] * 2, 0), scope)
        made.set_shape(diagonal.shape.concatenate(diagonal.shape))
        return made


def diag_part(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `diag`."""
    with name_scope(name, "DiagPart", [input]) as scope:
        input = convert_to_tensor(input)
        half = shape(input)[: rank(input) // 2 if input.static_shape is None else len(input.shape) // 2]
        count = call("Prod", half, 0)
        return reshape(matrix_diag_part(reshape(input, [count, count])), half, scope)


def trace(x: Any, name: str | None = None) -> Tensor:
    """The sum of each matrix's main diagonal."""
    return reduce_sum(matrix_diag_part(x), -1, name=name or "Trace")


def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """The cross product of vectors of three elements."""
    with name_scope(name, "Cross", [a, b]):
        (x, y, z), (u, v, w) = (unstack(each, 3, -1) for each in math.same_type(a, b))
        return stack([y * w - z * v, z * u - x * w, x * v - y * u], -1)


def _square(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    sizes = inputs[0].static_shape
    if sizes is not None and (len(sizes) < 2 or not shapes.compatible(sizes[-1:], sizes[-2:-1])):
        raise ValueError("The matrices must be square")
    return sizes


def _batch(inputs: Sequence[Tensor], attrs: Attrs) -> Shape:
    sizes = _square(inputs, attrs)
    return sizes and sizes[:-2]


def _flipped(x: Any, adjoint: bool) -> Any:
    return x.mT.conj() if adjoint else x


def _determinant_gradient(op: Operation, grad: Tensor) -> Gradients:
    return [(grad * op.outputs[0])[..., None, None] * matrix_inverse(op.inputs[0], adjoint=True)]


def _inverse_gradient(op: Operation, grad: Tensor) -> Gradients:
    inverse = op.outputs[0]
    found = -matmul(inverse, matmul(grad, inverse, adjoint_b=True), adjoint_a=True)
    return [matrix_transpose(found) if op.get_attr("adjoint") else found]


def _solve_gradient(op: Operation, grad: Tensor) -> Gradients:
    of_rhs = matrix_solve(op.inputs[0], grad, not op.get_attr("adjoint"))
    pair = (op.outputs[0], of_rhs) if op.get_attr("adjoint") else (of_rhs, op.outputs[0])
    return [-matmul(*pair, adjoint_b=True), of_rhs]


def _cholesky_gradient(op: Operation, grad: Tensor) -> Gradients:
    lower = op.outputs[0]
    inner, inverse = matmul(lower, grad, adjoint_a=True), matrix_inverse(lower)
    halved = matrix_band_part(inner, -1, 0) - 0.5 * matrix_band_part(inner, 0, 0)
    found = matmul(inverse, matmul(halved, inverse), adjoint_a=True)
    return [0.5 * (found + matrix_transpose(found))]


_ADJOINT = {"adjoint": False}
define("MatrixDeterminant", "input:T -> T", np.linalg.det, _batch, INEXACT, fails=never, gradient=_determinant_gradient)
define(
    "MatrixInverse",
    "input:T -> T",
    lambda x, adjoint: np.linalg.inv(_flipped(x, adjoint)),
    _square,
    INEXACT,
    attrs=_ADJOINT,
    gradient=_inverse_gradient,
)
define(
    "MatrixSolve",
    "matrix:T rhs:T -> T",
    lambda x, rhs, adjoint: np.linalg.solve(_flipped(x, adjoint), rhs),
    lambda inputs, _: inputs[1].static_shape,
    INEXACT,
    attrs=_ADJOINT,
    gradient=_solve_gradient,
)
define("Cholesky", "input:T -> T", np.linalg.cholesky, _square, INEXACT, gradient=_cholesky_gradient)


def matrix_determinant(input: Any, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return apply("MatrixDeterminant", [input], name)


def matrix_inverse(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix."""
    return apply("MatrixInverse", [input], name, adjoint=adjoint)


def matrix_solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The x for which `matrix @ x` is `rhs`."""
    return apply("MatrixSolve", [matrix, rhs], name, adjoint=adjoint)


def matrix_triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """`matrix_solve` with the lower or the upper triangle of `matrix`."""
    return matrix_solve(matrix_band_part(matrix, *((-1, 0) if lower else (0, -1))), rhs, adjoint, name)


def matrix_solve_ls(
    matrix: Any, rhs: Any, l2_regularizer: float = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """The least-squares solution, for a matrix with at least as many rows as columns."""
    normal = matmul(matrix, matrix, adjoint_a=True)
    ridge = l2_regularizer * eye(shape(normal)[-1], dtype=normal.dtype)
    return matrix_solve(normal + ridge, matmul(matrix, rhs, adjoint_a=True), name=name)


def cholesky(input: Any, name: str | None = None) -> Tensor:
    """The lower triangular L for which `L @ L.T` is the symmetric `input`."""
    return apply("Cholesky", [input], name)


def _svd(x: Any, compute_uv: bool, full_matrices: bool) -> tuple[Any, Any, Any]:
    u, s, vh = np.linalg.svd(x, full_matrices)
    return s, u, vh.mT.conj()


define(
    "SelfAdjointEigV2",
    "input:T -> e:T v:T",
    np.linalg.eigh,
    lambda inputs, attrs: [(sizes := _square(inputs, attrs)) and sizes[:-1], sizes],
    INEXACT,
)
define("Svd", "input:T -> s:T u:T v:T", _svd, static.unknown, FLOAT, attrs={"compute_uv": True, "full_matrices": False})
define(
    "Qr",
    "input:T -> q:T r:T",
    lambda x, full_matrices: np.linalg.qr(x, "complete" if full_matrices else "reduced"),
    static.unknown,
    INEXACT,
    attrs={"full_matrices": False},
)


def self_adjoint_eig(tensor: Any, name: str | None = None) -> tuple[Tensor, ...]:
    """The eigenvalues, in rising order, and the eigenvectors of each symmetric matrix. It has no gradient."""
    return apply_op("SelfAdjointEigV2", [tensor], name).values()


def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    """The singular values s, and with `compute_uv` also u and v. It has no gradient."""
    found = apply_op("Svd", [tensor], name, compute_uv=compute_uv, full_matrices=full_matrices).values()
    return found if compute_uv else found[0]


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> tuple[Tensor, ...]:
    """An orthogonal q and an upper triangular r whose product is `input`. It has no gradient."""
    return apply_op("Qr", [input], name, full_matrices=full_matrices).values()
