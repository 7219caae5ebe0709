"""Random ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.dtypes import DType
from . import static
from .context import Context, generator
from .table import define


def _uniform(context: Context, shape: Any, dtype: DType) -> Any:
    below_one = np.nextafter(dtype.numpy.type(1), dtype.numpy.type(0))
    return np.minimum(generator(context).random(shape.tolist()).astype(dtype.numpy), below_one)


def _uniform_int(context: Context, shape: Any, low: Any, high: Any) -> Any:
    return generator(context).integers(low, high, shape.tolist(), low.dtype)


def _normal(context: Context, shape: Any, dtype: DType) -> Any:
    return generator(context).standard_normal(shape.tolist()).astype(dtype.numpy)


def _truncated_normal(context: Context, shape: Any, dtype: DType) -> Any:
    source = generator(context)
    values = source.standard_normal(shape.tolist())
    while (far := abs(values) > 2).any():
        values[far] = source.standard_normal(far.sum())
    return values.astype(dtype.numpy)


def _shuffle(context: Context, value: Any) -> Any:
    return generator(context).permutation(value) if value.ndim else value


for _type, _compute in {
    "RandomUniform": _uniform,
    "RandomStandardNormal": _normal,
    "TruncatedNormal": _truncated_normal,
}.items():
    define(_type, "shape:T -> dtype", _compute, static.given_first, "i", contextual=True, dtype=None)
define(
    "RandomUniformInt",
    "shape:T min:Tout max:Tout -> Tout",
    _uniform_int,
    static.given_first,
    "i",
    contextual=True,
)
define("RandomShuffle", "value:T -> T", _shuffle, static.same, contextual=True)

RANDOM_OPS = frozenset(
    ["RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", "RandomShuffle"]
)
