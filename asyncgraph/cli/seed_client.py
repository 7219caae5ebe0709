"""Runs one seed of a sweep. A local thread and a Dask worker both call `run_seed`."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_idle: dict[bool, list[subprocess.Popen[str]]] = {False: [], True: []}  # by whether they hold TensorFlow
_all: list[subprocess.Popen[str]] = []


@dataclasses.dataclass(frozen=True)
class SeedJob:
    """All that a machine needs to run any seed, even one that cannot see the user's files."""

    path: str
    source: bytes
    script: dict[str, Any]  # Script's other fields
    files: dict[str, bytes]  # copied into each working directory
    search_path: list[str]
    timeout: float
    workdir: str | None


def run_seed(job: SeedJob, seed: int, details: bool = False) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="asyncgraph-", ignore_cleanup_errors=True) as scratch:
        directory = Path(job.workdir, f"seed-{seed}") if job.workdir and not details else Path(scratch)
        directory.mkdir(parents=True, exist_ok=True)
        path, files = Path(job.path), job.files
        if not path.is_file() or path.read_bytes() != job.source:
            path, files = directory / path.name, {**files, path.name: job.source}
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content)
        request = {"path": str(path), "script": job.script | {"seed": seed}, "directory": str(directory)}
        request_line = json.dumps(
            {**request, "search_path": job.search_path, "timeout": job.timeout, "details": details}
        )
        return _ask(job.script["tensorflow"], request_line) | {"seed": seed}


def _ask(tensorflow: bool, request: str) -> dict[str, Any]:
    try:
        server = _idle[tensorflow].pop()
    except IndexError:
        server = _start_server(tensorflow)
    assert server.stdin is not None and server.stdout is not None
    with contextlib.suppress(BrokenPipeError, ValueError):
        print(request, file=server.stdin, flush=True)
    reply = server.stdout.readline()
    if not reply:
        return {"status": "crashed (its process was lost)", "stdout_digest": "", "stdout": "", "stderr": ""}
    _idle[tensorflow].append(server)
    result: dict[str, Any] = json.loads(reply)
    return result


def _start_server(tensorflow: bool) -> subprocess.Popen[str]:
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.seed_server", *["tensorflow"] * tensorflow],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env={"PYTHONHASHSEED": "0", **os.environ},  # the order must be all that differs between seeds
        start_new_session=True,  # Ctrl-C is for the sweep, which then stops its servers
    )
    _all.append(server)
    return server


def stop_servers() -> None:
    """A server kills its seed and ends when its input closes."""
    for idle in _idle.values():
        idle.clear()
    while _all:
        stdin = _all.pop().stdin
        with contextlib.suppress(OSError):
            if stdin is not None:
                stdin.close()
