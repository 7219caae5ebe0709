"""How runs wait for each other, whichever threads and event loops they are on."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any


class Signal:
    """Any thread may `wake` it; one run waits on it. Waking early is remembered."""

    woken = False
    _notify: Callable[[], Any] | None = None

    def wake(self) -> None:
        self.woken = True
        if (notify := self._notify) is not None:
            notify()

    def wait(self, timeout: float | None) -> None:
        event = threading.Event()
        self._notify = event.set
        try:
            if not self.woken:
                event.wait(timeout)
        finally:
            self._notify, self.woken = None, False

    async def wait_async(self, timeout: float | None) -> None:
        import anyio.lowlevel

        event, home = anyio.Event(), threading.get_ident()
        token: Any = anyio.lowlevel.current_token().native_token
        call_soon = getattr(token, "call_soon_threadsafe", None) or token.run_sync_soon

        def notify() -> None:
            if threading.get_ident() == home:
                event.set()
            else:
                with contextlib.suppress(RuntimeError):  # the wait has ended, and its loop has closed
                    call_soon(event.set)

        self._notify = notify
        try:
            if self.woken:
                event.set()
            with anyio.move_on_after(timeout):
                await event.wait()
        finally:
            self._notify, self.woken = None, False


class Traffic:
    """What a session's runs share: who is running, whether anything moves, and the concurrency limit."""

    def __init__(self, max_concurrency: int | None) -> None:
        self.max_concurrency = max_concurrency
        self.running: set[Signal] = set()
        self.stalled: set[Signal] = set()  # runs that only wait on queues
        self.progress = 0
        self.closed = False
        self._in_flight = 0
        self._turned_away: set[Signal] = set()
        self._lock = threading.Lock()

    def admit(self, signal: Signal) -> bool:
        """Claim a place for one op in flight, or be woken when one is free."""
        with self._lock:
            if self.max_concurrency is not None and self._in_flight >= self.max_concurrency:
                self._turned_away.add(signal)
                return False
            self._in_flight += 1
            return True

    def release(self, places: int) -> None:
        with self._lock:
            self._in_flight -= places
            waiting, self._turned_away = self._turned_away, set()
        for signal in waiting:
            signal.wake()

    def close(self) -> None:
        self.closed = True
        for signal in list(self.running):
            signal.wake()
