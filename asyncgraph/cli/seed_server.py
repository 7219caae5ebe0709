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
import marshal
import os
import select
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import IO, Any, NoReturn

import click

from ..graph.equality import stable_digest
from ..graph.graph import Graph
from ..ops.variables import Variable
from ..session import Session
from ..v1 import standin
from .digesting import Digester
from .script import Script

_HEAD_BYTES, _TAIL_BYTES = 2**16, 2000  # how much of stdout and of stderr is kept


def _be_the_seed(job: dict[str, Any], stdout: IO[bytes], stderr: IO[bytes], answer: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(stdout.fileno(), 1)
        os.dup2(stderr.fileno(), 2)
        os.chdir(job["directory"])
        sys.path += job["search_path"]
        digester = Digester(Script(Path(job["path"]), **job["script"]), job["details"])
        fields: dict[str, Any] = {"code": digester.run_script() & 0xFF}
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        fields |= {"digest": digester.digest.hexdigest(), "calls": digester.calls, "details": digester.details}
        with open(answer, "wb") as pipe:
            marshal.dump(fields | {"warnings": list(digester.warnings)}, pipe)
    except click.ClickException as error:
        error.show()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _await_answer(child: int, answer: int, timeout: float) -> dict[str, Any]:
    """The seed's own answer, or else how it ended. Nothing that it started outlives this call."""
    with open(answer, "rb") as pipe:
        in_time = pipe in select.select([pipe, sys.stdin], [], [], timeout)[0]
        try:
            result: dict[str, Any] = marshal.load(pipe) if in_time else {"status": "timed out"}
        except (EOFError, ValueError):
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            result = {"status": f"crashed ({signal.strsignal(-code)})"} if code < 0 else {"code": code}
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    return result if "status" in result else result | {"status": f"exit {result['code']}"}


def _run_seed(job: dict[str, Any]) -> dict[str, Any]:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:  # earlier seeds are not waited for: tearing one down is slow
            pass
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        answer, childs_end = os.pipe()
        child = os.fork()
        if not child:
            _be_the_seed(job, stdout, stderr, childs_end)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.setpgid(child, child)  # it may have to be killed before it has made the group itself
        os.close(childs_end)
        result = _await_answer(child, answer, job["timeout"])
        stdout.seek(0)
        digest = hashlib.blake2b(head := stdout.read(_HEAD_BYTES), digest_size=16)
        while block := stdout.read(_HEAD_BYTES):
            digest.update(block)
        stderr.seek(max(stderr.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        return result | {
            "stdout_digest": digest.hexdigest(),
            "stdout": head.decode(errors="replace") if job["details"] else "",
            "stderr": stderr.read().decode(errors="replace") if result["status"] != "exit 0" else "",
        }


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
