"""Child processes of a scope: each is noted as outside work, and waiting for its end gives up the turn."""

from __future__ import annotations

import functools
import os
import subprocess
from typing import Any

from .current import program_place
from .replacing import Patch, Redirect, copy_of_builtin, replaced
from .threads.locks import wait_until

_real_popen = subprocess.Popen.__init__
_real_fork = copy_of_builtin(os.fork) if hasattr(os, "fork") else None
_real_waitpid = copy_of_builtin(os.waitpid)


def _note_child(pid: int) -> None:
    if pid and (place := program_place()) is not None:
        place[0].world.children.add(pid)
        place[0].scope.evidence.assume("a child process does the same whenever it runs")


@functools.wraps(_real_popen)
def _popen(process: Any, *arguments: Any, **options: Any) -> None:
    _real_popen(process, *arguments, **options)
    _note_child(process.pid)


def _fork() -> int:
    assert _real_fork is not None
    _note_child(pid := _real_fork())
    return int(pid)


def _waitpid(pid: int, options: int, /) -> Any:
    def has_ended() -> bool:
        try:
            return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:  # the call itself says so
            return True

    place = program_place()
    if place is not None and pid > 0 and not options and place[0].scope.version >= 3 and len(place[0].callers) > 1:
        _note_child(pid)
        wait_until(has_ended, has_ended, "a child process", None)
    return _real_waitpid(pid, options)


def patches() -> list[Patch]:
    return _PATCHES


_PATCHES: list[Patch] = [
    replaced(subprocess.Popen, "__init__", _popen),
    *([Redirect(os.fork, _fork)] if _real_fork else []),
    *([Redirect(os.waitpid, _waitpid)] if hasattr(os, "waitid") else []),
]
