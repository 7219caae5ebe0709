"""Assertions that compare two tensors, for use in `control_dependencies`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..graph.defaults import name_scope
from ..graph.ops import Operation
from . import math
from .functions import Assert


def _comparison(compare: math.Binary, symbol: str, default_name: str) -> Callable[..., Operation]:
    def build(
        x: Any,
        y: Any,
        data: Sequence[Any] | None = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Operation:
        with name_scope(name, default_name, [x, y]):
            holds = compare(x, y)
            left, right = holds.op.inputs
            shown = [f"Condition x {symbol} y did not hold element-wise: x =", left, "y =", right]
            return Assert(math.reduce_all(holds), [message or "", *(shown if data is None else data)], summarize)

    return build


assert_equal = _comparison(math.equal, "==", "assert_equal")
assert_none_equal = _comparison(math.not_equal, "!=", "assert_none_equal")
assert_less = _comparison(math.less, "<", "assert_less")
assert_less_equal = _comparison(math.less_equal, "<=", "assert_less_equal")
assert_greater = _comparison(math.greater, ">", "assert_greater")
assert_greater_equal = _comparison(math.greater_equal, ">=", "assert_greater_equal")
