"""A `multiprocessing.Queue`. A put leaves its item for a thread of the queue's own, which pickles and sends it later.

That thread is an actor, since a program can tell that an item is still on its way. How the two hand over is hidden.
"""

from __future__ import annotations

import collections
import functools
import weakref
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.sites import Site, user_site
from ...core.unpatched import getframe
from ..replacing import Patch, replaced
from ..threads.controlled import PARKED, ControlledThread, Hides, at_once
from .beginning import caller_among_processes
from .calling import caller, hidden, label_for
from .notes import Kernel, Use


class _Buffer(collections.deque[Any]):
    """The items that have been put, and not yet sent."""

    def __init__(self) -> None:
        super().__init__()
        self._puts: collections.deque[tuple[int, Site | None]] = collections.deque()
        self._has_just_woken = True

    def append(self, item: Any) -> None:
        number, site = 0, None
        if (found := caller()) is not None:
            number, site = found.shared.count("puts"), user_site(getframe(1))
            found.notes.uses(
                Kernel(("buffer", found.group.number, id(self)), "a multiprocessing queue"), "", Use.CHANGES
            )
            found.notes.leads_to(("put", number))
        self._puts.append((number, site))
        super().append(item)

    def popleft(self) -> Any:
        if (found := caller()) is not None and not self._has_just_woken:
            found.point(label_for("next"))
        self._has_just_woken = not self
        item, (number, site) = super().popleft(), self._puts.popleft()
        if found is not None:
            found.me.works_for = site
            found.notes.comes_after(("put", number))
            found.notes.copies(item, site)
        return item

    def clear(self) -> None:
        self._puts.clear()
        super().clear()


def _with_its_memory_hidden(function: Any) -> Any:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if (found := caller()) is None:
            return function(*arguments, **options)
        with hidden(found.me, max(found.me.hides, Hides.MEMORY)):
            return function(*arguments, **options)

    return call


class _Retires(BaseException):
    """It ends a queue's thread, quietly."""


def _retire(reference: weakref.ref[Any], thread: ControlledThread) -> None:
    """An idle thread must not outlast its run, or it would meet the next. A later put starts another."""
    queue = reference()
    if queue is not None and thread.state == PARKED and thread.why and not queue._buffer and not queue._closed:
        for finalizer in filter(None, (queue._close, queue._jointhread)):
            finalizer.cancel()
        queue._thread = queue._close = queue._jointhread = None
        thread.error, thread.until = _Retires(), at_once


def patches(module: Any) -> list[Patch]:
    kind, make = module.Queue, module.Queue.__init__

    @functools.wraps(make)
    def making(queue: Any, *arguments: Any, **options: Any) -> None:
        caller_among_processes()  # its thread may start before any child does
        make(queue, *arguments, **options)

    def start_thread(queue: Any) -> None:
        if caller() is not None:  # the buffer is still empty
            queue._buffer = _Buffer()
        real_start_thread(queue)
        if (found := caller()) is not None and not found.is_hidden:
            found.group.stack.callback(_retire, weakref.ref(queue), found.scheduler.threads[-1])

    def feed(*arguments: Any) -> None:
        try:
            hidden_feed(*arguments)
        except _Retires:
            return

    real_start_thread, hidden_feed = kind._start_thread, _with_its_memory_hidden(kind._feed)
    return [
        replaced(kind, "_start_thread", start_thread),
        replaced(kind, "_feed", staticmethod(feed)),
        replaced(kind, "_finalize_close", staticmethod(_with_its_memory_hidden(kind._finalize_close))),
        replaced(kind, "__init__", making),
        *(replaced(each, "put", _with_its_memory_hidden(each.put)) for each in (kind, module.JoinableQueue)),
    ]
