"""Notes what a pytest process loads and reads, so that a cached verdict lasts only while all of that stays the same.

pytest imports this before the project's own code, so it imports little itself.
"""

from __future__ import annotations

import contextlib
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import PACKAGE_DIRECTORY, is_library
from ..core.introspection import stored_text
from ..core.unpatched import path_text, realpath
from ..runtime.current import local
from ..runtime.replacing import Redirect, copy_of_builtin, replaced

_LARGEST_DIGESTED = 1 << 24  # bytes; a larger file is known by its size and time
_VARIABLE = "$"  # begins the name of an environment variable, in a list of paths
_ALWAYS_DIFFER = ("/proc/", "/sys/", "/dev/", "$PYTEST_", "$COVERAGE_", "$COV_CORE_", "$COLUMNS", "$LINES", "$_")
_real_open, _stat, _listdir = copy_of_builtin(io.open), os.stat, os.listdir


def fingerprint(name: str) -> str:
    """Of a file or a folder. The user's files go by content, which a new checkout keeps."""
    try:
        status = _stat(name)
        if stat.S_ISDIR(status.st_mode):
            listed = sorted(each for each in _listdir(name) if each != "__pycache__" and not each.startswith("."))
            return sha256(os.fsencode("/".join(listed))).hexdigest()
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_DIGESTED or is_library(name):
            return f"{status.st_size} {status.st_mtime_ns}"
        with _real_open(name, "rb") as file:
            return file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return "missing"


class Inputs:
    """What the process made itself is no input, even if it reads that again."""

    def __init__(self) -> None:
        self._read: dict[str, str] = {}
        self._written: set[str] = set()
        self._environment = dict(os.environ)
        self._variables: set[Any] = set()
        self.left_out: tuple[str, ...] = _ALWAYS_DIFFER

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        encode = os.environ.encodekey

        def opening(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            try:
                file = _real_open(*arguments, **options)
            except FileNotFoundError as error:
                self.note(error.filename, is_written=False)
                raise
            mode = arguments[1] if arguments[1:] else options.get("mode", "r")
            self.note(file.name, is_written="r" not in mode)
            return file

        def encoding(name: Any) -> Any:
            if type(name) is str:
                self._variables.add(name)
            return encode(name)

        with Redirect(io.open, opening), replaced(os.environ, "encodekey", encoding):
            yield

    def note(self, path: Any, is_written: bool) -> None:
        if not (type(path) is str or type(path) is bytes) or "__pycache__" in (path := path_text(path)):
            return
        place, local.place = local.place, None  # this is no step of the program's
        try:
            path = realpath(path)
            if path not in self._read and path not in self._written and not path.startswith(self.left_out):
                if is_written:
                    self._written.add(path)
                else:
                    self._read[path] = fingerprint(path)
        except (OSError, ValueError):  # the working directory may be gone
            pass
        finally:
            local.place = place

    def note_modules(self) -> list[str]:
        """Returns the user's own, of those that are loaded."""
        files = [stored_text(module, "__file__") for module in list(sys.modules.values())]
        for file in filter(None, files):
            self.note(file, is_written=False)
        return [realpath(file) for file in files if file and not is_library(file)]

    def listed(self) -> dict[str, str]:
        self.note_modules()
        for file in Path(PACKAGE_DIRECTORY).rglob("*.py"):
            self.note(str(file), is_written=False)
        variables = {_VARIABLE + name: self._variable(name) for name in list(self._variables)}
        return {name: each for name, each in (self._read | variables).items() if not name.startswith(self.left_out)}

    def _variable(self, name: str) -> str:
        """The value may be a password, so only its digest is stored."""
        value = self._environment.get(name)
        return "unset" if value is None else sha256(os.fsencode(_VARIABLE + name + value)).hexdigest()

    def are_as(self, earlier: Mapping[str, str], loaded: Iterable[str]) -> bool:
        """Whether all that an earlier session read is the same, and that session loaded these modules too."""
        return all(file in earlier or file.startswith(self.left_out) for file in loaded) and all(
            each == (self._variable(name[1:]) if name.startswith(_VARIABLE) else fingerprint(name))
            for name, each in earlier.items()
        )
