"""Open files and other streams as state. A file is the same state through every object and descriptor that has it."""

from __future__ import annotations

from collections.abc import Hashable
from io import BufferedRandom, BufferedReader, BufferedWriter, BytesIO, FileIO, StringIO, TextIOWrapper
from mmap import mmap
from os import fstat, readlink, stat_result
from stat import S_ISDIR, S_ISREG, S_ISSOCK
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import is_a, stored_attribute
from . import shared_memory
from .log import APPEND, READ, READ_ALL, WRITE_ALL, Action, Hook, note_named, note_read, note_write, state

Name = tuple[str, Hashable]
_ANY_FILE = "stream", "an open file"  # where the system does not say which path a descriptor has
_MAPS = "process", "memory that is mapped"  # which maps overlap is not known
locked: set[Hashable] = set()  # the files that this run has tried to lock
duplicated: set[Name] = set()  # the files that have two descriptors with one position
_mapped: dict[int, list[Name]] = {}  # by the id of a map, the file behind it


def other_names(status: stat_result) -> list[Name]:
    """A file with hard links is also known by its inode."""
    is_linked = S_ISREG(status.st_mode) and status.st_nlink > 1
    return [("link", (status.st_dev, status.st_ino))] if is_linked else []


def names_of(descriptor: int, knows_outputs: bool = True) -> list[Name]:
    """No name if it is closed."""
    if knows_outputs and descriptor in (1, 2):
        return [("stream", "stdout" if descriptor == 1 else "stderr")]
    try:
        status = fstat(descriptor)
    except (OSError, OverflowError):
        return []
    if S_ISSOCK(status.st_mode):  # which one is its other end is not known
        return [("stream", "a socket that is used as a file")]
    if not (S_ISREG(status.st_mode) or S_ISDIR(status.st_mode)):
        return [("stream", status.st_ino)]
    try:
        return [("file", readlink(f"/proc/self/fd/{descriptor}").removesuffix(" (deleted)")), *other_names(status)]
    except OSError:
        state.listener.assume("a file that is open is not also reached by its path")
        return [_ANY_FILE]


def descriptor_of(thing: Any) -> int | None:
    """Of a number or an open file."""
    if is_a(thing, int):
        return None if type(thing) is bool else int.__index__(thing)
    try:
        return FileIO.fileno(inner) if is_a(inner := innermost(thing), FileIO) else None
    except ValueError:  # it is closed
        return None


def note_position(descriptor: int, hook: Hook, action: Action = WRITE_ALL) -> None:
    """A read or a write moves it for all who share the descriptor, or have a duplicate of it."""
    for each in (descriptor, *(duplicated.intersection(names_of(descriptor)) if duplicated else ())):
        note_named(("descriptor", each), None, action, hook)


def innermost(stream: Any) -> Any:
    for wrappers, name in ((TextIOWrapper, "buffer"), ((BufferedReader, BufferedWriter, BufferedRandom), "raw")):
        if is_a(stream, wrappers) and (inner := stored_attribute(stream, name)) is not None:
            stream = inner
    return stream


def _is_only_read(stream: Any) -> bool:
    try:
        return is_a(stream, FileIO) and not FileIO.writable(stream)
    except ValueError:  # it is closed
        return False


def use_stream(stream: Any, action: Action, hook: Hook) -> None:
    stream = innermost(stream)
    state.note_outside_change()
    # Among processes, the file is noted when the system is called. Only the object itself is used here.
    descriptor = descriptor_of(stream) if not state.has_processes or hook.kind == "seen later" else None
    for name in names_of(descriptor) if descriptor is not None else ():
        note_named(name, None, READ_ALL if action == WRITE_ALL and _is_only_read(stream) else action, hook)
        if name[0] == "file" and descriptor is not None:
            note_position(descriptor, hook, READ if action == APPEND else action)
    if action == READ_ALL:
        note_read(stream, None, action, hook)
    elif descriptor is None or action != APPEND:
        note_write(stream, None, action, hook)
    else:
        ask_if_open(stream, hook)


def ask_if_open(stream: Any, hook: Hook) -> None:
    note_read(innermost(stream), "closed", READ, hook)


def flush_stream(stream: Any, hook: Hook) -> None:
    """What was written to a buffer reaches the file only now."""
    inner = innermost(stream)
    ask_if_open(inner, hook)
    if inner is not stream and not _is_only_read(inner) and stored_attribute(inner, "closed") is not True:
        use_stream(inner, APPEND, hook)


def close_stream(stream: Any, hook: Hook) -> None:
    """Closing a file hands over what was written to it, and lets go of its lock."""
    inner = innermost(stream)
    if not is_a(stream, StringIO | BytesIO):
        flush_stream(stream, hook)
    if not state.has_processes and (descriptor := descriptor_of(inner)) is not None:
        release_lock(descriptor, hook)
    for each in (inner, stream):  # once it is detached, nothing leads from the outer to the inner
        note_write(each, None, WRITE_ALL, hook)


def use_lock(descriptor: int, hook: Hook) -> None:
    for _, name in names_of(descriptor):
        locked.add(name)
        note_named(("file lock", name), None, WRITE_ALL, hook)


def release_lock(descriptor: int, hook: Hook) -> None:
    if locked and any(name in locked for _, name in names_of(descriptor)):
        use_lock(descriptor, hook)


def map_made(descriptor: int, made: Any, hook: Hook) -> None:
    _mapped[id(made)] = names_of(descriptor)


def use_map(thing: Any, action: Action, hook: Hook) -> None:
    """It does nothing for an object that is no map, and lies in none."""
    shared_memory.use(thing, action == WRITE_ALL, hook)
    if is_a(thing, mmap):
        for name in (_MAPS, *_mapped.get(id(thing), ())):
            note_named(name, None, action, hook)
