"""Files and the environment as state. A file is known by its real path, however it is reached."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from .effects import Effect
from .log import (
    DELETE,
    INSERT,
    READ_ALL,
    READ_ITEMS,
    WRITE,
    WRITE_ALL,
    Hook,
    awaited,
    hooks_off,
    is_a,
    note_named,
    state,
)

_CHANGE = "unlink remove rmdir mkdir truncate chmod chown utime mkfifo".split()
_MOVE = "rename replace link symlink".split()
_ASK = "stat lstat access readlink listdir scandir".split()


def _path(given: Any, keywords: Mapping[str, Any]) -> str | None:
    if not is_a(given, str | bytes | os.PathLike):
        return None
    state.note_outside_change()
    folder = keywords.get("dir_fd")
    start = "" if folder is None else f"/proc/self/fd/{folder}"
    try:
        with hooks_off():
            return os.path.realpath(os.path.join(start, os.fsdecode(given)))
    except Exception:  # the call itself will raise it
        return None


def _changed(path: str, hook: Hook, is_blind: bool = False) -> None:
    """A blind write does not depend on what was there, so only a later read can tell two of them apart."""
    folder, name = os.path.split(path)
    note_named(("file", path), None, WRITE if is_blind else WRITE_ALL, hook)
    note_named(("file", folder), name, INSERT if is_blind else DELETE, hook)


def _open(hook: Hook, owner: None, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    given = arguments[0] if arguments else keywords.get("file", keywords.get("path"))
    mode = arguments[1] if len(arguments) > 1 else keywords.get("mode", keywords.get("flags", "r"))
    if isinstance(mode, int):
        mode = "x" if mode & os.O_EXCL else "w" if mode & os.O_TRUNC else "a" if mode & os.O_CREAT else "r"
    else:
        awaited.append((hook, None))
    if (path := _path(given, keywords)) is None or not isinstance(mode, str):
        return
    if "x" in mode:
        _changed(path, hook)
    elif "w" in mode or ("a" in mode and not os.path.exists(path)):
        _changed(path, hook, is_blind=True)
    elif "r" in mode:
        note_named(("file", path), None, READ_ALL, hook)


def _on_paths(action: str, hook: Hook, owner: None, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    given = [*arguments, *(keywords[name] for name in ("path", "src", "dst") if name in keywords)] or ["."]
    for place, each in enumerate(given[: 2 if action == "move" else 1]):
        if (path := _path(each, keywords)) is None:
            continue
        if action == "ask":
            note_named(("file", path), None, READ_ITEMS, hook)
        else:
            _changed(path, hook, is_blind=place == 1)


def _on_descriptor(
    writes: bool, hook: Hook, owner: None, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    state.note_outside_change()
    try:
        descriptor = arguments[0]
        name = {1: "stdout", 2: "stderr"}.get(descriptor) or os.fstat(descriptor).st_ino
    except (IndexError, OSError, TypeError, OverflowError):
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
