"""What a script's first run could read, kept so that every rerun can read the same: its directory and its stdin."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..core.text import listing
from .status import BadInput

MAX_COPIED_BYTES = 256 * 2**20  # of what --copy names, and of stdin
MAX_DIRECTORY_ENTRIES, MAX_DIRECTORY_BYTES = 2_000, 32 * 2**20  # a larger directory is not copied unasked
_CACHES = ("__pycache__", "node_modules")
_READS = ("open", "os.listdir", "os.scandir", "sqlite3.connect")  # Python's audit events


class Entry(NamedTuple):
    """A file, or a folder if it has no content."""

    content: bytes | None
    mode: int
    modified_ns: int


@dataclasses.dataclass(frozen=True)
class Inputs:
    directory: str  # where the command was given
    entries: dict[str, Entry]  # by relative path, each after its folder
    left_out: frozenset[str]  # what the directory has and the entries lack, with all that is below it
    stdin: bytes
    is_stdin_whole: bool  # a terminal or a pipe is known only as far as a run has read it

    def lacks(self, name: str) -> bool:
        path = Path(name)
        return name not in self.entries and any(str(each) in self.left_out for each in (path, *path.parents))


def gather(copies: Sequence[Path], takes_directory: bool) -> Inputs:
    """To be called before the script runs, since it may change its files."""
    found, left_out = (takes_directory and _in_the_directory()) or ({}, set(_names_in(".")))
    named = _named(copies)
    if sum(path.stat().st_size for path in named.values()) > MAX_COPIED_BYTES:
        raise BadInput(f"--copy takes up to {MAX_COPIED_BYTES // 2**20} MB. Open larger inputs by absolute path.")
    entries = {}
    for name, path in sorted((found | named).items()):
        try:
            status = path.stat()
            content = None if path.is_dir() else path.read_bytes()
            entries[name] = Entry(content, stat.S_IMODE(status.st_mode), status.st_mtime_ns)
        except OSError:
            left_out.add(name)
    stdin = _stdin_ahead()
    return Inputs(os.getcwd(), entries, frozenset(left_out), stdin or b"", stdin is not None)


def _names_in(folder: str) -> list[str]:
    try:
        return [os.path.normpath(os.path.join(folder, name)) for name in os.listdir(folder)]
    except OSError:
        return []


def _in_the_directory() -> tuple[dict[str, Path], set[str]] | None:
    """None if it is too large. Links are followed, so that no write can go through a copy of one."""
    found, left_out, size, waiting = dict[str, Path](), set[str](), 0, _names_in(".")
    while waiting:
        path = Path(name := waiting.pop())
        if os.path.isfile(name):
            found[name], size = path, size + os.path.getsize(name)
        elif os.path.isdir(name) and not _belongs_to_a_tool(path):
            found[name] = path
            waiting += _names_in(name)
        else:
            left_out.add(name)
        if len(found) + len(waiting) > MAX_DIRECTORY_ENTRIES or size > MAX_DIRECTORY_BYTES:
            return None
    return found, left_out


def _belongs_to_a_tool(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name in _CACHES or os.path.exists(folder / "pyvenv.cfg")


def _named(copies: Sequence[Path]) -> dict[str, Path]:
    """Each path keeps its place below the current directory; one from elsewhere goes to the top."""
    found: dict[str, Path] = {}
    for given in (Path(os.path.abspath(path)) for path in copies):
        base = Path.cwd() if given.is_relative_to(Path.cwd()) else given.parent
        paths = [path for path in (given, *given.rglob("*")) if path != base and (path.is_file() or path.is_dir())]
        found |= {str(path.relative_to(base)): path for path in paths}
    return found


def _stdin_ahead() -> bytes | None:
    """A pipe may never end, or be meant for the next command, so it is not read on the script's behalf."""
    try:
        status = os.fstat(0)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_COPIED_BYTES and hasattr(os, "pread"):
            return os.pread(0, status.st_size, os.lseek(0, 0, os.SEEK_CUR))
        return b"" if os.path.samestat(status, os.stat(os.devnull)) else None
    except OSError:
        return b""


