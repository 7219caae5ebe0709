"""`delayed` and `map`: ops that take and give plain Python values."""

from __future__ import annotations

import builtins
import copy
import dataclasses
import functools
import inspect
import operator
import types
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    NoReturn,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from ...core import nest
from ...core.walk import reachable
from ..graph import dtypes
from ..graph.defaults import get_default_graph
from ..graph.ops import Operand, Operation, Tensor, Transient, Wrapped
from .apply import convert_to_tensor
from .functions import OBJECT, Mapped, UserFunction, declare, op_name
from .keys import Declared, Key, Unknown, early_keys, names_in

__all__ = ["Delayed", "delayed", "map"]

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
Owner = TypeVar("Owner")
Filler = Callable[[Sequence[Any]], Any]  # from the op's inputs, a value with them in their places

if TYPE_CHECKING:
    _Anything = Any  # so that a pending value may be passed where its result is expected
else:
    _Anything = type("_Anything", (), {"__slots__": ()})


class Delayed(Wrapped, _Anything, Generic[R]):  # type: ignore[misc]
    """The pending result of a `delayed` call. Pass it to other calls, or fetch it.

    `[key]`, `.attribute`, calls and arithmetic on it give further pending values.
    """

    __slots__ = ()

    def after(self, *earlier: Any) -> Self:
        """Make this call wait for the `earlier` ones, and return it."""
        op = self._tensor.op
        for other in builtins.map(op.graph.as_operation, nest.flatten(earlier)):
            if other.id < op.id and not op.graph.rewired:  # creation order is still an order that can run
                op.controls += (other,)
                op.graph.plans.clear()
            elif op in reachable([other], lambda each: (*(t.op for t in each.inputs), *each.controls)):
                raise ValueError(f"{op.name!r} cannot come after {other.name!r}, which needs it.")
            else:
                op._add_control_input(other)
        return self

    def __getattr__(self, name: str) -> Delayed[Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return _pure(getattr)(self, name)

    def __getitem__(self, key: Any) -> Delayed[Any]:
        return _pure(operator.getitem)(self, key)

    def __call__(self, *arguments: Any, **keywords: Any) -> Delayed[Any]:
        return _CALL(self, *arguments, **keywords)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"The result of {self._tensor.op.name!r} is not known until it runs, so it cannot be tested, counted or "
            "looped over here. Do that inside another delayed function, or use asyncgraph.map."
        )

    __iter__ = __len__ = __bool__

    def __repr__(self) -> str:
        return f"<Delayed {self._tensor.op.name}>"


class DelayedFunction(Generic[P, R]):
    """What `delayed` makes of a function. `__wrapped__` is the plain one."""

    __wrapped__: Callable[P, Any]

    def __init__(self, function: UserFunction, reads: Declared, writes: Declared) -> None:
        functools.update_wrapper(self, function.call, updated=())
        self._function = function
        self._declared = reads, writes
        self._fixed = [
            Key(n, bool(w)) for w, given in enumerate(self._declared) if not callable(given) for n in names_in(given)
        ]
        self._rules = [
            (bool(w), _key_rule(given, function.call)) for w, given in enumerate(self._declared) if callable(given)
        ]
        self._name = op_name(function.call)
        self._bound: tuple[Any, ...] = ()
        self._signature = _signature(function.call)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: DelayedFunction[Concatenate[Owner, Q], R], instance: Owner, owner: type | None = None
    ) -> DelayedFunction[Q, R]: ...

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        method = copy.copy(self)
        method._bound, method.__wrapped__ = (instance,), types.MethodType(self._function.call, instance)
        return method

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> Delayed[R]:
        given = (*self._bound, *arguments)
        if self._signature is not None:
            try:
                self._signature.bind(*given, **keywords)
            except TypeError as error:
                raise TypeError(f"{self._name}() {error}") from None
        inputs: dict[Tensor, int] = {}
        fill = _filler([given, keywords], inputs)
        if fill is None:
            call = functools.partial(self._function.call, *given, **keywords)
            return self._add(inputs, call=call, keys=tuple(self._keys(given, keywords)))
        return self._add(inputs, **self._waiting_for(fill, len(inputs)))

    def _keys(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Key]:
        worked_out = [Key(n, writes) for writes, rule in self._rules for n in names_in(rule(arguments, keywords))]
        return self._fixed + worked_out

    def _waiting_for(self, fill: Filler, count: int) -> dict[str, Any]:
        """The fields of a function whose arguments `fill` makes from `count` inputs."""
        call = self._function.call

        def filled(*values: Any) -> Any:
            arguments, keywords = fill(values)
            return call(*arguments, **keywords)

        def early(rule: Callable[..., Any], unknown: Unknown) -> Any:
            return rule(*fill([unknown] * count))

        keys = self._fixed + [
            key for writes, rule in self._rules for key in early_keys(functools.partial(early, rule), writes)
        ]
        filled.__wrapped__ = call  # type: ignore[attr-defined]
        late = (lambda *values: self._keys(*fill(values))) if self._rules else None
        return {"call": filled, "keys": tuple(keys), "late_keys": late}

    def _add(self, inputs: Iterable[Tensor], **fields: Any) -> Delayed[Any]:
        tensors, function = tuple(inputs), self._function._replace(**fields)
        graph = tensors[0].op.graph if tensors else get_default_graph()
        attrs = {"Tout": list(OBJECT), "token": self._name, "_function": function}
        op_type, name = "PyFunc" if function.keys else "PyFuncStateless", graph.transient_name(self._name)
        return Delayed(graph.add_op(op_type, name, tensors, attrs, [(dtypes.object_, ())], (), Transient).outputs[0])


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> DelayedFunction[P, R]: ...

    @overload
    def __call__(self, function: Callable[P, R], /) -> DelayedFunction[P, R]: ...


