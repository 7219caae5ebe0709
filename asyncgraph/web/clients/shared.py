"""What the clients have in common: what of a request is taken down, and how a call is passed on."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.current import current_scope
from ...watch.adapters.stores import unwatched

__tracebackhide__ = True


def plain_items(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of an environ, a scope or a call's arguments that can go to another process."""
    return {name: copy.deepcopy(value) for name, value in given.items() if is_plain(value)}


def is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) in (list, tuple, dict):
        return depth < 8 and all(
            is_plain(each, depth + 1) for each in (value.items() if type(value) is dict else value)
        )
    return type(value) in (str, bytes, int, float, bool, type(None))


def will_call(*functions: Any) -> None:
    """Our own code has no hooks, so the watcher must be told what it calls."""
    for function in functions if (scope := current_scope()) is not None else ():
        scope.will_call(function)  # type: ignore[union-attr]


def around_its_app(transport: Any, wrap: Callable[[Any], Any]) -> Any:
    """A twin of the transport, since other calls may be using the real one."""
    with unwatched():
        twin = copy.copy(transport)
        twin.app = wrap(transport.app)
    return twin
