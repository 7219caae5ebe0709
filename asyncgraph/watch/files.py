"""What the functions of `os` and `fcntl` touch. A file is known by its real path, however it is reached."""

from __future__ import annotations

import functools
from _thread import get_ident
from collections.abc import Callable
from os import F_OK, O_CREAT, O_EXCL, O_TRUNC, DirEntry, access, getcwd, stat
from types import FunctionType
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.introspection import class_attribute, is_a, stored_attribute
from ..core.unpatched import path_text, realpath, split_path
from ..runtime.processes.notes import INTERCEPTED
from .containers import change, look_at, look_inside
from .effects import Arguments, Effect, Keywords, rows, varies
from .instrument import WATCHED, gives_a_path, watch_function
from .log import (
    APPEND,
    DELETE,
    INSERT,
    READ,
    READ_ALL,
    READ_ITEMS,
    WORLD,
    WRITE,
    WRITE_ALL,
    Action,
    Hook,
    awaited,
    note_named,
    state,
)
from .process_state import DIRECTORY, ENVIRONMENT, IDENTITY, settings_of
from .streams import descriptor_of, duplicated, map_made, names_of, note_position, other_names, release_lock, use_lock

_LONGEST_PATH = 1024
_EXISTS, _LINKS = ("exists",), ("links",)  # parts of a file; those of a folder are its entries' names
_PATH_KEYWORDS = ("file", "path", "fd", "src", "dst")
_FOLDER_KEYWORDS = (("dir_fd", "src_dir_fd"), ("dir_fd", "dst_dir_fd"))

# For each thread, path object and `__fspath__`, what to do with the text that is about to be returned.
awaited_paths: dict[tuple[int, int, str], Callable[[Any], None]] = {}


def with_path(given: Any, hook: Hook, note: Callable[[str], None], folder: Any = None) -> None:
    """Call `note` with the real path, once that is known. If it ends in a link, the link's own path is given too."""

    def resolve(text: Any) -> None:
        if not is_a(text, str | bytes):
            return
        path = path_text(text)
        try:
            if not path.startswith("/"):
                note_named(DIRECTORY, None, READ_ALL, hook)
                path = f"/proc/self/fd/{folder}/{path}" if type(folder) is int else f"{getcwd()}/{path}"
            parent, name = split_path(path.rstrip("/") or "/")
            real = realpath(path)
            own = real if name in ("", ".", "..") else f"{realpath(parent).rstrip('/')}/{name}"
        except (OSError, ValueError):  # the call itself will raise it
            return
        state.note_outside_change()
        for each in {parent, split_path(real)[0]}:
            read_the_way_to(each, hook)
        for each in dict.fromkeys((own, real)):
            note(each)

    if is_a(given, bytearray | memoryview):  # Python 3.11 takes these
        look_at(given, hook)
        given = bytes(memoryview(given))
    method = class_attribute(type(given), "__fspath__")
    if is_a(given, str | bytes) or type(given) is DirEntry:
        resolve(given.path if type(given) is DirEntry else given)
    elif is_a(given, int):
        for sort, name in names_of(int.__index__(given)):
            if sort == "file":
                note(str(name))
    elif type(method) is FunctionType and gives_a_path(method.__code__) and watch_function(method) == WATCHED:
        awaited_paths[get_ident(), id(given), method.__code__.co_qualname] = resolve
    elif method is not None:
        note_named(WORLD, None, WRITE_ALL, hook)


def read_the_way_to(folder: str, hook: Hook) -> None:
    """A path leads elsewhere once a folder or a link on the way has been renamed."""
    parent, name = split_path(folder)
    while name:
        note_named(("file", parent), name, READ, hook)
        parent, name = split_path(parent)


def path_given(path_object: Any, method: str, text: Any) -> None:
    """A watched `__fspath__` is returning."""
    if (resolve := awaited_paths.pop((get_ident(), id(path_object), method), None)) is not None:
        resolve(text)


def _note_file(action: Action, hook: Hook, path: str, part: Any = None) -> None:
    note_named(("file", path), part, action, hook)
    try:
        for name in other_names(stat(path)):
            note_named(name, part, action, hook)
    except (OSError, ValueError):
        return


