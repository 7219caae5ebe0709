"""Activations and the other everyday functions of `tf.nn`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..graph.defaults import name_scope
from ..graph.ops import Tensor
from . import arrays, math
from .apply import apply, apply_op, convert_to_tensor, either
from .math import sigmoid, tanh
from .randomness import random_uniform

__all__ = [
    "bias_add", "dropout", "elu", "embedding_lookup", "l2_loss", "leaky_relu", "log_softmax", "moments", "relu",
    "relu6", "selu", "sigmoid", "sigmoid_cross_entropy_with_logits", "softmax",
    "softmax_cross_entropy_with_logits", "softplus", "softsign", "tanh", "top_k",
]  # fmt: skip


class TopKV2(NamedTuple):
    values: Any
    indices: Any


def top_k(input: Any, k: Any = 1, sorted: bool = True, name: str | None = None) -> TopKV2:
    """The k largest entries of the last dimension, and their positions."""
    return TopKV2(*apply_op("TopKV2", [input, k], name, sorted=sorted).outputs)


def _activation(op_type: str) -> Callable[..., Tensor]:
    def build(features: Any, name: str | None = None) -> Tensor:
        return apply(op_type, [features], name)

    return build


relu, relu6, elu, selu = map(_activation, ["Relu", "Relu6", "Elu", "Selu"])
softplus, softsign = map(_activation, ["Softplus", "Softsign"])


def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Tensor:
    return apply("LeakyRelu", [features], name, alpha=float(alpha))


def _normalizer(op_type: str) -> Callable[..., Tensor]:
    def build(logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None) -> Tensor:
        axis = either("axis", axis, "dim", dim)
        if axis in (None, -1):
            return apply(op_type, [logits], name)
        logits = convert_to_tensor(logits)
        order = list(range(len(logits.shape)))
        order[axis], order[-1] = order[-1], order[axis]
        return arrays.transpose(apply(op_type, [arrays.transpose(logits, order)]), order, name)

    return build


softmax, log_softmax = map(_normalizer, ["Softmax", "LogSoftmax"])


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    return apply("BiasAdd", [value, bias], name, data_format=data_format or "NHWC")


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    return apply("L2Loss", [t], name)


def embedding_lookup(params: Any, ids: Any, *, name: str | None = None) -> Tensor:
    return arrays.gather(params, ids, name=name or "embedding_lookup")


def moments(x: Any, axes: Any, *, name: str | None = None, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    with name_scope(name, "moments", [x]):
        mean = math.reduce_mean(x, axes, keepdims=True, name="mean")
        variance = math.reduce_mean(math.squared_difference(x, mean), axes, keep_dims, name="variance")
        return (mean if keep_dims else arrays.squeeze(mean, axes)), variance


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    with name_scope(name, "dropout", [x]):
        keep = either("keep_prob", keep_prob, "rate", None if rate is None else 1.0 - rate)
        x = convert_to_tensor(x, name="x")
        noise = random_uniform(arrays.shape(x) if noise_shape is None else noise_shape, dtype=x.dtype, seed=seed)
        return math.multiply(x / keep, math.cast(noise < keep, x.dtype))


def softmax_cross_entropy_with_logits(*, labels: Any, logits: Any, dim: int = -1, name: str | None = None) -> Tensor:
    with name_scope(name, "softmax_cross_entropy_with_logits", [labels, logits]) as scope:
        return math.negative(math.reduce_sum(math.multiply(labels, log_softmax(logits, dim)), dim), scope)


def sigmoid_cross_entropy_with_logits(*, labels: Any, logits: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "logistic_loss", [labels, logits]) as scope:
        return math.subtract(softplus(logits), math.multiply(logits, labels), scope)
