"""A child's end: its exit, the signals that it is sent, and the calls that wait for it or ask about it."""

from __future__ import annotations

import functools
import os
import subprocess
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..outside import process_paths
from ..replacing import Patch, Redirect, copy_of_builtin, replaced, when_imported
from ..threads.controlled import A_PROCESS, at_once
from .calling import Caller, caller, is_called_by, label_for, life_of, scheduler_work
from .messages import Signal
from .notes import Use

real_kill = copy_of_builtin(os.kill)
_real_waitid = copy_of_builtin(os.waitid)
_SECONDS_TO_ACT = 0.5  # that children get for a signal which they were sent for real


def _ask_about(found: Caller, *pids: int) -> None:
    """`subprocess` and `multiprocessing` ask about all earlier children at each start, only to tidy up."""
    is_tidying = is_called_by("subprocess", "multiprocessing.process", functions=("_cleanup", "__del__"), depth=2)
    if not is_tidying or is_called_by("multiprocessing.process", functions=("active_children",), depth=3):
        found.point(label_for("poll"))
        for pid in pids:
            found.notes.uses(life_of(pid), "ended", Use.READS)


def _await_end(found: Caller, pid: int, timeout: float | None) -> float | bool | None:
    """As `wait_until`."""

    def is_over() -> bool:
        return found.group.has_ended(pid) or not found.group.controls(pid)

    found.point(label_for("wait"))
    if found.may_give_up(timeout):
        found.notes.uses(life_of(pid), "ended", Use.READS)
    left = found.wait(is_over, is_over, A_PROCESS, timeout)
    if left is False or found.may_give_up(timeout):
        found.notes.uses(life_of(pid), "ended", Use.READS)
    else:
        found.notes.comes_after(("end", pid))
    return left


