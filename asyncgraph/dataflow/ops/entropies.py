"""Cross entropies, in full or over sampled classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import dtypes
from ..graph.defaults import name_scope
from ..graph.ops import Operand, Tensor
from ..graph.records import FLOAT
from . import filling, math, reductions
from .apply import apply, constant, convert_to_tensor, either
from .arrays import expand_dims, reshape, stop_gradient
from .backward import Gradients, shape_of
from .choosing import where_v2
from .define import define, named, on_indices
from .joining import concat
from .matrices import matmul
from .nn import embedding_lookup, log_shares, log_softmax, softmax, softplus, top_k
from .randomness import multinomial, random_uniform
from .slicing import check_indices, gather

__all__ = [
    "log_uniform_candidate_sampler", "nce_loss", "sampled_softmax_loss", "sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits", "softmax_cross_entropy_with_logits_v2",
    "sparse_softmax_cross_entropy_with_logits", "weighted_cross_entropy_with_logits",
]  # fmt: skip


def _softmax_loss(labels: Any, logits: Any, axis: int, name: str | None, trains_labels: bool) -> Tensor:
    with name_scope(name, "softmax_cross_entropy_with_logits", [labels, logits]) as scope:
        logs = log_softmax(logits, axis)
        if isinstance(labels, Operand) and labels.dtype.base_dtype is not logs.dtype:
            labels = math.cast(labels, logs.dtype)
        labels = convert_to_tensor(labels, logs.dtype)
        if None not in (labels.shape.rank, logs.shape.rank) and len(labels.shape) > len(logs.shape) and axis == -1:
            labels = reshape(labels, shape_of(logs))  # TensorFlow flattens the rows of both
        products = math.multiply(labels, logs)
        loss = math.negative(reductions.reduce_sum(products, axis), scope)
    labels, logits = products.op.inputs[0], (logs if axis == -1 else logs.op.inputs[0].op.inputs[0]).op.inputs[0]

    def gradient(grad: Tensor) -> Gradients:  # TensorFlow's, which takes the labels to sum to 1
        each = expand_dims(grad, axis)
        return [each * (softmax(logits, axis) - labels), -each * log_softmax(logits, axis)]

    loss.graph.custom_gradients[loss.op] = (logits, labels)[: 1 + trains_labels], gradient
    return loss


def softmax_cross_entropy_with_logits(
    *, labels: Any, logits: Any, dim: int = -1, name: str | None = None, axis: int | None = None
) -> Tensor:
    """The cross entropy between `labels` and softmax(logits). No gradient flows to the labels."""
    return _softmax_loss(labels, logits, dim if axis is None else axis, name, trains_labels=False)


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    """The cross entropy between `labels` and softmax(logits)."""
    axis = either("axis", axis, "dim", dim)
    return _softmax_loss(labels, logits, -1 if axis is None else axis, name, trains_labels=True)


def _sparse_loss(logits: Any, labels: Any) -> tuple[Any, Any]:
    if logits.ndim != 2 or labels.shape != logits.shape[:1]:
        raise ValueError(f"Labels of shape {labels.shape} do not fit logits of shape {logits.shape}")
    check_indices(labels, logits.shape[1])
    logs, own = log_shares(logits), (np.arange(len(labels)), labels)
    slopes = np.exp(logs)
    slopes[own] -= 1
    return -logs[own], slopes


define(
    "SparseSoftmaxCrossEntropyWithLogits",
    "features:T labels:Tlabels -> loss:T backprop:T",
    _sparse_loss,
    lambda inputs, _: [(inputs[0].shape[0].value,), inputs[0].static_shape],
    FLOAT,
    fails=on_indices,
    gradient=lambda op, grad, _: [expand_dims(grad, -1) * op.outputs[1]],
)


def sparse_softmax_cross_entropy_with_logits(*, labels: Any, logits: Any, name: str | None = None) -> Tensor:
    """The cross entropy between the classes in `labels` and softmax(logits)."""
    op_type = "SparseSoftmaxCrossEntropyWithLogits"
    with name_scope(name, op_type, [labels, logits]):
        labels, logits = convert_to_tensor(labels), convert_to_tensor(logits)
        if not labels.dtype.is_integer or not labels.shape.is_compatible_with(logits.shape[:-1]):
            raise ValueError(
                f"Logits of shape {logits.shape} need integer labels of shape {logits.shape[:-1]}, not {labels}."
            )
        if logits.shape.rank == 2:
            return apply(op_type, [logits, labels])
        loss = apply(op_type, [reshape(logits, [-1, filling.shape(logits)[-1]]), reshape(labels, [-1])])
        return reshape(loss, filling.shape(labels))


def sigmoid_cross_entropy_with_logits(*, labels: Any, logits: Any, name: str | None = None) -> Tensor:
    """The cross entropy between `labels` and sigmoid(logits), element by element."""
    with name_scope(name, "logistic_loss", [labels, logits]) as scope:
        return math.subtract(softplus(logits), math.multiply(logits, labels), scope)


def weighted_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, pos_weight: Any = None, name: str | None = None, targets: Any = None
) -> Tensor:
    """`sigmoid_cross_entropy_with_logits`, with the positive class weighing `pos_weight`."""
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        labels, logits = math.same_type(either("labels", labels, "targets", targets), logits)
        return math.add((1 - labels) * logits, (1 + (pos_weight - 1) * labels) * softplus(-logits), scope)


def log_uniform_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Classes drawn by Zipf's law, and how often the true and the drawn ones are expected among them."""
    chances = np.diff(np.log(np.arange(1, range_max + 2))) / np.log(range_max + 1)
    with name_scope(name, "LogUniformCandidateSampler", [true_classes]):
        if not unique:
            drawn, expected = multinomial(np.log(chances)[None], num_sampled, seed)[0], constant(chances * num_sampled)
        else:  # each class first turns up after a time that is exponential in its chance
            arrivals = math.log(1 - random_uniform([range_max], dtype=dtypes.float64, seed=seed)) / chances
            times, first = top_k(arrivals, num_sampled)
            drawn, expected = math.to_int64(first), -math.expm1(times[-1] * chances)
        return drawn, math.to_float(gather(expected, true_classes)), math.to_float(gather(expected, drawn))


