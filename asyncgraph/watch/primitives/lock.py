"""A lock of asyncio, anyio or trio. A thread's is written in C, and `runtime/threads/locks.py` reports its uses.

Taking a lock is no edge. `search/dpor/sections.py` works out when the order of two critical sections matters.
"""

from __future__ import annotations

from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.observer import Sync
from ..log import Hook, state
from .rules import Primitive, as_its_caller, soft


def attempt(hook: Hook, lock: Any) -> None:
    state.listener.lock_used(Sync.ATTEMPT, lock, hook)


def acquired(hook: Hook, result: Any, lock: Any) -> None:
    if result is not False:
        state.listener.lock_used(Sync.ACQUIRE, lock, hook)


def tried(hook: Hook, result: Any, lock: Any) -> None:
    if not hook.function.is_soft:  # or else it is part of `acquire`
        state.listener.lock_used(Sync.ACQUIRE, lock, hook)


def release(hook: Hook, lock: Any) -> None:
    state.listener.lock_used(Sync.RELEASE, lock, hook)


MODULES = ("asyncio.locks", "anyio._backends._asyncio", "trio._sync")
_OPERATIONS = {
    r"(Lock|_LockImpl)\.acquire$": soft("self", on_entry=attempt, on_return=acquired, may_wait=True),
    r"(Lock|_LockImpl)\.acquire_nowait": as_its_caller("self", on_return=tried),
    r"(Lock|_LockImpl)\.release$": soft("self", on_entry=release),
}
PRIMITIVE = Primitive({**dict.fromkeys(MODULES, _OPERATIONS), "trio._core._parking_lot": {}})
