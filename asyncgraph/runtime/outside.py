"""Watches work that the scheduler does not run: threads in calls that it cannot see, and child processes.

Linux says whether each is asleep. That does not depend on how busy the machine is, as a pause of fixed length would.
"""

from __future__ import annotations

import _thread
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from io import FileIO
from os import listdir
from threading import get_native_id
from typing import NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.walk import reachable
from .clock import real_sleep, real_time
from .replacing import copy_of_builtin

CAN_LOOK = os.path.exists("/proc/self/task")


_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # Linux's numbers, since many builds of Python lack these two functions
_system_call = ctypes.CDLL(None).syscall if sys.platform == "linux" else lambda *arguments: -1


def descriptor_of_process(pid: int) -> int | None:
    """One that is ready once it has died. None if it has gone, or if the system has no such descriptors."""
    descriptor: int = _system_call(_PIDFD_OPEN, pid, 0)
    return None if descriptor < 0 else descriptor


def kill_by_descriptor(descriptor: int) -> None:
    """Unlike an id, the descriptor cannot come to stand for another process."""
    _system_call(_PIDFD_SEND_SIGNAL, descriptor, int(signal.SIGKILL), None, 0)


_own_descriptor = descriptor_of_process(os.getpid()) if CAN_LOOK else None
CAN_ORDER_PROCESSES = _own_descriptor is not None
if _own_descriptor is not None:
    os.close(_own_descriptor)
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK") if CAN_LOOK else 100
_BLIND_GRACE = 0.005  # what work gets to settle where there is no way to look at it
start_real_thread = copy_of_builtin(_thread.start_new_thread)
_helpers: dict[object, str | None] = {}  # the paths of our own threads; None for one that has not begun
if CAN_LOOK:
    os.register_at_fork(after_in_child=_helpers.clear)


class Activity(NamedTuple):
    is_asleep: bool  # or ended
    seconds: float  # of processor time


def _read(path: str) -> bytes:
    """Empty once the thread or process has gone."""
    try:
        with FileIO(path) as file:
            return file.read(4096)
    except OSError:
        return b""


def thread_path(thread: threading.Thread) -> str:
    return f"/proc/self/task/{thread.native_id}"


def own_path() -> str:
    return f"/proc/self/task/{get_native_id()}"


def start_helper(function: Callable[[], object]) -> None:
    """A thread that the program cannot see, and that settling knows of."""

    def run() -> None:
        _helpers[run] = own_path()
        try:
            function()
        finally:
            _helpers.pop(run, None)

    _helpers[run] = None
    try:
        start_real_thread(run, ())
    except RuntimeError:
        del _helpers[run]
        raise


def activity(path: str) -> Activity:
    fields = _read(path + "/stat").rpartition(b")")[2].split()
    if not fields:
        return Activity(True, 0.0)
    return Activity(fields[0] not in b"RD", (int(fields[11]) + int(fields[12])) / _TICKS_A_SECOND)


def progress(path: str) -> bytes:
    """Changes whenever the thread runs."""
    return _read(path + "/schedstat")


def waits_on_a_lock(path: str) -> bool:
    return not CAN_LOOK or b"futex" in _read(path + "/wchan")


def is_alive(pid: int) -> bool:
    if CAN_LOOK:
        return _read(f"/proc/{pid}/stat").rpartition(b")")[2][1:2] not in (b"", b"Z")
    try:
        os.kill(pid, 0)  # this only asks
    except OSError:
        return False
    return True


def parent_of(pid: int) -> int:
    """0 once it has been waited for."""
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else 0


def process_paths(pids: Iterable[int]) -> list[str]:
    """The threads of these processes and of their descendants."""

    def threads(pid: int) -> list[str]:
        try:
            return [f"/proc/{pid}/task/{name}" for name in listdir(f"/proc/{pid}/task")]
        except OSError:
            return []

    def children(path: str) -> list[str]:
        return [thread for pid in _read(path + "/children").split() for thread in threads(int(pid))]

    return list(reachable([thread for pid in pids for thread in threads(pid)], children))


class Settler:
    def __init__(self) -> None:
        self.busy: set[str] = set()  # what outlasted its grace, and has not slept since
        self.parking: set[str] = set()  # threads without the turn that may not have fallen asleep, or ended, yet

    def settle(self, paths: Callable[[], list[str]], grace: float) -> float:
        """Wait until all is asleep, twice in a row. Returns `grace` if something computed for that long, or else 0."""
        started: dict[str, float] = {}
        charged, quiet_looks, deadline = 0.0, 0, real_time() + 20 * grace + 5
        while quiet_looks < 2 and (watched := paths()):
            if not CAN_LOOK:
                real_sleep(_BLIND_GRACE)
                break
            self.busy.intersection_update(watched)
            parking = self.parking - {own_path()}
            quiet_looks = quiet_looks + 1 if self.busy or real_time() > deadline or _are_ours_asleep(parking) else 0
            for path in watched:
                is_asleep, seconds = activity(path)
                if is_asleep:
                    self.busy.discard(path)
                elif path not in self.busy:
                    quiet_looks = 0
                    if seconds - started.setdefault(path, seconds) > grace or real_time() > deadline:
                        self.busy.add(path)
                        charged = grace
            if not quiet_looks:
                real_sleep(0.0002)
            elif quiet_looks == 2:
                self.parking -= parking
        return charged


def _are_ours_asleep(parking: Iterable[str]) -> bool:
    """Work that queues for the GIL looks asleep for as long as a thread ahead of it waits for a processor."""
    own = own_path()
    return all(path and (path == own or activity(path).is_asleep) for path in [*_helpers.copy().values(), *parking])
