"""Ops that call Python."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import errors
from ..graph import dtypes
from ..graph.defaults import name_scope
from ..graph.dtypes import DType
from ..graph.ops import Operation, Tensor
from ..graph.values import box, to_array, to_caller, to_fed_array
from . import static
from .apply import apply_op, constant, convert_to_tensor, first_operand
from .backward import blocks
from .define import define
from .keys import PYTHON_STATE, Key, names_in

__all__ = ["op", "py_func"]


OBJECT = (dtypes.object_,)


class Mapped(NamedTuple):
    """How a function is called once for each item of a list."""

    items: Callable[..., list[Any]]  # from the op's inputs
    limit: int | None
    return_exceptions: bool


class UserFunction(NamedTuple):
    """The `_function` attr of a PyFunc op."""

    call: Callable[..., Any]
    output_types: tuple[DType, ...]
    keys: tuple[Key, ...] = ()  # the outside state that it names
    is_async: bool = False
    in_thread: bool = False
    is_py_func: bool = False  # TensorFlow's rules hold: exact dtypes, and exceptions become OpErrors
    is_pure: bool = False
    commutes: bool = False
    timeout: float | None = None
    late_keys: Callable[..., list[Key]] | None = None  # from its inputs, where they decide its keys
    mapping: Mapped | None = None

    @property
    def suspends(self) -> bool:
        return self.is_async or self.in_thread

    @property
    def is_undeclared(self) -> bool:
        return not self.keys and not self.is_pure

    @property
    def excludes_others(self) -> bool:
        """No call of another run may overlap it in a conflict. TensorFlow's py_funcs have no such rule."""
        return bool(self.keys) and not self.is_py_func

    def outputs(self, result: Any) -> list[Any]:
        """Turn what the function returned into one array for each endpoint."""
        if self.output_types is OBJECT:
            return [box(result)]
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
        result = _function.call(*map(to_caller, inputs))
    except Exception as error:
        if not _function.is_py_func or isinstance(error, errors.OpError):
            raise
        kind = next(kind for cause, kind in _PY_FUNC_ERRORS.items() if isinstance(error, cause))
        raise kind.because(f"{type(error).__name__}: {error}") from error
    return _function.outputs(result)


for _type, _stateful in (("PyFunc", True), ("PyFuncStateless", False)):
    define(
        _type,
        "input:[Tin] -> [Tout]",
        call_function,
        static.unknown,
        attrs={"_function": None},
        calls_python=_stateful,
        gradient=blocks,
    )


def _add_call(function: UserFunction, inputs: list[Any], name: str | None) -> Operation:
    op_type = "PyFunc" if function.keys else "PyFuncStateless"
    token = getattr(function.call, "__name__", "function")
    return apply_op(op_type, [inputs], name, Tout=list(function.output_types), token=token, _function=function)


def _output_types(given: Any) -> tuple[dtypes.DType, ...]:
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return tuple(dtypes.as_dtype(dtype).base_dtype for dtype in listed)


def py_func(
    func: Callable[..., Any], inp: Sequence[Any], Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """An op that calls `func` with NumPy values. Stateful ones conflict with each other."""
    if inspect.iscoroutinefunction(func):
        raise TypeError("py_func cannot await. Decorate an async function with @asyncgraph.op(dtype).")
    keys = (Key(PYTHON_STATE, True),) * stateful
    function = UserFunction(func, _output_types(Tout), keys, is_py_func=True, is_pure=not stateful)
    made = _add_call(function, list(inp), name)
    if not made.outputs:
        return made
    return list(made.outputs) if isinstance(Tout, list | tuple) else made.outputs[0]


def declare(
    call: Callable[..., Any], types: tuple[DType, ...], has_state: bool, pure: bool, thread: bool
) -> UserFunction:
    if not callable(call):
        raise TypeError(f"Expected a function, got {call!r}.")
    is_async = any(map(inspect.iscoroutinefunction, (call, type(call).__call__)))
    if is_async and thread:
        raise ValueError("thread=True is for blocking functions; an async function runs on the event loop.")
    if pure and has_state:
        raise ValueError("pure=True says that there is no state, so it cannot go with reads= or writes=.")
    return UserFunction(call, types, (), is_async, thread, is_pure=pure)


def op_name(call: Callable[..., Any]) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "", getattr(call, "__name__", "")).strip("_") or "op"


def _with_keywords(call: Callable[..., Any], keywords: list[str]) -> Callable[..., Any]:
    @functools.wraps(call)
    def positional(*values: Any) -> Any:
        return call(*values[: -len(keywords)], **dict(zip(keywords, values[-len(keywords) :], strict=True)))

    return positional


def _as_input(value: Any) -> Tensor:
    """Numbers and lists of them become tensors. Any other Python value, a str too, is passed as it is."""
    if isinstance(value, Operation) or first_operand(value) is not None:
        return convert_to_tensor(value)
    if isinstance(value, float):
        return constant(value, dtypes.float64)  # which loses nothing, and arrives as a float
    if isinstance(value, int | complex | list | tuple | np.ndarray | np.generic):
        with contextlib.suppress(TypeError, ValueError):
            if to_array(value)[1] is not dtypes.string:
                return constant(value)
    return constant(value, dtypes.object_)


def op(
    dtype: Any = None,
    /,
    *more_dtypes: Any,
    reads: str | Iterable[str] = (),
    writes: str | Iterable[str] = (),
    thread: bool = False,
    pure: bool = False,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a `def` or an `async def` into an op builder.

    Give one dtype, several, or none. `reads` and `writes` name state outside the graph; ops that
    conflict on a name never overlap. `pure=True` says that there is none. `thread=True` runs a blocking function on
    a worker thread. For plain Python values, see `delayed`.
    """
    if inspect.isroutine(dtype):
        raise TypeError("op needs the result's dtype, as in @op(int32), or @op() for no result.")
    output_types = _output_types([dtype, *more_dtypes] if more_dtypes else dtype)
    is_list = bool(more_dtypes) or isinstance(dtype, list | tuple)

    def decorate(call: Callable[..., Any]) -> Callable[..., Any]:
        keys = [Key(name, is_write) for is_write, given in ((False, reads), (True, writes)) for name in names_in(given)]
        function = declare(call, output_types, bool(keys), pure, thread)._replace(keys=tuple(keys))
        default_name = op_name(call)

        @functools.wraps(call)
        def build(*arguments: Any, name: str | None = None, **keywords: Any) -> Any:
            given = [*arguments, *keywords.values()]
            with name_scope(name, default_name, given) as scope:
                bound = function._replace(call=_with_keywords(call, list(keywords))) if keywords else function
                made = _add_call(bound, [_as_input(value) for value in given], scope)
            if not made.outputs:
                return made
            return list(made.outputs) if is_list else made.outputs[0]

        return build

    return decorate
