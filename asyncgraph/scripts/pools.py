"""Runs a script many times, on local fork servers."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Protocol, cast

from ..agent.hosting import flush_streams
from ..errors import InternalFailure
from ..search.orders import Order
from . import fork_server
from .fork_server import Attempt, Job, Result
from .inputs import Inputs, gather
from .script import Script
from .status import BadInput


def make_job(script: Script, inputs: Inputs, workdir: Path | None = None) -> Job:
    python = os.path.abspath(script.python) if script.python and os.sep in script.python else script.python
    settings = dataclasses.replace(script, path=script.path.resolve(), python=python)
    return Job(settings, script.path.read_bytes(), inputs, [os.getcwd()], str(workdir.resolve()) if workdir else None)


def checked(result: Result) -> Result:
    if result.failure:
        raise InternalFailure(f"asyncgraph failed in one of the script's runs:\n{result.failure}")
    if result.problem:
        raise BadInput(result.problem)
    return result


class Runner(Protocol):
    """What makes a job's attempts: `Servers` here, or a `Cluster`."""

    def start(self, job: Job) -> None: ...

    def results(self, attempts: Iterable[Attempt]) -> Iterator[tuple[int, Result]]:
        """Each with its attempt's place, as they end."""

    def close(self) -> None: ...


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

    @property
    def width(self) -> int:
        return len(self.lines)

    def start(self, job: Job) -> None:
        for line in self.lines:
            line.send(job)

    def results(self, attempts: Iterable[Attempt]) -> Iterator[tuple[int, Result]]:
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
                    yield place, checked(line.recv())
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


def probe(runner: Runner, seed: int, timeout: float) -> Sequence[str]:
    ((_, result),) = runner.results([Attempt(seed, timeout, Order(targets=None))])
    return result.trial.cancelled if result.trial else ()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
