"""Random ops. They draw from the data seed or the graph's, never from the schedule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..graph import dtypes
from ..graph.defaults import get_default_graph, name_scope
from ..graph.ops import Tensor
from .apply import apply, convert_to_tensor, integers
from .math import add

__all__ = ["random_normal", "random_shuffle", "random_uniform", "set_random_seed", "truncated_normal"]

_DEFAULT_GRAPH_SEED = 87654321  # TensorFlow's, so that an exported graph carries the same attrs


def set_random_seed(seed: int | None) -> None:
    """Seed the random ops made from now on in the default graph, in place of the session's data seed."""
    get_default_graph().seed = seed


def seed_attrs(seed: int | None) -> dict[str, int]:
    graph = get_default_graph()
    if graph.seed is None and seed is None:
        return {}
    first = _DEFAULT_GRAPH_SEED if graph.seed is None else int(graph.seed)
    second = graph.version if seed is None else int(seed)
    return {"seed": first, "seed2": second if first or second else 2**31 - 1}  # two zeros mean unseeded


def random_uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    if maxval is None and dtype.is_integer:
        raise ValueError(f"Must specify maxval for integer dtype {dtype.name}.")
    with name_scope(name, "random_uniform", [shape, minval, maxval]) as scope:
        sizes = convert_to_tensor(integers(shape), name="shape")
        low = convert_to_tensor(minval, dtype, "min")
        high = convert_to_tensor(1 if maxval is None else maxval, dtype, "max")
        if dtype.is_integer:
            return apply("RandomUniformInt", [sizes, low, high], scope, **seed_attrs(seed))
        return add(apply("RandomUniform", [sizes], dtype=dtype, **seed_attrs(seed)) * (high - low), low, scope)


def _bell(op_type: str, default_name: str) -> Callable[..., Tensor]:
    def build(
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        seed: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        dtype = dtypes.as_dtype(dtype).base_dtype
        if not dtype.is_floating:
            raise TypeError(f"{default_name} needs a floating dtype, not {dtype.name}.")
        with name_scope(name, default_name, [shape, mean, stddev]) as scope:
            sizes = convert_to_tensor(integers(shape), name="shape")
            return add(apply(op_type, [sizes], dtype=dtype, **seed_attrs(seed)) * stddev, mean, scope)

    return build


random_normal = _bell("RandomStandardNormal", "random_normal")
truncated_normal = _bell("TruncatedNormal", "truncated_normal")


def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    return apply("RandomShuffle", [value], name, **seed_attrs(seed))
