"""Pipes and pairs of sockets. Writes conflict at the tail and reads at the head, and a read follows its write."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Sequence
from select import PIPE_BUF
from stat import S_ISFIFO, S_ISSOCK
from typing import TYPE_CHECKING, Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..connections import is_ready
from ..replacing import Patch, Redirect, copy_of_builtin
from .calling import Caller, caller, is_called_by, label_for
from .line import real_fcntl, real_fstat
from .notes import Kernel, Use

if TYPE_CHECKING:
    from .group import Group

TRANSFERS = ("read", "readall", "readinto", "readv", "write", "writev")
_READ_TO_THE_END = ("subprocess",)  # in whatever pieces it comes
_real_read, _real_write, _real_readlink = map(copy_of_builtin, (os.read, os.write, os.readlink))
_UNKNOWN = Kernel(("pipe", "a socket"), "a socket that is used as a file")


def is_a_pipe(status: os.stat_result) -> bool:
    return S_ISFIFO(status.st_mode) or S_ISSOCK(status.st_mode)


def _access_mode(descriptor: int) -> int:
    return int(real_fcntl(descriptor, fcntl.F_GETFL)) & os.O_ACCMODE


def _ends_here(group: Group, inode: int) -> list[int]:
    def is_still_open(descriptor: int) -> bool:
        try:
            return bool(real_fstat(descriptor).st_ino == inode)
        except OSError:
            return False

    return list(filter(is_still_open, group.pipe_ends.get(inode, ())))


def _holds_the_other_end(group: Group, descriptor: int, inode: int) -> bool:
    if (peer := group.shared.get(("peer", inode), inode)) != inode:
        return bool(_ends_here(group, peer))
    return any(_access_mode(each) != _access_mode(descriptor) for each in _ends_here(group, inode))


def note_end(group: Group, descriptor: int, status: os.stat_result) -> None:
    """A pipe is the program's own if one of its processes has had both ends."""
    inode = status.st_ino
    group.pipe_ends.setdefault(inode, set()).add(descriptor)
    if group.shared.get(("peer", inode)) is not None:
        return
    if S_ISFIFO(status.st_mode):
        if _holds_the_other_end(group, descriptor, inode):
            group.shared["peer", inode] = inode
        return
    known = group.scheduler.world.connections.known.get(descriptor)
    if known is not None and known.identity[1] == inode and known.peer is not None and not known.is_for_wakeups:
        group.shared["peer", inode] = known.peer.identity[1]


def note_pair(descriptors: Sequence[int]) -> None:
    if (found := caller()) is not None:
        for descriptor in descriptors:
            note_end(found.group, descriptor, real_fstat(descriptor))


def is_inside(group: Group, descriptor: int) -> bool:
    try:
        is_known = group.shared.get(("peer", real_fstat(descriptor).st_ino)) is not None
        return is_known or "pidfd" in _real_readlink(f"/proc/self/fd/{descriptor}")
    except OSError:
        return False


def _pipe(inode: int) -> Kernel:
    """It is named after the end that is written to."""
    is_a_queues = is_called_by("multiprocessing.queues", depth=6)
    return Kernel(("pipe", inode), "a multiprocessing queue" if is_a_queues else "a pipe")


def _source_of(group: Group, status: os.stat_result) -> int | None:
    """The inode of the end that feeds this one. None for a socket whose other end is not known."""
    return status.st_ino if S_ISFIFO(status.st_mode) else group.shared.get(("peer", status.st_ino))


def note_closed(found: Caller, descriptor: int, status: os.stat_result) -> None:
    mode, source = _access_mode(descriptor), _source_of(found.group, status)
    if source is None:
        return
    if mode != os.O_RDONLY:
        note_writer_gone(found, status.st_ino)
    if mode != os.O_WRONLY:
        found.notes.uses(_pipe(source), "readers", Use.ADDS)


def note_writer_gone(found: Caller, inode: int) -> None:
    found.notes.uses(_pipe(inode), "writers", Use.ADDS)
    found.group.notes.leads_to(("closed", inode, found.shared.count(("closes", inode))))


def _follow_the_next_bytes(found: Caller, source: int) -> None:
    """They come from the first write that is unread. With none, every writer has closed its end."""
    number = found.shared.get(("read", source), (1, 0))[0]
    if number <= found.shared.get(("writes", source), 0):
        found.notes.comes_after(("written", source, number))
    else:
        closes = range(1, found.shared.get(("closes", source), 0) + 1)
        found.notes.comes_after(*(("closed", source, number) for number in closes))


def _note_look(found: Caller, descriptor: int, status: os.stat_result, source: int) -> None:
    found.notes.uses(_pipe(source), "tail", Use.READS)
    if not _holds_the_other_end(found.group, descriptor, status.st_ino):
        found.notes.uses(_pipe(source), "writers", Use.READS)


def note_select(descriptors: Sequence[int], timeout: float | None, is_any_ready: bool | None) -> None:
    """Before the wait, with None, and after it. A long wait for one pipe only follows what ends it."""
    if (found := caller()) is None or found.is_hidden or is_called_by(*_READ_TO_THE_END):
        return
    only_waits = len(descriptors) == 1 and not found.may_give_up(timeout) and is_any_ready is not False
    for descriptor in descriptors:
        try:
            status = real_fstat(descriptor)
        except OSError:
            continue
        if not is_a_pipe(status) or (source := _source_of(found.group, status)) is None:
            continue
        if only_waits and is_any_ready and is_ready(descriptor):
            _follow_the_next_bytes(found, source)
        elif not only_waits:
            _note_look(found, descriptor, status, source)
        found.notes.uses(_pipe(source), "head", Use.READS)


