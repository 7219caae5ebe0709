"""A manager's proxies. Each call of one is an event on the object that it stands for, and the server is hidden."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..replacing import Patch, replaced
from ..threads.controlled import Hides, at_once
from .beginning import caller_among_processes
from .calling import Caller, caller, hidden, label_for
from .notes import Kernel, Use

_ONLY_READ = frozenset(
    "__getitem__ __contains__ __len__ __getattribute__ __repr__ #GETVALUE keys values items copy count index "
    "qsize empty full is_set".split()
)
_PYTHONS_OWN = (
    "list dict set Value Array Namespace Queue JoinableQueue Event Semaphore BoundedSemaphore Barrier".split()
)


def _at_once(found: Caller, call: Callable[[], Any]) -> Any:
    """Its exchange with the server needs no pick. What follows is a step that the policy picks."""
    try:
        with hidden(found.me, is_prompt=True):
            return call()
    finally:
        if not (found.me.is_idle_worker or found.scheduler.is_closed):
            found.scheduler.block(found.me, at_once, "")


def _hiding(function: Any, is_a_start: bool = False) -> Any:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        found = caller_among_processes() if is_a_start else caller()
        if found is None or found.is_hidden:
            return function(*arguments, **options)
        return _at_once(found, lambda: function(*arguments, **options))

    return call


def _calling(call_method: Any) -> Any:
    @functools.wraps(call_method)
    def call(proxy: Any, methodname: str, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if (found := caller()) is None or found.is_hidden:
            return call_method(proxy, methodname, *arguments, **options)
        token = proxy._token
        is_known = token.typeid in (*_PYTHONS_OWN, "Lock", "RLock")
        # A condition shares its lock, and the objects of any other class may share anything.
        is_apart = token.typeid in _PYTHONS_OWN
        thing = Kernel(("managed", token.address, token.id if is_apart else None), f"a manager's {token.typeid}")
        if not is_known and token.typeid not in ("Condition", "Iterator"):
            found.group.scope.evidence.assume(f"{thing.title} uses no file or server that another process does")
        found.point(label_for("call"))
        reads = is_known and (methodname in _ONLY_READ or (methodname == "get" and token.typeid in ("dict", "Value")))
        found.notes.uses(thing, "", Use.READS if reads else Use.CHANGES)
        calls = found.shared.count(("calls", thing.identity))
        found.notes.leads_to(("call", thing.identity))

        def call_and_follow() -> Any:
            try:
                return call_method(proxy, methodname, *arguments, **options)
            finally:
                if found.shared.get(("calls", thing.identity)) != calls:  # a later call has ended its wait
                    found.notes.comes_after(("call", thing.identity))

        return _at_once(found, call_and_follow)

    return call


def patches(module: Any) -> list[Patch]:
    manager, proxy = module.BaseManager, module.BaseProxy
    run_server, accepter = manager._run_server.__func__, module.Server.accepter

    def _run_server(cls: type, *arguments: Any, **options: Any) -> Any:
        if (found := caller()) is not None:
            found.me.hides, found.me.is_idle_worker = Hides.EVERYTHING, True
        return run_server(cls, *arguments, **options)

    def accepting(server: Any) -> None:
        if caller() is not None:  # it would wake each second, which would hide every deadlock
            server.stop_event.wait = lambda timeout=None: threading.Event.wait(server.stop_event)
        accepter(server)

    return [
        replaced(manager, "_run_server", classmethod(_run_server)),
        replaced(module.Server, "accepter", accepting),
        replaced(manager, "start", _hiding(manager.start, is_a_start=True)),
        *(replaced(manager, name, _hiding(getattr(manager, name))) for name in ("_create", "connect")),
        replaced(manager, "_finalize_manager", staticmethod(_hiding(manager._finalize_manager))),
        replaced(proxy, "_incref", _hiding(proxy._incref)),
        replaced(proxy, "_decref", staticmethod(_hiding(proxy._decref))),
        replaced(proxy, "_callmethod", _calling(proxy._callmethod)),
    ]
