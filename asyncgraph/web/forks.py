"""A fork that keeps a test's process as it was before a request, and forks again for each run from there.

So every run starts from the same memory, with its mocks, settings and local caches, and the set-up is never repeated.
"""

from __future__ import annotations

import contextlib
import contextvars
import gc
import importlib
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection, wait
from os import _exit, dup2, kill, listdir, pipe, waitpid
from typing import Any, NoReturn

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..runtime.clock import overhead
from ..runtime.current import schedulers
from ..runtime.processes.uncontrolled import real_fork
from ..watch.instrument import Rewrites, restore_all
from ..watch.log import state
from . import pools, sandbox
from .messages import Job, Kept, Outcome, Place, Refused
from .running import run

_SPARE_SECONDS = 2.0  # after a job's own limit, until its process is killed


class ForkFailure(Exception):
    """An error of our own in a fork. The message is its traceback."""


def _line_pair() -> tuple[Connection[Any, Any], Connection[Any, Any]]:
    """A pipe, since a test may have forbidden sockets."""
    reading, writing = pipe()
    return Connection(reading, writable=False), Connection(writing, readable=False)


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the other threads are waiting for their turns
        return int(real_fork())  # it is no child of the program's


class Fork:
    """`now` is the time of day that every run begins at."""

    def __init__(self, kept: Kept, now: float) -> None:
        if not hasattr(os, "fork"):
            raise Refused("overlapping needs a system that can fork")
        self.needs_met, self._modules = set(kept), set(sys.modules)
        (jobs, self._jobs), (self._results, results) = _line_pair(), _line_pair()
        self._pid = _fork()
        if not self._pid:
            _serve(jobs, results, kept, now)
        jobs.close()
        results.close()
        self._results.recv()  # it has let go of the test's files, sockets and locks

    def run(self, job: Job, copies: Mapping[Place, str], folder: str) -> Outcome:
        """`copies` names the one for each database. The run may write files in `folder` alone."""
        new_modules = [name for name in list(sys.modules) if name not in self._modules]
        self._modules.update(new_modules)
        try:
            self._jobs.send((job, copies, folder, new_modules))
            result = self._results.recv()
        except (EOFError, OSError):
            raise Refused("the fork of the test's process ended unasked") from None
        if isinstance(result, Exception):
            raise result
        outcome: Outcome = result
        return outcome

    def close(self) -> None:
        self._jobs.close()
        self._results.close()
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            kill(-self._pid, signal.SIGKILL)  # with the run that it may have going
            waitpid(self._pid, 0)


def _serve(jobs: Connection[Any, Any], results: Connection[Any, Any], kept: Kept, now: float) -> NoReturn:
    """It ends when its line closes, as that does when the test's process is killed."""
    try:
        gc.disable()  # a finalizer could end what the test's process still uses
        sys.settrace(None)
        sys.setprofile(None)
        os.setsid()
        _let_go_of_descriptors(jobs.fileno(), results.fileno())
        results.send(None)
        job, copies, folder, new_modules = jobs.recv()
        sandbox.close_in(folder, results)
        _leave_the_tests_scope()
        while True:
            sandbox.copies = copies
            _import(new_modules)
            pools.renew()
            gc.freeze()
            results.send(_run_apart(job, kept, now, jobs))
            job, copies, folder, new_modules = jobs.recv()
    except Exception:
        with contextlib.suppress(OSError):
            results.send(ForkFailure(traceback.format_exc()))
    finally:
        _exit(0)


def _let_go_of_descriptors(*own: int) -> None:
    """Each stays taken, so that an old object cannot come to stand for a new connection."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(name) for name in listdir("/dev/fd")} - {nowhere, *own}:
        dup2(nowhere, descriptor)


def _leave_the_tests_scope() -> None:
    signal.set_wakeup_fd(-1)
    threading.settrace(None)
    threading.setprofile(None)
    schedulers.clear()
    state.listener, state.is_threaded, overhead.depth = None, False, 0
    state.set_on(False)
    restore_all()
    Rewrites.are_kept = True


def _import(modules: Sequence[str]) -> None:
    """What the real request has loaded on first use, so that no run has to."""
    for name in modules:
        if not name.startswith(("asyncgraph", "sqlglot")):
            with contextlib.suppress(Exception):
                importlib.import_module(name)


def _run_apart(job: Job, kept: Kept, now: float, jobs: Connection[Any, Any]) -> Outcome | Exception:
    results, childs_end = _line_pair()
    with sandbox.allowed():
        child = _fork()
    if not child:
        _be_the_run(job, kept, now, childs_end)
    childs_end.close()
    result: Any = Refused(f"a run of its requests took over {job.seconds:.0f} s")
    try:
        if results in wait([results, jobs], job.seconds + _SPARE_SECONDS):
            result = results.recv()
    except EOFError:
        result = Refused("its requests crashed in a fork of the test's process")
    with sandbox.allowed():
        kill(child, signal.SIGKILL)
    waitpid(child, 0)  # until then its connections are open, and may hold locks
    results.close()
    if type(result) is tuple:
        result, rewritten = result
        Rewrites.by_digest.update(rewritten)
    return result  # type: ignore[no-any-return]


def _be_the_run(job: Job, kept: Kept, now: float, results: Connection[Any, Any]) -> NoReturn:
    try:
        sandbox.line, known = results, len(Rewrites.by_digest)
        gc.enable()
        outcome = contextvars.Context().run(run, job, kept, now)
        results.send((outcome, dict(list(Rewrites.by_digest.items())[known:])))
    except Refused as refusal:
        results.send(refusal)
    except Exception:
        results.send(ForkFailure(traceback.format_exc()))
    finally:
        _exit(0)
