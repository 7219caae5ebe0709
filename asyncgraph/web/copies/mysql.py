"""MySQL and MariaDB. The copy is another database on the same server."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.replacing import Patch, replaced
from ...watch.adapters.drivers import Connector, mysqlclient_arguments
from ...watch.adapters.stores import StoreCall
from .. import sandbox
from ..messages import Refused
from .snapshot import MOST_ROWS, SCRATCH_NAMES, Scratch, Tables, too_large

_DATABASE_ARGUMENT = 3  # its place, where mysqlclient is given no keywords
_ROWS_AT_ONCE = 500
_BINARY = re.compile("binary|blob|^bit|geom|point|linestring|polygon")
# Their text may name the original database.
_STORED_CODE = """
    select 'triggers' from information_schema.triggers where trigger_schema = database()
    union select 'routines' from information_schema.routines where routine_schema = database()
    union select 'views' from information_schema.views where table_schema = database()"""
_COLUMNS = """
    select table_name, column_name, data_type, extra from information_schema.columns
    where table_schema = database() order by table_name, ordinal_position"""


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _named_in(arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    return options.get("database") or options.get("db") or (*arguments[_DATABASE_ARGUMENT:], None)[0]


def database_of(call: StoreCall) -> str:
    it = call.connection
    if not (name := it.db if call.driver.name == "pymysql" else _named_in(*mysqlclient_arguments[it])):
        raise Refused("it connects to MySQL without naming a database; name it in the call that connects")
    return _text(name)


def escape_in(call: StoreCall) -> str | None:
    originals = "|".join(re.escape(place.name) for place in sandbox.copies if place.server == "MySQL")
    if re.search(rf"(?i)(?:^|;)\s*(use|(create|drop)\s+(database|schema|user))\b|\b({originals})`?\s*\.", call.text):
        return "a statement that names a database"
    return None


def snapshot_of(call: StoreCall) -> Tables:
    """A second connection can read what the test has not committed, so the test's own is left alone."""
    connector, original = call.driver.connector_of(call.connection), database_of(call)
    with contextlib.closing(connector(original)) as aside:
        aside.rows("set session transaction isolation level read uncommitted", ())
        aside.rows("set session lock_wait_timeout = 2", ())
        return _Snapshot(original, connector, lambda query: [list(map(_text, row)) for row in aside.rows(query, ())])


class _Snapshot(Tables):
    def __init__(self, original: str, connector: Connector, ask: Callable[[str], list[list[str]]]) -> None:
        self._original, self._connector = original, connector
        for (sort,) in ask(_STORED_CODE):
            raise Refused(f"its database has {sort}, which are not copied on MySQL")
        self._columns: dict[str, dict[str, str]] = {}  # by table, each that can be inserted, with its type
        generated: dict[str, list[str]] = {}
        for table, column, kind, extra in ask(_COLUMNS):
            self._columns.setdefault(table, {}).update({} if re.search("VIRTUAL|STORED", extra) else {column: kind})
            generated.setdefault(table.lower(), []).extend([column] if "auto_increment" in extra else [])
        made = [ask(f"show create table {_quoted(table)}")[0][1] for table in self._columns]
        self._schema = ["set foreign_key_checks = 0", *(re.sub(r" AUTO_INCREMENT=\d+", "", each) for each in made)]
        self._records: dict[str, list[str]] = {}
        self.generated, room = generated, MOST_ROWS
        for table, columns in self._columns.items():
            literals = ", ".join(_literal(_quoted(column), kind) for column, kind in columns.items())
            rows = ask(f"select concat('(', concat_ws(',', {literals}), ')') from {_quoted(table)} limit {room + 1}")
            self._records[table], room = [row[0] for row in rows], room - len(rows)
            if room < 0:
                raise too_large()

    def _write(self, folder: str) -> str:
        database = self._database = SCRATCH.like(self._original, self._schema, self._connector)
        statements = ["begin"]
        for table, records in self._records.items():
            statements.append(f"delete from {_quoted(table)}")
            insert = f"insert into {_quoted(table)} ({', '.join(map(_quoted, self._columns[table]))}) values "
            statements += [
                insert + ",".join(records[at : at + _ROWS_AT_ONCE]) for at in range(0, len(records), _ROWS_AT_ONCE)
            ]
        for statement in (*statements, "commit"):
            database.connection.rows(statement, ())
        return database.name

    def _rows(self) -> Iterator[Sequence[str]]:
        for table, columns in self._columns.items():
            pairs = ", ".join(f"convert(x'{name.encode().hex()}' using utf8mb4), {_quoted(name)}" for name in columns)
            for (row,) in self._database.connection.rows(f"select json_object({pairs}) from {_quoted(table)}", ()):
                yield table.lower(), _text(row)


def _literal(column: str, kind: str) -> str:
    """An expression that gives the column's value as SQL."""
    if _BINARY.search(kind):
        return f"ifnull(concat('x''', hex(cast({column} as binary)), ''''), 'NULL')"
    return f"quote(convert({column} using utf8mb4))"


def _create(connector: Connector, original: str, name: str) -> tuple[Any, Callable[[], None]]:
    """A scratch database is in use for as long as the lock of its name is held."""

    def drop() -> None:
        with contextlib.closing(connector("information_schema")) as server:
            server.rows(f"drop database {name}", ())

    server = connector("information_schema")
    server.rows(f"select get_lock('{name}', 0)", ())
    orphans = (
        f"select schema_name from schemata where schema_name regexp '{SCRATCH_NAMES}' and is_free_lock(schema_name)"
    )
    for (orphan,) in server.rows(orphans, ()):
        with contextlib.suppress(Exception):
            server.rows(f"drop database {_text(orphan)}", ())
    for statement in (f"create database {name}", f"use {name}", "set sql_mode = 'NO_AUTO_VALUE_ON_ZERO'"):
        server.rows(statement, ())
    return server, drop


SCRATCH = Scratch(_create)


def _changes_database(*_: Any) -> None:
    sandbox.refuse("it changes its connection's database, which could reach past the copy")


def _redirect_pymysql(pymysql: Any) -> list[Patch]:
    kind = pymysql.connections.Connection
    connect = kind.connect

    def connecting(connection: Any, *arguments: Any, **options: Any) -> Any:
        connection.db = sandbox.copy_of("MySQL", _text(connection.db or ""))
        with sandbox.allowed():
            return connect(connection, *arguments, **options)

    return [replaced(kind, "connect", connecting), replaced(kind, "select_db", _changes_database)]


def _redirect_mysqlclient(connections: Any) -> list[Patch]:
    kind = connections.Connection
    connect = kind.__init__

    def connecting(connection: Any, *arguments: Any, **options: Any) -> None:
        copy = sandbox.copy_of("MySQL", _text(_named_in(arguments, options) or ""))
        options.pop("db", None)
        connect(connection, *arguments[:_DATABASE_ARGUMENT], **{**options, "database": copy})

    return [replaced(kind, "__init__", connecting), replaced(kind, "select_db", _changes_database)]


REDIRECTS = {"pymysql": _redirect_pymysql, "MySQLdb.connections": _redirect_mysqlclient}
