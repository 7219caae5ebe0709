"""Virtual time.

While a scope has an event loop or a second thread, its clock moves only when the scheduler moves it, and by a tick
at each reading and turn. Ticks are shorter than the real work takes, so a timeout never fires too soon. Otherwise
the clock is the real one, plus what has been skipped.
"""

from __future__ import annotations

import _thread
import time
from collections.abc import Callable
from io import FileIO
from time import process_time, thread_time

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .replacing import copy_of_builtin

real_time: Callable[[], float] = copy_of_builtin(time.monotonic, is_private=True)
real_sleep: Callable[[float], None] = copy_of_builtin(time.sleep)
REAL_CLOCKS: dict[str, Callable[[], float]] = {
    name: copy_of_builtin(getattr(time, name), is_private=True) for name in ("time", "monotonic", "perf_counter")
}

READ_TICK, STEP_TICK = 1e-6, 4e-6
_SLACK = 1.0  # seconds of unbroken computing, after which the clock keeps up with it
_BLOCKED = 0.02  # seconds asleep between two readings, which show that a call blocked where we could not see it

# The last reading of each clock in any scope. The next scope starts from there, so that no clock goes back.
latest_readings = dict.fromkeys(REAL_CLOCKS, 0.0)


class overhead:
    """Time spent in this block is our own, such as rewriting code, and is not counted against the program."""

    depth = 0
    seconds = 0.0  # of the processor's, in all such blocks so far
    slowdown = 1  # how much slower than usual the program's code runs now

    def __enter__(self) -> None:
        overhead.depth += 1
        self._started = process_time()

    def __exit__(self, *details: object) -> None:
        overhead.depth -= 1
        if not overhead.depth:
            overhead.seconds += process_time() - self._started


def _processor_time() -> float:
    return process_time() - overhead.seconds


class Clock:
    def __init__(self) -> None:
        self.now = real_time()
        self.is_virtual = False
        self.origins = {name: max(real(), latest_readings[name]) - self.now for name, real in REAL_CLOCKS.items()}
        self.seen = 0.0  # the latest time that the program has read
        self.real_seconds = 0.0  # by which it has moved to keep up with long calls
        self._offset = 0.0
        self._rested = self.now, self.now, 0.0  # the virtual, real and processor time when the program last waited
        self._last_read: tuple[int, float, float] | None = None  # the thread, the real time and its time awake

    def peek(self) -> float:
        """The time, for the scheduler's own use."""
        return self.now if self.is_virtual else real_time() + self._offset

    def read(self) -> float:
        """The time, as the program sees it."""
        if not self.is_virtual:
            return real_time() + self._offset
        real, last = real_time(), self._last_read
        if last is None or real - last[1] > _BLOCKED / 4:
            self._count_blocked_time(real)
        if real - self._rested[1] > _SLACK:
            self.keep_up()
        self.seen = self.now = self.now + READ_TICK
        return self.now

    def read_as(self, name: str) -> float:
        """The reading of one of the `time` module's clocks."""
        reading = latest_readings[name] = self.read() + self.origins[name]
        return reading

    def _count_blocked_time(self, real: float) -> None:
        """A thread that slept in a call which the scheduler cannot see must find that time has passed."""
        thread, awake, last = _thread.get_ident(), _time_awake(), self._last_read
        if last is not None and last[0] == thread and (asleep := real - last[1] - (awake - last[2])) > _BLOCKED:
            self.now += asleep
            self.real_seconds += asleep
        self._last_read = thread, real, awake

    def forget_last_reading(self) -> None:
        """The reader is about to wait for the scheduler, which accounts for that time itself."""
        self._last_read = None

    def keep_up(self) -> None:
        """A program that computes until some time has passed must see it pass."""
        if real_time() - self._rested[1] > _SLACK:
            computed_until = self._rested[0] + _processor_time() - self._rested[2] - _SLACK * overhead.slowdown
            if computed_until > self.now:
                self.real_seconds += computed_until - self.now
                self.now = computed_until

    def rest_until(self, when: float) -> None:
        self.now = max(self.now, when)
        self._rested = self.now, real_time(), _processor_time()

    def set_virtual(self, is_virtual: bool) -> None:
        if is_virtual and not self.is_virtual:
            self.rest_until(self.read())
        elif self.is_virtual and not is_virtual:
            self._offset = max(self._offset, self.now - real_time())
        self.is_virtual, self._last_read = is_virtual, None

    def lead(self) -> float:
        """How far its monotonic reading is ahead of the real one."""
        return self.peek() + self.origins["monotonic"] - real_time()


def _time_awake() -> float:
    """How long this thread has run or, where Linux tells, has waited for a processor. Load does not add to the rest."""
    try:
        with FileIO("/proc/thread-self/schedstat") as file:
            waiting = int(file.read(100).split()[1]) / 1e9
    except (OSError, IndexError):
        waiting = 0.0
    return thread_time() + waiting
