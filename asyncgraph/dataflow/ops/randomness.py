"""Random ops. They draw from the data seed or the graph's, never from the schedule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import dtypes
from ..graph.defaults import get_default_graph, name_scope
from ..graph.dtypes import DType
from ..graph.ops import Tensor
from ..graph.records import FLOAT, REAL, Role
from ..graph.shapes import TensorShape
from . import static
from .apply import apply, convert_to_tensor, integers
from .backward import shape_of
from .context import Context, generator
from .define import define, named, never
from .math import add

__all__ = [
    "multinomial", "random_crop", "random_gamma", "random_normal", "random_shuffle", "random_uniform",
    "set_random_seed", "truncated_normal",
]  # fmt: skip


def set_random_seed(seed: int | None) -> None:
    """Seed the random ops made from now on in the default graph, in place of the session's data seed."""
    get_default_graph().seed = seed


_DEFAULT_GRAPH_SEED = 87654321  # TensorFlow's, so that an exported graph carries the same attrs


def seed_attrs(seed: int | None) -> dict[str, int]:
    graph = get_default_graph()
    if graph.seed is None and seed is None:
        return {}
    first = _DEFAULT_GRAPH_SEED if graph.seed is None else int(graph.seed)
    second = graph.version if seed is None else int(seed)
    return {"seed": first, "seed2": second if first or second else 2**31 - 1}  # two zeros mean unseeded


def _uniform(context: Context, shape: Any, dtype: DType) -> Any:
    below_one = np.nextafter(dtype.numpy.type(1), dtype.numpy.type(0))
    return np.minimum(generator(context).random(shape.tolist()).astype(dtype.numpy), below_one)


_DRAW: dict[str, Any] = {"attrs": {"dtype": None}, "contextual": True, "is_random": True}
define("RandomUniform", "shape:T -> dtype", _uniform, static.given_first, "i", **_DRAW)


def _uniform_int(context: Context, shape: Any, low: Any, high: Any) -> Any:
    return generator(context).integers(low, high, shape.tolist(), low.dtype)


define(
    "RandomUniformInt",
    "shape:T min:Tout max:Tout -> Tout",
    _uniform_int,
    static.given_first,
    "i",
    contextual=True,
    is_random=True,
)


def random_uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws evenly from `minval` up to `maxval`."""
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


def _normal(context: Context, shape: Any, dtype: DType) -> Any:
    return generator(context).standard_normal(shape.tolist()).astype(dtype.numpy)


def _truncated_normal(context: Context, shape: Any, dtype: DType) -> Any:
    source = generator(context)
    values = source.standard_normal(shape.tolist())
    while (far := abs(values) > 2).any():
        values[far] = source.standard_normal(far.sum())
    return values.astype(dtype.numpy)


def _bell(op_type: str, default_name: str, doc: str) -> Callable[..., Tensor]:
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

    return named(build, default_name, doc)


define("RandomStandardNormal", "shape:T -> dtype", _normal, static.given_first, "i", **_DRAW)
define("TruncatedNormal", "shape:T -> dtype", _truncated_normal, static.given_first, "i", **_DRAW)

random_normal = _bell("RandomStandardNormal", "random_normal", "Draws from a normal distribution.")

truncated_normal = _bell(
    "TruncatedNormal", "truncated_normal", "Draws from a normal distribution, again if over two deviations out."
)


def _shuffle(context: Context, value: Any) -> Any:
    return generator(context).permutation(value) if value.ndim else value


define(
    "RandomShuffle",
    "value:T -> T",
    _shuffle,
    static.same,
    contextual=True,
    is_random=True,
    fails=never,
    roles=(Role.MAYBE_ALIAS,),
    settle_role=lambda op, _: Role.READ if ((op.inputs[0].static_shape or [1])[0] or 0) > 1 else Role.MAYBE_ALIAS,
    is_idle=lambda arguments, position: arguments[position].shape[:1] <= (1,),
)


def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """`value` with its rows in a random order."""
    return apply("RandomShuffle", [value], name, **seed_attrs(seed))


def _categories(context: Context, logits: Any, count: Any, output_dtype: DType) -> Any:
    if logits.ndim != 2 or not logits.shape[1]:
        raise ValueError(f"The logits must be a matrix with a column for each class, got shape {logits.shape}")
    totals = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64).cumsum(1)
    draws = generator(context).random((len(logits), int(count))) * totals[:, -1:]
    found = [np.searchsorted(row, drawn, "right") for row, drawn in zip(totals, draws, strict=True)]
    return np.array(found, output_dtype.numpy).reshape(draws.shape)


define(
    "Multinomial",
    "logits:T num_samples:int32 -> output_dtype",
    _categories,
    lambda inputs, _: (inputs[0].shape[0].value, *(static.shape_from(inputs[1]) or [None])),
    REAL,
    attrs={"output_dtype": dtypes.int64},
    contextual=True,
    is_random=True,
)


def multinomial(
    logits: Any, num_samples: Any, seed: int | None = None, name: str | None = None, output_dtype: Any = None
) -> Tensor:
    """For each row, classes drawn with the chances softmax(logits)."""
    dtype = dtypes.as_dtype(output_dtype or dtypes.int64)
    return apply("Multinomial", [logits, num_samples], name or "multinomial", output_dtype=dtype, **seed_attrs(seed))


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """`multinomial`, under its later name."""
    return multinomial(logits, num_samples, seed, name or "categorical", dtype)


def _gamma(context: Context, shape: Any, alpha: Any) -> Any:
    return np.asarray(generator(context).standard_gamma(alpha, (*shape.tolist(), *alpha.shape)), alpha.dtype)


define(
    "RandomGamma",
    "shape:S alpha:T -> T",
    _gamma,
    lambda inputs, _: TensorShape(static.shape_from(inputs[0])).concatenate(inputs[1].shape).sizes,
    FLOAT,
    contextual=True,
    is_random=True,
)


def random_gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws from gamma distributions with the shapes `alpha` and the rates `beta`."""
    with name_scope(name, "random_gamma", [shape, alpha, beta]):
        rate = convert_to_tensor(1 if beta is None else beta, dtype)
        return apply("RandomGamma", [integers(shape), alpha + 0 * rate], **seed_attrs(seed)) / rate


def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """A part of `value` of this size, from a random place."""
    with name_scope(name, "random_crop", [value, size]) as scope:
        value, size = convert_to_tensor(value), convert_to_tensor(integers(size))
        begin = random_uniform(shape_of(size), 0, dtypes.int32.max, dtypes.int32, seed) % (shape_of(value) - size + 1)
        return apply("Slice", [value, begin, size], scope)
