"""Files and the environment as state. A file is known by its real path, however it is reached."""

from __future__ import annotations

import functools
from _thread import get_ident
from collections.abc import Callable, Mapping, Sequence
from os import F_OK, O_CREAT, O_EXCL, O_TRUNC, DirEntry, access, fstat
from types import FunctionType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import class_attribute, is_a
from ..core.unpatched import path_text, realpath, split_path
from .effects import Effect
from .instrument import WATCHED, watch_function
from .log import (
    DELETE,
    INSERT,
    READ_ALL,
    READ_ITEMS,
    WORLD,
    WRITE,
    WRITE_ALL,
    Hook,
    awaited,
    note_named,
    state,
)

_CHANGE = "unlink remove rmdir mkdir truncate chmod chown utime mkfifo".split()
_MOVE = "rename replace link symlink".split()
_ASK = "stat lstat access readlink listdir scandir".split()

# For each thread and path object, what to do with the text that its `__fspath__` is about to return.
awaited_paths: dict[tuple[int, int], Callable[[Any], None]] = {}


def _with_path(given: Any, keywords: Mapping[str, Any], hook: Hook, note: Callable[[str], None]) -> None:
    """Call `note` with the real path, once that is known."""
    folder = keywords.get("dir_fd")
    start = f"/proc/self/fd/{folder}/" if type(folder) is int else ""

    def resolve(text: Any) -> None:
        if is_a(text, str | bytes):
            path = path_text(text)
            try:
                real = realpath(path if path.startswith("/") else start + path)
            except (OSError, ValueError):  # the call itself will raise it
                return
            state.note_outside_change()
            note(real)

    method = class_attribute(type(given), "__fspath__")
    if is_a(given, str | bytes) or type(given) is DirEntry:
        resolve(given.path if type(given) is DirEntry else given)
    elif type(method) is FunctionType and watch_function(method) == WATCHED:
        awaited_paths[get_ident(), id(given)] = resolve
    elif method is not None:
        note_named(WORLD, None, WRITE_ALL, hook)


def path_given(path_object: Any, text: Any) -> None:
    """A watched `__fspath__` is returning."""
    if (resolve := awaited_paths.pop((get_ident(), id(path_object)), None)) is not None:
        resolve(text)


def _changed(path: str, hook: Hook, is_blind: bool = False) -> None:
    """A blind write does not depend on what was there, so only a later read can tell two of them apart."""
    folder, name = split_path(path)
    note_named(("file", path), None, WRITE if is_blind else WRITE_ALL, hook)
    note_named(("file", folder), name, INSERT if is_blind else DELETE, hook)


def _open(hook: Hook, owner: None, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    given = arguments[0] if arguments else keywords.get("file", keywords.get("path"))
    mode = arguments[1] if len(arguments) > 1 else keywords.get("mode", keywords.get("flags", "r"))
    if is_a(mode, int):
        flags = int.__index__(mode)
        mode = "x" if flags & O_EXCL else "w" if flags & O_TRUNC else "a" if flags & O_CREAT else "r"
    else:
        awaited.append((hook, None))
    if is_a(mode, str):
        _with_path(given, keywords, hook, functools.partial(_opened, str.__str__(mode), hook))


def _opened(mode: str, hook: Hook, path: str) -> None:
    if "x" in mode:
        _changed(path, hook)
    elif "w" in mode or ("a" in mode and not access(path, F_OK)):
        _changed(path, hook, is_blind=True)
    elif "r" in mode:
        note_named(("file", path), None, READ_ALL, hook)


def _on_paths(action: str, hook: Hook, owner: None, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    given = [*arguments, *(keywords[name] for name in ("path", "src", "dst") if name in keywords)] or ["."]
    for place, each in enumerate(given[: 2 if action == "move" else 1]):
        if action == "ask":
            _with_path(each, keywords, hook, lambda path: note_named(("file", path), None, READ_ITEMS, hook))
        else:
            _with_path(each, keywords, hook, functools.partial(_changed, hook=hook, is_blind=place == 1))


def _on_descriptor(
    writes: bool, hook: Hook, owner: None, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    state.note_outside_change()
    if not arguments or not is_a(arguments[0], int):
        return
    try:
        descriptor = int.__index__(arguments[0])
        name = {1: "stdout", 2: "stderr"}.get(descriptor) or fstat(descriptor).st_ino
    except (OSError, OverflowError):
        return
    note_named(("stream", name), None, WRITE if writes else WRITE_ALL, hook)


def _working_directory(
    writes: bool, hook: Hook, owner: None, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    note_named(("process", "the working directory"), None, WRITE_ALL if writes else READ_ALL, hook)


_EFFECTS: dict[str, Effect] = {
    "open": _open,
    **dict.fromkeys(_CHANGE, functools.partial(_on_paths, "change")),
    **dict.fromkeys(_MOVE, functools.partial(_on_paths, "move")),
    **dict.fromkeys(_ASK, functools.partial(_on_paths, "ask")),
    **dict.fromkeys(["write", "pwrite", "writev"], functools.partial(_on_descriptor, True)),
    **dict.fromkeys(["read", "pread", "readv", "lseek"], functools.partial(_on_descriptor, False)),
    "chdir": functools.partial(_working_directory, True),
    "getcwd": functools.partial(_working_directory, False),
}


def effect_of(module: str, name: str) -> Effect | None:
    if module in ("posix", "nt") or (module in ("io", "_io") and name == "open"):
        return _EFFECTS.get(name)
    return None
