"""A warm process that forks once for each run of a script, so that runs start quickly and share no state.

It is sent a Job, and then one Attempt at a time, and answers each with a Result. It ends when its line closes.
"""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import hashlib
import importlib
import os
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ..agent.hosting import Ending
from ..core.equality import stable_digest
from ..errors import AgentError, LimitError, MissingExtraError
from ..runtime.control import controlling
from ..runtime.patches import patched
from ..runtime.scope import Scope
from ..search.orders import Order, Trial
from ..search.trials import ending_of, not_controlled, set_to_try, trial_of
from ..watch.instrument import Rewrites
from .digest import Digester
from .inputs import Entry, Inputs, MissingInputs, WorkingCopy
from .script import Script
from .status import BadInput
from .streams import forget_streams
from .terminal import remark

_HEAD_BYTES, _TAIL_BYTES = 2**16, 2000  # how much of stdout and of stderr is kept
_MOST_FILES = 1000
_SQLITE_HEADER, _SQLITE_ENDINGS = b"SQLite format 3\0", ("", "-wal", "-shm", "-journal")
NEVER_ENDED, TIMED_OUT = "never ended", "timed out"


@dataclasses.dataclass(frozen=True)
class Job:
    """All that a machine needs to run any seed, even one that cannot see the user's files."""

    script: Script  # with an absolute path
    source: bytes
    inputs: Inputs
    search_path: list[str]
    workdir: str | None = None
    preloads: Sequence[str] = ()  # libraries that the script is known to import


class Attempt(NamedTuple):
    seed: int
    timeout: float
    order: Order | None = None  # for its waits, in place of the seed's
    targets: Sequence[str] = ()
    has_details: bool = False
    follows_files: bool = False  # to see whether it reaches for one that was not copied


@dataclasses.dataclass
class Result:
    status: str
    seed: int = 0
    digest: str = ""  # of its run calls' values
    calls: int = 0
    error: str = ""
    lost: Sequence[str] = ()  # the exceptions that nobody retrieved
    has_waits: bool = False
    was_stopped: bool = False
    details: Sequence[Any] = ()
    warnings: Sequence[str] = ()
    assumptions: Sequence[str] = ()
    trial: Trial | None = None
    stdout_digest: str = ""
    stdout: str = ""
    stderr: str = ""
    outputs: dict[str, str] = dataclasses.field(default_factory=dict)  # digests of stderr, and of each changed file
    databases: Sequence[str] = ()  # those of the files that are SQLite's
    rewritten: dict[Any, Any] = dataclasses.field(default_factory=dict)  # code that later runs need not rewrite again
    problem: str = ""  # of the command's, not the script's
    failure: str = ""  # the traceback of an error in our own code


def _be_the_seed(job: Job, attempt: Attempt, script: Script, agent: Any, answer: Connection) -> NoReturn:
    def conclude(ending: Ending) -> int:
        is_endless = isinstance(scope.error, LimitError)
        result = Result(
            NEVER_ENDED if is_endless else f"exit {ending.status & 0xFF}",
            attempt.seed,
            digester.digest(),
            digester.calls,
            ending.error,
        )
        story, result.was_stopped = digester.story, ending.was_stopped
        result.lost, result.has_waits, result.details = sorted(story.errors), digester.has_waits, digester.details
        doubts = digester.evidence(Ending(0)).doubts if not story.thread_errors else []
        result.warnings = [*digester.warnings, *doubts, *map(not_controlled, filter(None, [scope.uncontrolled]))]
        if digester.has_waits and digester.has_drawn_random_numbers():
            scope.evidence.assume(f"what `random` gives under --data-seed {script.data_seed} stands for any other draw")
        if attempt.order is not None or attempt.has_details:
            error = getattr(sys, "last_value", None)
            failure = ending_of(error) if ending.error and error is not None else ""
            if not failure and (ending.status or story.errors):
                failure = f"it exits with {ending.status}" if ending.status else next(iter(story.errors.values()))
            result.trial = trial_of(scope, attempt.order or Order(), "ended", None, failure)
        files = result.trial.files if result.trial is not None else ()
        result.warnings += missing.doubts(path for path, is_written in files if not is_written)
        result.assumptions = scope.evidence.assumptions
        result.rewritten = dict(list(Rewrites.by_digest.items())[known:])
        answer.send(result)
        return 0

    try:
        missing = MissingInputs(job.inputs, os.getcwd(), attempt.follows_files)
        digester = Digester(script, attempt.has_details)
        digester.agent, digester.search_path = agent, job.search_path
        scope, known = digester.scope, len(Rewrites.by_digest)
        # It stops a little early, so that it can say where it was.
        scope.allowance.shorten_to(0.8 * attempt.timeout)
        if attempt.order is not None:
            set_to_try(scope, attempt.order)
        elif script.faults:
            scope.set_order(scope.policy, script.faults, attempt.targets)
        digester.run_script(conclude)
    except AgentError as error:
        answer.send(Result(f"crashed ({error})"))
    except BadInput as error:
        answer.send(Result("", problem=error.message))
    except Exception:  # the script's own errors do not come this far
        answer.send(Result("", failure=traceback.format_exc()))
    except BaseException:
        remark(traceback.format_exc())
    finally:
        os._exit(1)


