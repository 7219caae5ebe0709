"""What belongs to the whole process: its directory, environment, modules, warning filters and settings."""

from __future__ import annotations

import sys
import warnings
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from .log import READ, READ_ALL, WORLD, WRITE_ALL, Hook, hook_for, note_named, note_read

DIRECTORY, ENVIRONMENT, WARNINGS = (
    ("process", name) for name in ("the working directory", "the environment", "the warning filters")
)
IDENTITY = "process", "its id"
imported: set[str] = set()  # the modules that this run has loaded
_OF_SYS = vars(sys)


def settings_of(module: str) -> tuple[str, str]:
    """What a module that is written in C keeps for the process, such as the umask or the recursion limit."""
    return "process", f"the settings of {'os' if module in ('posix', 'nt') else module.lstrip('_')}"


def read_stream_name(name: str, hook: Hook) -> Any:
    """`sys.stdout` or one of its kin, which `redirect_stdout` replaces for every thread."""
    note_read(_OF_SYS, name, READ, hook)
    return _OF_SYS.get(name)


def read_all(hook: Hook) -> None:
    for name in (DIRECTORY, ENVIRONMENT, WARNINGS):
        note_named(name, None, READ_ALL, hook)
    for stream in ("stdin", "stdout", "stderr"):
        read_stream_name(stream, hook)


def change_unseen(hook: Hook) -> None:
    """Python or C code reads it with no hook, as a call does a function's defaults. So any step may depend on it.

    Libraries make such changes to classes and functions that are still their own, unless they patch for the user.
    """
    function = hook.function
    if not is_library(function.file) or function.qualname.startswith(("_patch.", "MonkeyPatch.")):
        note_named(WORLD, None, WRITE_ALL, hook)


def read_warnings(hook: Hook) -> None:
    note_named(WARNINGS, None, READ_ALL, hook)
    note_read(vars(warnings), "showwarning", READ, hook)


def change_warnings(hook: Hook) -> None:
    note_named(WARNINGS, None, WRITE_ALL, hook)


def read_module(name: str, hook: Hook) -> None:
    """Python's own lock makes it the same to all whichever thread loads a module, so that is no race."""
    for each in {name, name.partition(".")[0]} - imported:
        note_read(sys.modules, each, READ, hook)
    if name not in sys.modules or name in imported:
        note_read(sys.path, None, READ_ALL, hook)


@hook_for("import")
class Import(Hook):
    """`details` is the module's name."""

    __slots__ = ()

    def note(self, nothing: None) -> None:
        read_module(self.details, self)
