"""Pauses Python's cycle collector while a large structure is built."""

from __future__ import annotations

import _thread
import contextlib
import gc
from collections.abc import Iterator

_lock = _thread.allocate_lock()
_pauses: list[bool] = []  # the first says whether the collector was on


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Planning makes many objects and frees few, so collections meanwhile only walk the graph again."""
    with _lock:
        _pauses.append(gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _lock:
            if _pauses.pop() and not _pauses:
                gc.enable()
