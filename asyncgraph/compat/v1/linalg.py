"""`tf.linalg`."""

from ...dataflow.ops import linear_algebra as _
from ...dataflow.ops.arrays import matrix_transpose
from ...dataflow.ops.filling import eye
from ...dataflow.ops.linear_algebra import cholesky, cross, qr, svd, trace
from ...dataflow.ops.matrices import einsum, matmul, tensordot
from ...dataflow.ops.normalizing import l2_normalize
from ...dataflow.ops.reductions import norm

band_part, det, inv, eigh = _.matrix_band_part, _.matrix_determinant, _.matrix_inverse, _.self_adjoint_eig
diag, diag_part, tensor_diag, tensor_diag_part = _.matrix_diag, _.matrix_diag_part, _.diag, _.diag_part
solve, lstsq, triangular_solve, transpose = (
    _.matrix_solve,
    _.matrix_solve_ls,
    _.matrix_triangular_solve,
    matrix_transpose,
)

__all__ = [
    "band_part", "cholesky", "cross", "det", "diag", "diag_part", "eigh", "einsum", "eye", "inv", "l2_normalize",
    "lstsq", "matmul", "matrix_transpose", "norm", "qr", "solve", "svd", "tensor_diag", "tensor_diag_part",
    "tensordot", "trace", "transpose", "triangular_solve",
]  # fmt: skip