def ask(hook: Hook, path: str) -> None:
    _note_file(READ_ITEMS, hook, path)


def note_entry_read(hook: Hook, path: str) -> None:
    folder, name = split_path(path)
    note_named(("file", folder), name, READ, hook)
    note_named(("file", path), _EXISTS, READ, hook)


def note_content(hook: Hook, name: tuple[str, Any], writes: bool) -> None:
    """Among processes. What an open file holds does not depend on whether its path is removed meanwhile."""
    for action in (READ, WRITE) if writes else (READ,):
        note_named(name, None, action, hook)


def _truncated(hook: Hook, path: str) -> None:
    for action in (READ, WRITE):
        _note_file(action, hook, path)


def _opened_or_made(hook: Hook, path: str) -> None:
    """Two calls that would each make the file commute. Either depends on whether another has removed it."""
    _note_file(READ, hook, path, _LINKS)
    if not access(path, F_OK):
        folder, name = split_path(path)
        note_named(("file", folder), name, WRITE, hook, "made")  # a listing promises no order
        note_named(("file", path), _EXISTS, WRITE, hook, "made")


def _unlinked(hook: Hook, path: str) -> None:
    """The path no longer leads to its file, which lives on for those who have it open."""
    folder, name = split_path(path)
    note_named(("file", folder), name, READ, hook)
    note_named(("file", folder), name, DELETE, hook)
    _note_file(WRITE, hook, path, _LINKS)


def _is_only_text(hook: Hook, path: str) -> None:
    """The target of a new link is not looked at."""


def _changed(hook: Hook, path: str, is_blind: bool = False) -> None:
    """A blind write does not depend on what was there, so only a later read can tell two of them apart."""
    folder, name = split_path(path)
    _note_file(WRITE if is_blind else WRITE_ALL, hook, path)
    note_named(("file", folder), name, INSERT if is_blind else DELETE, hook)
    note_named(settings_of("posix"), None, READ_ALL, hook)  # the umask


def change_if_a_path(given: Any, hook: Hook) -> None:
    """For an argument of code that cannot be seen into, such as a parser or a writer of images."""
    if type(given) is str:
        if not given or len(given) > _LONGEST_PATH or not given.isprintable():
            return
        folder, name = split_path(given)
        is_a_path = access(folder, F_OK) if folder.strip("/") else "." in name.strip(".") and access(given, F_OK)
    else:
        is_a_path = class_attribute(type(given), "__fspath__") is not None
    if is_a_path:
        with_path(given, hook, functools.partial(_changed, hook))


