"""PostgreSQL. Its copy is another database on the same server, made from the catalog and filled from the rows."""

from __future__ import annotations

import contextlib
import functools
import importlib.resources
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.clock import overhead
from ...runtime.connections import is_ready
from ...runtime.replacing import Patch, replaced
from ...watch.adapters.drivers import Connector
from ...watch.adapters.stores import StoreCall
from .. import sandbox
from ..messages import Refused
from .snapshot import MOST_ROWS, SCRATCH_NAMES, Scratch, Tables, too_large

Ask = Callable[[str], Sequence[Sequence[Any]]]
_IDLE, _IN_TRANSACTION, _COMMAND_OK, _TUPLES_OK = 0, 2, 1, 2  # libpq's
_SECONDS_FOR_A_REPLY = 30
_SCHEMA = importlib.resources.files(__package__).joinpath("postgresql_schema.sql").read_text("utf-8")
_OWN_RELATIONS = """
    relnamespace::regnamespace::text !~ '^(pg_|information_schema$)'
    and c.oid not in (select objid from pg_depend where deptype = 'e')"""
_TABLES = f"""
    select c.oid::regclass::text, lower(relname),
        string_agg(quote_ident(attname), ', ' order by attnum) filter (where attgenerated = ''),
        coalesce(string_agg(attname, ' ') filter (
            where attidentity <> '' or pg_get_expr(adbin, adrelid) like 'nextval(%'), ''),
        exists (select from pg_trigger where tgrelid = c.oid and not tgisinternal)::text
    from pg_class c join pg_attribute on attrelid = c.oid left join pg_attrdef on adrelid = c.oid and adnum = attnum
    where relkind = 'r' and attnum > 0 and not attisdropped and {_OWN_RELATIONS} group by c.oid, relname"""
# The sequence of an identity column may get another name in the copy.
_SEQUENCES = f"""
    select format('setval(%s, %s, %L)', coalesce(
            (select format('pg_get_serial_sequence(%L, %L)', refobjid::regclass, attname)
                from pg_depend join pg_attribute on attrelid = refobjid and attnum = refobjsubid
                where objid = c.oid and deptype = 'i'),
            quote_literal(c.oid::regclass)),
        coalesce(pg_sequence_last_value(c.oid), seqstart), pg_sequence_last_value(c.oid) is not null)
    from pg_class c join pg_sequence on seqrelid = c.oid where {_OWN_RELATIONS}"""
# A view that was stale is fresh in the copy. If that matters, the request's status shows it.
_REFRESHES = f"""
    select format('refresh materialized view %s', c.oid::regclass) from pg_class c
    where relkind = 'm' and relispopulated and {_OWN_RELATIONS} order by c.oid"""
_ORPHANS = f"""
    select datname::text from pg_database d
    where datname ~ '{SCRATCH_NAMES}' and pg_get_userbyid(datdba) = current_user
    and not exists (select from pg_stat_activity a where d.datname in (a.datname, a.application_name))"""
_SETTINGS = """
    select format('encoding %L lc_collate %L lc_ctype %L', pg_encoding_to_char(encoding), datcollate, datctype)
    from pg_database where datname = current_database()"""


class _Table(NamedTuple):
    quoted: str
    name: str
    columns: str  # those that can be inserted
    generated: str
    has_triggers: str


def database_of(call: StoreCall) -> str:
    it = call.connection
    return str(it._params.database if call.driver.name == "asyncpg" else it.info.dbname)


def escape_in(call: StoreCall) -> str | None:
    found = re.search(r"(?i)(?:^|;)\s*((create|drop|alter)\s+(database|role|user|system|tablespace))\b", call.text)
    return found and found[1].upper()


