"""Child processes of a scope: each is noted as outside work, and waiting for its end gives up the turn."""

from __future__ import annotations

import functools
import os
import subprocess
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .current import program_place
from .outside import is_alive
from .replacing import Patch, Redirect, copy_of_builtin, replaced, when_imported
from .threads.locks import wait_until

_SIDE_BY_SIDE = "it runs Python processes side by side, and their order is not controlled"
_real_popen = subprocess.Popen.__init__
_real_fork = copy_of_builtin(os.fork) if hasattr(os, "fork") else None
_real_waitpid = copy_of_builtin(os.waitpid)


def _note_child(pid: int, is_python: bool = False) -> None:
    if pid and (place := program_place()) is not None:
        children, evidence = place[0].world.children, place[0].scope.evidence
        if is_python and any(child != pid and is_alive(child) for child in children):
            evidence.doubt(_SIDE_BY_SIDE)
        children.add(pid)
        evidence.assume("a child process does the same whenever it runs")


def _noting_workers(module: Any) -> list[Patch]:
    start = module.BaseProcess.start

    @functools.wraps(start)
    def starting(process: Any) -> None:
        if (place := program_place()) is not None:
            place[0].scope.evidence.doubt(_SIDE_BY_SIDE)
        start(process)

    return [replaced(module.BaseProcess, "start", starting)]


@functools.wraps(_real_popen)
def _popen(process: Any, *arguments: Any, **options: Any) -> None:
    _real_popen(process, *arguments, **options)
    words = process.args if type(process.args) is list or type(process.args) is tuple else [process.args]
    _note_child(process.pid, is_python=any(type(word) is str and "python" in word for word in words[:1]))


def _fork() -> int:
    assert _real_fork is not None
    _note_child(pid := _real_fork(), is_python=True)
    return int(pid)


def _waitpid(pid: int, options: int, /) -> Any:
    def has_ended() -> bool:
        try:
            return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:  # the call itself says so
            return True

    place = program_place()
    if (
        place is not None
        and pid > 0
        and not options
        and place[0].scope.rules.orders_all_waits
        and len(place[0].threads) > 1
    ):
        _note_child(pid)
        wait_until(has_ended, has_ended, "a child process", None)
    return _real_waitpid(pid, options)


def patches() -> list[Patch]:
    return [*_PATCHES, when_imported("multiprocessing.process", _noting_workers)]


_PATCHES: list[Patch] = [
    replaced(subprocess.Popen, "__init__", _popen),
    *([Redirect(os.fork, _fork)] if _real_fork else []),
    *([Redirect(os.waitpid, _waitpid)] if hasattr(os, "waitid") else []),
]
