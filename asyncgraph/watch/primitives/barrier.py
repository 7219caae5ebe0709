"""A barrier. Any two arrivals conflict, but `search/dpor/barriers.py` says when their order cannot matter."""

from __future__ import annotations

from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import stored_attribute
from ...runtime.frames import site_of
from ..log import Hook, state
from .rules import Primitive, as_its_caller, caller_of_the_operation, number


def _arrive(hook: Hook, barrier: Any, timeout: Any) -> None:
    is_plain = timeout is None and all(stored_attribute(barrier, name) is None for name in ("_timeout", "_action"))
    parties = number(stored_attribute(barrier, "_parties")) if is_plain else 0
    state.listener.at_barrier(barrier, parties, site_of(caller_of_the_operation()))


def _leave(hook: Hook, result: Any, barrier: Any) -> None:
    state.listener.at_barrier(barrier, number(stored_attribute(barrier, "_parties")), None)


def _interfere(hook: Hook, barrier: Any) -> None:
    state.listener.at_barrier(barrier, 0, None)


_OPERATIONS = {
    r"Barrier\.wait$": as_its_caller("self", "timeout", on_entry=_arrive, on_return=_leave),
    r"Barrier\.(reset|abort|n_waiting|broken|__repr__)$": as_its_caller("self", on_entry=_interfere),
}
PRIMITIVE = Primitive({"threading": _OPERATIONS}, atomic={"threading": ("Barrier",)})
