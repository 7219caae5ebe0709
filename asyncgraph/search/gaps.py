"""Where values of one shape differ, and by how much."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Gaps(NamedTuple):
    places: list[tuple[int, ...]]  # of the elements that differ most, the largest first
    differing: int
    size: int  # of the whole
    largest: float

    def __str__(self) -> str:
        where = (
            f", at {list(self.places[0])} ({self.differing:,} of {self.size:,} elements differ)"
            if self.places[0]
            else ""
        )
        return f"differs by up to {self.largest:.3g}{where}"


def gaps_among(values: Sequence[Any], limit: int = 1) -> Gaps | None:
    """None unless they are numbers of one shape, some of which differ."""
    if not all(
        isinstance(v, np.ndarray | np.generic) and v.dtype.kind in "biuf" and v.shape == values[0].shape for v in values
    ):
        return None
    first = np.asarray(values[0], np.float64)
    low, high, differs = first, first, np.zeros(first.shape, bool)
    with np.errstate(all="ignore"):
        for value in values[1:]:
            low, high = np.minimum(low, value), np.maximum(high, value)
            differs = differs | ((value != values[0]) & ~(np.isnan(first) & (value != value)))
        spread = np.where(differs, np.nan_to_num(high - low, nan=np.inf, posinf=np.inf), -1.0).ravel()
    if not (count := int(differs.sum())):
        return None
    order = np.argsort(-spread, kind="stable")[: min(limit, count)]
    return Gaps(
        [tuple(map(int, np.unravel_index(place, first.shape))) for place in order],
        count,
        first.size,
        float(spread[order[0]]),
    )