class _Options(TypedDict, total=False):
    reads: Declared
    writes: Declared
    pure: bool
    commutes: bool
    timeout: float | None
    thread: bool


@overload
def delayed(function: Callable[P, Coroutine[Any, Any, R]], /, **options: Unpack[_Options]) -> DelayedFunction[P, R]: ...
@overload
def delayed(function: Callable[P, R], /, **options: Unpack[_Options]) -> DelayedFunction[P, R]: ...
@overload
def delayed(**options: Unpack[_Options]) -> _Decorator: ...
def delayed(
    function: Any = None,
    /,
    *,
    reads: Declared = (),
    writes: Declared = (),
    pure: bool = False,
    commutes: bool = False,
    timeout: float | None = None,
    thread: bool = False,
) -> Any:
    """Make calls of a `def` or an `async def` into ops, whose arguments and results are plain Python values.

    `reads` and `writes` name outside state: a key such as `"stock/a"`, several, or a function that takes the same
    arguments and returns some. Calls that conflict on a key never overlap. `commutes=True` says that the order
    among such calls does not matter, and `pure=True` that there is no state. `timeout` limits one call, in seconds.
    `thread=True` runs a blocking function on a worker thread.
    """

    def decorate(call: Any) -> Any:
        if isinstance(call, staticmethod | classmethod):
            raise TypeError(f"Put @{type(call).__name__} above @delayed.")
        declared = declare(call, OBJECT, bool(reads or writes), pure, thread)
        if timeout is not None and not (declared.suspends and timeout > 0):
            raise ValueError("timeout= takes seconds above zero, and needs an async function or thread=True.")
        if commutes and not writes:
            raise ValueError("commutes=True is about calls that write the same state, so it needs writes=.")
        return DelayedFunction(declared._replace(commutes=commutes, timeout=timeout), reads, writes)

    return decorate if function is None else decorate(function)


@overload
def map(
    function: DelayedFunction[..., R],
    *iterables: Any,
    limit: int | None = None,
    return_exceptions: Literal[False] = False,
) -> Delayed[list[R]]: ...
@overload
def map(
    function: DelayedFunction[..., R], *iterables: Any, limit: int | None = None, return_exceptions: bool
) -> Delayed[list[R | Exception]]: ...
@overload
def map(
    function: Callable[..., Any], *iterables: Any, limit: int | None = None, return_exceptions: bool = False
) -> Delayed[list[Any]]: ...
def map(function: Any, *iterables: Any, limit: int | None = None, return_exceptions: bool = False) -> Delayed[Any]:
    """Call `function` for each item of lists that may be known only in the run. The results keep their order.

    Each call is a task that the policy picks. At most `limit` are in flight. With `return_exceptions`, a call's
    exception takes the place of its result. `functools.partial` gives a delayed function further arguments.
    """
    if not iterables or (limit is not None and limit < 1):
        raise ValueError("map takes a function and at least one list, and a limit of 1 or more.")
    arguments, keywords = (), {}
    if isinstance(function, functools.partial):
        function, arguments, keywords = function.func, function.args, function.keywords
    each = function if isinstance(function, DelayedFunction) else delayed(function)
    inputs: dict[Tensor, int] = {}
    # An iterator is used up by one run, and the graph may have many.
    whole = [(*each._bound, *arguments), keywords, [list(it) if isinstance(it, Iterator) else it for it in iterables]]
    fill = _filler(whole, inputs) or (lambda _: whole)

    def items(*values: Any) -> list[Any]:
        start, named, lists = fill(values)
        return [((*start, *row), named) for row in zip(*lists, strict=True)]

    def as_call(values: Sequence[Any]) -> Any:
        if type(values[0]) is not Unknown:
            return values[0]
        start, named, _ = fill([values[0]] * len(inputs))
        return (*start, *[values[0]] * len(iterables)), named

    fields = each._waiting_for(as_call, 1)
    if not inputs and each._rules:  # the items are known already, and so are their keys
        fields["keys"] = tuple(dict.fromkeys(key for item in items() for key in each._keys(*item))) or fields["keys"]
    return each._add(inputs, mapping=Mapped(items, limit, return_exceptions), **fields)


