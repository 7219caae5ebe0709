"""Policies: each decides which ready task goes next, be it an op, a wait or a caller."""

from __future__ import annotations

from typing import Any

from .adversarial import start_adversary
from .custom import Custom
from .fifo import Fifo
from .lifo import Lifo
from .pct import Pct
from .setting import Dice, Setting, Start, mix
from .uniform import Uniform
from .waits import Waits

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
    return type(policy).__name__, lambda setting: Custom(policy, setting)


def start_on_waits(start: Start, setting: Setting) -> Any:
    ready = start(setting)
    if hasattr(ready, "discard"):
        return ready
    return Waits(ready, None if start in FIXED else Dice(mix(setting.chance)), setting.seed)
