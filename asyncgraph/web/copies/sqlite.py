"""SQLite, in a file or in memory. Its copy is a file, so that each request can have a connection to it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sqlite3
import sys
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.unpatched import path_text, realpath
from ...runtime.replacing import Patch, Redirect, copy_of_builtin, replaced
from ...watch.adapters.stores import StoreCall, unwatched
from .. import sandbox
from ..messages import Refused
from .snapshot import Tables

OUR_OWN = "/* asyncgraph */"  # ends a statement that is no step of a request's
_IN_MEMORY = ":memory:"
_MOST_BYTES = 1 << 26
_TABLES = "select name from sqlite_master where type = 'table' and name not like 'sqlite_%' and rootpage"
lock_errors: list[str] = []  # in a fork, the calls that have found the database locked
_builtin_connect = sqlite3.connect
_connect = copy_of_builtin(_builtin_connect)
_execute, _fetch_all = sqlite3.Cursor.execute, sqlite3.Cursor.fetchall


def _ask(connection: Any, query: str) -> list[Any]:
    """Through a plain cursor, whatever the program's makes of rows."""
    return _fetch_all(_execute(sqlite3.Cursor(connection), query))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def database_of(call: StoreCall) -> str:
    file = path_text(_ask(call.connection, "pragma database_list")[0][2])
    return realpath(file) if file else _IN_MEMORY


def escape_in(call: StoreCall) -> str | None:
    found = re.search(r"(?i)(?:^|;)\s*(attach|vacuum)\b", call.text)
    return found and found[1].upper()


def snapshot_of(call: StoreCall) -> Tables:
    connection = call.connection
    if any(path_text(row[1]) not in ("main", "temp") for row in _ask(connection, "pragma database_list")):
        raise Refused("its connection to SQLite has other databases attached, which are not copied")
    pages, size = (_ask(connection, f"pragma {name}")[0][0] for name in ("page_count", "page_size"))
    if pages * size > _MOST_BYTES:
        raise Refused(f"its database has over {_MOST_BYTES >> 20} MB, too much to copy for each order")
    return _Snapshot(sqlite3.Connection.serialize(connection) if pages else b"")


class _Snapshot(Tables):
    def __init__(self, content: bytes) -> None:
        self._content, self._file = content, Path()

    def _write(self, folder: str) -> str:
        self._file = Path(folder, f"{id(self)}.sqlite3")
        self.release()
        self._file.write_bytes(self._content)
        return str(self._file)

    def release(self) -> None:
        for ending in ("", "-journal", "-wal", "-shm") if self._file.name else ():
            Path(f"{self._file}{ending}").unlink(missing_ok=True)

    def _rows(self) -> Iterator[Sequence[str]]:
        with contextlib.closing(_connect(self._file)) as connection:
            connection.text_factory = lambda text: text.decode(errors="backslashreplace")
            tables = [name for (name,) in _ask(connection, _TABLES)]
            self.generated = self.generated or {table: _generated(connection, table) for table in tables}
            for table in tables:
                cursor = connection.execute(f"select * from {_quoted(table)}")
                columns = [each[0] for each in cursor.description]
                for row in cursor:
                    yield table, json.dumps(dict(zip(columns, row, strict=True)), default=bytes.hex)


def _generated(connection: Any, table: str) -> list[str]:
    keys = [row for row in _ask(connection, f"pragma table_info({_quoted(table)})") if row[5]]
    return [keys[0][1]] if len(keys) == 1 and keys[0][2].lower() == "integer" else []


def _redirect(module: Any) -> list[Patch]:
    def connect(database: Any, *arguments: Any, **options: Any) -> Any:
        name = os.fsdecode(database)
        if name.startswith("file:"):
            address = urllib.parse.urlsplit(name)
            name = _IN_MEMORY if "mode=memory" in address.query else urllib.parse.unquote(address.path)
        name = _IN_MEMORY if name in ("", _IN_MEMORY) else realpath(name)
        if name == _IN_MEMORY and len(arguments) < 4:  # one connection stood for a pool of them
            options["check_same_thread"] = False
        with sandbox.allowed():
            connection = _connect(sandbox.copy_of("SQLite", name), *arguments, **options)
        with unwatched():
            _ask(connection, "pragma synchronous = off")
        return connection

    methods = (sqlite3.Cursor, "execute"), (sqlite3.Cursor, "executemany"), (sqlite3.Connection, "commit")
    return [Redirect(_builtin_connect, connect), *(_noting_lock_errors(*each) for each in methods)]


def _noting_lock_errors(kind: type, name: str) -> Patch:
    original = getattr(kind, name)

    def method(*arguments: Any, **options: Any) -> Any:
        try:
            return original(*arguments, **options)
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                lock_errors.append(name)
            raise

    return replaced(kind, name, method)


def _lock(connection: Any) -> None:
    """SQLite ignores `FOR UPDATE`, and ORMs leave it out there. Its one lock stands for the row's."""
    cursor = connection.cursor()
    cursor.execute(f"{_TABLES} limit 1 {OUR_OWN}")
    for (table,) in cursor.fetchall():
        cursor.execute(f"delete from {_quoted(table)} where 0 {OUR_OWN}")
    cursor.close()


def _locking_for_django(module: Any) -> list[Patch]:
    execute = module.SQLCompiler.execute_sql

    def execute_sql(compiler: Any, *arguments: Any, **options: Any) -> Any:
        if compiler.query.select_for_update and compiler.connection.vendor == "sqlite":
            compiler.connection.ensure_connection()
            _lock(compiler.connection.connection)
        return execute(compiler, *arguments, **options)

    return [replaced(module.SQLCompiler, "execute_sql", execute_sql)]


def _locking_for_sqlalchemy(module: Any) -> list[Patch]:
    def before_execute(connection: Any, statement: Any, *_: Any) -> None:
        if connection.dialect.name == "sqlite" and getattr(statement, "_for_update_arg", None) is not None:
            _lock(connection.connection)

    sys.modules["sqlalchemy.event"].listen(module.Engine, "before_execute", before_execute)
    return []


REDIRECTS = {
    "sqlite3": _redirect,
    "django.db.models.sql.compiler": _locking_for_django,
    "sqlalchemy": _locking_for_sqlalchemy,
}
