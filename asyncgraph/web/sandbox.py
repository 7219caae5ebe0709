"""Keeps a fork from all that is the user's. It may reach the scratch copies, and write files in one folder.

Whatever else it tries ends it at once, with the reason. An exception would not do, since the application may catch it.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from os import _exit
from typing import Any, NoReturn

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.unpatched import path_text, realpath
from ..runtime.replacing import Patch, replaced, when_imported
from .messages import Place, Refused

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_STARTS_A_PROCESS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty", "os.kill")
# Each event that changes a file, with how many of its first arguments are paths.
_CHANGES = {
    **dict.fromkeys(["os.remove", "os.rmdir", "os.mkdir", "os.truncate", "os.chmod", "os.chown", "os.utime"], 1),
    **dict.fromkeys(["os.rename", "os.link", "os.symlink"], 2),
}
# These reach a host from C, where Python raises no event. Each is a module, with the name that begins a connection.
_CLIENTS_IN_C = {
    "pycurl": "Curl",
    "grpc._channel": "Channel",
    "curl_cffi.curl": "Curl",
    "confluent_kafka": "Producer",
    "pylibmc": "Client",
    "zmq": "Context",
    **dict.fromkeys(["pyodbc", "oracledb", "cx_Oracle", "pymssql", "mariadb", "duckdb", "mysql.connector"], "connect"),
    "apsw": "Connection",
}
_NOT_TWICE = "and that must not happen twice; put a mock in its place"

copies: Mapping[Place, str] = {}  # the name of each database's scratch copy
line: Any = None  # on which a refusal is sent
folder = ""
for_good = contextlib.ExitStack()  # holds the fork's patches, which are never undone
_is_allowed = contextvars.ContextVar("is allowed", default=False)


def refuse(reason: str) -> NoReturn:
    line.send(Refused(reason))
    _exit(0)


@contextlib.contextmanager
def allowed() -> Iterator[None]:
    """A block of our own, or a driver's connecting to a copy."""
    token = _is_allowed.set(True)
    try:
        yield
    finally:
        _is_allowed.reset(token)


def copy_of(server: str, name: str | None) -> str:
    """What to connect to in place of this database. With no name, the driver would take its default."""
    known = {place.name: copy for place, copy in copies.items() if place.server == server}
    if name is not None and name in known.values():
        return name
    if name is None and len(known) == 1:
        return next(iter(known.values()))
    if name is None or name not in known:
        refuse(f"it connects to a database on {server} that it did not use in the test, so there is no copy of that")
    return known[name]


def close_in(own_folder: str, results: Any) -> None:
    global folder, line
    folder, line = os.path.join(own_folder, ""), results
    tempfile.tempdir, sys.dont_write_bytecode = own_folder, True
    for module, name in _CLIENTS_IN_C.items():
        for_good.enter_context(when_imported(module, lambda it, name=name: _refusing(it, name)))  # type: ignore[misc]
    sys.addaudithook(_check)


def _refusing(module: Any, name: str) -> list[Patch]:
    def connect(*arguments: Any, **options: Any) -> NoReturn:
        refuse(f"it reaches outside through {module.__name__}, {_NOT_TWICE}")

    is_a_mock = type(getattr(module, name, None)).__module__ == "unittest.mock"
    return [] if is_a_mock else [replaced(module, name, connect)]


def _check(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        paths = arguments[:1] if arguments[2] & _WRITES else ()
    else:
        paths = arguments[: _CHANGES[event]] if event in _CHANGES else ()
    if not (paths or event in _SENDS or event in _STARTS_A_PROCESS) or _is_allowed.get():
        return
    if event in _STARTS_A_PROCESS:
        refuse(f"it starts or signals a process, {_NOT_TWICE}")
    if event in _SENDS and arguments[1] is not None:
        refuse(f"it reaches a host that is not its database or its cache, {_NOT_TWICE}")
    for path in paths:
        if not _is_ours(path) and not (event == "os.mkdir" and os.path.isdir(path)):
            refuse("it writes a file, and files are not copied; keep them in memory, or in a new temporary file")


def _is_ours(path: Any) -> bool:
    """A descriptor is, since all those from before the fork lead nowhere."""
    return (
        type(path) is int
        or (real := realpath(path_text(os.fspath(path)))) == os.devnull
        or (os.path.join(real, "").startswith(folder))
    )
