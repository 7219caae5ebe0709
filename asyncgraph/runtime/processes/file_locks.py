"""`flock`, which belongs to an open file, and `lockf`, which belongs to a process. The kernel decides who gets each.

An exclusive lock of a whole file, with one owner, is a lock like any other to the search. Shared locks
commute. Any other use of a lock conflicts with every use.
"""

from __future__ import annotations

import errno
import fcntl
import os
import struct
import tempfile
from collections.abc import Callable, Hashable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..clock import real_sleep
from ..observer import Sync
from ..replacing import Patch, Redirect, copy_of_builtin
from ..threads.controlled import Hides
from .calling import Caller, label_for, program_caller
from .line import real_fcntl, real_fstat
from .notes import Kernel, Use

_real_flock, _real_lockf, _real_readlink = map(copy_of_builtin, (fcntl.flock, fcntl.lockf, os.readlink))
_RANGE = struct.Struct("hhqqi4x")  # C's `struct flock`: type, whence, start, length, process
_COPIES = "copies"  # of the descriptor that has a `flock`, which lasts until the last is closed
_TYPES = {fcntl.LOCK_SH: fcntl.F_RDLCK, fcntl.LOCK_EX: fcntl.F_WRLCK, fcntl.LOCK_UN: fcntl.F_UNLCK}


def _lock_of(sort: str, descriptor: int, status: os.stat_result) -> Kernel:
    """A file that has been unlinked is not the one that now has its path, so a lock goes by inode."""
    folder, _, name = _real_readlink(f"/proc/self/fd/{descriptor}").removesuffix(" (deleted)").rpartition("/")
    title = "a temporary file" if folder == tempfile.tempdir and name.startswith(tempfile.template) else f"file {name}"
    return Kernel((sort, status.st_dev, status.st_ino), f"the lock of {title}")


class _Request:
    def __init__(self, found: Caller, sort: str, descriptor: int) -> None:
        self.found, self.status = found, real_fstat(descriptor)
        self.lock = _lock_of(sort, descriptor, self.status)
        self.key: Hashable = (sort, descriptor) if sort == "flock" else self.lock.identity
        self.is_plain = self.is_shared = False

    def unlock(self, call: Callable[[], Any]) -> Any:
        result = call()
        _note_release(self.found, self.key, self.lock, self.is_plain)
        return result

    def take(self, attempt: Callable[[], Any], is_free: Callable[[], bool], blocks: bool) -> Any:
        """`attempt` never blocks."""
        found, lock, results = self.found, self.lock, list[Any]()
        is_a_section = self.is_plain and self.key not in found.group.held

        def take() -> bool:
            found.notes.uses(lock, "", Use.READS if self.is_plain else Use.ADDS if self.is_shared else Use.CHANGES)
            found.notes.uses(lock, _COPIES, Use.READS)
            try:
                results.append(attempt())
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.EACCES) or not blocks:
                    if is_a_section:
                        found.notes.uses_lock(lock, Sync.PEEK)
                    raise
                self.must_wait()
            return bool(results)

        if is_a_section:
            found.notes.uses_lock(lock, Sync.ATTEMPT if blocks else Sync.PEEK)
        try:
            while found.waits_for_lock(lock, take, is_free, None) is not True:  # the scheduler has let go
                real_sleep(0.001)
        finally:
            found.me.waits_for_uncontrolled = False
        if is_a_section:
            found.notes.uses_lock(lock, Sync.ACQUIRE)
        if self.key not in found.group.held:
            found.shared["holders", lock.identity] = found.shared.get(("holders", lock.identity), 0) + 1
            found.takes(self.key, lock)
            found.group.sections.update([self.key] if is_a_section else [])
            found.group.shared_locks.update([self.key] if self.is_shared else [])
        elif not self.is_shared:
            found.group.shared_locks.discard(self.key)
        return results[0]

    def must_wait(self) -> None:
        """A holder that is none of ours lets go in real time."""
        shared = self.found.shared
        is_copied = shared.get(("copied", self.status.st_dev, self.status.st_ino))
        is_ours = shared.get(("holders", self.lock.identity)) or (
            is_copied and shared.get(("holders", self.lock.identity)) == 0
        )
        self.found.me.waits_for_uncontrolled = not is_ours


