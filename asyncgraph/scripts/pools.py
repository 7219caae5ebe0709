"""Runs a script many times: on local fork servers, or on a Dask cluster's."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import dataclasses
import functools
import itertools
import logging
import math
import os
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, cast

from ..agent.hosting import flush_streams
from ..errors import InternalFailure, MissingExtraError
from ..search.orders import Order
from . import fork_server
from .fork_server import Attempt, Job, Result
from .inputs import Inputs, gather
from .script import Script
from .status import BadInput
from .terminal import remark

_CLUSTER_JOBS = 256  # seeds that are handed out at a time
_NOTICE_SECONDS, _WORKER_SECONDS = 3, 120  # until a cluster without workers is remarked on, and given up
_LOST = "crashed (its process was lost)"


def make_job(script: Script, inputs: Inputs, workdir: Path | None = None) -> Job:
    python = os.path.abspath(script.python) if script.python and os.sep in script.python else script.python
    settings = dataclasses.replace(script, path=script.path.resolve(), python=python)
    return Job(settings, script.path.read_bytes(), inputs, [os.getcwd()], str(workdir.resolve()) if workdir else None)


def _checked(result: Result) -> Result:
    if result.failure:
        raise InternalFailure(f"asyncgraph failed in one of the script's runs:\n{result.failure}")
    if result.problem:
        raise BadInput(result.problem)
    return result


class Servers:
    """They are forked from this process, which must not have run the script yet."""

    def __init__(self, count: int, earlier: Servers | None = None) -> None:
        if not hasattr(os, "fork"):
            raise BadInput("This forks a process for each run of the script, which this system cannot do.")
        self.lines: list[Connection] = []
        self._pids: list[int] = []
        flush_streams()
        for _ in range(count):
            line, theirs = Pipe()
            self.lines.append(line)
            if not (pid := os.fork()):
                for each in [*self.lines, *(earlier.lines if earlier else ())]:  # a server ends when its line closes
                    each.close()
                fork_server.serve(theirs)
            self._pids.append(pid)
            theirs.close()

    def start(self, job: Job) -> None:
        for line in self.lines:
            line.send(job)

    def results(self, attempts: Iterable[Attempt]) -> Iterator[tuple[int, Result]]:
        """Each with its attempt's place, as they end."""
        remaining, busy, idle = enumerate(attempts), dict[Any, tuple[int, Attempt]](), list(self.lines)
        while True:
            for line, (place, attempt) in zip(list(idle), remaining, strict=False):
                idle.remove(line)
                busy[line] = place, attempt
                with contextlib.suppress(OSError):  # its answer says what is wrong
                    line.send(attempt)
            if not busy:
                return
            for ready in wait(list(busy)):
                line, (place, attempt) = cast("Connection", ready), busy.pop(ready)
                try:
                    yield place, _checked(line.recv())
                except (EOFError, OSError):
                    raise BadInput(f"The process that ran seed {attempt.seed} was lost.") from None
                idle.append(line)

    def close(self) -> None:
        """A server kills its seed and ends when its line closes."""
        for line in self.lines:
            line.close()
        while self._pids:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._pids.pop(), 0)


def probe_once(script: Script) -> Sequence[str]:
    """What the script cancels, from a run of it in another process."""
    with contextlib.closing(Servers(1)) as servers:
        servers.start(make_job(script, gather((), takes_directory=True)))
        return probe(servers, script.seed, math.inf)


def probe(runner: Servers | Cluster, seed: int, timeout: float) -> Sequence[str]:
    ((_, result),) = runner.results([Attempt(seed, timeout, Order(targets=None))])
    return result.trial.cancelled if result.trial else ()


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise MissingExtraError.needed("--cluster", "cluster") from None
        logging.disable(logging.ERROR)  # Dask logs a traceback for each failure that it also raises to us
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BadInput(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._address = address
        self._wait: Any = distributed.wait

    def start(self, job: Job) -> None:
        """The job is a task's result, so it is sent once, and made again if its worker dies."""
        self._name = os.urandom(8).hex()
        with warnings.catch_warnings(action="ignore"):  # that the graph is large
            self._job = self._client.submit(copy.copy, job, key=f"asyncgraph-job-{self._name}")

    def results(self, attempts: Iterable[Attempt]) -> Iterator[tuple[int, Result]]:
        try:
            yield from self._results(attempts)
        except BadInput:
            raise
        except (Exception, asyncio.CancelledError) as error:  # Dask reports a lost scheduler in many ways
            raise BadInput(f"The Dask scheduler at {self._address} was lost. {type(error).__name__}: {error}") from None

    def _results(self, attempts: Iterable[Attempt]) -> Iterator[tuple[int, Result]]:
        remaining, pending, alone = enumerate(attempts), dict[Any, tuple[int, Attempt]](), 0
        while True:
            for place, attempt in itertools.islice(remaining, _CLUSTER_JOBS - len(pending)):
                pending[
                    self._client.submit(functools.partial(_run_on_worker, self._name, attempt), self._job, pure=False)
                ] = place, attempt
            if not pending:
                return
            with contextlib.suppress(TimeoutError), self._client.as_current():
                self._wait(list(pending), 1, "FIRST_COMPLETED")
            done = [future for future in pending if future.done()]
            alone = 0 if done or self._client.nthreads() else alone + 1
            if alone == _NOTICE_SECONDS:
                remark(f"the cluster at {self._address} has no workers; waiting up to {_WORKER_SECONDS} s for one")
            if alone > _WORKER_SECONDS:
                raise BadInput(f"The cluster at {self._address} has no workers.")
            for future in done:
                place, attempt = pending.pop(future)
                try:
                    result = future.result()
                except Exception as error:
                    raise BadInput(f"Seed {attempt.seed} could not be run. {type(error).__name__}: {error}") from None
                yield place, _checked(result)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # its scheduler may be gone
            self._client.close(timeout=5)


_on_this_thread = threading.local()


def _run_on_worker(name: str, attempt: Attempt, job: Job) -> Result:
    """A worker has threads, so it starts its server afresh, and does not fork it."""
    known, line = getattr(_on_this_thread, "server", (None, None))
    if known != name:
        line, theirs = Pipe()
        environment = os.environ | {"PYTHONHASHSEED": str(job.script.hash_seed)}
        subprocess.Popen(
            [sys.executable, "-P", "-m", fork_server.__name__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=environment,
        )
        theirs.close()
        line.send(job)
        _on_this_thread.server = name, line
    assert line is not None
    try:
        line.send(attempt)
        result: Result = line.recv()
    except (EOFError, OSError):
        del _on_this_thread.server
        return Result(_LOST, attempt.seed)
    return result


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
