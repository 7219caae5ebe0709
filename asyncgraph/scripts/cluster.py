"""Runs a script many times on a Dask cluster, each of whose workers' threads keeps a fork server.

Dask runs a lost worker's attempts again, so none is ever taken for done without its result.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
import functools
import itertools
import logging
import operator
import os
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from ..errors import InternalFailure, MissingExtraError
from . import fork_server
from .fork_server import Attempt, Job, Result
from .pools import checked
from .status import BadInput
from .terminal import remark

_HANDED_OUT = 256  # attempts at a time
_NOTICE_SECONDS, _WORKER_SECONDS = 3, 120  # until a cluster without workers is remarked on, and given up
_TRIES = 2  # of an attempt whose server is lost
_LOST = "crashed (its process was lost)"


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
        self._address, self._name = address, os.urandom(8).hex()
        self._wait: Any = distributed.wait

    @property
    def width(self) -> int:
        """Two attempts for each thread that it has now, so that none waits for its next."""
        with self._reporting_its_loss():
            return 2 * max(sum(self._client.nthreads().values()), 1)

    def start(self, job: Job) -> None:
        """The job is a task's result, so it is sent once, and made again if its worker dies."""
        with warnings.catch_warnings(action="ignore"):  # that the graph is large
            self._job = self._client.submit(copy.copy, job, key=f"asyncgraph-job-{self._name}")

    @contextlib.contextmanager
    def _reporting_its_loss(self) -> Iterator[None]:
        try:
            yield
        except (BadInput, InternalFailure):
            raise
        except (Exception, asyncio.CancelledError) as error:  # Dask reports a lost scheduler in many ways
            raise BadInput(f"The Dask scheduler at {self._address} was lost. {type(error).__name__}: {error}") from None

    def results(self, attempts: Iterable[Attempt]) -> Iterator[tuple[int, Result]]:
        with self._reporting_its_loss():
            yield from self._results(attempts)

    def _results(self, attempts: Iterable[Attempt]) -> Iterator[tuple[int, Result]]:
        remaining, pending, alone = enumerate(attempts), dict[Any, tuple[int, Attempt]](), 0
        while True:
            if new := list(itertools.islice(remaining, _HANDED_OUT - len(pending))):
                # Dask would look through an attempt's tuples, so each is inside a function.
                calls = [functools.partial(_run_on_worker, self._name, attempt) for _, attempt in new]
                futures = self._client.map(operator.call, calls, [self._job] * len(new), pure=False)
                pending.update(zip(futures, new, strict=True))
            if not pending:
                return
            with contextlib.suppress(TimeoutError), self._client.as_current():
                self._wait(list(pending), 1, "FIRST_COMPLETED" if len(pending) == _HANDED_OUT else "ALL_COMPLETED")
            done = [future for future in pending if future.done()]
            alone = 0 if done or self._client.nthreads() else alone + 1
            if alone == _NOTICE_SECONDS:
                remark(f"the cluster at {self._address} has no workers; waiting up to {_WORKER_SECONDS} s for one")
            if alone > _WORKER_SECONDS:
                raise BadInput(f"The cluster at {self._address} has no workers.")
            try:
                results = self._client.gather(done)
            except Exception as error:
                raise BadInput(f"The cluster could not run the script. {type(error).__name__}: {error}") from None
            for future, result in zip(done, results, strict=True):
                yield pending.pop(future)[0], checked(result)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # its scheduler may be gone
            self._client.run(_end_servers, self._name, callback_timeout=5)
        with contextlib.suppress(Exception):
            self._client.close(timeout=5)


def _start_server(job: Job) -> Connection:
    """A worker has threads, so it starts its server afresh, and does not fork it."""
    line, theirs = Pipe()
    with theirs:
        subprocess.Popen(
            [sys.executable, "-P", "-m", fork_server.__name__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=os.environ | {"PYTHONHASHSEED": str(job.script.hash_seed)},
        )
    line.send(job)
    return line


_servers: dict[int, tuple[str, Connection]] = {}  # by the worker's thread, each with the name of its job


def _run_on_worker(name: str, attempt: Attempt, job: Job) -> Result:
    thread = threading.get_ident()
    for _ in range(_TRIES):
        if thread not in _servers or _servers[thread][0] != name:
            _servers[thread] = name, _start_server(job)
        line = _servers[thread][1]
        try:
            line.send(attempt)
            result: Result = line.recv()
            return result
        except (EOFError, OSError):
            if _servers.pop(thread, None) is None:  # the command has ended
                break
    return Result(_LOST, attempt.seed)


def _end_servers(name: str) -> None:
    """Each removes its copy of the user's files as its line closes."""
    for thread, (its_name, line) in list(_servers.items()):
        if its_name == name:
            del _servers[thread]
            line.close()
