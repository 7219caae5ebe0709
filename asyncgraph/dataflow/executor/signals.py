"""How runs wait for each other, whichever threads and event loops they are on."""

from __future__ import annotations

import _thread
import contextlib
import sys
from collections.abc import Callable
from typing import Any

from ...runtime.current import is_asyncio, program_place


class Signal:
    """Any thread may `wake` it; one run waits on it. Waking early is remembered."""

    woken = False
    _notify: Callable[[], Any] | None = None

    def wake(self) -> None:
        self.woken = True
        if (notify := self._notify) is not None:
            notify()

    def wait(self, timeout: float | None) -> None:
        place = program_place()
        if place is not None and place[0].is_engaged:
            place[0].block(place[1], lambda: self.woken, "its run", timeout)
            self.woken = False
            return
        gate = _thread.allocate_lock()
        gate.acquire()

        def notify() -> None:
            with contextlib.suppress(RuntimeError):  # it has been woken already
                gate.release()

        self._notify = notify
        try:
            if not self.woken:
                gate.acquire(True, -1 if timeout is None else min(timeout, _thread.TIMEOUT_MAX))
        finally:
            self._notify, self.woken = None, False

    async def wait_async(self, timeout: float | None) -> None:
        try:
            await (self._wait_on_asyncio if is_asyncio() else self._wait_on_trio)(timeout)
        finally:
            self._notify, self.woken = None, False

    async def _wait_on_asyncio(self, timeout: float | None) -> None:
        import asyncio

        loop, home = asyncio.get_running_loop(), _thread.get_ident()
        future = loop.create_future()

        def end() -> None:
            if not future.done():
                future.set_result(None)

        def notify() -> None:
            if _thread.get_ident() == home:
                end()
                return
            with contextlib.suppress(RuntimeError):  # the wait has ended, and its loop has closed
                getattr(loop, "call_soon_unpicked", loop.call_soon_threadsafe)(end)  # the waker may hold a lock

        self._notify = notify
        timer = None if timeout is None or self.woken else loop.call_later(timeout, end)
        try:
            await (asyncio.sleep(0) if self.woken else future)
        finally:
            if timer is not None:
                timer.cancel()

    async def _wait_on_trio(self, timeout: float | None) -> None:
        import anyio

        event, home = anyio.Event(), _thread.get_ident()
        token = sys.modules["trio"].lowlevel.current_trio_token()

        def notify() -> None:
            with contextlib.suppress(RuntimeError):  # the wait has ended, and its loop has closed
                event.set() if _thread.get_ident() == home else token.run_sync_soon(event.set)

        self._notify = notify
        if self.woken:
            event.set()
        with anyio.move_on_after(timeout):
            await event.wait()


class SessionRuns:
    """What a session's runs share: who is running, whether anything moves, and the concurrency limit."""

    def __init__(self, max_concurrency: int | None) -> None:
        self.max_concurrency = max_concurrency
        self.running: set[Signal] = set()
        self.stalled: set[Signal] = set()  # runs that only wait on queues
        self.progress = 0
        self.started = 0
        self.closed = False
        self._in_flight = 0
        self._turned_away: set[Signal] = set()
        self._lock = _thread.allocate_lock()

    def admit(self, signal: Signal) -> bool:
        """Claim a place for one op in flight, or be woken when one is free."""
        if self.max_concurrency is None:
            return True
        with self._lock:
            if self._in_flight >= self.max_concurrency:
                self._turned_away.add(signal)
                return False
            self._in_flight += 1
            return True

    def release(self, places: int) -> None:
        self.progress += 1
        if self.max_concurrency is None:
            return
        with self._lock:
            self._in_flight -= places
            waiting, self._turned_away = self._turned_away, set()
        for signal in waiting:
            signal.wake()

    def close(self) -> None:
        self.closed = True
        for signal in list(self.running):
            signal.wake()
