"""Any other callable that a test marks as a request."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..messages import Answer, Kept, Request, Sort
from ..noting import noted
from .shared import is_plain, will_call

__tracebackhide__ = True

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class _Object:
    """Stands for an argument that cannot go to another process."""

    identity: int


def as_request(function: Function) -> Function:
    """The same function, of which `pytest --asyncgraph` takes each call as a request, and overlaps it with others.

    It is for a task, a consumer or a service's method, sync or async, and can be used as a decorator. Arguments that
    are not plain data are shared by the two calls. A call refuses by returning `False` or `None`, or by raising what it
    also raises when calls come one at a time. Without the flag, it only calls the function.
    """
    is_async = inspect.iscoroutinefunction(function)

    def described(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Request, list[Any]]:
        objects = [function, *(each for each in (*arguments, *keywords.values()) if not is_plain(each))]
        given = list(map(_sendable, arguments)), {name: _sendable(each) for name, each in keywords.items()}
        name = f"{getattr(function, '__qualname__', type(function).__name__).rpartition('<locals>.')[2]}()"
        return Request(send_async if is_async else send, tuple(map(id, objects)), "", name, given), objects

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        will_call(function)
        with noted(lambda: described(arguments, keywords)) as seen:
            seen.status = _status_of(result := function(*arguments, **keywords))
            return result

    @functools.wraps(function)
    async def call_async(*arguments: Any, **keywords: Any) -> Any:
        will_call(function)
        with noted(lambda: described(arguments, keywords), is_in_a_task=True) as seen:
            seen.status = _status_of(result := await function(*arguments, **keywords))
            return result

    return cast("Function", call_async if is_async else call)


def _sendable(value: Any) -> Any:
    return copy.deepcopy(value) if is_plain(value) else _Object(id(value))


def _status_of(result: Any) -> str:
    return f"returns {result}" if result is None or result is False or result is True else "returns a value"


def _call(request: Request, kept: Kept) -> Any:
    def restored(value: Any) -> Any:
        return kept[value.identity] if type(value) is _Object else copy.deepcopy(value)

    arguments, keywords = request.given
    will_call(function := kept[request.needs[0]])
    return function(*map(restored, arguments), **{name: restored(each) for name, each in keywords.items()})


def _answer(result: Any) -> Answer:
    """None is also what a task that has worked gives, so only the other calls can show it to be a refusal."""
    sort = Sort.REFUSAL if result is False else Sort.SUCCESS
    return Answer(_status_of(result), sort, result if is_plain(result) else type(result).__name__)


def send(request: Request, kept: Kept) -> Answer:
    return _answer(_call(request, kept))


async def send_async(request: Request, kept: Kept) -> Answer:
    return _answer(await _call(request, kept))
