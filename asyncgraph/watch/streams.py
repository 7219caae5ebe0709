"""Open files and other streams as state. A file is the same state through every object that has it open."""

from __future__ import annotations

from collections.abc import Hashable
from io import BufferedRandom, BufferedReader, BufferedWriter, BytesIO, FileIO, StringIO, TextIOWrapper
from os import fstat, readlink
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import is_a, stored_attribute
from ..core.unpatched import path_text, realpath
from .log import APPEND, READ_ALL, WRITE, WRITE_ALL, Action, Hook, note_named, note_read, note_write, state


def _innermost(stream: Any) -> Any:
    for wrappers, name in ((TextIOWrapper, "buffer"), ((BufferedReader, BufferedWriter, BufferedRandom), "raw")):
        if is_a(stream, wrappers) and (inner := stored_attribute(stream, name)) is not None:
            stream = inner
    return stream


def _name_of(file: FileIO) -> tuple[str, Hashable] | None:
    try:
        descriptor, name = FileIO.fileno(file), stored_attribute(file, "name")
        if descriptor in (1, 2) and (type(name) is not str or name.startswith("<")):
            return "stream", "stdout" if descriptor == 1 else "stderr"
        if type(name) is str or type(name) is bytes:
            return "file", realpath(path_text(name))
        if type(name) is not int:  # a path object, whose text only its own code knows
            return "file", readlink(f"/proc/self/fd/{descriptor}")
        return "stream", fstat(descriptor).st_ino
    except (OSError, ValueError):
        return None


def _is_only_read(stream: Any) -> bool:
    try:
        return is_a(stream, FileIO) and not FileIO.writable(stream)
    except ValueError:  # it is closed
        return False


def use_stream(stream: Any, action: Action, hook: Hook) -> None:
    stream = _innermost(stream)
    state.note_outside_change()
    name = _name_of(stream) if is_a(stream, FileIO) else None
    if name is not None:
        note_named(name, None, READ_ALL if action == WRITE_ALL and _is_only_read(stream) else action, hook)
    if name is None or action != APPEND:
        if action == READ_ALL:
            note_read(stream, None, action, hook)
        else:
            note_write(stream, None, action, hook)


def close_stream(stream: Any, hook: Hook) -> None:
    """Closing a file hands over what was written to it."""
    inner = _innermost(stream)
    if is_a(stream, StringIO | BytesIO):
        note_write(stream, "closed", WRITE, hook)
    elif not _is_only_read(inner) and stored_attribute(inner, "closed") is not True:
        use_stream(inner, APPEND, hook)