def await_children(found: Caller, pid: int, options: int) -> None:
    """Before `waitpid` or one of its kin, which will then not block."""
    pids = [pid] if pid > 0 else found.shared.get(("children of", os.getpid()), ())

    def is_any_over() -> bool:
        try:
            which = (os.P_PID, pid) if pid > 0 else (os.P_ALL, 0)
            return _real_waitid(*which, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:  # the call itself says so
            return True

    if pid > 0 and not options & os.WNOHANG:
        _await_end(found, pid, None)
    else:
        _ask_about(found, *pids)
    if not options & os.WNOHANG and not is_any_over():
        found.wait(is_any_over, is_any_over, A_PROCESS)
        for each in pids:
            found.notes.uses(life_of(each), "ended", Use.READS)


def _waiting(name: str, read: Callable[..., tuple[int, int]]) -> list[Patch]:
    """`read` gives the child and the options from the function's arguments."""
    if (builtin := vars(os).get(name)) is None:
        return []
    real = copy_of_builtin(builtin)

    def wait(*arguments: Any, **keywords: Any) -> Any:
        try:
            pid, options = read(*arguments, **keywords)
        except TypeError:  # the call itself says what is wrong
            return real(*arguments, **keywords)
        if (found := caller()) is not None and (pid <= 0 or found.group.controls(pid)):
            await_children(found, pid, options)
        return real(*arguments, **keywords)

    return [Redirect(builtin, wait)]


def _kill(pid: Any, number: Any, /) -> None:
    found = caller()
    if found is None or not isinstance(number, int) or not isinstance(pid, int):
        return real_kill(pid, number)  # type: ignore[no-any-return]
    if not found.group.controls(pid):
        real_kill(pid, number)
        if number and (pid <= 0 or pid == found.shared.get("root") != os.getpid()):
            _after_a_real_signal(found)
        return None
    if not number:
        _ask_about(found, pid)
        return real_kill(pid, 0)  # type: ignore[no-any-return]
    found.point(label_for("kill"))
    found.group.notes.uses(life_of(pid), "alive", Use.CHANGES)
    real_kill(pid, 0 if 0 < number < 65 else number)  # which raises what the call would
    if not found.group.has_ended(pid):
        serial = found.shared.count("signals")
        found.shared["signal", serial] = Signal(pid, int(number), serial)
        found.group.notes.leads_to(("signal", serial))
        found.scheduler.block(found.me, at_once, "")
    return None


def _after_a_real_signal(found: Caller) -> None:
    found.group.scope.evidence.doubt("a signal went to the first process or to a group, so real time set its order")
    with scheduler_work():
        found.scheduler.world.settler.settle(
            lambda: process_paths(found.shared.get(("children of", os.getpid()), ())), _SECONDS_TO_ACT
        )


def _kill_group(group: Any, number: Any, /) -> None:
    _real_killpg(group, number)
    if number and (found := caller()) is not None:
        _after_a_real_signal(found)


def _ending(builtin: Any, how: Callable[..., str]) -> Patch:
    real = copy_of_builtin(builtin)

    def end(*arguments: Any, **keywords: Any) -> Any:
        if (found := caller()) is not None and (words := how(*arguments, **keywords)):
            found.group.exit(found, words)
        return real(*arguments, **keywords)

    return Redirect(builtin, end)


def _becomes(path: Any, *rest: Any, **options: Any) -> str:
    """`execvp` tries each folder of the path in turn."""
    with scheduler_work():
        return "becomes another program" if isinstance(path, int) or os.access(path, os.X_OK) else ""


def _wait_for_a_subprocess(process: Any, timeout: float | None) -> Any:
    """Python's own wait would poll, or keep a lock meanwhile."""
    if (found := caller()) is not None and found.group.controls(process.pid):
        if (left := _await_end(found, process.pid, timeout)) is False:
            raise subprocess.TimeoutExpired(process.args, timeout or 0)
        if found.group.has_ended(process.pid):
            with scheduler_work():
                return _real_wait(process, None)
        timeout = timeout if left is True else left
    return _real_wait(process, timeout)


def _of_launchers(module: Any) -> list[Patch]:
    """They keep a child's status once they have it, so a later question or wait would make no call."""
    poll, wait = module.Popen.poll, module.Popen.wait

    @functools.wraps(poll)
    def polling(launcher: Any, flag: int = os.WNOHANG) -> Any:
        if (found := caller()) is None or not found.group.controls(launcher.pid):
            return poll(launcher, flag)
        if flag:
            _ask_about(found, launcher.pid)
        else:
            _await_end(found, launcher.pid, None)
        with scheduler_work():
            return poll(launcher, 0 if found.group.has_ended(launcher.pid) else flag)

    @functools.wraps(wait)
    def waiting(launcher: Any, timeout: float | None = None) -> Any:
        if (found := caller()) is not None and found.group.controls(launcher.pid):
            if (left := _await_end(found, launcher.pid, timeout)) is False:
                return None
            if found.group.has_ended(launcher.pid):
                with scheduler_work():
                    return wait(launcher)
            timeout = timeout if left is True else left
        return wait(launcher, timeout)

    methods = {"poll": polling, "wait": waiting}
    return [replaced(module.Popen, name, method) for name, method in methods.items() if name in vars(module.Popen)]


_real_killpg = copy_of_builtin(os.killpg)
_real_wait = vars(subprocess.Popen)["_wait"]
_posix = __import__("posix")
_PATCHES: list[Patch] = [
    Redirect(os.kill, _kill),
    Redirect(os.killpg, _kill_group),
    _ending(_posix._exit, lambda status: f"exits with {status}" if status else "ends"),
    _ending(os.abort, lambda: "aborts"),
    _ending(os.execv, _becomes),
    _ending(os.execve, _becomes),
    replaced(subprocess.Popen, "_wait", _wait_for_a_subprocess),
    *_waiting("wait", lambda: (-1, 0)),
    *_waiting("wait3", lambda options: (-1, options)),
    *_waiting("wait4", lambda pid, options: (pid, options)),
    *_waiting("waitid", lambda sort, pid, options: (pid if sort == os.P_PID else -1, options)),
]


def patches() -> list[Patch]:
    launchers = ("multiprocessing.popen_fork", "multiprocessing.popen_forkserver")
    return [*_PATCHES, *(when_imported(name, _of_launchers) for name in launchers)]
