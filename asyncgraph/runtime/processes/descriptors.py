"""What a process has open: which files it shares with others, and what closing each descriptor does."""

from __future__ import annotations

import os
from collections.abc import Iterator
from stat import S_ISREG
from typing import TYPE_CHECKING

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..replacing import copy_of_builtin
from . import file_locks, pipes
from .calling import Caller
from .line import real_fstat
from .notes import Kernel, Use

if TYPE_CHECKING:
    from .group import Group

_real_listdir = copy_of_builtin(os.listdir)


def status_of(descriptor: int) -> os.stat_result | None:
    try:
        return real_fstat(descriptor)  # type: ignore[no-any-return]
    except (OSError, OverflowError):  # the call itself says what is wrong
        return None


def _all_open() -> Iterator[tuple[int, os.stat_result]]:
    for descriptor in sorted(map(int, _real_listdir("/proc/self/fd"))):
        if (status := status_of(descriptor)) is not None:
            yield descriptor, status


def note_outputs(root: Group) -> None:
    for descriptor, name in ((2, "stderr"), (1, "stdout")):
        if (status := status_of(descriptor)) is not None:
            root.shared["output", status.st_dev, status.st_ino] = name


def output_name(group: Group, status: os.stat_result) -> str | None:
    """Which of the root's own two it is, if any."""
    name: str | None = group.shared.get(("output", status.st_dev, status.st_ino))
    return name


def note_inherited(group: Group) -> None:
    """A child gets copies of these, and with them a file's position and its `flock`."""
    for descriptor, status in _all_open():
        if pipes.is_a_pipe(status):
            pipes.note_end(group, descriptor, status)
        else:
            note_copied(group, status)


def note_copied(group: Group, status: os.stat_result) -> None:
    if not is_copied(group, status):
        group.shared["copied", status.st_dev, status.st_ino] = True


def is_copied(group: Group, status: os.stat_result) -> bool:
    return bool(group.shared.get(("copied", status.st_dev, status.st_ino)))


def note_moved(found: Caller, status: os.stat_result) -> None:
    if is_copied(found.group, status):
        found.notes.uses(Kernel(("position", status.st_dev, status.st_ino), "the position in a file"), "", Use.CHANGES)


def note_sentinel(found: Caller, pid: int, descriptor: int) -> None:
    """The pipe that becomes ready at a child's end. Under a fork server, the child does not hold it."""
    if (status := status_of(descriptor)) is not None:
        found.shared["sentinel", pid] = found.shared["peer", status.st_ino] = status.st_ino


def note_given_away(group: Group, descriptor: int) -> None:
    """The pipe's other end is in a process that takes no turns, which may hand it on."""
    if (status := status_of(descriptor)) is not None:
        group.shared["peer", status.st_ino] = None


def note_closed(found: Caller, descriptor: int, status: os.stat_result) -> None:
    found.group.written_files.discard(descriptor)
    if pipes.is_a_pipe(status):
        pipes.note_closed(found, descriptor, status)
    else:
        file_locks.note_closed(found, descriptor, status, is_copied(found.group, status))


def note_all_closed(found: Caller, flushes: bool) -> None:
    """The process ends. If it `flushes`, Python will yet write what its files' buffers hold."""
    for descriptor, status in _all_open():
        if flushes and S_ISREG(status.st_mode) and descriptor in found.group.written_files:
            found.notes.uses_file(descriptor, Use.CHANGES)
        note_closed(found, descriptor, status)
    if (sentinel := found.shared.get(("sentinel", os.getpid()))) is not None:
        pipes.note_writer_gone(found, sentinel)
