"""A fault that stays on offer until the policy takes it or its moment has passed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...policies.waits import FAULT, Actor, Wait
from ..scheduler import Scheduler


class Fault(Wait):
    __slots__ = ("act", "target")
    kind = "Fault"

    def __init__(self, actor: Actor, key: str, act: Callable[[], Any], target: Any) -> None:
        super().__init__(actor, key, FAULT)
        self.act = act
        self.target = target  # the timer, task or cancel scope that it strikes

    def take(self) -> None:
        self.act()


def offer_fault(
    scheduler: Scheduler,
    key: str,
    actor: Actor,
    what: str,
    target: Any,
    act: Callable[[], Any],
    is_on: Callable[[bool], bool | None],
) -> None:
    """`is_on` is told whether a loop has callbacks ready, and gives None once the moment has passed."""
    scope = scheduler.scope

    def inject() -> None:
        del scheduler.offers.faults[fault]
        scope.fault_injected(key.partition(":")[0], actor, what)
        act()

    def is_on_in_its_scope(has_callbacks: bool) -> bool | None:
        if not scope.is_open:
            return None
        return scheduler.scope is scope and is_on(has_callbacks)

    fault = Fault(actor, key, inject, target)
    scheduler.offers.faults[fault] = is_on_in_its_scope