def _await_answer(child: int, answer: Connection, line: Connection, timeout: float) -> Result:
    """The seed's own answer, or else how it ended. Nothing that it started outlives this call."""
    try:
        result: Result = (
            answer.recv() if answer in wait([answer, line], None if timeout > 1e6 else timeout) else Result(TIMED_OUT)
        )
    except (EOFError, OSError):
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        result = Result(f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exit {code}")
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    return result


def _script_path(job: Job, copy: WorkingCopy) -> Path:
    """Where the user has it. If this machine lacks that, or it has been edited, the job's own text goes in the copy."""
    path = job.script.path
    if path.is_file() and path.read_bytes() == job.source:
        return path
    copy.add(path.name, Entry(job.source, 0o644, 0))
    return copy.directory / path.name


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=16).hexdigest()


def _note_files(result: Result, copy: WorkingCopy, changed: Sequence[str]) -> None:
    """Past a limit, the rest share one name, so that the answer stays small and none goes unseen."""
    found, databases = {}, []
    for name in changed:
        path = copy.directory / name
        if "__pycache__" in path.parts:
            continue
        if not os.path.lexists(path):
            found[name] = "removed"
        elif path.is_symlink():
            found[name] = "a link to " + os.readlink(path).replace(str(copy.directory), ".")
        elif path.is_dir():
            found[name] = "a folder"
        elif path.is_file():
            with contextlib.suppress(OSError), path.open("rb") as file:
                databases += [name + ending for ending in _SQLITE_ENDINGS] if file.read(16) == _SQLITE_HEADER else []
                file.seek(0)
                found[name] = hashlib.file_digest(file, "blake2b").hexdigest()
    listed = list(found.items())
    result.outputs, result.databases = dict(listed[:_MOST_FILES]), databases
    if rest := listed[_MOST_FILES:]:
        result.outputs["further files"] = _digest(repr(rest).encode())


def _run(job: Job, attempt: Attempt, agent: Any, line: Connection, copy: WorkingCopy) -> Result:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:  # earlier seeds are not waited for: tearing one down is slow
            pass
    with contextlib.ExitStack() as stack:
        kept_in = None if attempt.has_details or attempt.order else job.workdir
        if kept_in:
            copy = WorkingCopy(Path(kept_in, f"seed-{attempt.seed}"), job.inputs.entries)
        directory, path = str(copy.directory), _script_path(job, copy)
        stdin, stdout, stderr = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
        stdin.write(job.inputs.stdin)
        stdin.seek(0)
        answer, childs_end = Pipe(duplex=False)
        if not (child := os.fork()):
            os.setpgid(0, 0)
            line.close()
            os.dup2(stdin.fileno(), 0)
            os.dup2(stdout.fileno(), 1)
            os.dup2(stderr.fileno(), 2)
            os.chdir(directory)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            _be_the_seed(job, attempt, dataclasses.replace(job.script, path=path, seed=attempt.seed), agent, childs_end)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.setpgid(child, child)  # it may have to be killed before it has made the group itself
        childs_end.close()
        with answer:
            result = _await_answer(child, answer, line, attempt.timeout)
        Rewrites.by_digest.update(result.rewritten)
        result.rewritten = {}
        changed = copy.changed()
        _note_files(result, copy, changed)
        if not kept_in:
            copy.restore(changed)
        if attempt.order is not None:
            stderr.seek(0)
            result.outputs["stderr"] = _digest(stderr.read().replace(directory.encode(), b"."))
        stdout.seek(0)
        digest = hashlib.blake2b((head := stdout.read(_HEAD_BYTES)).replace(directory.encode(), b"."), digest_size=16)
        while block := stdout.read(_HEAD_BYTES):
            digest.update(block)
        stderr.seek(max(stderr.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        result.seed, result.stdout_digest = attempt.seed, digest.hexdigest()
        result.stdout = head.decode(errors="replace") if attempt.has_details or attempt.order else ""
        result.stderr = stderr.read().decode(errors="replace") if result.status != "exit 0" else ""
        return result


def warm_up() -> None:
    """Python speeds code up once it has run a few times; let that happen here, not in every seed."""
    from ..dataflow.graph.graph import Graph
    from ..dataflow.ops.variables import Variable
    from ..dataflow.session import Session

    for name in ("_api", "compat.v1.standin", "dataflow.check.races", "dataflow.search.outcomes"):
        importlib.import_module(f"asyncgraph.{name}")
    importlib.import_module("numpy.random")
    for seed in range(4):
        with controlling(Scope("adversarial", seed)), Graph().as_default():
            x = Variable(0)
            session = Session()
            session.run(x.initializer)
            stable_digest(session.run([x, x.assign(1), x.assign(x + 1)]))


def serve(line: Connection) -> NoReturn:
    agent = directory = None
    try:
        os.setsid()  # Ctrl-C is for the command, which then closes the line
        nowhere = os.open(os.devnull, os.O_RDWR)
        for number in range(3):
            os.dup2(nowhere, number)
        forget_streams()
        Rewrites.are_kept = True
        job: Job = line.recv()
        with patched:  # so that their locks are the sort that a script would have given them
            for name in job.preloads:
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
        try:
            if job.script.tensorflow:
                from ..compat.interop.live import Agent

                agent = Agent(job.script.python)
        except (AgentError, MissingExtraError) as error:
            line.send(Result("", problem=str(error)))
        directory = tempfile.mkdtemp(prefix="asyncgraph-")  # a TemporaryDirectory would go with the first seed's exit
        copy = WorkingCopy(Path(directory), job.inputs.entries)
        gc.freeze()
        while True:
            line.send(_run(job, line.recv(), agent, line, copy))
    finally:
        if directory is not None:
            shutil.rmtree(directory, ignore_errors=True)
        if agent is not None:
            agent.close()
        os._exit(0)


if __name__ == "__main__":
    from . import fork_server  # so that what it sends names its classes as others know them

    fork_server.warm_up()
    fork_server.serve(Connection(int(sys.argv[1])))
