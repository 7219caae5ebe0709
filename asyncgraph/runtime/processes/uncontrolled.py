"""Children that take no turns. Each is noted as outside work, and waiting for its end gives up the turn.

Where children cannot be controlled at all, these patches stand in for those of `starting.py`.
"""

from __future__ import annotations

import functools
import os
import subprocess
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..current import program_place
from ..outside import is_alive
from ..replacing import Patch, Redirect, copy_of_builtin, replaced, when_imported
from ..threads.locks import wait_until

_SIDE_BY_SIDE = "it runs Python processes side by side, and their order is not controlled"
real_popen = subprocess.Popen.__init__
real_fork: Any = copy_of_builtin(os.fork) if hasattr(os, "fork") else None
real_waitpid = copy_of_builtin(os.waitpid)


def note_child(pid: int, is_python: bool = False) -> None:
    if pid and (place := program_place()) is not None:
        children, evidence = place[0].world.children, place[0].scope.evidence
        if is_python and (place[0].processes or any(child != pid and is_alive(child) for child in children)):
            evidence.doubt(_SIDE_BY_SIDE)
        children.add(pid)
        place[0].scope.has_other_children = True
        evidence.assume("a child process does the same whenever it runs")


def note_worker() -> None:
    """`multiprocessing` starts one."""
    if (place := program_place()) is not None:
        place[0].scope.evidence.doubt(_SIDE_BY_SIDE)


def _noting_workers(module: Any) -> list[Patch]:
    start = module.BaseProcess.start

    @functools.wraps(start)
    def starting(process: Any) -> None:
        note_worker()
        start(process)

    return [replaced(module.BaseProcess, "start", starting)]


@functools.wraps(real_popen)
def popen(process: Any, *arguments: Any, **options: Any) -> None:
    real_popen(process, *arguments, **options)
    note_subprocess(process)


def note_subprocess(process: Any) -> None:
    words = process.args if type(process.args) is list or type(process.args) is tuple else [process.args]
    note_child(process.pid, is_python=any(type(word) is str and "python" in word for word in words[:1]))


def fork() -> int:
    note_child(pid := real_fork(), is_python=True)
    return int(pid)


def waitpid(pid: int, options: int, /) -> Any:
    def has_ended() -> bool:
        try:
            return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:  # the call itself says so
            return True

    place = program_place()
    if place is not None and pid > 0 and not options and place[0].scope.rules.orders_all_waits and place[0].has_others:
        note_child(pid)
        wait_until(has_ended, has_ended, "a child process", None)
    return real_waitpid(pid, options)


def patches() -> list[Patch]:
    return [*_PATCHES, when_imported("multiprocessing.process", _noting_workers)]


_PATCHES: list[Patch] = [
    replaced(subprocess.Popen, "__init__", popen),
    *([Redirect(os.fork, fork)] if real_fork else []),
    *([Redirect(os.waitpid, waitpid)] if hasattr(os, "waitid") else []),
]