def _sampled(
    public_name: str, removes_hits: bool, loss: Callable[[Tensor, Tensor], Tensor], doc: str
) -> Callable[..., Tensor]:
    def build(
        weights: Any,
        biases: Any,
        labels: Any,
        inputs: Any,
        num_sampled: int,
        num_classes: int,
        num_true: int = 1,
        sampled_values: Any = None,
        remove_accidental_hits: bool = removes_hits,
        partition_strategy: str = "mod",
        name: str = public_name,
        seed: int | None = None,
    ) -> Tensor:
        with name_scope(name, values=[weights, biases, labels, inputs]):
            labels = reshape(math.to_int64(labels), [-1, num_true])
            drawn, *expected = map(
                stop_gradient,
                sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes, seed),
            )
            ids = concat([reshape(labels, [-1]), math.to_int64(drawn)], 0)
            rows, offsets = (embedding_lookup(table, ids, partition_strategy) for table in (weights, biases))
            true_rows = reshape(rows[:-num_sampled], [-1, num_true, filling.shape(rows)[1]])
            true = reductions.reduce_sum(expand_dims(inputs, 1) * true_rows, 2) + reshape(
                offsets[:-num_sampled], [-1, num_true]
            )
            false = matmul(inputs, rows[-num_sampled:], transpose_b=True) + offsets[-num_sampled:]
            if remove_accidental_hits:
                is_hit = reductions.reduce_any(math.equal(expand_dims(labels, -1), math.to_int64(drawn)), 1)
                false = where_v2(is_hit, float(dtypes.float32.min), false)
            logits = concat(
                [
                    part - math.cast(math.log(count), part.dtype)
                    for part, count in zip((true, false), expected, strict=True)
                ],
                1,
            )
            return loss(concat([filling.ones_like(true) / num_true, filling.zeros_like(false)], 1), logits)

    return named(build, public_name, doc)


nce_loss = _sampled(
    "nce_loss",
    False,
    lambda labels, logits: reductions.reduce_sum(sigmoid_cross_entropy_with_logits(labels=labels, logits=logits), 1),
    "The loss of telling each true class from sampled noise.",
)
sampled_softmax_loss = _sampled(
    "sampled_softmax_loss",
    True,
    lambda labels, logits: softmax_cross_entropy_with_logits(labels=labels, logits=logits),
    "The softmax loss over the true classes and a sample of the others.",
)
