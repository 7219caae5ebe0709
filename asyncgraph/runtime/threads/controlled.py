"""A thread, as the scheduler knows it."""

from __future__ import annotations

import _thread
import enum
import threading
from collections.abc import Callable, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.sites import Site
from ...policies.waits import Actor, Wait

# A thread is *away* while it runs without the turn, as one does that has blocked where the scheduler cannot see.
PARKED, RUNNING, AWAY, DONE = range(4)
# What a thread may wait for. A story prints these, and the observers tell them apart.
STARTING, SLEEPING, HANDING_OVER = "a thread's start", "a sleep", "the loop to take its result"
PAUSED, A_LOCK, A_THREAD, A_LONG_CALL = "its turn", "a lock", "a thread to end", "a long call"
A_PROCESS = "a process to end"
PRIMITIVES = {
    "Event": "an event",
    "Queue": "a queue",
    "Semaphore": "a semaphore",
    "Future": "a result",
    "": "a condition",
}


class Hides(enum.IntEnum):
    """What has no switch points and is not recorded, while a thread runs the insides of `multiprocessing`."""

    NOTHING = 0
    MEMORY = 1  # and the locks of threads
    EVERYTHING = 2


class Gate:
    """A lock for the scheduler's own use. It holds the real methods, since a scope replaces those of every lock."""

    __slots__ = ("acquire", "locked", "release")
    _METHODS = tuple(vars(_thread.LockType)[name] for name in __slots__)

    def __init__(self) -> None:
        lock = _thread.allocate_lock()
        self.acquire, self.locked, self.release = (method.__get__(lock) for method in self._METHODS)

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *details: object) -> None:
        self.release()


class ControlledThread:
    def __init__(self, native: threading.Thread, state: int) -> None:
        self.native = native
        self.state = state
        self.gate = Gate()  # it waits here for the turn
        self.gate.acquire()
        self.until: Callable[[], Any] | None = None  # while parked, what lets it go on
        self.why = ""  # what it waits for, in words
        self.waits_for: Any = None  # the lock, if it is one
        self.descriptors: Sequence[int] = ()  # the sockets or pipes, if it waits for those
        self.site: Site | None = None  # the user's line at which it waits
        self.spins_at: Sequence[Site] = ()  # its stack, if it waits by polling
        self.step: Wait | None = None  # the one that resumes it, while that is on offer
        self.pause: tuple[Actor, str] | None = None  # at a switch point, who has stopped there, and the step's key
        self.error: BaseException | None = None  # to be raised in it
        self.is_picking = False  # it is running the scheduler's own code, in which nothing is a step
        self.reads_real_time = False  # that code has called a library, which may wait until some time has passed
        self.is_collecting = False  # the garbage collector is running finalizers in it
        self.may_have_lost_the_gil = False  # inside its latest instruction, so its next hook is a switch point
        self.instructions: list[Any] = []  # that it has begun and may still be inside, the innermost last
        self.is_sending = False  # it is inside a driver, whose request may have left already
        self.is_in_a_loop = False  # when it last gave up the turn
        self.resumed_at = 0.0
        self.has_begun = state != PARKED
        self.is_pooled = False
        self.future: Any = None  # a weak reference to the future of the job that it is running
        self.met_at = 0  # if it is adopted, the number of the lock or queue at which it met the program
        self.is_idle_worker = False  # between a pool's jobs, where order decides nothing
        self.is_adopted = False  # it was there before the scope
        self.has_ended = False  # for the main thread, which others can join once the script is over
        # These are for a scope that has several processes.
        self.hides = Hides.NOTHING
        self.signals: list[int] = []  # whose handlers it is to run
        self.waits_for_uncontrolled = False  # a process that takes no turns
        self.starting: Any = None  # the child that it is in the middle of starting
        self.submits_to: Any = None  # the executor that it is giving a job
        self.works_for: Site | None = None  # the line to name, where none of the program's is running


class Resume(Wait):
    """A thread can go on."""

    __slots__ = ("thread",)
    kind = "Thread"

    def __init__(self, actor: Actor, key: str, thread: ControlledThread) -> None:
        super().__init__(actor, key)
        self.thread = thread

    def take(self) -> ControlledThread:
        return self.thread


def at_once() -> bool:
    return True
