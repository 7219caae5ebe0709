"""A warm process that forks once for each seed, so that seeds start quickly and share no state.

It reads one job a line from stdin and answers each with one line of JSON. It ends when stdin does.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import hashlib
import importlib
import json
import os
import select
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NoReturn

import click

from ..analysis.equality import stable_digest
from ..analysis.exploration import state_facts
from ..builders.variables import Variable
from ..graph.graph import Graph
from ..graph.sites import Site, caller_site
from ..interop import standin
from ..kernels.cells import state_name
from ..kernels.effects import Kind
from ..reporting.text import show_value
from ..runtime.accesses import Accesses
from ..runtime.flow import Flow
from ..runtime.request import Request
from ..runtime.trace import Trace
from ..session import Session
from .run import Runner
from .script import Script

if TYPE_CHECKING:
    from ..interop.real_tensorflow import LiveRun

DETAILED_CALLS = 20_000
_TAIL_BYTES = 2000


class _Digester(Runner):
    """Digests what each run call fetched and left in the variables."""

    def __init__(self, script: Script, keeps_details: bool) -> None:
        super().__init__(script)
        self.digest = hashlib.sha256()
        self.details: list[Any] = []
        self.warnings: list[str] = []
        self._keeps_details = keeps_details
        self._written: dict[Flow, dict[str, Any]] = {}

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def after_run(self, session: Session, request: Request, trace: Trace, result: list[Any] | Exception) -> None:
        store = session._environment.store
        used = {state_name(op) for op in request.plan.flow.last_of if op.type.startswith("Var")}
        self._add(caller_site(), request.plan.flow, result, state_facts(store, sorted(used)))

    def finished(self, run: LiveRun, site: Site, result: list[Any] | Exception, read: Callable[[Any], Any]) -> None:
        if run.flow not in self._written:
            found = [access for each in Accesses(run.flow, ()).by_node.values() for access in each if access.writes]
            names = {a.resource.name for a in found if a.resource.kind in (Kind.REF_VARIABLE, Kind.RESOURCE_VARIABLE)}
            listed = {v.op.name: v for key in ("variables", "local_variables") for v in run.graph.get_collection(key)}
            self._written[run.flow] = {name: listed[name] for name in sorted(names) if name in listed}
        state = {}
        if self._written[run.flow] and not isinstance(result, Exception):
            with contextlib.suppress(self.tensorflow.errors.FailedPreconditionError):
                state = read(self._written[run.flow])
        self._add(site, run.flow, result, state)

    def _add(self, site: Site, flow: Flow, result: list[Any] | Exception, state: dict[Any, Any]) -> None:
        if isinstance(result, Exception):
            facts: list[tuple[str, Any]] = [("the run's error", type(result).__name__)]
        else:
            names = [fetch.name for fetch in flow.fetches] if not self.script.tensorflow else []
            names = names or [f"fetch {place}" for place in range(len(result))]
            facts = [*zip(names, result, strict=True), *((f"variable {name}", value) for name, value in state.items())]
        digests = [stable_digest(value) for _, value in facts]
        self.digest.update("".join(digests).encode())
        if self._keeps_details and len(self.details) < DETAILED_CALLS:
            values = [
                [name, digest, show_value(value, 60)] for (name, value), digest in zip(facts, digests, strict=True)
            ]
            self.details.append([f"{Path(site.file).name}:{site.line}", values])


def _be_the_seed(job: dict[str, Any], stdout: IO[bytes], stderr: IO[bytes], answer: IO[bytes]) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(stdout.fileno(), 1)
        os.dup2(stderr.fileno(), 2)
        os.chdir(job["directory"])
        sys.path += job["search_path"]
        digester = _Digester(Script(Path(job["path"]), **job["script"]), job["details"])
        status = digester.run_script()
        atexit._run_exitfuncs()
        fields = {"digest": digester.digest.hexdigest(), "calls": digester.calls, "details": digester.details}
        answer.write(json.dumps(fields | {"warnings": digester.warnings}).encode())
        answer.flush()
    except click.ClickException as error:
        error.show()
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status & 0xFF)


def _run_seed(job: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr, tempfile.TemporaryFile() as answer:
        ended, held_open = os.pipe()
        child = os.fork()
        if not child:
            _be_the_seed(job, stdout, stderr, answer)
        os.close(held_open)
        in_time = ended in select.select([ended, sys.stdin], [], [], job["timeout"])[0]
        os.close(ended)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if not in_time:
                os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child, signal.SIGKILL)  # whatever it started
        for file in (stdout, answer):
            file.seek(0)
        result: dict[str, Any] = json.loads(answer.read() or "{}") if in_time and status >= 0 else {}
        result["stdout_digest"] = hashlib.file_digest(stdout, "sha256").hexdigest()
        stdout.seek(0)
        result["stdout"] = stdout.read(2**20 if job["details"] else 0).decode(errors="replace")
        stderr.seek(max(stderr.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        result["stderr"] = stderr.read().decode(errors="replace") if status else ""
        crash = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exit {status}"
        return result | {"status": crash if in_time else "timed out"}


def _warm_up() -> None:
    """Python speeds code up once it has run a few times; let that happen here, not in every seed."""
    for seed in range(10):
        with Graph().as_default():
            x = Variable(0)
            session = Session(policy="adversarial", seed=seed)
            session.run(x.initializer)
            stable_digest(session.run([x, x.assign(1), x.assign(x + 1)]))


def serve(preloads: list[str]) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for module in ("asyncgraph._api", "numpy.random", "pkgutil", *preloads):
        importlib.import_module(module)
    if not preloads:
        standin.install()
        _warm_up()
    gc.freeze()
    with contextlib.suppress(BrokenPipeError):
        for line in sys.stdin:
            print(json.dumps(_run_seed(json.loads(line))), file=replies, flush=True)
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1:] == ["tensorflow"]:
        from ..interop.real_tensorflow import prepare_environment

        prepare_environment()
    serve(sys.argv[1:])
