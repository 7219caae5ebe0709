"""Policies: each decides which ready task goes next, be it an op, a wait or a thread."""

from __future__ import annotations

from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .adversarial import start_adversary
from .custom import Custom, CustomOnWaits
from .fifo import Fifo
from .lifo import Lifo
from .pct import Pct
from .setting import Rng, Setting, Start, mix
from .uniform import Uniform
from .waits import BuiltIn, WaitPolicy

BUILT_IN: dict[str, Start] = {
    "fifo": Fifo,
    "lifo": Lifo,
    "random": Uniform,
    "pct": Pct,
    "adversarial": start_adversary,
}
DEFAULT = "random"
FIXED = (Fifo, Lifo)  # they take no chances, so a plan always gets the same order


def resolve(policy: Any) -> tuple[str, Start]:
    """A policy's name, and the function that sets it to work."""
    if isinstance(policy, str):
        if policy not in BUILT_IN:
            raise ValueError(f"Unknown policy {policy!r}. Choose from {', '.join(BUILT_IN)}, or pass an object.")
        return policy, BUILT_IN[policy]
    if hasattr(policy, "_start"):
        return repr(policy), policy._start
    if isinstance(policy, type) or not callable(getattr(policy, "pick", None)):
        raise TypeError(f"A policy is a name, or an instance with a method pick(ready, rng); got {policy!r}.")

    def start(setting: Setting) -> Any:
        return CustomOnWaits(policy, setting) if setting.plan is None else Custom(policy, setting)

    return type(policy).__name__, start


def start_on_waits(start: Start, setting: Setting) -> WaitPolicy:
    ready = start(setting)
    if isinstance(ready, WaitPolicy):
        return ready
    return BuiltIn(ready, None if start in FIXED else Rng(mix(setting.chance)), setting.seed)
