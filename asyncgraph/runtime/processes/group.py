"""What the root and a child have in common: the state that travels with the turn."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...policies.waits import Wait
from ..scheduler import Scheduler
from ..threads.controlled import ControlledThread
from ..waiting import Waits
from . import files, pipes, semaphores
from .calling import Caller, Holding, caller
from .notes import Notes


class Shared:
    """A dict of which every process has a copy. Its values are immutable, and only the changes are sent."""

    def __init__(self) -> None:
        self.values: dict[Hashable, Any] = {}
        self._changes: dict[Hashable, Any] = {}

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self.values.get(key, default)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        self.values[key] = self._changes[key] = value

    def count(self, key: Hashable) -> int:
        """One more than the last time."""
        self[key] = number = int(self.get(key, 0)) + 1
        return number

    def append(self, key: Hashable, item: Any) -> None:
        self[key] = (*self.get(key, ()), item)

    def take_changes(self) -> dict[Hashable, Any]:
        changes, self._changes = self._changes, {}
        return changes


class Group:
    """One process's part in a scope that has several."""

    is_root = False

    def __init__(self, scheduler: Scheduler, address: str, number: int) -> None:
        self.scheduler, self.scope = scheduler, scheduler.scope
        self.address = address  # at which the root listens
        self.number = number  # the root's is 0
        self.shared = Shared()
        self.notes = Notes()
        self.stack = contextlib.ExitStack()  # what is undone when it closes
        self.held: dict[Hashable, Holding] = {}  # the locks that this process has
        self.sections: set[Hashable] = set()  # those of its locks of files that are plain critical sections
        self.shared_locks: set[Hashable] = set()  # and those that others may hold too
        self.pipe_ends: dict[int, set[int]] = {}  # the descriptors that it may have of each pipe, by inode
        self.written_files: set[int] = set()  # the descriptors that it has opened for writing

    def turn_leaves(self) -> None:
        self.shared["time"] = self.scheduler.clock.now, self.scheduler.handovers
        for observer in self.scope.observers:
            observer.turn_leaves(self.shared)

    def turn_arrives(self, changes: dict[Hashable, Any]) -> None:
        self.shared.values.update(changes)
        now, self.scheduler.handovers = self.shared.get("time")
        if now > self.scheduler.clock.now:
            self.scheduler.clock.rest_until(now)
        for observer in self.scope.observers:
            observer.turn_arrives(self.shared)

    def controls(self, pid: int | None) -> bool:
        """Whether that process takes turns, or did until it ended."""
        return bool(self.shared.get(("controlled", pid)))

    def has_ended(self, pid: int) -> bool:
        return bool(self.shared.get(("ended", pid)))

    def is_inside(self, descriptor: int) -> bool:
        """Whether only a step of one of the processes can make it ready."""
        return pipes.is_inside(self, descriptor)

    def note_pair(self, descriptors: Sequence[int]) -> None:
        pipes.note_pair(descriptors)

    def note_select(self, descriptors: Sequence[int], timeout: float | None, is_any_ready: bool | None) -> None:
        pipes.note_select(descriptors, timeout, is_any_ready)

    def note_opening(self, path: Any, flags: int) -> None:
        """C code is about to open a file."""
        if (found := caller()) is not None:
            files.note_opening(found, path, flags)

    def lock_for_advice(self) -> semaphores.ImaginedLock:
        return semaphores.ImaginedLock()

    def gather(self) -> bool:
        """Let the other processes say what they have ready. Returns whether any ran Python."""
        return False

    def next_step(self) -> Wait | None:
        raise NotImplementedError

    def goes_on(self, me: ControlledThread) -> None:
        """A thread is about to use outside state, or has ended a wait."""

    def exit(self, found: Caller, how: str, flushes: bool = False) -> None:
        """The process is about to end, or to become another program."""

    def waits_elsewhere(self) -> list[Waits]:
        return []

    def is_any_at_work(self) -> bool:
        """Whether a child is running, other than a worker that has no job."""
        return False

    def has_work_elsewhere(self) -> bool:
        """Whether a child waits for something that real time will bring."""
        return False

    def stop(self) -> None:
        """The scheduler is stopping the program."""

    def finish(self, was_interrupted: bool = False) -> None:
        """Its scope is about to close."""

    def close(self) -> None:
        """Every process goes its own way."""
        self.scheduler.processes = self.scheduler.world.processes = None
        self.stack.close()
