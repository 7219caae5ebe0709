"""The system's calls on files, each with a switch point before it.

They are met below Python's buffers, so a write counts when it is flushed, and every rule is the kernel's own.
"""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable
from os import O_ACCMODE, O_APPEND, O_CREAT, O_EXCL, O_RDONLY, O_TRUNC, O_WRONLY, fspath
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..replacing import Patch, Redirect, copy_of_builtin, replaced
from ..threads.controlled import Hides
from . import descriptors, pipes
from .calling import Caller, is_called_by, label_for, program_caller
from .notes import ON_PATHS, Use

_TAKE_TWO_PATHS = ("rename", "replace", "link", "symlink")
_ON_FILES = {"fstat": Use.ASKS} | dict.fromkeys(("pread", "preadv", "lseek"), Use.READS)
_ON_FILES |= dict.fromkeys(("pwrite", "pwritev", "ftruncate", "fchmod"), Use.CHANGES)
_BETWEEN_FILES = {"sendfile": (Use.CHANGES, Use.READS), "copy_file_range": (Use.READS, Use.CHANGES)}
_ASK_IF_IT_EXISTS = ("genericpath", "posixpath")
_ONLY_FIND = ("exists", "lexists", "isdir", "isfile", "islink", "is_dir", "is_file", "is_symlink", "_joinrealpath")
_START_UP = ("_launch", "_main", "_close_stdin")
_FLAGS_OF_MODES = {"w": O_CREAT | O_TRUNC, "x": O_CREAT | O_EXCL, "a": O_CREAT | O_APPEND}
_real_access = copy_of_builtin(os.access)
_FILE: Any = io.FileIO
_fileno, _closes_its_descriptor = _FILE.fileno, _FILE.closefd.__get__


def _as_text(path: Any) -> Any:
    """The call is given this in place of the object, whose own code then runs only once."""
    return fspath(path) if isinstance(path, os.PathLike) else path


def _exists(path: Any, folder: int | None) -> bool:
    try:
        return bool(_real_access(path, os.F_OK, dir_fd=folder, follow_symlinks=False))
    except (OSError, TypeError, ValueError, OverflowError):  # the call itself says what is wrong
        return False


def _only_finds(name: str, path: Any, folder: int | None) -> bool:
    """Whether the call will change nothing, and learn only if the path is there."""
    if name in ("mkdir", "unlink", "remove", "rmdir"):
        return _exists(path, folder) == (name == "mkdir")
    return name in ("stat", "lstat") and is_called_by(*_ASK_IF_IT_EXISTS, "pathlib", functions=_ONLY_FIND, depth=2)


def _on_paths(name: str, real: Any) -> Callable[..., Any]:
    count = 2 if name in _TAKE_TWO_PATHS else 1

    def call(*arguments: Any, **keywords: Any) -> Any:
        if (found := program_caller()) is None or found.is_hidden:
            return real(*arguments, **keywords)
        arguments = (*map(_as_text, arguments[:count]), *arguments[count:])
        keywords = {key: _as_text(value) for key, value in keywords.items()}
        found.point(label_for(name))
        path, folder = arguments[0] if arguments else None, keywords.get("dir_fd")
        if isinstance(path, str | bytes) and _only_finds(name, path, folder):
            found.notes.finds_path(path, folder)
        else:
            found.notes.uses_path(name, arguments, keywords)
        return real(*arguments, **keywords)

    return call


def note_opening(found: Caller, path: str | bytes, flags: int, folder: int | None = None) -> None:
    found.point(label_for("open"))
    exists = _exists(path, folder)
    if not flags & O_CREAT or (flags & O_EXCL and exists):
        found.notes.finds_path(path, folder)
    parts = {"O_CREAT": flags & O_CREAT, "O_TRUNC": flags & O_TRUNC, "O_APPEND": flags & O_APPEND}
    for part, is_wanted in ({"O_EXCL": not exists} if flags & O_EXCL and flags & O_CREAT else parts).items():
        if is_wanted:
            found.notes.uses_path(part, [path], {"dir_fd": folder})


