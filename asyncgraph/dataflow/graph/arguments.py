"""Lets a function take further arguments of its TensorFlow namesake, at the values that change nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
ANY_VALUE: Any = object()  # for one about devices, replicas or speed, none of which there is here


def also_takes(**harmless: Any) -> Callable[[Function], Function]:
    """Any other value is refused, so that no argument is accepted and then ignored."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def checking(*arguments: Any, **options: Any) -> Any:
            for name in harmless.keys() & options.keys():
                given, usual = options.pop(name), harmless[name]
                if usual is not ANY_VALUE and not (
                    given is usual or (isinstance(given, int | float | str) and given == usual)
                ):
                    owner = function.__qualname__.removesuffix(".__init__")
                    raise NotImplementedError(
                        f"asyncgraph's {owner} takes {name}= only as {usual!r}, not as {given!r}."
                    )
            return function(*arguments, **options)

        return cast("Function", checking)

    return decorate