def snapshot_of(call: StoreCall) -> Tables:
    """Only its own connection sees what a transaction has not committed. The savepoint undoes our locks and errors."""
    connection, driver = call.connection, call.driver
    connector = driver.connector_of(connection)
    status = _IN_TRANSACTION * connection.is_in_transaction() if driver.name == "asyncpg" else None
    status = connection.info.transaction_status if status is None else status
    if status == _IDLE:
        with contextlib.closing(connector(None)) as aside:
            aside.rows("begin isolation level repeatable read", ())
            return _Snapshot(database_of(call), connector, lambda query: aside.rows(query, ()))
    if status != _IN_TRANSACTION or getattr(connection, "_pipeline", None):
        raise Refused("its connection was busy or had failed, so its database could not be copied")
    ask = functools.partial(_ASKERS[driver.name], connection)
    ask("savepoint asyncgraph")
    try:
        return _Snapshot(database_of(call), connector, ask)
    finally:
        ask("rollback to savepoint asyncgraph")
        ask("release savepoint asyncgraph")


def _ask_psycopg(connection: Any, query: str) -> list[list[str]]:
    """Through libpq, which serves an async connection too."""
    encoding = connection.info.encoding
    result = connection.pgconn.exec_(query.encode(encoding))
    if result.status not in (_COMMAND_OK, _TUPLES_OK):
        raise sys.modules["psycopg"].errors.error_from_result(result, encoding)
    return [
        [bytes(result.get_value(row, column) or b"").decode(encoding) for column in range(result.nfields)]
        for row in range(result.ntuples)
    ]


def _ask_psycopg2(connection: Any, query: str) -> Any:
    with sys.modules["psycopg2"].extensions.cursor(connection) as cursor:
        cursor.execute(query)
        return cursor.fetchall() if cursor.description else ()


def _ask_asyncpg(connection: Any, query: str) -> Any:
    """Its loop is in the middle of a callback, so the replies are handed to it from here."""
    transport = connection._transport
    if not hasattr(transport, "_read_ready"):
        raise Refused("an open transaction of asyncpg's cannot be copied over TLS or on this loop")
    asking = connection._execute(query, (), 0, None, ignore_custom_codec=True)
    try:
        while True:
            awaited = asking.send(None)
            while not awaited.done() and is_ready(transport._sock_fd, seconds=_SECONDS_FOR_A_REPLY):
                transport._read_ready()
    except StopIteration as end:
        return end.value


_ASKERS = {"psycopg": _ask_psycopg, "psycopg2": _ask_psycopg2, "asyncpg": _ask_asyncpg}


class _Snapshot(Tables):
    def __init__(self, original: str, connector: Connector, ask: Ask) -> None:
        self._original, self._connector = original, connector
        ask("select set_config('search_path', '', true), set_config('lock_timeout', '2s', true)")
        stages = [tuple(row) for row in ask(_SCHEMA)]
        if stages and stages[0][0] == "0":
            raise Refused(f"its database has {stages[0][1]}, which cannot be copied")
        self._schema = ["set check_function_bodies = off", *(statement for _, statement in stages)]
        self._tables = [_Table(*row) for row in ask(_TABLES)]
        self._sequences = [row[0] for row in ask(_SEQUENCES)]
        self._refreshes = [row[0] for row in ask(_REFRESHES)]
        self.generated = {table.name: table.generated.split() for table in self._tables}
        self._records: dict[_Table, list[str]] = {}
        rows = ask(f"{self._select('{}::text')} limit {MOST_ROWS + 1}")
        if len(rows) > MOST_ROWS:
            raise too_large()
        for number, record in rows:
            self._records.setdefault(self._tables[int(number)], []).append(record)

    def _select(self, expression: str) -> str:
        """Every row of every table, each with the number of its table."""
        value = expression.format("asyncgraph_row")
        selects = [f"select '{n}', {value} from {table.quoted} asyncgraph_row" for n, table in enumerate(self._tables)]
        return " union all ".join(selects) or "select '', '' where false"

    def _write(self, folder: str) -> str:
        """Foreign keys are checked at the end of a statement, so all tables are filled in one."""
        database = self._database = SCRATCH.like(self._original, self._schema, self._connector)
        triggered = [table.quoted for table in self._tables if table.has_triggers == "true"]
        quote = f"$q{os.urandom(8).hex()}$"
        inserts = [
            f"insert into {table.quoted} ({table.columns}) overriding system value select {table.columns} "
            f"from unnest(array[{', '.join(quote + record + quote for record in records)}]::{table.quoted}[])"
            for table, records in self._records.items()
        ]
        for statement in (
            *(f"alter table {table} disable trigger user" for table in triggered),
            _as_one([f"delete from {table.quoted}" for table in self._tables]),
            _as_one(inserts),
            *(f"alter table {table} enable trigger user" for table in triggered),
            f"select array[{', '.join(self._sequences)}]::bigint[]",
            *self._refreshes,
        ):
            database.connection.rows(statement, ())
        return database.name

    def _rows(self) -> Iterator[Sequence[str]]:
        for number, row in self._database.connection.rows(self._select("to_jsonb({})::text"), ()):
            yield self._tables[int(number)].name, row


