"""What `tf.contrib` offers of the same layers and losses, with its own names and defaults."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from ...dataflow.graph import dtypes
from ...dataflow.graph.defaults import get_collection, name_scope
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.graph.ops import Operand, Tensor
from ...dataflow.ops import entropies, filling, math, nn, reductions
from ...dataflow.ops.arrays import reshape
from . import initial_values, layers
from .initial_values import glorot_uniform_initializer, zeros_initializer
from .variable_scopes import variable_scope


def xavier_initializer(uniform: bool = True, seed: int | None = None, dtype: Any = dtypes.float32) -> Any:
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = dtypes.float32,
) -> Any:
    return initial_values.variance_scaling_initializer(
        factor, mode.lower(), "uniform" if uniform else "normal", seed, dtype
    )


def l1_regularizer(scale: Any, scope: str | None = None) -> Callable[[Any], Any]:
    return l1_l2_regularizer(scale, 0)


def l2_regularizer(scale: Any, scope: str | None = None) -> Callable[[Any], Any]:
    return l1_l2_regularizer(0, scale)


def l1_l2_regularizer(scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None) -> Callable[[Any], Any]:
    def penalty(weights: Any) -> Any:
        norms: Any = (scale_l1, lambda x: reductions.reduce_sum(abs(x))), (scale_l2, nn.l2_loss)
        terms = [scale * norm(weights) for scale, norm in norms if isinstance(scale, Operand) or scale]
        return math.add_n(terms) if terms else None

    return penalty


def apply_regularization(regularizer: Callable[[Any], Any], weights_list: Sequence[Any] | None = None) -> Tensor:
    penalties = [regularizer(weights) for weights in weights_list or get_collection(GraphKeys.WEIGHTS)]
    total = math.add_n([each for each in penalties if each is not None] or [0.0])
    total.graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, total)
    return total


_defaults: ContextVar[Mapping[Any, Mapping[str, Any]]] = ContextVar("arg_scope", default=MappingProxyType({}))


@contextlib.contextmanager
def arg_scope(functions: Any, **options: Any) -> Iterator[Mapping[Any, Mapping[str, Any]]]:
    """A block in which `functions` take these defaults. It also takes what an earlier block gave."""
    outer = _defaults.get()
    inner = (
        functions
        if isinstance(functions, Mapping)
        else {**outer, **{f: {**outer.get(f, {}), **options} for f in functions}}
    )
    token = _defaults.set(inner)
    try:
        yield inner
    finally:
        _defaults.reset(token)


def add_arg_scope(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def scoped(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **{**_defaults.get().get(scoped, {}), **options})

    return scoped


def _weighted(
    make: Callable[..., layers.Dense],
    default_name: str,
    inputs: Any,
    activation_fn: Any = nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = glorot_uniform_initializer,
    weights_regularizer: Any = None,
    biases_initializer: Any = zeros_initializer,
    biases_regularizer: Any = None,
    reuse: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Any:
    with variable_scope(scope, default_name, [inputs], reuse=reuse) as opened:
        layer = make(
            use_bias=normalizer_fn is None and biases_initializer is not None,
            kernel_initializer=weights_initializer,
            kernel_regularizer=weights_regularizer,
            bias_initializer=biases_initializer,
            bias_regularizer=biases_regularizer,
            trainable=trainable,
            _scope=opened,
        )
        layer._names = "weights", "biases"
        outputs = layer(inputs)
        outputs = outputs if normalizer_fn is None else normalizer_fn(outputs, **(normalizer_params or {}))
        return outputs if activation_fn is None else activation_fn(outputs)


@add_arg_scope
def fully_connected(inputs: Any, num_outputs: int, *others: Any, **options: Any) -> Any:
    return _weighted(functools.partial(layers.Dense, num_outputs), "fully_connected", inputs, *others, **options)


@add_arg_scope
def conv2d(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    *others: Any,
    **options: Any,
) -> Any:
    make = functools.partial(layers.Conv2D, num_outputs, kernel_size, stride, padding, data_format or "NHWC", rate)
    return _weighted(make, "Conv", inputs, *others, **options)


@add_arg_scope
def conv2d_transpose(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    *others: Any,
    **options: Any,
) -> Any:
    make = functools.partial(layers.Conv2DTranspose, num_outputs, kernel_size, stride, padding, data_format)
    return _weighted(make, "Conv2d_transpose", inputs, *others, **options)


@add_arg_scope
def max_pool2d(inputs: Any, kernel_size: Any, stride: Any = 2, padding: str = "VALID", scope: str | None = None) -> Any:
    return layers.max_pooling2d(inputs, kernel_size, stride, padding, name=scope)


@add_arg_scope
def avg_pool2d(inputs: Any, kernel_size: Any, stride: Any = 2, padding: str = "VALID", scope: str | None = None) -> Any:
    return layers.average_pooling2d(inputs, kernel_size, stride, padding, name=scope)


@add_arg_scope
def flatten(inputs: Any, scope: str | None = None) -> Any:
    return layers.flatten(inputs, name=scope)


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    scope: str | None = None,
    seed: int | None = None,
) -> Any:
    return layers.dropout(inputs, 1 - keep_prob, noise_shape, seed, is_training, name=scope)


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: float = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    *,
    updates_collections: str | None = GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    trainable: bool = True,
    fused: bool | None = None,
    scope: Any = None,
) -> Any:
    with variable_scope(scope, "BatchNorm", [inputs], reuse=reuse) as opened:
        layer = layers.BatchNormalization(
            -1, decay, epsilon, center, scale, fused=fused, trainable=trainable, _scope=opened
        )
        layer._collection = updates_collections
        outputs = layer(inputs, is_training)
        return outputs if activation_fn is None else activation_fn(outputs)


def _entropies(labels: Any, logits: Any, function: Any) -> Tensor:
    loss: Tensor = (function or entropies.sparse_softmax_cross_entropy_with_logits)(labels=labels, logits=logits)
    return loss


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "sequence_loss", [logits, targets, weights]):
        flat = _entropies(
            reshape(targets, [-1]), reshape(logits, [-1, filling.shape(logits)[2]]), softmax_loss_function
        )
        axes = [0] * average_across_batch + [1] * average_across_timesteps
        total = reductions.reduce_sum(reshape(flat, filling.shape(logits)[:2]) * weights, axes)
        return math.div_no_nan(total, reductions.reduce_sum(weights, axes)) if axes else total


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "sequence_loss_by_example", logits):
        steps = zip(logits, targets, weights, strict=True)
        total = math.add_n(
            [
                _entropies(t if softmax_loss_function else reshape(t, [-1]), x, softmax_loss_function) * w
                for x, t, w in steps
            ]
        )
        return total / (math.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


xavier_initializer_conv2d, convolution2d, convolution2d_transpose = xavier_initializer, conv2d, conv2d_transpose

__all__ = [
    "add_arg_scope", "apply_regularization", "arg_scope", "avg_pool2d", "batch_norm", "conv2d", "conv2d_transpose",
    "convolution2d", "convolution2d_transpose", "dropout", "flatten", "fully_connected", "l1_l2_regularizer",
    "l1_regularizer", "l2_regularizer", "max_pool2d", "sequence_loss", "sequence_loss_by_example",
    "variance_scaling_initializer", "xavier_initializer", "xavier_initializer_conv2d",
]  # fmt: skip
