"""Ops that print or check."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph.defaults import name_scope
from ..graph.ops import Operation, Tensor
from . import math, reductions, static
from .apply import apply, apply_op
from .backward import passes
from .context import Context
from .control import taken_side
from .define import ALIASES, define, named, never

__all__ = [
    "Assert", "Print", "assert_equal", "assert_greater", "assert_greater_equal", "assert_less", "assert_less_equal",
    "assert_none_equal",
]  # fmt: skip


def _number(item: Any) -> str:
    return str(int(item)) if isinstance(item, np.bool_) else str(item).removesuffix(".0")


def summarize_value(value: Any, limit: int) -> str:
    """The first `limit` elements in brackets, as TensorFlow's Print and Assert show them."""
    array = np.asarray(value)
    shown = array.ravel()[: limit if limit >= 0 else None]
    words = [item.decode(errors="backslashreplace") if isinstance(item, bytes) else _number(item) for item in shown]
    if array.ndim > 1 and words:
        width = array.shape[-1]
        rows = [" ".join(words[start : start + width]) for start in range(0, len(words), width)]
        text = "[" * (array.ndim - 1) + "][".join(rows)
        return f"[{text}{'...]' * array.ndim if len(words) < array.size else ']' * array.ndim}"
    return f"[{' '.join(words)}{'...' if len(words) < array.size else ''}]"


def _print(context: Context, value: Any, *data: Any, message: str, first_n: int, summarize: int) -> Any:
    if not context.quiet and not 0 <= first_n <= context.occasion[0]:
        print(message + "".join(summarize_value(item, summarize) for item in data), file=sys.stderr)
    return value


define(
    "Print",
    "input:T data:[U] -> T",
    _print,
    static.same,
    attrs={"message": "", "first_n": -1, "summarize": 3},
    contextual=True,
    roles=ALIASES,
    fails=never,
    prints=True,
    logs_from=1,
    gradient=passes,
)


def Print(
    input_: Any,
    data: Sequence[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_` again; each time it runs it prints `data` to stderr."""
    first_n, summarize = -1 if first_n is None else first_n, 3 if summarize is None else summarize
    return apply("Print", [input_, list(data)], name, message=message or "", first_n=first_n, summarize=summarize)


def _assert(condition: Any, *data: Any, summarize: int) -> None:
    if not taken_side(condition):
        raise ValueError("assertion failed: " + " ".join(summarize_value(item, summarize) for item in data))


define(
    "Assert",
    "condition:bool data:[T] ->",
    _assert,
    static.unknown,
    attrs={"summarize": 3},
    acts=True,
    fails=lambda op, position: position == 0,
)


def Assert(condition: Any, data: Sequence[Any], summarize: int | None = None, name: str | None = None) -> Operation:
    """An op that fails the run, showing `data`, if `condition` is false."""
    with name_scope(name, "Assert", [condition, data]):
        return apply_op("Assert", [condition, list(data)], summarize=3 if summarize is None else summarize)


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
            return Assert(reductions.reduce_all(holds), [message or "", *(shown if data is None else data)], summarize)

    return named(build, default_name, f"An op that fails the run unless x {symbol} y for every element.")


assert_equal = _comparison(math.equal, "==", "assert_equal")

assert_none_equal = _comparison(math.not_equal, "!=", "assert_none_equal")

assert_less = _comparison(math.less, "<", "assert_less")

assert_less_equal = _comparison(math.less_equal, "<=", "assert_less_equal")

assert_greater = _comparison(math.greater, ">", "assert_greater")

assert_greater_equal = _comparison(math.greater_equal, ">=", "assert_greater_equal")