def _filler(value: Any, inputs: dict[Tensor, int], outer: tuple[int, ...] = ()) -> Filler | None:
    """None if `value` holds nothing pending, and so is passed as it is. What is pending is added to `inputs`."""
    if isinstance(value, Wrapped | Operand):
        place = inputs.setdefault(convert_to_tensor(value), len(inputs))
        return operator.itemgetter(place)
    if isinstance(value, Operation):
        raise TypeError(f"{value!r} is an op, which has no value. To wait for it, use .after(op).")
    if isinstance(value, list | tuple | set | frozenset):
        parts: Iterable[tuple[Any, Any]] = enumerate(value)
    elif isinstance(value, dict):
        parts = value.items()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    else:
        return None
    if id(value) in outer or len(outer) > _MAX_NESTING:
        return None
    inner = (*outer, id(value))
    pending = {key: fill for key, part in parts if type(part) not in _PLAIN and (fill := _filler(part, inputs, inner))}
    return functools.partial(_filled, copy.copy(value), pending) if pending else None


_PLAIN = frozenset([str, int, float, bool, bytes, type(None)])
_MAX_NESTING = 100


def _filled(model: Any, pending: dict[Any, Filler], values: Sequence[Any]) -> Any:
    if isinstance(model, tuple | set | frozenset):
        items = [pending[place](values) if place in pending else item for place, item in enumerate(model)]
        return getattr(model, "_make", type(model))(items)
    made = copy.copy(model)
    put: Any = operator.setitem if isinstance(model, list | dict) else object.__setattr__  # it may be frozen
    for key, fill in pending.items():
        put(made, key, fill(values))
    return made


def _signature(call: Callable[..., Any]) -> inspect.Signature | None:
    """None where it cannot be trusted: a decorator may supply arguments, and a builtin may have none."""
    return (
        inspect.signature(call, follow_wrapped=False)
        if inspect.isroutine(call) and not inspect.isbuiltin(call) and hasattr(call, "__code__")
        else None
    )


def _key_rule(rule: Callable[..., Any], call: Callable[..., Any]) -> Callable[[Sequence[Any], Mapping[str, Any]], Any]:
    """A rule takes the function's arguments: all of them in order, or those that it names."""
    try:
        theirs, wanted = inspect.signature(call), inspect.signature(rule).parameters
    except ValueError:
        return lambda arguments, keywords: rule(*arguments, **keywords)
    by_name = wanted.keys() <= theirs.parameters.keys() and all(
        p.kind is p.POSITIONAL_OR_KEYWORD for p in wanted.values()
    )

    def work_out(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        bound = theirs.bind(*arguments, **keywords)
        bound.apply_defaults()
        return (
            rule(**{name: bound.arguments[name] for name in wanted}) if by_name else rule(*bound.args, **bound.kwargs)
        )

    return work_out


@functools.cache
def _pure(function: Callable[..., Any]) -> DelayedFunction[..., Any]:
    return delayed(function, pure=True)


_CALL: DelayedFunction[..., Any] = delayed(operator.call)


def _install(name: str) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(Delayed, f"__{name}__", lambda *operands: _pure(function)(*operands))
    setattr(Delayed, f"__r{name}__", lambda right, left: _pure(function)(left, right))


for _name in "add sub mul truediv floordiv mod pow and or xor lt le gt ge neg abs".split():
    _install(_name)
