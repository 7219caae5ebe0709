"""`tf.losses`. Each loss is weighted, reduced, and added to a collection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...dataflow.graph.defaults import get_collection, name_scope
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.graph.ops import Tensor
from ...dataflow.ops import arrays, entropies, filling, math, nn
from ...dataflow.ops.apply import convert_to_tensor
from ...dataflow.ops.reductions import reduce_sum

__all__ = [
    "Reduction", "absolute_difference", "add_loss", "compute_weighted_loss", "cosine_distance", "get_losses",
    "get_regularization_loss", "get_regularization_losses", "get_total_loss", "hinge_loss", "huber_loss", "log_loss",
    "mean_squared_error", "sigmoid_cross_entropy", "softmax_cross_entropy", "sparse_softmax_cross_entropy",
]  # fmt: skip


class Reduction:
    """What the sum of the weighted losses is divided by. With NONE they are not summed."""

    NONE, SUM, MEAN = "none", "weighted_sum", "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


_USUAL = Reduction.SUM_BY_NONZERO_WEIGHTS


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """`losses` times `weights`, reduced."""
    if reduction not in vars(Reduction).values():
        raise ValueError(f"There is no reduction {reduction!r}.")
    with name_scope(scope, "weighted_loss", [losses, weights]):
        dtype, losses = convert_to_tensor(losses).dtype, math.to_float(losses)
        is_even = isinstance(weights, int | float) and weights != 0 and reduction == _USUAL
        loss = losses * (weights := math.to_float(weights))
        if reduction != Reduction.NONE:
            loss = reduce_sum(loss)
        if is_even or reduction == Reduction.SUM_OVER_BATCH_SIZE:
            loss = math.div_no_nan(loss, math.to_float(filling.size(losses)), "value")
        elif reduction in (Reduction.MEAN, _USUAL):
            counted = weights if reduction == Reduction.MEAN else math.to_float(math.not_equal(weights, 0))
            loss = math.div_no_nan(loss, reduce_sum(filling.ones_like(losses) * counted), "value")
        add_loss(loss := math.cast(loss, dtype), loss_collection)
        return loss


def _as_floats(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    labels, predictions = math.to_float(labels), math.to_float(predictions)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def _smoothed(labels: Any, logits: Any, smoothing: float, classes: Callable[[Tensor], Any]) -> Any:
    labels = math.cast(labels, logits.dtype)
    logits.shape.assert_is_compatible_with(labels.shape)
    return labels * (1 - smoothing) + smoothing / math.cast(classes(labels), labels.dtype) if smoothing else labels


def _without_last_one(tensor: Any, rank: int | None) -> Tensor:
    tensor = convert_to_tensor(tensor)
    return arrays.squeeze(tensor, [-1]) if rank and tensor.shape.rank == rank and tensor.shape[-1] == 1 else tensor


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The squared differences."""
    with name_scope(scope, "mean_squared_error", [labels, predictions]) as scope:
        losses = math.squared_difference(*_as_floats(predictions, labels))
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The absolute differences."""
    with name_scope(scope, "absolute_difference", [labels, predictions]) as scope:
        losses = abs(math.subtract(*_as_floats(labels, predictions)))
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """Half the squared differences up to `delta`, and a line beyond."""
    with name_scope(scope, "huber_loss", [labels, predictions]) as scope:
        error = abs(math.subtract(*_as_floats(labels, predictions)))
        near = math.minimum(error, delta)
        losses = 0.5 * near * near + delta * (error - near)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross entropy of predicted chances."""
    with name_scope(scope, "log_loss", [labels, predictions]) as scope:
        truth, chances = _as_floats(labels, predictions)
        losses = -truth * math.log(chances + epsilon) - (1 - truth) * math.log(1 - chances + epsilon)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The hinge loss, for labels of 0 and 1."""
    with name_scope(scope, "hinge_loss", [labels, logits]) as scope:
        truth, scores = _as_floats(labels, logits)
        losses = nn.relu(1 - (2 * truth - 1) * scores)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: int | None = None,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
    dim: int | None = None,
) -> Tensor:
    """One minus the dot product of unit vectors along `axis`, whose older name is `dim`."""
    if (axis is None) == (dim is None):
        raise ValueError("Give one of axis and dim.")
    axis = dim if axis is None else axis
    with name_scope(scope, "cosine_distance", [labels, predictions]) as scope:
        losses = 1 - reduce_sum(math.multiply(*_as_floats(labels, predictions)), axis, keepdims=True)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross entropy of each class for itself."""
    with name_scope(scope, "sigmoid_cross_entropy_loss", [multi_class_labels, logits]) as scope:
        logits = convert_to_tensor(logits)
        labels = _smoothed(multi_class_labels, logits, label_smoothing, lambda _: 2)
        losses = entropies.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross entropy of each row."""
    with name_scope(scope, "softmax_cross_entropy_loss", [onehot_labels, logits]) as scope:
        logits = convert_to_tensor(logits)
        labels = _smoothed(onehot_labels, logits, label_smoothing, lambda rows: filling.shape(rows)[-1])
        losses = entropies.softmax_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross entropy of each row, for labels that are classes."""
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [labels, logits]) as scope:
        logits = convert_to_tensor(logits)
        labels = _without_last_one(labels, logits.shape.rank)
        weights = weights if isinstance(weights, int | float) else _without_last_one(weights, logits.shape.rank)
        losses = entropies.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def add_loss(loss: Tensor, loss_collection: str | None = GraphKeys.LOSSES) -> None:
    """List a loss for `get_total_loss`."""
    if loss_collection:
        loss.graph.add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = GraphKeys.LOSSES) -> list[Tensor]:
    """The losses so far."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    """What the variables' regularizers have given."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(scope: str | None = None, name: str = "total_regularization_loss") -> Tensor:
    """The sum of the regularization losses."""
    return math.add_n(get_regularization_losses(scope) or [0.0], name)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of all the losses."""
    return math.add_n(get_losses(scope) + get_regularization_losses(scope) * add_regularization_losses, name)