def _open(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    given = arguments[0] if arguments else keywords.get("file", keywords.get("path"))
    mode = arguments[1] if len(arguments) > 1 else keywords.get("mode", keywords.get("flags", "r"))
    if is_a(mode, int):
        flags = int.__index__(mode)
        mode = "x" if flags & O_EXCL else "w" if flags & O_TRUNC else "a" if flags & O_CREAT else "r"
    else:
        awaited.append((hook, None))
    if (descriptor := descriptor_of(given)) is not None:  # it may seek, and it closes the descriptor in the end
        note_position(descriptor, hook)
    elif is_a(mode, str):
        with_path(given, hook, functools.partial(_opened, str.__str__(mode), hook), keywords.get("dir_fd"))


def _opened(mode: str, hook: Hook, path: str) -> None:
    if "x" in mode:
        _changed(hook, path)
    elif "w" in mode or ("a" in mode and not access(path, F_OK)):
        _changed(hook, path, is_blind=True)
    elif "r" in mode:
        _note_file(READ_ALL, hook, path)
    else:  # it would have made the file, had another removed it first
        note_named(("file", path), "exists", READ, hook)


def _on_paths(*notes: Callable[[Hook, str], None]) -> Effect:
    """With what it does to each of its first arguments."""

    def on_paths(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
        given = [*arguments, *(keywords[name] for name in _PATH_KEYWORDS if name in keywords)] or ["."]
        for each, note, names in zip(given, notes, _FOLDER_KEYWORDS, strict=False):
            folder = next((keywords[name] for name in names if name in keywords), None)
            with_path("." if each is None else each, hook, functools.partial(note, hook), folder)

    return on_paths


def _on_descriptor(action: Action, moves: bool = True, fills_buffers: bool = False) -> Effect:
    def on_descriptor(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
        state.note_outside_change()
        descriptor = descriptor_of(arguments[0] if arguments else keywords.get("fd"))
        if descriptor is None:
            return
        if not (names := names_of(descriptor)):
            note_position(descriptor, hook)  # another may have closed it
        for name in names:
            takes_from_a_pipe = name[0] == "stream" and moves and action == READ_ALL
            note_named(name, None, WRITE_ALL if takes_from_a_pipe else action, hook)
            if name[0] == "file" and moves:
                note_position(descriptor, hook)
        for each in arguments[1:]:
            look_inside(each, hook, orders_dicts=True)
            for buffer in (each if type(each) is list or type(each) is tuple else [each]) if fills_buffers else ():
                change(buffer, hook)

    return on_descriptor


def _close(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    state.note_outside_change()
    if (descriptor := descriptor_of(arguments[0] if arguments else keywords.get("fd"))) is not None:
        release_lock(descriptor, hook)
        if not is_library(hook.function.file):
            note_position(descriptor, hook)


def _duplicate(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    state.note_outside_change()
    if (descriptor := descriptor_of(arguments[0] if arguments else None)) is not None:
        duplicated.update(names_of(descriptor))
        note_position(descriptor, hook)


def _lock(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    state.note_outside_change()
    given = arguments[0] if arguments else None
    wrapped = stored_attribute(given, "file")  # as `tempfile` wraps one
    descriptor = descriptor_of(given if wrapped is None else wrapped)
    if descriptor is not None:
        use_lock(descriptor, hook)
    else:  # only its own `fileno` knows
        note_named(WORLD, None, WRITE_ALL, hook)


def _map(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    if (descriptor := descriptor_of(arguments[0] if arguments else keywords.get("fileno"))) is not None:
        _on_descriptor(READ_ITEMS, moves=False)(hook, None, [descriptor], {})
        awaited.append((hook, functools.partial(map_made, descriptor)))


def _on_process(name: tuple[str, str], action: Action) -> Effect:
    def on_process(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
        note_named(name, None, action, hook)

    return on_process


def _change_directory(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    _on_paths(ask)(hook, None, arguments, keywords)
    note_named(DIRECTORY, None, WRITE_ALL, hook)


def _set_variable(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    if arguments and type(arguments[0]) is bytes and arguments[0] == b"PYTEST_CURRENT_TEST":
        return  # pytest sets it between a test's phases, which is no step of the program's
    name: Any = arguments[0] if arguments else None
    note_named(ENVIRONMENT, path_text(name) if is_a(name, str | bytes) else None, WRITE, hook)


def _reads_settings(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    note_named(settings_of("posix"), None, READ_ALL, hook)
    varies(hook, owner, arguments, keywords)


def _does_anything_to_files(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    """For a function with no row: each argument may be a path or a descriptor, and the process may change."""
    state.note_outside_change()
    state.listener.runs_unwatched(hook)
    note_named(settings_of("posix"), None, WRITE_ALL, hook)
    for each in (*arguments, *keywords.values()):
        look_at(each, hook)
        with_path(each, hook, functools.partial(_changed, hook))
        if (descriptor := descriptor_of(each)) is not None:
            _on_descriptor(WRITE_ALL)(hook, None, [descriptor], {})


def use_entry(hook: Hook, entry: Any, arguments: Arguments, keywords: Keywords) -> None:
    """A method of what `scandir` gives."""
    with_path(entry, hook, functools.partial(ask, hook))


_OF_OS: dict[str, Effect] = {
    "open": _open,
    **rows(_on_paths(ask), "stat lstat fstat access readlink listdir scandir getxattr listxattr"),
    **rows(_on_paths(_changed), "unlink remove rmdir mkdir mkfifo mknod truncate ftruncate utime setxattr removexattr"),
    **rows(_on_paths(_changed), "chmod fchmod lchmod chown fchown lchown"),
    **rows(_on_paths(_changed, functools.partial(_changed, is_blind=True)), "rename replace"),
    "link": _on_paths(_changed, _changed),
    "symlink": _on_paths(_is_only_text, _changed),
    **rows(_on_descriptor(APPEND), "write writev"),
    **rows(_on_descriptor(WRITE_ALL, moves=False), "pwrite pwritev"),
    **rows(_on_descriptor(READ_ALL), "read lseek"),
    **rows(_on_descriptor(READ_ALL, fills_buffers=True), "readv readinto"),
    "pread": _on_descriptor(READ_ALL, moves=False),
    "preadv": _on_descriptor(READ_ALL, moves=False, fills_buffers=True),
    "close": _close,
    "dup": _duplicate,
    **rows(_change_directory, "chdir fchdir"),
    **rows(_on_process(DIRECTORY, READ_ALL), "getcwd getcwdb"),
    **rows(_set_variable, "putenv unsetenv"),
    **rows(varies, "fspath urandom getrandom getpid getppid times uname cpu_count strerror sysconf pipe pipe2 isatty"),
    **rows(varies, "fsync fdatasync get_blocking set_blocking get_inheritable set_inheritable get_terminal_size"),
    **rows(varies, "waitpid waitid wait4 waitstatus_to_exitcode pidfd_open kill _path_normpath _path_splitroot_ex"),
    **rows(varies, "WIFEXITED WIFSIGNALED WIFSTOPPED WEXITSTATUS WTERMSIG WSTOPSIG register_at_fork sched_yield"),
    **rows(_reads_settings, "getuid geteuid getgid getegid getgroups getpgrp getpriority sched_getaffinity"),
}
_OTHERS: dict[tuple[str, str], Effect] = {
    **{(module, name): _open for module in ("io", "_io") for name in ("open", "open_code", "FileIO")},
    **{("fcntl", name): _lock for name in ("flock", "lockf")},
    ("mmap", "mmap"): _map,
}


def note_call(name: str, hook: Hook, arguments: Arguments, keywords: Keywords) -> None:
    """A function of `os` that is about to be called among processes."""
    _AMONG_PROCESSES.get(name, _OF_OS.get(name, _does_anything_to_files))(hook, None, arguments, keywords)


_AMONG_PROCESSES = {
    **rows(_on_paths(_changed, _unlinked), "rename replace"),
    **rows(_on_paths(_unlinked), "unlink remove"),
    # These stand for the parts of an `open`.
    "O_EXCL": _on_paths(_changed),
    "O_CREAT": _on_paths(_opened_or_made),
    "O_TRUNC": _on_paths(_truncated),
    "O_APPEND": _on_paths(functools.partial(_note_file, READ)),
}


def _unless_intercepted(effect: Effect) -> Effect:
    def either(hook: Hook, owner: Any, arguments: Arguments, keywords: Keywords) -> None:
        if not state.has_processes:
            effect(hook, owner, arguments, keywords)
            return
        state.note_outside_change()
        if effect is _open:
            awaited.append((hook, None))
        for each in arguments[1:]:  # such as a buffer
            (change if effect in _FILL_BUFFERS else look_at)(each, hook)

    return either


def _asks_for_its_id(hook: Hook, owner: None, arguments: Arguments, keywords: Keywords) -> None:
    if not is_library(hook.function.file):
        note_named(IDENTITY, None, READ, hook)
    varies(hook, owner, arguments, keywords)


_FILL_BUFFERS = _OF_OS["readv"], _OF_OS["preadv"]
_OF_OS["getpid"] = _asks_for_its_id


def effect_of(module: str, name: str) -> Effect | None:
    effect = _effect_of(module, name)
    return _unless_intercepted(effect) if effect is not None and name in INTERCEPTED else effect


def _effect_of(module: str, name: str) -> Effect | None:
    if module in ("posix", "nt"):
        return _OF_OS.get(name, _does_anything_to_files)
    return _OTHERS.get((module, name), _does_anything_to_files if module == "fcntl" else None)
