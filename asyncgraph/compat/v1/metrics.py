"""`tf.metrics`. Each gives a value and an update of its local variables, and nothing orders the two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...dataflow.graph.arguments import also_takes
from ...dataflow.graph.graph import GraphKeys
from ...dataflow.graph.ops import Tensor
from ...dataflow.ops import arrays, filling, math
from ...dataflow.ops.apply import convert_to_tensor
from ...dataflow.ops.define import named
from ...dataflow.ops.reductions import reduce_sum
from ...dataflow.ops.variables import Variable
from .variable_scopes import variable_scope

__all__ = [
    "accuracy", "auc", "false_negatives", "false_positives", "mean", "mean_absolute_error", "mean_squared_error",
    "precision", "recall", "root_mean_squared_error", "true_negatives", "true_positives",
]  # fmt: skip

Metric = tuple[Any, Any]  # the value, and the update, which gives the value after it
Collections = Sequence[str] | None


def _total(name: str, amount: Tensor) -> Metric:
    collections = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    with amount.graph.control_dependencies(None):
        total = Variable(filling.zeros(amount.shape), False, collections, name=name)
    return total, total.assign_add(amount)


def _weighted(values: Tensor, weights: Any) -> Tensor:
    return values if weights is None else values * _aligned(math.to_float(weights), values)[0]


def _aligned(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Without a last dimension of size 1 that only one of them has."""
    extra = (first.shape.rank or 0) - (second.shape.rank or 0) if first.shape.rank and second.shape.rank else 0
    if extra == 1 and first.shape[-1] == 1:
        return arrays.squeeze(first, [-1]), second
    return (first, arrays.squeeze(second, [-1])) if extra == -1 and second.shape[-1] == 1 else (first, second)


def _combined(formula: Callable[..., Tensor], *totals: Metric) -> Metric:
    values, updates = zip(*totals, strict=True)
    return formula(*values, name="value"), formula(*updates, name="update_op")


def _mean(values: Any, weights: Any) -> Metric:
    values = math.to_float(values)
    count = (
        math.to_float(filling.size(values))
        if weights is None
        else reduce_sum(_weighted(filling.ones_like(values), weights))
    )
    total = _total("total", reduce_sum(_weighted(values, weights)))
    with values.graph.control_dependencies([values]):
        counted = _total("count", count)
    return _combined(math.div_no_nan, total, counted)


def _listed(metric: Metric, *collections: Collections) -> Metric:
    for part, names in zip(metric, collections, strict=True):
        part.graph.add_to_collections(names or (), part)
    return metric


def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of all values so far."""
    with variable_scope(name, "mean", [values]):
        return _listed(_mean(values, weights), metrics_collections, updates_collections)


def _metric(public_name: str, make: Callable[[Tensor, Tensor, Any], Metric], doc: str) -> Callable[..., Metric]:
    def build(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, public_name, [labels, predictions]):
            labels, predictions = _aligned(convert_to_tensor(labels), convert_to_tensor(predictions))
            predictions.shape.assert_is_compatible_with(labels.shape)
            return _listed(make(labels, predictions, weights), metrics_collections, updates_collections)

    return named(build, public_name, f"{doc}, over all batches so far.")


def _counter(name: str, label: bool, prediction: bool) -> Callable[..., Metric]:
    def make(labels: Tensor, predictions: Tensor, weights: Any) -> Metric:
        found = math.equal(math.cast(labels, "bool"), label) & math.equal(math.cast(predictions, "bool"), prediction)
        total, update = _total("count", reduce_sum(_weighted(math.to_float(found), weights)))
        return arrays.identity(total), update

    return _metric(name, make, f"How often the label was {label} and the prediction {prediction}")


def _share(other: Callable[..., Metric]) -> Callable[..., Metric]:
    return lambda *given: _combined(
        lambda hits, misses, name: math.div_no_nan(hits, hits + misses, name), true_positives(*given), other(*given)
    )


true_positives, false_positives = _counter("true_positives", True, True), _counter("false_positives", False, True)
true_negatives, false_negatives = _counter("true_negatives", False, False), _counter("false_negatives", True, False)
precision = _metric("precision", _share(false_positives), "The share of true predictions that were right")
recall = _metric("recall", _share(false_negatives), "The share of true labels that were predicted")
accuracy = _metric(
    "accuracy",
    lambda x, y, weights: _mean(math.equal(math.cast(y, x.dtype), x), weights),
    "The share of predictions that equal their labels",
)
mean_absolute_error = _metric(
    "mean_absolute_error", lambda x, y, weights: _mean(abs(y - x), weights), "The mean absolute difference"
)
mean_squared_error = _metric(
    "mean_squared_error",
    lambda x, y, weights: _mean(math.squared_difference(x, y), weights),
    "The mean squared difference",
)
root_mean_squared_error = _metric(
    "root_mean_squared_error",
    lambda *given: _combined(math.sqrt, mean_squared_error(*given)),
    "The root of the mean squared difference",
)


@also_takes(summation_method="trapezoidal", thresholds=None)
def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    curve: str = "ROC",
    name: str | None = None,
) -> Metric:
    """The area under the "ROC" or the "PR" curve, by trapezoids between even thresholds."""
    if curve not in ("ROC", "PR"):
        raise ValueError(f"The curve must be 'ROC' or 'PR', not {curve!r}.")

    def area(hits: Tensor, misses: Tensor, rejections: Tensor, alarms: Tensor, name: str) -> Tensor:
        found = (hits + 1e-6) / (hits + misses + 1e-6)
        x, y = (
            (alarms / (alarms + rejections + 1e-6), found)
            if curve == "ROC"
            else (found, (hits + 1e-6) / (hits + alarms + 1e-6))
        )
        return reduce_sum((x[:-1] - x[1:]) * (y[:-1] + y[1:]) / 2, name=name)

    with variable_scope(name, "auc", [labels, predictions]):
        truth, scores = _aligned(math.to_float(math.cast(labels, "bool")), math.to_float(predictions))
        thresholds = np.array([-1e-7, *np.linspace(0, 1, num_thresholds)[1:-1], 1 + 1e-7], np.float32)
        above = math.to_float(arrays.reshape(scores, [-1]) > thresholds[:, None])
        true, false = (arrays.reshape(_weighted(side, weights), [-1]) for side in (truth, 1 - truth))
        counts = {
            "true_positives": above * true,
            "false_negatives": (1 - above) * true,
            "true_negatives": (1 - above) * false,
            "false_positives": above * false,
        }
        totals = [_total(key, reduce_sum(count, 1)) for key, count in counts.items()]
        return _listed(_combined(area, *totals), metrics_collections, updates_collections)
