"""Means, variances and the normalizations that use them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.defaults import name_scope
from ..graph.ops import Operation, Tensor
from ..graph.records import FLOAT
from . import arrays, filling, math, reductions
from .apply import apply_op, convert_to_tensor, either
from .backward import Gradients, same_attrs
from .convolutions import channels_last, require_channels_last
from .define import define, never
from .linear_algebra import matrix_band_part
from .matrices import tensordot
from .nn import sum_rows

__all__ = [
    "batch_normalization", "fused_batch_norm", "l2_normalize", "local_response_normalization", "lrn", "moments",
]  # fmt: skip


def moments(
    x: Any, axes: Any, shift: Any = None, name: str | None = None, keep_dims: bool = False, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along `axes`."""
    keep_dims = keep_dims or keepdims
    with name_scope(name, "moments", [x]):
        mean = reductions.reduce_mean(x, axes, keepdims=True, name="mean")
        variance = reductions.reduce_mean(math.squared_difference(x, mean), axes, keep_dims, name="variance")
        return (mean if keep_dims else arrays.squeeze(mean, axes)), variance


def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    """x over its Euclidean norm along `axis`."""
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        squares = reductions.reduce_sum(math.square(x), either("axis", axis, "dim", dim), keepdims=True)
        return math.multiply(x, math.rsqrt(math.maximum(squares, epsilon)), scope)


def local_response_normalization(
    input: Any, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5, name: str | None = None
) -> Tensor:
    """Divides each element by a power of the summed squares of the channels near it."""
    with name_scope(name, "LRN", [input]) as scope:
        x = convert_to_tensor(input)
        depth = filling.shape(x)[3]
        near = matrix_band_part(filling.ones([depth, depth], x.dtype), depth_radius, depth_radius)
        return math.multiply(x, (bias + alpha * tensordot(x * x, near, 1)) ** -beta, scope)


lrn = local_response_normalization


def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any, name: str | None = None
) -> Tensor:
    """scale * (x - mean) / sqrt(variance + epsilon) + offset. The scale and the offset may be None."""
    with name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        factor = math.rsqrt(math.add(variance, variance_epsilon))
        factor = factor if scale is None else factor * scale
        shift = -(mean * factor) if offset is None else offset - mean * factor
        scaled: Tensor = x * factor + shift
        return scaled


def _fused(
    x: Any, scale: Any, offset: Any, mean: Any, variance: Any, epsilon: float, is_training: bool, data_format: str
) -> Sequence[Any]:
    rows = channels_last(x, data_format).reshape(-1, len(scale))
    if is_training:
        mean = sum_rows(rows) / len(rows)
    centred = rows - mean
    unbiased = variance
    if is_training:
        variance = sum_rows(centred * centred) / len(rows)
        unbiased = variance * (len(rows) / max(len(rows) - 1, 1))
    y = centred * (scale / np.sqrt(variance + epsilon)) + offset
    return y.reshape(x.shape), mean, unbiased, mean, variance, np.zeros((), scale.dtype)


def _fused_backwards(
    grad: Any, x: Any, scale: Any, mean: Any, variance: Any, _: Any, epsilon: float, is_training: bool, data_format: str
) -> Sequence[Any]:
    rows, inverse = channels_last(grad, data_format).reshape(-1, len(scale)), 1 / np.sqrt(variance + epsilon)
    normal = (x.reshape(rows.shape) - mean) * inverse
    of_offset, of_scale = sum_rows(rows), sum_rows(rows * normal)
    if is_training:
        rows = rows - of_offset / len(rows) - normal * (of_scale / len(rows))
    return (rows * (scale * inverse)).reshape(x.shape), of_scale, of_offset, scale[:0], scale[:0]


def _fused_gradient(op: Operation, grad: Tensor, *_: Any) -> Gradients:
    statistics = op.outputs[3:5] if op.get_attr("is_training") else op.inputs[3:5]
    arguments = [grad, *op.inputs[:2], *statistics, op.outputs[5]]
    return apply_op("FusedBatchNormGradV3", arguments, **same_attrs(op)).outputs[:3]


_FUSED: dict[str, Any] = {"attrs": {"epsilon": 0.0001, "is_training": True, "data_format": "NHWC"}, "fails": never}
define(
    "FusedBatchNormV3",
    "x:T scale:U offset:U mean:U variance:U -> y:T batch_mean:U batch_variance:U U U U",
    _fused,
    lambda inputs, _: [inputs[0].static_shape, *[inputs[1].static_shape] * 4, None],
    FLOAT,
    gradient=_fused_gradient,
    **_FUSED,
)
define(
    "FusedBatchNormGradV3",
    "y_backprop:T x:T scale:U mean:U variance:U reserved:U -> T U U U U",
    _fused_backwards,
    lambda inputs, _: [inputs[1].static_shape, *[inputs[2].static_shape] * 2, None, None],
    FLOAT,
    **_FUSED,
)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """`batch_normalization` of images as one op. It also gives the mean and the unbiased variance."""
    if (mean is None, variance is None) != (is_training, is_training):
        raise ValueError("Give both mean and variance if is_training is False, and neither if it is True.")
    require_channels_last(data_format)
    arguments = [x, scale, offset, *(([], []) if is_training else (mean, variance))]
    attrs = {"epsilon": max(epsilon, 1.001e-5), "is_training": is_training}
    return apply_op("FusedBatchNormV3", arguments, name, **attrs).values()[:3]