def _as_one(statements: Sequence[str]) -> str:
    parts = ", ".join(f"part{number} as ({each})" for number, each in enumerate(statements))
    return f"with {parts} select 1" if parts else "select 1"


def _to_the_server(connector: Connector, original: str) -> Any:
    """The test's own database may have been dropped by now."""
    try:
        return connector(original)
    except Exception:
        return connector("postgres")


def _create(connector: Connector, original: str, name: str) -> tuple[Any, Callable[[], None]]:
    def drop() -> None:
        with contextlib.closing(_to_the_server(connector, original)) as server:
            server.rows(f"drop database {name}", ())

    with contextlib.closing(_to_the_server(connector, original)) as server:
        server.rows(f"set application_name = {name}", ())  # so that no other session takes it for an orphan
        for (orphan,) in server.rows(_ORPHANS, ()):  # of a session that was killed
            with contextlib.suppress(Exception):
                server.rows(f"drop database {orphan}", ())
        server.rows(f"create database {name} template template0 {server.rows(_SETTINGS, ())[0][0]}", ())
        server.rows(f"revoke all on database {name} from public", ())
        server.rows(f"alter database {name} set synchronous_commit = off", ())
        return connector(name), drop


SCRATCH = Scratch(_create)


def _redirect_psycopg(psycopg: Any) -> list[Patch]:
    kinds = psycopg.Connection, psycopg.AsyncConnection
    parse, parse_async = (kind._get_connection_params.__func__ for kind in kinds)

    def to_the_copy(settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {"dbname": sandbox.copy_of("PostgreSQL", settings.get("dbname"))}

    def parsing(kind: Any, *arguments: Any, **options: Any) -> Any:
        return to_the_copy(parse(kind, *arguments, **options))

    async def parsing_async(kind: Any, *arguments: Any, **options: Any) -> Any:
        return to_the_copy(await parse_async(kind, *arguments, **options))

    return [
        replaced(kinds[0], "_get_connection_params", classmethod(parsing)),
        replaced(kinds[1], "_get_connection_params", classmethod(parsing_async)),
    ]


def _redirect_psycopg2(psycopg2: Any) -> list[Patch]:
    connect, extensions = psycopg2._connect, psycopg2.extensions

    def connecting(settings: str, *arguments: Any, **options: Any) -> Any:
        copy = sandbox.copy_of("PostgreSQL", extensions.parse_dsn(settings).get("dbname"))
        with overhead():  # or the other request would go on while this one waits
            return connect(extensions.make_dsn(settings, dbname=copy), *arguments, **options)

    return [replaced(psycopg2, "_connect", connecting)]


def _redirect_asyncpg(asyncpg: Any) -> list[Patch]:
    connect = asyncpg.connect_utils._connect_addr

    async def connecting(*, params: Any, **options: Any) -> Any:
        with sandbox.allowed():
            copy = sandbox.copy_of("PostgreSQL", params.database)
            return await connect(params=params._replace(database=copy), **options)

    return [replaced(asyncpg.connect_utils, "_connect_addr", connecting)]


REDIRECTS = {"psycopg": _redirect_psycopg, "psycopg2": _redirect_psycopg2, "asyncpg": _redirect_asyncpg}
