"""An event. Its waiters follow the first to set it. `clear` and `is_set` have no rule, and so race with both."""

from __future__ import annotations

from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import stored_attribute
from ..log import Hook, state
from .rules import Primitive, decides, may_give_up, soft


def _set(hook: Hook, event: Any) -> None:
    is_first = not (any(stored_attribute(event, name) is True for name in ("_value", "_flag")))
    decides(hook, event, "first", writes=is_first)
    if is_first:
        state.listener.signal(event, replaces=True)


def _has_set(hook: Hook, result: Any, event: Any) -> None:
    state.listener.signal_again(event)


def _woken(hook: Hook, result: Any, event: Any) -> None:
    if result is not False:
        state.listener.follow(event)


_OPERATIONS = {
    r"Event\.set$": soft("self", on_entry=_set, on_return=_has_set),
    r"Event\.wait$": soft("self", "timeout", on_entry=may_give_up, on_return=_woken, may_wait=True),
}
PRIMITIVE = Primitive(
    {
        **dict.fromkeys(("threading", "asyncio.locks", "trio._sync"), _OPERATIONS),
        "anyio._backends._asyncio": {r"Event\.(set|wait)$": soft()},  # it wraps asyncio's
    },
    atomic={"threading": ("Event",)},
)
