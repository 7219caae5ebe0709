"""Virtual time.

While a scope has an event loop or a second thread, its clock moves only when the scheduler moves it, and by a tick
at each reading and step. Ticks are shorter than the real work takes, so a timeout never fires too soon. Otherwise
the clock is the real one, plus what has been skipped.
"""

from __future__ import annotations

from time import monotonic as real_time
from time import perf_counter, process_time
from time import sleep as real_sleep
from time import time as wall_time

__all__ = ["READ_TICK", "STEP_TICK", "Clock", "real_sleep", "real_time"]

READ_TICK, STEP_TICK = 1e-6, 4e-6
_SLACK = 1.0  # seconds of unbroken computing, after which the clock keeps up with it


class Clock:
    def __init__(self) -> None:
        self.now = real_time()
        self.is_virtual = False
        self.origins = {"monotonic": 0.0, "time": wall_time() - self.now, "perf_counter": perf_counter() - self.now}
        self._offset = 0.0
        self._rested = self.now, self.now, 0.0  # the virtual, real and processor time when the program last waited

    def read(self) -> float:
        if not self.is_virtual:
            return real_time() + self._offset
        self.now += READ_TICK
        if real_time() - self._rested[1] > _SLACK:
            self.keep_up()
        return self.now

    def keep_up(self) -> None:
        """A program that computes until some time has passed must see it pass."""
        if real_time() - self._rested[1] > _SLACK:
            self.now = max(self.now, self._rested[0] + process_time() - self._rested[2] - _SLACK)

    def rest_until(self, when: float) -> None:
        self.now = max(self.now, when)
        self._rested = self.now, real_time(), process_time()

    def set_virtual(self, is_virtual: bool) -> None:
        if is_virtual and not self.is_virtual:
            self.rest_until(self.read())
        elif self.is_virtual and not is_virtual:
            self._offset = max(self._offset, self.now - real_time())
        self.is_virtual = is_virtual

    def lead(self) -> float:
        """How far it is ahead of the real clock."""
        return self.read() - real_time()