class Transfer:
    """One call that reads from a pipe, or writes to it."""

    def __init__(self, found: Caller, descriptor: int, status: os.stat_result, has_a_point: bool) -> None:
        self._found, self._descriptor, self._status, self._has_a_point = found, descriptor, status, has_a_point
        self._blocks = not real_fcntl(descriptor, fcntl.F_GETFL) & os.O_NONBLOCK
        self._source = _source_of(found.group, status)

    def make(self, name: str, real: Any, arguments: Sequence[Any]) -> Any:
        is_a_write = name.startswith("write")
        if _access_mode(self._descriptor) == (os.O_RDONLY if is_a_write else os.O_WRONLY):
            return real(*arguments)  # which says what is wrong
        if self._source is None:
            self._found.notes.uses(_UNKNOWN, "", Use.CHANGES)
        if is_a_write:
            return self._write(real, arguments, name == "writev")
        if name != "readall" and not (name == "read" and arguments[1:] in ((), (None,), (-1,))):
            return self._read(lambda: real(*arguments), _size_wanted(name, arguments))
        pieces = [] if self._blocks else [self._read(lambda: real(*arguments), None)]
        while self._blocks and (piece := self._read(lambda: _real_read(self._descriptor, 1 << 16), None)):
            pieces.append(piece)
        return b"".join(pieces) if self._blocks else pieces[0]

    def _point(self, call: str) -> None:
        if self._has_a_point:
            self._found.point(label_for(call))

    def _wait(self, for_writing: bool) -> None:
        def can_go() -> bool:
            return is_ready(self._descriptor, for_writing)

        me = self._found.me
        me.descriptors = [self._descriptor]
        try:
            self._found.wait(can_go, can_go, _pipe(0).title)
        finally:
            me.descriptors = ()

    def _read(self, read: Any, wanted: int | None) -> Any:
        """With no size `wanted`, the pieces do not matter."""
        found, source = self._found, self._source
        self._point("read")
        if self._blocks and wanted != 0 and not is_ready(self._descriptor):
            if source is not None:
                found.notes.uses(_pipe(source), "head", Use.CHANGES)
            self._wait(for_writing=False)
        if source is None:
            return read()
        if self._blocks or is_ready(self._descriptor):
            _follow_the_next_bytes(found, source)
        if not self._blocks:
            _note_look(found, self._descriptor, self._status, source)
        found.notes.uses(_pipe(source), "head", Use.CHANGES)
        result = read()
        size = result if type(result) is int else len(result or b"")
        writes = self._consume(source, size)
        if size and wanted is not None and (writes > 1 or size < wanted) and not is_called_by(*_READ_TO_THE_END):
            found.notes.uses(_pipe(source), "tail", Use.READS)  # how much it got depends on how many had come
        return result

    def _consume(self, source: int, size: int) -> int:
        """Returns how many writes those bytes came from."""
        shared, writes = self._found.shared, 0
        number, used = shared.get(("read", source), (1, 0))
        while size and (length := shared.get(("length", source, number))) is not None:
            taken = min(size, length - used)
            size, used, writes = size - taken, used + taken, writes + 1
            if used == length:
                number, used = number + 1, 0
        shared["read", source] = number, used
        return writes

    def _write(self, real: Any, arguments: Sequence[Any], has_pieces: bool) -> Any:
        """A pipe that can be written to has room for `PIPE_BUF` bytes, so a longer write is made in such pieces."""
        self._point("write")
        if not self._blocks:
            return self._note_written(lambda: real(*arguments))
        try:
            rest = whole = memoryview(b"".join(arguments[1]) if has_pieces else arguments[1]).cast("B")
        except (TypeError, IndexError):
            return real(*arguments)

        def fill() -> int:
            size = _real_write(self._descriptor, rest[:PIPE_BUF])
            while size < len(rest) and is_ready(self._descriptor, for_writing=True):
                size += _real_write(self._descriptor, rest[size : size + PIPE_BUF])
            return int(size)

        while rest:
            self._wait(for_writing=True)
            rest = rest[self._note_written(fill) :]
        return len(whole)

    def _note_written(self, write: Any) -> Any:
        found, inode = self._found, self._status.st_ino
        found.notes.uses(_pipe(inode), "tail", Use.CHANGES)
        if not found.is_hidden and not _holds_the_other_end(found.group, self._descriptor, inode):
            found.notes.uses(_pipe(inode), "readers", Use.READS)
        if size := write():
            number = found.shared.count(("writes", inode))
            found.shared["length", inode, number] = size
            found.notes.leads_to(("written", inode, number))
        return size


def _size_wanted(name: str, arguments: Sequence[Any]) -> int:
    try:
        if name == "read":
            return int(arguments[1])
        return sum(memoryview(each).nbytes for each in (arguments[1] if name == "readv" else arguments[1:2]))
    except (TypeError, ValueError, IndexError):  # the call itself says what is wrong
        return 0


def _making(builtin: Any) -> Patch:
    real = copy_of_builtin(builtin)

    def make(*arguments: Any) -> Any:
        note_pair(ends := real(*arguments))
        return ends

    return Redirect(builtin, make)


_PATCHES = [_making(vars(os)[name]) for name in ("pipe", "pipe2") if hasattr(os, name)]


def patches() -> list[Patch]:
    return _PATCHES