def _opening(real: Any, flags_of: Callable[[Any], int], names: tuple[str, str]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        if (found := program_caller()) is None or found.is_hidden or keywords.get("opener") is not None:
            return real(*arguments, **keywords)
        path = _as_text(arguments[0] if arguments else keywords.get(names[0]))
        if not isinstance(path, str | bytes):
            return real(*arguments, **keywords)
        if not arguments:
            del keywords[names[0]]
        flags = flags_of(arguments[1] if arguments[1:] else keywords.get(names[1]))
        if path != os.devnull:
            note_opening(found, path, flags, keywords.get("dir_fd"))
        opened = real(path, *arguments[1:], **keywords)
        if flags & O_ACCMODE != O_RDONLY:
            found.group.written_files.add(opened if type(opened) is int else opened.fileno())
        return opened

    return call


def _flags_of_mode(mode: Any) -> int:
    letters = mode if isinstance(mode, str) else ""
    return sum(flags for letter, flags in _FLAGS_OF_MODES.items() if letter in letters) | (
        O_WRONLY if set(letters) & set("wxa+") else O_RDONLY
    )


def _has_a_point(found: Caller, is_below_a_buffer: bool) -> bool:
    """A buffer keeps its lock during the call. Another thread that needs that would block where we cannot see."""
    others = (each for each in found.scheduler.threads if each is not found.me and each.hides is Hides.NOTHING)
    return not (is_below_a_buffer and any(others))


def _use_file(found: Caller, name: str, descriptor: int, status: os.stat_result, use: Use, has_a_point: bool) -> None:
    if found.is_hidden:
        return
    if has_a_point:
        found.point(label_for(name))
    if (output := descriptors.output_name(found.group, status)) is not None:
        if use is Use.CHANGES:
            found.notes.prints(output)
        return
    found.notes.uses_file(descriptor, use)
    if name not in ("fstat", "pread", "preadv", "pwrite", "pwritev"):
        descriptors.note_moved(found, status)


def _descriptor_of(thing: Any) -> int | None:
    if type(thing) is int:
        return thing
    try:
        return _fileno(thing)  # type: ignore[no-any-return]
    except (TypeError, ValueError):  # the call itself says what is wrong
        return None


def _on_descriptor(name: str, real: Any, uses: tuple[Use, ...]) -> Callable[..., Any]:
    """Its first arguments are descriptors, or it is a method of a raw file."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        found = program_caller()
        for thing, use in zip(arguments, uses, strict=False) if found is not None else ():
            assert found is not None
            descriptor = _descriptor_of(thing)
            if descriptor is None or (status := descriptors.status_of(descriptor)) is None:
                continue
            if (
                name.endswith("seek")
                and arguments[2:] in ((), (0,), (1,))
                and not descriptors.is_copied(found.group, status)
            ):
                continue  # only its own position moves
            has_a_point = _has_a_point(found, type(thing) is not int)
            if not pipes.is_a_pipe(status) or descriptors.output_name(found.group, status):
                _use_file(found, name, descriptor, status, use, has_a_point)
            elif name in pipes.TRANSFERS and not keywords:
                return pipes.Transfer(found, descriptor, status, has_a_point).make(name, real, arguments)
        return real(*arguments, **keywords)

    return call


def _closing(real: Any) -> Callable[..., Any]:
    def close(*arguments: Any, **keywords: Any) -> Any:
        found, thing = program_caller(), arguments[0] if arguments else keywords.get("fd")
        is_closed_for_real = found is not None and (not isinstance(thing, _FILE) or _closes_its_descriptor(thing))
        descriptor = _descriptor_of(thing) if is_closed_for_real else None
        if found is not None and descriptor is not None and (status := descriptors.status_of(descriptor)) is not None:
            if _has_a_point(found, type(thing) is not int) and _may_matter(found, status):
                found.point(label_for("close"))
            descriptors.note_closed(found, descriptor, status)
        return real(*arguments, **keywords)

    return close


def _may_matter(found: Caller, status: os.stat_result) -> bool:
    """Whether another process could tell that it has been closed. What a child closes as it starts, none can."""
    if is_called_by("multiprocessing.", depth=1, functions=_START_UP):
        return False
    return pipes.is_a_pipe(status) or bool(found.group.held) or descriptors.is_copied(found.group, status)


def _duplicating(real: Any) -> Callable[..., Any]:
    def duplicate(descriptor: Any, *arguments: Any, **keywords: Any) -> Any:
        found = program_caller()
        old = arguments[0] if arguments and type(arguments[0]) is int and arguments[0] != descriptor else -1
        if found is not None and (status := descriptors.status_of(old)) is not None:
            descriptors.note_closed(found, old, status)
        new = real(descriptor, *arguments, **keywords)
        if found is not None and (status := descriptors.status_of(new)) is not None:
            descriptors.note_copied(found.group, status)
        return new

    return duplicate


def _status_of_an_entry(entry: Any, **options: Any) -> Any:
    if (found := program_caller()) is not None and not found.is_hidden:
        found.point(label_for("stat"))
        found.notes.uses_path("stat", [entry.path], {})
    return _real_entry_status(entry, **options)


def _redirect(module: Any, name: str, make: Callable[[Any], Callable[..., Any]]) -> list[Patch]:
    builtin = vars(module).get(name)
    return [] if builtin is None else [Redirect(builtin, make(copy_of_builtin(builtin)))]


def _all_patches() -> list[Patch]:
    posix = __import__("posix")
    uses = {name: (use,) for name, use in _ON_FILES.items()} | _BETWEEN_FILES
    uses |= {"read": (Use.READS,), "readv": (Use.READS,), "write": (Use.CHANGES,), "writev": (Use.CHANGES,)}
    of_raw_files = dict.fromkeys(("read", "readall", "readinto", "seek"), Use.READS)
    of_raw_files |= dict.fromkeys(("write", "truncate"), Use.CHANGES)
    patches: list[Patch] = [
        *_redirect(posix, "open", lambda real: _opening(real, _flags_of_number, ("path", "flags"))),
        *_redirect(io, "open", lambda real: _opening(real, _flags_of_mode, ("file", "mode"))),
        *_redirect(posix, "close", _closing),
        *_redirect(posix, "dup", _duplicating),
        *_redirect(posix, "dup2", _duplicating),
        replaced(_FILE, "close", _closing(_FILE.close)),
        replaced(os.DirEntry, "stat", _status_of_an_entry),
    ]
    for name in ON_PATHS:
        patches += _redirect(posix, name, functools.partial(_on_paths, name))
    for name, each in uses.items():
        patches += _redirect(posix, name, functools.partial(_on_descriptor, name, uses=each))
    for name, use in of_raw_files.items():
        patches.append(replaced(_FILE, name, _on_descriptor(name, getattr(_FILE, name), (use,))))
    return patches


def _flags_of_number(flags: Any) -> int:
    """Only Python's own files go to the end as they are opened."""
    return flags & ~O_APPEND if isinstance(flags, int) else 0


_real_entry_status = os.DirEntry.stat
_PATCHES = _all_patches()


def patches() -> list[Patch]:
    return _PATCHES
