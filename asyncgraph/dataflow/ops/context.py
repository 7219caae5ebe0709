"""What a kernel may know of the run that it is part of."""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple

import numpy as np

from ..graph.ops import Operation


class Context(NamedTuple):
    op: Operation
    data_seed: int
    occasion: tuple[int, ...]  # how many earlier runs held the op, then the loop iteration
    quiet: bool  # a search is rehearsing the run, so nothing should be printed


def entropy(op: Operation, data_seed: int) -> list[int]:
    """The numbers that an op's random stream grows from. The schedule has no part in them."""
    graph_seed, op_seed = op.attrs.get("seed", 0), op.attrs.get("seed2", 0)
    numbers = [graph_seed, op_seed] if graph_seed or op_seed else [data_seed, zlib.crc32(op.name.encode())]
    return [number % 2**64 for number in numbers]


def generator(context: Context) -> Any:
    return np.random.default_rng([*entropy(context.op, context.data_seed), *context.occasion])
