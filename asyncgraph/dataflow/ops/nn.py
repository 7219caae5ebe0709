"""Activations and the other everyday functions of `tf.nn`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph import shapes
from ..graph.defaults import name_scope
from ..graph.ops import Operation, Tensor
from ..graph.records import FLOAT, NUMBER, REAL, Attrs
from ..graph.shapes import Shape
from . import arrays, filling, joining, math, reductions, slicing, static
from .apply import apply, apply_op, convert_to_tensor, either, first_operand
from .backward import Gradients, Rule, call, masked, same_attrs, scaled_by, shape_of
from .choosing import one_hot, where_v2
from .define import define, named, never, on_indices
from .math import sigmoid, tanh
from .matrices import matmul
from .randomness import random_uniform
from .segments import dynamic_partition, dynamic_stitch

__all__ = [
    "bias_add", "dropout", "elu", "embedding_lookup", "in_top_k", "l2_loss", "leaky_relu", "log_softmax", "relu",
    "relu6", "selu", "sigmoid", "softmax", "softplus", "softsign", "tanh", "top_k", "xw_plus_b", "zero_fraction",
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


def _top_k_gradient(op: Operation, grad: Tensor, _: Any) -> Gradients:
    sizes, count = shape_of(op.inputs[0]), call("Size", op.inputs[0])
    starts = arrays.reshape(reductions.range(count), sizes)[..., :1]
    return [arrays.reshape(call("UnsortedSegmentSum", grad, starts + op.outputs[1], count), sizes)]


define(
    "TopKV2",
    "input:T k:int32 -> values:T indices:int32",
    _top_k,
    _top_k_shape,
    REAL,
    fails=on_indices,
    gradient=_top_k_gradient,
)


def top_k(input: Any, k: Any = 1, sorted: bool = True, name: str | None = None) -> TopKV2:
    """The k largest entries of the last dimension, and their positions."""
    return TopKV2(*apply_op("TopKV2", [input, k], name, sorted=sorted).outputs)


_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _elu(x: Any, alpha: float = 1.0) -> Any:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _activation(
    name: str, op_type: str, kernel: Callable[..., Any], kinds: str, doc: str, gradient: Rule
) -> Callable[..., Tensor]:
    define(op_type, "features:T -> T", kernel, static.same, kinds, fails=never, gradient=gradient)

    def build(features: Any, name: str | None = None) -> Tensor:
        return apply(op_type, [features], name)

    return named(build, name, f"{doc}, element by element.")


def _relu_backwards(grad: Any, y: Any) -> Any:
    return grad * (y > 0)


def _from_output(slope: Callable[[Tensor], Tensor]) -> Rule:
    return scaled_by(slope, of_output=True, waits=False)


define(
    "ReluGrad",
    "gradients:T features:T -> T",
    _relu_backwards,
    static.all_equal,
    REAL,
    fails=never,
    gradient=lambda op, grad: [call("ReluGrad", grad, op.inputs[1])],
)


relu = _activation(
    "relu",
    "Relu",
    lambda x: np.maximum(x, 0),
    REAL,
    "max(x, 0)",
    gradient=lambda op, grad: [call("ReluGrad", grad, op.outputs[0])],
)
relu6 = _activation(
    "relu6",
    "Relu6",
    lambda x: np.minimum(np.maximum(x, 0), 6),
    REAL,
    "min(max(x, 0), 6)",
    gradient=lambda op, grad: [masked((op.outputs[0] > 0) & (op.outputs[0] < 6), grad)],
)
elu = _activation(
    "elu",
    "Elu",
    _elu,
    FLOAT,
    "exp(x) - 1 below zero, and x above",
    gradient=_from_output(lambda y: math.minimum(y, 0) + 1),
)
selu = _activation(
    "selu",
    "Selu",
    lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    FLOAT,
    "A scaled `elu`",
    gradient=_from_output(lambda y: where_v2(y < 0, y + _SELU_SCALE * _SELU_ALPHA, _SELU_SCALE)),
)

softplus = _activation(
    "softplus",
    "Softplus",
    lambda x: np.logaddexp(x, 0),
    FLOAT,
    "log(1 + exp(x))",
    gradient=scaled_by(sigmoid, waits=False),
)
softsign = _activation(
    "softsign",
    "Softsign",
    lambda x: x / (1 + abs(x)),
    FLOAT,
    "x / (1 + |x|)",
    gradient=scaled_by(lambda x: 1 / math.square(1 + abs(x)), waits=False),
)

define(
    "LeakyRelu",
    "features:T -> T",
    lambda x, alpha: np.where(x > 0, x, x * alpha),
    static.same,
    FLOAT,
    attrs={"alpha": 0.2},
    fails=never,
    gradient=lambda op, grad: [where_v2(op.inputs[0] > 0, grad, grad * op.get_attr("alpha"))],
)


def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Tensor:
    """x above zero, and alpha * x below."""
    return apply("LeakyRelu", [features], name, alpha=float(alpha))


def log_shares(x: Any) -> Any:
    if not x.ndim:
        raise ValueError("logits must have at least one dimension")
    shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _normalizer(name: str, op_type: str, kernel: Callable[..., Any], doc: str, gradient: Rule) -> Callable[..., Tensor]:
    define(op_type, "logits:T -> T", kernel, static.same, FLOAT, fails=never, gradient=gradient)

    def build(logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None) -> Tensor:
        axis = either("axis", axis, "dim", dim)
        if axis in (None, -1):
            return apply(op_type, [logits], name)
        logits = convert_to_tensor(logits)
        order = list(range(len(logits.shape)))
        order[axis], order[-1] = order[-1], order[axis]
        return arrays.transpose(apply(op_type, [arrays.transpose(logits, order)]), order, name)

    return named(build, name, doc)


def _row_sums(x: Tensor) -> Tensor:
    return reductions.reduce_sum(x, -1, keepdims=True)


softmax = _normalizer(
    "softmax",
    "Softmax",
    lambda x: np.exp(log_shares(x)),
    "exp(logits), scaled to sum to 1 along `axis`.",
    gradient=lambda op, grad: [(grad - _row_sums(grad * op.outputs[0])) * op.outputs[0]],
)
log_softmax = _normalizer(
    "log_softmax",
    "LogSoftmax",
    log_shares,
    "The logarithm of `softmax`.",
    gradient=lambda op, grad: [grad - _row_sums(grad) * math.exp(op.outputs[0])],
)


def _bias_add(value: Any, bias: Any, data_format: str) -> Any:
    axis = 1 if data_format == "NCHW" else value.ndim - 1
    if value.ndim < 2 or bias.shape != (value.shape[axis],):
        raise ValueError(f"A bias of shape {bias.shape} does not fit a value of shape {value.shape}")
    return value + bias.reshape((-1,) + (1,) * (value.ndim - 1 - axis))


def _channel_sums(grad: Any, data_format: str) -> Any:
    rows = np.moveaxis(grad, 1, -1) if data_format == "NCHW" else grad
    return sum_rows(rows.reshape(-1, rows.shape[-1]))


def sum_rows(matrix: Any) -> Any:
    return np.ones(len(matrix), matrix.dtype) @ matrix  # BLAS is far faster than `sum` down narrow columns


define(
    "BiasAddGrad",
    "out_backprop:T -> T",
    _channel_sums,
    lambda inputs, attrs: (None,),
    NUMBER,
    attrs={"data_format": "NHWC"},
    fails=never,
    gradient=lambda op, grad: [call("BiasAdd", call("ZerosLike", op.inputs[0]), grad, **same_attrs(op))],
)


define(
    "BiasAdd",
    "value:T bias:T -> T",
    _bias_add,
    static.same,
    NUMBER,
    attrs={"data_format": "NHWC"},
    fails=never,
    gradient=lambda op, grad: [grad, call("BiasAddGrad", grad, **same_attrs(op))],
)


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    """`value` with a vector added along its channels."""
    return apply("BiasAdd", [value, bias], name, data_format=data_format or "NHWC")


define(
    "L2Loss",
    "t:T -> T",
    lambda t: np.sum(t * t) / 2,
    static.scalar,
    FLOAT,
    fails=never,
    gradient=lambda op, grad: [op.inputs[0] * grad],
)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """sum(t ** 2) / 2."""
    return apply("L2Loss", [t], name)


def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    """The rows of `params` at `ids`. A list of tensors holds shards of one table, dealt by "mod" or cut by "div"."""
    shards = list(params) if isinstance(params, list | tuple) and first_operand(params) is not None else [params]
    if len(shards) == 1:
        rows = slicing.gather(shards[0], ids, name=name or "embedding_lookup")
    else:
        with name_scope(name, "embedding_lookup", [*shards, ids]):
            rows = _from_shards(shards, convert_to_tensor(ids), partition_strategy)
    if max_norm is None:
        return rows
    squares = reductions.reduce_sum(rows * rows, list(range(len(convert_to_tensor(ids).shape), len(rows.shape))), True)
    return math.multiply(rows * max_norm, math.rsqrt(math.maximum(squares, max_norm * max_norm)))


def _from_shards(shards: list[Any], ids: Tensor, strategy: str) -> Tensor:
    flat, count = arrays.reshape(ids, [-1]), len(shards)
    if strategy == "mod":
        owners, places = flat % count, flat // count
    elif strategy == "div":  # the first shards have one row more
        total = math.add_n([filling.shape(shard, out_type=flat.dtype)[0] for shard in shards])
        each, longer = total // count, total % count
        owners = math.maximum(flat // (each + 1), (flat - longer) // math.maximum(each, 1))
        places = flat - owners * each - math.minimum(owners, longer)
    else:
        raise ValueError(f"partition_strategy must be 'mod' or 'div', not {strategy!r}.")
    found = [slicing.gather(*pair) for pair in zip(shards, dynamic_partition(places, owners, count), strict=True)]
    rows = dynamic_stitch(dynamic_partition(reductions.range(filling.size(flat)), owners, count), found)
    made = arrays.reshape(rows, joining.concat([filling.shape(ids), filling.shape(rows)[1:]], 0))
    made.set_shape(ids.shape.concatenate(found[0].shape[1:]))
    return made


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """x @ weights + biases."""
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return bias_add(matmul(x, weights), biases, name=scope)


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether each row's target is among its k largest predictions."""
    with name_scope(name, "in_top_k", [predictions, targets]):
        predictions = convert_to_tensor(predictions)
        own = _row_sums(masked(one_hot(targets, filling.shape(predictions)[1], True, False), predictions))
        return math.logical_and(
            reductions.count_nonzero(predictions > own, 1, dtype="int32") < k, math.is_finite(own[:, 0])
        )


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The share of the elements that are zero."""
    return reductions.reduce_mean(math.to_float(math.equal(value, 0)), name=name or "zero_fraction")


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
        if keep is None or (isinstance(keep, int | float) and not 0 < keep <= 1):
            raise ValueError(f"dropout needs a keep_prob in (0, 1] or a rate in [0, 1), got a keep_prob of {keep}.")
        x = convert_to_tensor(x, name="x")
        noise = random_uniform(filling.shape(x) if noise_shape is None else noise_shape, dtype=x.dtype, seed=seed)
        kept = math.multiply(x / keep, math.cast(noise < keep, x.dtype))
        kept.set_shape(x.shape)
        return kept
