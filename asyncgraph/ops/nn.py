"""Activations and the other everyday functions of `tf.nn`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph import shapes
from ..graph.defaults import name_scope
from ..graph.ops import Tensor
from ..graph.records import FLOAT, NUMBER, REAL, Attrs
from ..graph.shapes import Shape
from . import arrays, math, reductions, slicing, static
from .apply import apply, apply_op, convert_to_tensor, either
from .define import define, named, never, on_indices
from .math import sigmoid, tanh
from .randomness import random_uniform

__all__ = [
    "bias_add", "dropout", "elu", "embedding_lookup", "l2_loss", "leaky_relu", "log_softmax", "moments", "relu",
    "relu6", "selu", "sigmoid", "sigmoid_cross_entropy_with_logits", "softmax", "softmax_cross_entropy_with_logits",
    "softplus", "softsign", "tanh", "top_k",
]  # fmt: skip


class TopKV2(NamedTuple):
    values: Any
    indices: Any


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


define("TopKV2", "input:T k:int32 -> values:T indices:int32", _top_k, _top_k_shape, REAL, fails=on_indices)


def top_k(input: Any, k: Any = 1, sorted: bool = True, name: str | None = None) -> TopKV2:
    """The k largest entries of the last dimension, and their positions."""
    return TopKV2(*apply_op("TopKV2", [input, k], name, sorted=sorted).outputs)


_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _elu(x: Any, alpha: float = 1.0) -> Any:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _activation(name: str, op_type: str, kernel: Callable[..., Any], kinds: str, doc: str) -> Callable[..., Tensor]:
    define(op_type, "features:T -> T", kernel, static.same, kinds, fails=never)

    def build(features: Any, name: str | None = None) -> Tensor:
        return apply(op_type, [features], name)

    return named(build, name, f"{doc}, element by element.")


relu = _activation("relu", "Relu", lambda x: np.maximum(x, 0), REAL, "max(x, 0)")
relu6 = _activation("relu6", "Relu6", lambda x: np.minimum(np.maximum(x, 0), 6), REAL, "min(max(x, 0), 6)")
elu = _activation("elu", "Elu", _elu, FLOAT, "exp(x) - 1 below zero, and x above")
selu = _activation("selu", "Selu", lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA), FLOAT, "A scaled `elu`")

softplus = _activation("softplus", "Softplus", lambda x: np.logaddexp(x, 0), FLOAT, "log(1 + exp(x))")
softsign = _activation("softsign", "Softsign", lambda x: x / (1 + abs(x)), FLOAT, "x / (1 + |x|)")

define(
    "LeakyRelu",
    "features:T -> T",
    lambda x, alpha: np.where(x > 0, x, x * alpha),
    static.same,
    FLOAT,
    attrs={"alpha": 0.2},
    fails=never,
)


def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Tensor:
    """x above zero, and alpha * x below."""
    return apply("LeakyRelu", [features], name, alpha=float(alpha))


def _log_softmax(x: Any) -> Any:
    if not x.ndim:
        raise ValueError("logits must have at least one dimension")
    shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _normalizer(name: str, op_type: str, kernel: Callable[..., Any], doc: str) -> Callable[..., Tensor]:
    define(op_type, "logits:T -> T", kernel, static.same, FLOAT, fails=never)

    def build(logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None) -> Tensor:
        axis = either("axis", axis, "dim", dim)
        if axis in (None, -1):
            return apply(op_type, [logits], name)
        logits = convert_to_tensor(logits)
        order = list(range(len(logits.shape)))
        order[axis], order[-1] = order[-1], order[axis]
        return arrays.transpose(apply(op_type, [arrays.transpose(logits, order)]), order, name)

    return named(build, name, doc)


softmax = _normalizer(
    "softmax", "Softmax", lambda x: np.exp(_log_softmax(x)), "exp(logits), scaled to sum to 1 along `axis`."
)
log_softmax = _normalizer("log_softmax", "LogSoftmax", _log_softmax, "The logarithm of `softmax`.")


def _bias_add(value: Any, bias: Any, data_format: str) -> Any:
    axis = 1 if data_format == "NCHW" else value.ndim - 1
    if value.ndim < 2 or bias.shape != (value.shape[axis],):
        raise ValueError(f"A bias of shape {bias.shape} does not fit a value of shape {value.shape}")
    return value + bias.reshape((-1,) + (1,) * (value.ndim - 1 - axis))


define("BiasAdd", "value:T bias:T -> T", _bias_add, static.same, NUMBER, attrs={"data_format": "NHWC"}, fails=never)


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    """`value` with a vector added along its channels."""
    return apply("BiasAdd", [value, bias], name, data_format=data_format or "NHWC")


define("L2Loss", "t:T -> T", lambda t: np.sum(t * t) / 2, static.scalar, FLOAT, fails=never)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """sum(t ** 2) / 2."""
    return apply("L2Loss", [t], name)


def embedding_lookup(params: Any, ids: Any, *, name: str | None = None) -> Tensor:
    """The rows of `params` at `ids`."""
    return slicing.gather(params, ids, name=name or "embedding_lookup")


def moments(x: Any, axes: Any, *, name: str | None = None, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the variance along `axes`."""
    with name_scope(name, "moments", [x]):
        mean = reductions.reduce_mean(x, axes, keepdims=True, name="mean")
        variance = reductions.reduce_mean(math.squared_difference(x, mean), axes, keep_dims, name="variance")
        return (mean if keep_dims else arrays.squeeze(mean, axes)), variance


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """Zeroes each element with the chance `rate`, and scales up the rest."""
    with name_scope(name, "dropout", [x]):
        keep = either("keep_prob", keep_prob, "rate", None if rate is None else 1.0 - rate)
        x = convert_to_tensor(x, name="x")
        noise = random_uniform(arrays.shape(x) if noise_shape is None else noise_shape, dtype=x.dtype, seed=seed)
        return math.multiply(x / keep, math.cast(noise < keep, x.dtype))


def softmax_cross_entropy_with_logits(*, labels: Any, logits: Any, dim: int = -1, name: str | None = None) -> Tensor:
    """The cross entropy between `labels` and softmax(logits)."""
    with name_scope(name, "softmax_cross_entropy_with_logits", [labels, logits]) as scope:
        return math.negative(reductions.reduce_sum(math.multiply(labels, log_softmax(logits, dim)), dim), scope)


def sigmoid_cross_entropy_with_logits(*, labels: Any, logits: Any, name: str | None = None) -> Tensor:
    """The cross entropy between `labels` and sigmoid(logits), element by element."""
    with name_scope(name, "logistic_loss", [labels, logits]) as scope:
        return math.subtract(softplus(logits), math.multiply(logits, labels), scope)
