"""Holds values, or the norms of gradients, below a limit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..graph.defaults import name_scope
from ..graph.ops import Tensor
from . import math, nn, reductions
from .apply import convert_to_tensor
from .backward import IndexedSlices, masked, on_values
from .choosing import where_v2

__all__ = ["clip_by_global_norm", "clip_by_norm", "clip_by_value", "global_norm"]


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """`t`, held between two limits."""
    with name_scope(name, "clip_by_value", [t]) as scope:

        def clip(values: Any) -> Tensor:
            return math.maximum(math.minimum(values, clip_value_max), clip_value_min, scope)

        return on_values(clip, t) if isinstance(t, IndexedSlices) else clip(t)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """`t`, scaled down until its Euclidean norm along `axes` is at most `clip_norm`."""
    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:

        def clip(values: Tensor) -> Tensor:
            squares = reductions.reduce_sum(values * values, axes, keepdims=True)
            norm = masked(squares > 0, math.sqrt(where_v2(squares > 0, squares, 1)))  # sqrt has no slope at zero
            return math.realdiv(values * clip_norm, math.maximum(norm, clip_norm), scope)

        return on_values(clip, t)


def global_norm(t_list: Sequence[Any], name: str | None = None) -> Tensor:
    """The Euclidean norm of all the tensors' elements together."""
    with name_scope(name, "global_norm", t_list):
        halves = [nn.l2_loss(t.values if isinstance(t, IndexedSlices) else t) for t in t_list if t is not None]
        return math.sqrt(2 * math.add_n(halves), "global_norm")


def clip_by_global_norm(
    t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """The tensors, scaled together until their `global_norm` is at most `clip_norm`, and that norm as it was."""
    t_list = list(t_list)
    norm = global_norm(t_list, name) if use_norm is None else convert_to_tensor(use_norm)
    with name_scope(name, "clip_by_global_norm", t_list):
        scale = where_v2(math.is_finite(norm), clip_norm / math.maximum(norm, clip_norm), float("nan"))
        return [None if t is None else on_values(lambda values: values * scale, t) for t in t_list], norm