class Stdin(io.RawIOBase):
    """Takes the place of `sys.stdin`, and keeps what the script reads through it."""

    name, mode = "<stdin>", "rb"

    def __init__(self) -> None:
        self.kept: bytearray | None = bytearray()  # None once it is too much
        self.has_ended = False
        self._file = io.FileIO(0, closefd=False)
        text: Any = io.TextIOWrapper(io.BufferedReader(self), sys.stdin.encoding, sys.stdin.errors, "\n")
        text.mode = "r"
        vars(sys).update(stdin=text, __stdin__=text)

    def readinto(self, buffer: Any) -> int | None:
        count = self._file.readinto(buffer)
        self.has_ended |= count == 0
        if count and self.kept is not None:
            self.kept += memoryview(buffer)[:count]
            self.kept = self.kept if len(self.kept) <= MAX_COPIED_BYTES else None
        return count

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0


class MissingInputs:
    """In a rerun, notes where the script reaches for an input that it was not given.

    Python calls an audit hook for every `id()` too, which makes a watched run slow. So only some runs follow files.
    """

    def __init__(self, inputs: Inputs, directory: str, follows_files: bool) -> None:
        self._inputs, self._prefix = inputs, os.path.join(os.path.realpath(directory), "")
        self._paths: set[str | int] = set()
        self._stdin = Stdin() if not inputs.is_stdin_whole and sys.stdin is not None else None
        if follows_files:
            sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _READS and not (event == "open" and arguments[2] & os.O_TRUNC):
            given = "." if arguments[0] is None else arguments[0]
            if type(given) in (str, int):
                self._paths.add(given)

    def doubts(self, watched: Iterable[str]) -> Iterator[str]:
        """`watched` are the paths that watching saw. Asking whether a file exists shows only there."""
        paths = self._paths.copy()
        if self._stdin is not None and (self._stdin.has_ended or not paths.isdisjoint([0, "/dev/stdin"])):
            yield "it reads more of standard input than its reruns were given; redirect that from a file"
        full = {os.path.normpath(os.path.join(self._prefix, each)) for each in paths if isinstance(each, str)}
        full |= {each for each in watched if each.startswith(self._prefix)}
        names = {os.path.relpath(each, self._prefix) for each in full if (each + os.sep).startswith(self._prefix)}
        lacking = {name for name in names if self._inputs.lacks(name) and self._was_there(name)}
        if "." in names:
            lacking |= {name for name in self._inputs.left_out if self._inputs.lacks(name) and self._is_data(name)}
        if lacking:
            yield f"its reruns were not given {listing(sorted(lacking))}; name its inputs with --copy"

    def _was_there(self, name: str) -> bool:
        return os.path.exists(os.path.join(self._inputs.directory, name))

    def _is_data(self, name: str) -> bool:
        return os.sep not in name and not _belongs_to_a_tool(Path(self._inputs.directory, name))


class WorkingCopy:
    """A directory with the inputs in it. After a run it tells what was written, and is put back as it was."""

    def __init__(self, directory: Path, entries: dict[str, Entry]) -> None:
        self.directory = directory
        self._entries = entries
        self._stamps: dict[str, tuple[int, ...]] = {}
        self.restore()

    def _look(self) -> dict[str, tuple[int, ...]]:
        found, waiting = dict[str, tuple[int, ...]](), [""]
        while waiting:
            folder = waiting.pop()
            with contextlib.suppress(OSError), os.scandir(self.directory / folder) as listed:
                for each in listed:
                    status, name = each.stat(follow_symlinks=False), os.path.join(folder, each.name)
                    is_folder = stat.S_ISDIR(status.st_mode)
                    waiting += [name] if is_folder else []
                    found[name] = (status.st_mode,) if is_folder else (status.st_mode, status.st_mtime_ns)
        return found

    def changed(self) -> list[str]:
        """What has been made, written or removed."""
        now = self._look()
        return sorted(name for name in {*now, *self._stamps} if now.get(name) != self._stamps.get(name))

    def add(self, name: str, entry: Entry) -> None:
        """Make this one of the inputs, in place of any of that name."""
        if self._entries.get(name) != entry:
            self._entries = self._entries | {name: entry}
            self.restore([name])

    def restore(self, changed: Sequence[str] = ()) -> None:
        for path in (self.directory / name for name in changed):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            elif os.path.lexists(path):
                path.unlink()
        if self._stamps and not changed:
            return
        self.directory.mkdir(parents=True, exist_ok=True)
        for name, (content, mode, modified) in self._entries.items():
            if os.path.lexists(path := self.directory / name):
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.mkdir()
            else:
                path.write_bytes(content)
                path.chmod(mode)
                os.utime(path, ns=(modified, modified))  # which also lets a later write show
        self._stamps = self._look()
