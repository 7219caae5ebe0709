"""A semaphore, or a limiter of anyio or trio: a lock that several can hold."""

from __future__ import annotations

from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import stored_attribute
from ..log import Hook, state
from . import lock
from .rules import Primitive, as_its_caller, may_give_up, number, soft


def _note_permits(semaphore: Any) -> None:
    free = stored_attribute(semaphore, "_value")
    state.listener.has_permits(
        semaphore, number(stored_attribute(semaphore, "_total_tokens") if free is None else free)
    )


def _attempt(hook: Hook, semaphore: Any, blocks: Any = True, timeout: Any = None) -> None:
    _note_permits(semaphore)
    may_give_up(hook, semaphore, timeout, blocks)
    lock.attempt(hook, semaphore)


def _try(hook: Hook, semaphore: Any) -> None:
    _note_permits(semaphore)


def _release(hook: Hook, semaphore: Any) -> None:
    _note_permits(semaphore)
    lock.release(hook, semaphore)


_OF_TASKS = {
    r"\w*Semaphore\.acquire$|CapacityLimiter\.acquire_on_behalf_of$": soft(
        "self", on_entry=_attempt, on_return=lock.acquired, may_wait=True
    ),
    r"\w*Semaphore\.acquire_nowait|CapacityLimiter\.acquire_on_behalf_of_nowait": as_its_caller(
        "self", on_entry=_try, on_return=lock.tried
    ),
    r"\w*Semaphore\.release$|CapacityLimiter\.release_on_behalf_of$": soft("self", on_entry=_release),
    r"CapacityLimiter\.(acquire|release)$": soft(),
}
_OF_THREADS = {
    r"Semaphore\.acquire": soft("self", "blocking", "timeout", on_entry=_attempt, on_return=lock.acquired),
    r"\w*Semaphore\.release": soft("self", on_entry=_release),
}
PRIMITIVE = Primitive(
    {**dict.fromkeys(lock.MODULES, _OF_TASKS), "threading": _OF_THREADS},
    atomic={"threading": ("Semaphore", "BoundedSemaphore")},
)