def _note_release(found: Caller, key: Hashable, lock: Kernel, is_plain: bool) -> None:
    if found.group.held.pop(key, None) is not None:
        found.shared["holders", lock.identity] = found.shared.get(("holders", lock.identity), 1) - 1
    is_shared = key in found.group.shared_locks
    found.group.shared_locks.discard(key)
    found.notes.uses(lock, "", Use.READS if is_plain else Use.ADDS if is_shared else Use.CHANGES)
    if key in found.group.sections:
        found.group.sections.remove(key)
        found.notes.uses_lock(lock, Sync.RELEASE)
    found.shared.count(("unlocks", os.getpid(), lock.identity))


def note_closed(found: Caller, descriptor: int, status: os.stat_result, is_copied: bool) -> None:
    """Any close ends its process's `lockf`. Only that of the last copy ends a `flock`."""
    held, of_the_process = found.group.held, ("lockf", status.st_dev, status.st_ino)
    if of_the_process in held:
        is_plain = of_the_process in found.group.sections
        _note_release(found, of_the_process, held[of_the_process].lock, is_plain)
    if (key := ("flock", descriptor)) in held:
        _note_release(found, key, held[key].lock, key in found.group.sections)
    if is_copied:
        found.notes.uses(_lock_of("flock", descriptor, status), _COPIES, Use.ADDS)


def _descriptor_of(file: Any) -> int | None:
    descriptor = file if isinstance(file, int) or not hasattr(file, "fileno") else file.fileno()
    try:
        real_fstat(descriptor)
    except (OSError, TypeError, OverflowError):  # the call itself says what is wrong
        return None
    return int(descriptor)


def _flock(file: Any, operation: Any, /) -> Any:
    found = program_caller()
    if found is None or not isinstance(operation, int) or (descriptor := _descriptor_of(file)) is None:
        return _real_flock(file, operation)

    def is_free() -> bool:
        """One that waits has lost any lock that it had, so this try changes nothing."""
        try:
            _real_flock(descriptor, operation | fcntl.LOCK_NB)
            _real_flock(descriptor, fcntl.LOCK_UN)
        except OSError as error:
            return error.errno != errno.EAGAIN
        return True

    found.point(label_for("flock"))
    request, group = _Request(found, "flock", descriptor), found.group
    has_one_owner = not group.shared.get(("copied", request.status.st_dev, request.status.st_ino))
    if operation & fcntl.LOCK_UN:
        request.is_plain = has_one_owner and (request.key in group.sections or request.key not in group.held)
        return request.unlock(lambda: _real_flock(descriptor, operation))
    request.is_plain = has_one_owner and bool(operation & fcntl.LOCK_EX)
    request.is_shared = has_one_owner and not request.is_plain
    if request.key in group.held and not (request.is_plain and request.key in group.sections):
        request.is_plain = False
        _note_release(found, request.key, request.lock, is_plain=False)  # a lock is given up before it is converted
    blocks = not operation & fcntl.LOCK_NB
    return request.take(lambda: _real_flock(descriptor, operation | fcntl.LOCK_NB), is_free, blocks)


class _RangeRequest(_Request):
    def __init__(self, found: Caller, descriptor: int, wanted: bytes) -> None:
        super().__init__(found, "lockf", descriptor)
        self._descriptor, self._wanted = descriptor, wanted
        kind, *place, _ = _RANGE.unpack(wanted[: _RANGE.size].ljust(_RANGE.size, b"\0"))
        self.unlocks, self._is_whole = kind == fcntl.F_UNLCK, not any(place)
        is_alone = sum(each.hides is Hides.NOTHING for each in found.scheduler.threads) < 2
        is_new = self.key not in found.group.held or self.key in found.group.sections
        self.is_plain = is_alone and is_new and self._is_whole and kind != fcntl.F_RDLCK
        self.is_shared = kind == fcntl.F_RDLCK and (
            self.key not in found.group.held or self.key in found.group.shared_locks
        )

    def make(self, attempt: Callable[[], Any], blocks: bool) -> Any:
        group = self.found.group
        if not self.is_plain and self.key in group.sections:  # what it holds from here on is no plain section
            group.sections.remove(self.key)
            self.found.notes.uses_lock(self.lock, Sync.RELEASE)
        if self.unlocks:
            holding, result = group.held.get(self.key), self.unlock(attempt)
            group.held.update({self.key: holding} if holding is not None and not self._is_whole else {})
            return result
        try:
            return self.take(attempt, lambda: self._holder() is None, blocks)
        finally:
            self.found.shared["awaits", os.getpid()] = None

    def _holder(self) -> int | None:
        kind, *_, pid = _RANGE.unpack(real_fcntl(self._descriptor, fcntl.F_GETLK, self._wanted)[: _RANGE.size])
        holder, shared = None if kind == fcntl.F_UNLCK else pid, self.found.shared
        if holder is not None:
            unlocks = "unlocks", holder, self.lock.identity
            shared["awaits", os.getpid()] = holder, unlocks, shared.get(unlocks)
        return holder

    def must_wait(self) -> None:
        """The kernel refuses a wait that would close a cycle of processes, but ours never wait in the kernel."""
        found, holder, seen = self.found, self._holder(), set()
        found.me.waits_for_uncontrolled = not (found.group.controls(holder) or holder == found.shared.get("root"))
        if any(key != self.key and key[0] == "lockf" for key in found.group.held) or not self.is_plain:  # type: ignore[index]
            found.notes.uses(Kernel("waits for lockf", "the waits for files' locks"), "", Use.CHANGES)
        while holder is not None and holder not in seen:
            if holder == os.getpid():
                raise OSError(errno.EDEADLK, os.strerror(errno.EDEADLK))
            seen.add(holder)
            holder, unlocks, count = found.shared.get(("awaits", holder)) or (None, None, None)
            holder = holder if found.shared.get(unlocks) == count else None


