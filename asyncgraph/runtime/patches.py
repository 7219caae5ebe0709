"""Puts the scheduler's clock, locks, threads, sockets and loops in place of Python's, and puts Python's back.

Each replacement acts as the original in a thread that no scheduler knows, so an object made in a scope outlives it.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import threading
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from . import sockets, time_functions
from .current import local
from .loops import asyncio_loop
from .outside import CAN_ORDER_PROCESSES
from .replacing import SharedPatches, when_imported
from .threads import lifecycle, locks

_children: Any = importlib.import_module(
    f".processes.{'starting' if CAN_ORDER_PROCESSES else 'uncontrolled'}", __package__
)


def _install_clocks(stack: contextlib.ExitStack) -> None:
    for patch in time_functions.patches():
        stack.enter_context(patch)


virtual_clocks = SharedPatches(_install_clocks)


def _install(stack: contextlib.ExitStack) -> None:
    stack.enter_context(virtual_clocks)
    for module in (locks, lifecycle, sockets, _children, asyncio_loop):
        for patch in module.patches():
            stack.enter_context(patch)
    stack.enter_context(
        when_imported("trio", lambda _: importlib.import_module(".loops.trio_loop", __package__).patches())
    )
    gc.callbacks.append(_collection)
    stack.callback(gc.callbacks.remove, _collection)


patched = SharedPatches(_install)


def _collection(phase: str, details: Any) -> None:
    """Finalizers run when the collector likes, so the switch points in them must not count."""
    if (place := local.place) is not None:
        place[1].is_collecting = phase == "start"


def _forget_the_parent() -> None:
    """A forked child has one thread and no watchdog, so nothing in it takes turns."""
    vars(threading.current_thread())["_native_id"] = threading.get_native_id()  # older Pythons keep the parent's
    if (place := local.place) is not None:
        place[0].freeze()
        place[0].clock.set_virtual(False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
