"""Control flow, messages, and calls of users' functions."""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import errors
from ..graph import dtypes, shapes
from ..graph.dtypes import DType
from ..graph.ops import Tensor
from ..graph.values import to_array, to_caller, to_fed_array
from . import static
from .arrays import identity
from .context import Context
from .table import Attrs, define


class Token(enum.Enum):
    DEAD = "dead"  # what flows along the side of a Switch that is not taken


DEAD = Token.DEAD


def taken_side(predicate: Any) -> int:
    if predicate.ndim:
        raise ValueError(f"The predicate must be a scalar, but it has shape {predicate.shape}.")
    return int(predicate)


def _switch(data: Any, predicate: Any) -> tuple[Any, Any]:
    return (DEAD, data) if taken_side(predicate) else (data, DEAD)


def _merged(inputs: Sequence[Tensor], attrs: Attrs) -> list[shapes.Shape]:
    return [functools.reduce(shapes.common, [tensor.static_shape for tensor in inputs]), ()]


for _prefix, _t in (("", "T"), ("Ref", "&T")):
    define(_prefix + "Switch", f"data:{_t} pred:bool -> {_t} {_t}", _switch, static.same)
    # The machine hands a Merge its first live input and that input's index.
    define(_prefix + "Merge", f"inputs:{_t}*N -> {_t} int32", lambda *winner: winner, _merged)
    for _type in ("Enter", "Exit", "NextIteration"):
        define(_prefix + _type, f"data:{_t} -> {_t}", identity, static.same)
define("RefIdentity", "input:&T -> &T", identity, static.same)
define("LoopCond", "input:bool -> bool", identity, static.same)
define("NoOp ControlTrigger", "->", lambda: None, static.unknown)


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


def _number(item: Any) -> str:
    return str(int(item)) if isinstance(item, np.bool_) else str(item).removesuffix(".0")


def _print(context: Context, value: Any, *data: Any, message: str, first_n: int, summarize: int) -> Any:
    if not context.quiet and not 0 <= first_n <= context.occasion[0]:
        print(message + "".join(summarize_value(item, summarize) for item in data), file=sys.stderr)
    return value


def _assert(condition: Any, *data: Any, summarize: int) -> None:
    if not taken_side(condition):
        raise ValueError("assertion failed: " + " ".join(summarize_value(item, summarize) for item in data))


define("Print", "input:T data:[U] -> T", _print, static.same, contextual=True, message="", first_n=-1, summarize=3)
define("Assert", "condition:bool data:[T] ->", _assert, static.unknown, summarize=3)


class UserFunction(NamedTuple):
    """The `_function` attr of a PyFunc op."""

    call: Callable[..., Any]
    output_types: tuple[DType, ...]
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    is_async: bool = False
    in_thread: bool = False
    is_py_func: bool = False  # TensorFlow's rules hold: exact dtypes, and exceptions become OpErrors

    def outputs(self, result: Any) -> list[Any]:
        """Turn what the function returned into one array for each endpoint."""
        count = len(self.output_types)
        if not count:
            return []
        several = count > 1 or (self.is_py_func and isinstance(result, list | tuple))
        results = result if several else [result]
        if not isinstance(results, list | tuple) or len(results) != count:
            raise errors.InvalidArgumentError.because(f"Expected {count} results, but got {result!r}.")
        try:
            return [self._convert(*pair) for pair in zip(results, self.output_types, strict=True)]
        except (TypeError, ValueError, OverflowError) as error:
            raise errors.InvalidArgumentError.because(f"The result has the wrong type. {error}") from None

    def _convert(self, value: Any, dtype: DType) -> Any:
        if dtype in (dtypes.object_, dtypes.string):
            return to_fed_array(value, dtype)
        found = np.asarray(value).dtype
        if self.is_py_func and found != dtype.numpy:
            raise TypeError(f"Expected {dtype.name}, got {found}.")
        if found.kind in "fc" and dtype.numpy.kind not in "fc" and np.size(value):
            raise TypeError(f"Expected {dtype.name}, got {found}.")
        return to_fed_array(value, dtype) if found.kind in "iu" and dtype.is_integer else to_array(value, dtype)[0]


_PY_FUNC_ERRORS: dict[type[Exception], type[errors.OpError]] = {
    ValueError: errors.InvalidArgumentError,
    TypeError: errors.InvalidArgumentError,
    StopIteration: errors.OutOfRangeError,
    MemoryError: errors.ResourceExhaustedError,
    NotImplementedError: errors.UnimplementedError,
    Exception: errors.UnknownError,
}


def call_function(*inputs: Any, _function: UserFunction) -> list[Any]:
    try:
        # Kernels run with NumPy's warnings off; the user's code gets NumPy's defaults back.
        with np.errstate(all="warn", under="ignore"):
            result = _function.call(*map(to_caller, inputs))
    except Exception as error:
        if not _function.is_py_func or isinstance(error, errors.OpError):
            raise
        kind = next(kind for cause, kind in _PY_FUNC_ERRORS.items() if isinstance(error, cause))
        raise kind.because(f"{type(error).__name__}: {error}") from error
    return _function.outputs(result)


define("PyFunc PyFuncStateless", "input:[Tin] -> [Tout]", call_function, static.unknown, _function=None)
