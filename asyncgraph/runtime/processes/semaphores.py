"""The kernel's semaphores, on which multiprocessing builds its locks, conditions, events, barriers and queues."""

from __future__ import annotations

import functools
import os
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..observer import Sync
from ..replacing import Patch, replaced, when_imported
from ..threads.locks import StoredMethod
from .calling import Caller, caller, label_for
from .notes import Kernel, Use

_RECURSIVE = 0
_ENDLESS = 1 << 20  # with more permits than this, as an unbounded queue has, a semaphore only counts
_makers: dict[int, tuple[int, int]] = {}  # by address: the process that made it, and how many that had made


def _lock_of(semaphore: Any) -> Kernel:
    """One that has no name is shared by a fork, which leaves it at the same address."""
    identity = "semaphore", semaphore.name or _makers.get(semaphore.handle) or semaphore.handle
    return Kernel(identity, "a multiprocessing lock" if semaphore.maxvalue == 1 else "a multiprocessing semaphore")


class ImaginedLock:
    """One reentrant lock for all the processes, which stands for the one that advice would have the program add."""

    _LOCK = Kernel("imagined lock", "the advised lock")

    def __enter__(self) -> None:
        if (found := caller()) is None:
            return
        me, (owner, depth) = found.scheduler.actor_of(found.me).key, found.shared.get(self._LOCK, ("", 0))
        if not depth or owner != me:

            def is_free() -> bool:
                return not found.shared.get(self._LOCK, ("", 0))[1]

            found.point(label_for("acquire"))
            found.notes.uses_lock(self._LOCK, Sync.ATTEMPT)
            found.waits_for_lock(self._LOCK, is_free, is_free, None)
            found.notes.uses_lock(self._LOCK, Sync.ACQUIRE)
        found.shared[self._LOCK] = me, depth + 1 if owner == me else 1

    def __exit__(self, *details: object) -> None:
        if (found := caller()) is not None:
            owner, depth = found.shared.get(self._LOCK, ("", 1))
            if depth == 1:
                found.point(label_for("release"))
                found.notes.uses_lock(self._LOCK, Sync.RELEASE)
            found.shared[self._LOCK] = owner, depth - 1


def patches(module: Any) -> list[Patch]:
    kind = module._multiprocessing.SemLock
    real_acquire, real_release, value_of, make = kind.acquire, kind.release, kind._get_value, module.SemLock.__init__

    def note(found: Caller, semaphore: Any, operation: Sync) -> None:
        if (free := value_of(semaphore)) > _ENDLESS:
            found.notes.uses(_lock_of(semaphore), "count", Use.ADDS)
        else:
            found.notes.uses_lock(_lock_of(semaphore), operation, None if semaphore.maxvalue == 1 else free)

    def acquire(semaphore: Any, block: bool = True, timeout: float | None = None) -> Any:
        if (found := caller()) is None or (semaphore.kind == _RECURSIVE and semaphore._is_mine()):
            return real_acquire(semaphore, block, timeout)
        lock, timeout = _lock_of(semaphore), timeout if block else 0
        found.point(label_for("acquire"))
        note(found, semaphore, Sync.PEEK if found.may_give_up(timeout) else Sync.ATTEMPT)
        left = found.waits_for_lock(lock, lambda: real_acquire(semaphore, False), lambda: value_of(semaphore), timeout)
        is_taken = left if isinstance(left, bool) else real_acquire(semaphore, True, left)
        note(found, semaphore, Sync.ACQUIRE if is_taken else Sync.PEEK)
        if is_taken and semaphore.maxvalue == 1:
            found.takes(lock.identity, lock)
        return is_taken

    def release(semaphore: Any, *details: object) -> None:
        if (found := caller()) is None or (semaphore.kind == _RECURSIVE and semaphore._count() != 1):
            real_release(semaphore)
            return
        found.point(label_for("release"))
        note(found, semaphore, Sync.RELEASE)
        real_release(semaphore)
        found.group.held.pop(_lock_of(semaphore).identity, None)

    def asking(name: str) -> Any:
        real = getattr(kind, name)

        def ask(semaphore: Any) -> Any:
            if (found := caller()) is not None:
                found.point(label_for("value"))
                found.notes.uses(_lock_of(semaphore), "count", Use.READS)
                if value_of(semaphore) <= _ENDLESS:
                    note(found, semaphore, Sync.PEEK)
                    note(found, semaphore, Sync.PEEK)  # as a try that has ended
            return real(semaphore)

        return ask

    @functools.wraps(make)
    def making(wrapper: Any, *arguments: Any, **options: Any) -> None:
        make(wrapper, *arguments, **options)
        found = caller()
        _makers[wrapper._semlock.handle] = os.getpid(), found.shared.count("semaphores") if found else id(wrapper)

    methods = {"acquire": acquire, "release": release, "__exit__": release}
    methods |= {"__enter__": lambda semaphore: acquire(semaphore)}
    methods |= {name: asking(name) for name in ("_get_value", "_is_zero")}
    return [
        *(replaced(kind, name, method) for name, method in methods.items()),
        replaced(module.SemLock, "__init__", making),
        *_finding_our_methods(module.SemLock, module.Condition),
        when_imported("multiprocessing.sharedctypes", lambda it: _finding_our_methods(it.SynchronizedBase)),
    ]


def _finding_our_methods(*owners: type) -> list[Patch]:
    return [replaced(owner, name, StoredMethod(owner, name)) for owner in owners for name in ("acquire", "release")]