def _lockf(file: Any, command: Any, length: Any = 0, start: Any = 0, whence: Any = 0, /) -> Any:
    found, numbers = program_caller(), (command, length or 0, start or 0, whence)
    is_valid = all(isinstance(each, int) for each in numbers) and command & ~fcntl.LOCK_NB in _TYPES
    if found is None or not is_valid or (descriptor := _descriptor_of(file)) is None:
        return _real_lockf(file, command, length, start, whence)
    found.point(label_for("lockf"))
    request = _RangeRequest(found, descriptor, _RANGE.pack(_TYPES[command & ~fcntl.LOCK_NB], whence, start, length, 0))
    at_once = command if request.unlocks else command | fcntl.LOCK_NB
    return request.make(lambda: _real_lockf(descriptor, at_once, length, start, whence), not command & fcntl.LOCK_NB)


def _fcntl(file: Any, command: Any, *arguments: Any) -> Any:
    is_on_locks = command in (fcntl.F_GETLK, fcntl.F_SETLK, fcntl.F_SETLKW, *_OF_OPEN_FILES)
    found = program_caller() if is_on_locks and arguments and type(arguments[0]) is bytes else None
    if found is None or (descriptor := _descriptor_of(file)) is None:
        return real_fcntl(file, command, *arguments)
    found.point(label_for("fcntl"))
    if command in (fcntl.F_SETLK, fcntl.F_SETLKW):
        request = _RangeRequest(found, descriptor, arguments[0])
        return request.make(lambda: real_fcntl(descriptor, fcntl.F_SETLK, *arguments), command == fcntl.F_SETLKW)
    found.notes.uses(_lock_of("lockf", descriptor, real_fstat(descriptor)), "", Use.CHANGES)
    if command in _OF_OPEN_FILES:
        found.group.scope.evidence.doubt("it uses the locks of open file descriptions, whose ends are not followed")
    return real_fcntl(file, command, *arguments)


def _os_lockf(descriptor: Any, command: Any, length: Any, /) -> Any:
    """It locks from the file's position."""
    modes = {os.F_LOCK: fcntl.LOCK_EX, os.F_TLOCK: fcntl.LOCK_EX | fcntl.LOCK_NB, os.F_ULOCK: fcntl.LOCK_UN}
    found = program_caller()
    if found is None or type(descriptor) is not int or _descriptor_of(descriptor) is None:
        return _real_os_lockf(descriptor, command, length)
    found.point(label_for("lockf"))
    if command not in modes:
        found.notes.uses(_lock_of("lockf", descriptor, real_fstat(descriptor)), "", Use.CHANGES)
        return _real_os_lockf(descriptor, command, length)
    wanted = _RANGE.pack(_TYPES[modes[command] & ~fcntl.LOCK_NB], os.SEEK_CUR, 0, length, 0)
    at_once = os.F_TLOCK if command == os.F_LOCK else command
    return _RangeRequest(found, descriptor, wanted).make(
        lambda: _real_os_lockf(descriptor, at_once, length), command == os.F_LOCK
    )


_real_os_lockf = copy_of_builtin(os.lockf)
_OF_OPEN_FILES = tuple(value for name, value in vars(fcntl).items() if name.startswith("F_OFD_"))
_PATCHES: list[Patch] = [
    Redirect(fcntl.flock, _flock),
    Redirect(fcntl.lockf, _lockf),
    Redirect(fcntl.fcntl, _fcntl),
    Redirect(os.lockf, _os_lockf),
]


def patches() -> list[Patch]:
    return _PATCHES
