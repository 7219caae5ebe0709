"""The global step, and learning rates that follow it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...dataflow.graph import dtypes
from ...dataflow.graph.defaults import get_default_graph, name_scope
from ...dataflow.graph.graph import Graph, GraphKeys
from ...dataflow.graph.ops import Tensor
from ...dataflow.ops import math, reductions
from ...dataflow.ops.apply import convert_to_tensor
from ...dataflow.ops.define import named
from ...dataflow.ops.slicing import gather
from ...dataflow.ops.variables import Variable
from ...dataflow.session import Session
from .initial_values import zeros_initializer
from .variable_scopes import get_variable

__all__ = [
    "cosine_decay", "create_global_step", "exponential_decay", "get_global_step", "get_or_create_global_step",
    "global_step", "inverse_time_decay", "natural_exp_decay", "piecewise_constant", "piecewise_constant_decay",
    "polynomial_decay",
]  # fmt: skip


def get_global_step(graph: Graph | None = None) -> Any:
    """The graph's step counter, or else its tensor named `global_step`, or None."""
    graph = graph or get_default_graph()
    if listed := graph.get_collection(GraphKeys.GLOBAL_STEP):
        return listed[0]
    return next((op.outputs[0] for op in graph.get_operations() if op.name == "global_step" and op.outputs), None)


def create_global_step(graph: Graph | None = None) -> Variable:
    """Make the graph's step counter."""
    graph, collections = graph or get_default_graph(), [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists.')
    with graph.as_default():
        return get_variable("global_step", [], dtypes.int64, zeros_initializer, None, False, collections)


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    """The graph's step counter, made if it has none."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Session, global_step_tensor: Any) -> int:
    """The counter's present value."""
    return int(sess.run(global_step_tensor))


def _decay(public_name: str, scope: str, factor: Callable[[Tensor, Tensor], Tensor], doc: str) -> Callable[..., Tensor]:
    def build(
        learning_rate: Any,
        global_step: Any,
        decay_steps: Any,
        decay_rate: Any,
        staircase: bool = False,
        name: str | None = None,
    ) -> Tensor:
        with name_scope(name, scope, [learning_rate, global_step]) as full_name:
            start = convert_to_tensor(learning_rate, name="learning_rate")
            step, steps, rate = (math.cast(each, start.dtype) for each in (global_step, decay_steps, decay_rate))
            return math.multiply(
                start, factor(rate, math.floor(step / steps) if staircase else step / steps), full_name
            )

    return named(build, public_name, f"{doc}, where t is global_step / decay_steps, rounded down with `staircase`.")


exponential_decay = _decay("exponential_decay", "ExponentialDecay", math.pow, "learning_rate * decay_rate ** t")
natural_exp_decay = _decay(
    "natural_exp_decay", "NaturalExpDecay", lambda rate, t: math.exp(-rate * t), "learning_rate * exp(-decay_rate * t)"
)
inverse_time_decay = _decay(
    "inverse_time_decay", "InverseTimeDecay", lambda rate, t: 1 / (1 + rate * t), "learning_rate / (1 + decay_rate * t)"
)


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """Falls to `end_learning_rate` over `decay_steps`; with `cycle`, over the next multiple of them."""
    with name_scope(name, "PolynomialDecay", [learning_rate, global_step]) as scope:
        start = convert_to_tensor(learning_rate, name="learning_rate")
        step, steps, end = (math.cast(each, start.dtype) for each in (global_step, decay_steps, end_learning_rate))
        done = step / (steps * math.maximum(math.ceil(step / steps), 1)) if cycle else math.minimum(step / steps, 1)
        return math.add((start - end) * (1 - done) ** power, end, scope)


def cosine_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, alpha: float = 0.0, name: str | None = None
) -> Tensor:
    """Falls along half a cosine to `alpha * learning_rate` over `decay_steps`."""
    with name_scope(name, "CosineDecay", [learning_rate, global_step]) as scope:
        start = convert_to_tensor(learning_rate, name="learning_rate")
        done = math.minimum(math.cast(global_step, start.dtype) / math.cast(decay_steps, start.dtype), 1)
        return math.multiply(start, (1 - alpha) * (1 + math.cos(np.pi * done)) / 2 + alpha, scope)


def piecewise_constant(x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None) -> Tensor:
    """`values[i]`, where x is above i of the `boundaries`."""
    if len(values) != len(boundaries) + 1:
        raise ValueError("There must be one value more than there are boundaries.")
    with name_scope(name, "PiecewiseConstant", [x]) as scope:
        return gather(list(values), reductions.count_nonzero(math.greater(x, list(boundaries))), name=scope)


piecewise_constant_decay = piecewise_constant
