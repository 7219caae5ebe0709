"""A row for each SQL driver: its server, how to look at its connections, and which of its methods send."""

from __future__ import annotations

import asyncio
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import is_a
from ...runtime.connections import CONNECTING
from ...runtime.current import current_scope
from ...runtime.replacing import Patch, replaced
from .servers import MYSQL, POSTGRESQL
from .sessions import Driver, Session, Starting
from .wrappers import Call, Describe, connecting, ordered, ordered_async

Connector = Callable[[str | None], Any]
_CONNECT_SECONDS = 5
_ENDINGS = {"commit": "COMMIT", "rollback": "ROLLBACK", "close": "ROLLBACK"}


class Aside:
    """A second DB-API connection, which commits each statement."""

    def __init__(self, connection: Any, *cursor_class: Any) -> None:
        self._cursor, self.close = connection.cursor(*cursor_class), connection.close

    def rows(self, query: str, parameters: Sequence[str]) -> Any:
        self._cursor.execute(query, parameters or None)
        return self._cursor.fetchall() if self._cursor.description else ()


def _text(sql: Any, encoding: str) -> str:
    return str.__str__(sql) if is_a(sql, str) else bytes(sql).decode(encoding, "surrogateescape")


def _opened(connection: Any) -> None:
    Session.opened_here.add(connection)
    Session.of_connection.pop(connection, None)


# psycopg2


def _psycopg2_settings(connection: Any) -> tuple[tuple[str, str], ...]:
    """Every option that libpq has for it, defaults too, so that the environment can loosen none of them."""
    return tuple({**connection.info.dsn_parameters, "password": connection.info.password}.items())


def _psycopg2_connector(connection: Any) -> Connector:
    settings = {"connect_timeout": _CONNECT_SECONDS, **dict(_psycopg2_settings(connection))}

    def connect(database: str | None) -> Aside:
        aside = sys.modules["psycopg2"].connect(**settings | ({"dbname": database} if database else {}))
        aside.autocommit = True
        return Aside(aside)

    return connect


PSYCOPG2 = Driver(
    "psycopg2",
    POSTGRESQL,
    number_of=lambda it: it.info.backend_pid,
    is_in_transaction=lambda it: not it.autocommit or bool(it.info.transaction_status) or None,  # `with` may begin one
    settings_of=_psycopg2_settings,
    connector_of=_psycopg2_connector,
    level_of=lambda it: {2: "repeatable", 3: "serializable"}.get(it.isolation_level, ""),
    writes_values=True,
)


def for_psycopg2(module: Any) -> list[Patch]:
    cursor, connection = module.extensions.cursor, module.extensions.connection

    def sends(it: Any, sql: str | None) -> Call | None:
        if it.async_ and (scope := current_scope()) is not None:
            scope.evidence.doubt("what psycopg2 sends on an asynchronous connection is not ordered")
        return None if it.closed or it.async_ else Call(it, sql)

    def executes(it: Any, query: Any = None, vars: Any = None) -> Call | None:
        if it.closed or (call := sends(it.connection, None)) is None:
            return None
        if not query:
            return call
        # Its values are adapted here and once, since that may run the program's code. An error is the call's own.
        encoding = module.extensions.encodings[it.connection.encoding]
        sql = _text(cursor.mogrify(it, query, vars), encoding)
        return call._replace(sql=sql, arguments=lambda sql: (sql.encode(encoding, "surrogateescape"),))

    def ends(sql: str | None) -> Describe:
        return lambda it, *_, **__: sends(it, sql)

    def executes_many(it: Any, query: Any = None, vars_list: Any = None) -> Call | None:
        call = sends(it.connection, query if type(query) is str else "?")
        return call and call._replace(runs_the_program=type(vars_list) is not list and type(vars_list) is not tuple)

    def copies(it: Any, *_: Any, **__: Any) -> Call | None:
        call = sends(it.connection, "?")
        return call and call._replace(runs_the_program=True)

    two_phase = "tpc_prepare tpc_commit tpc_rollback lobject".split()
    return [
        connecting(module, "_connect", lambda it, *_, **__: _opened(it)),
        ordered(PSYCOPG2, cursor, "execute", executes),
        ordered(PSYCOPG2, cursor, "executemany", executes_many),
        ordered(PSYCOPG2, cursor, "callproc", lambda it, *_, **__: sends(it.connection, "?")),
        *(ordered(PSYCOPG2, cursor, name, copies) for name in ("copy_from", "copy_to", "copy_expert")),
        *(ordered(PSYCOPG2, connection, name, ends(sql)) for name, sql in _ENDINGS.items()),
        *(ordered(PSYCOPG2, connection, name, ends("?")) for name in two_phase),
    ]


# PyMySQL


def _pymysql_connector(connection: Any) -> Connector:
    module, settings = sys.modules["pymysql"], dict(vars(connection))

    def connect(database: str | None) -> Aside:
        aside = object.__new__(module.connections.Connection)
        vars(aside).update(settings, _sock=None, _rfile=None, _result=None, autocommit_mode=True)
        aside.db = database or aside.db
        aside.connect()
        return Aside(aside, module.cursors.Cursor)

    return connect


PYMYSQL = Driver(
    "pymysql",
    MYSQL,
    number_of=lambda it: it.thread_id(),
    is_in_transaction=lambda it: not it.get_autocommit() or None,
    settings_of=lambda it: (it.host, it.port, it.unix_socket, it.user, it.init_command, it.ssl),
    connector_of=_pymysql_connector,
    writes_values=True,
)


def for_pymysql(module: Any) -> list[Patch]:
    kind = module.connections.Connection

    def descriptor_of(sock: Any) -> int | None:
        return None if hasattr(sock, "cipher") else sock.fileno()  # TLS does its I/O in C

    def sends(sql: str) -> Describe:
        return lambda it, *_, **__: Call(it, sql, descriptor=descriptor_of(it._sock)) if it._sock else None

    def queries(it: Any, sql: Any, unbuffered: bool = False) -> Call | None:
        call = sends(_text(sql, it.encoding))(it)
        return call and call._replace(arguments=lambda sql: (sql, unbuffered))

    fixed = {**_ENDINGS, "begin": "BEGIN", "ping": "", "select_db": "", "set_character_set": "", "show_warnings": ""}
    return [
        connecting(kind, "connect", lambda _, it, *__, **___: _opened(it), is_one_step=True),
        ordered(PYMYSQL, kind, "query", queries),
        *(ordered(PYMYSQL, kind, name, sends(sql)) for name, sql in fixed.items()),
    ]


# mysqlclient

# Its connections do not keep these.
mysqlclient_arguments: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def _mysqlclient_connector(connection: Any) -> Connector:
    module, (arguments, options) = sys.modules["MySQLdb"], mysqlclient_arguments[connection]
    options = {name: value for name, value in options.items() if name not in ("conv", "use_unicode")}

    def connect(database: str | None) -> Aside:
        named = {"db" if "db" in options else "database": database} if database else {}
        given = arguments[:3] if database else arguments  # the fourth is the database
        return Aside(module.connect(*given, **options | named | {"autocommit": True}), module.cursors.Cursor)

    return connect


MYSQLCLIENT = Driver(
    "mysqlclient",
    MYSQL,
    number_of=lambda it: it.thread_id(),
    is_in_transaction=lambda it: not it.get_autocommit() or None,
    settings_of=lambda it: (it.get_host_info(), it.port, repr(mysqlclient_arguments.get(it))),
    connector_of=_mysqlclient_connector,
    writes_values=True,
)


def for_mysqlclient(connections: Any) -> list[Patch]:
    kind = connections.Connection

    def note_arguments(result: None, it: Any, *arguments: Any, **options: Any) -> None:
        _opened(it)
        mysqlclient_arguments[it] = arguments, options

    def sends(sql: str) -> Describe:
        return lambda it, *_, **__: Call(it, sql) if it.open else None

    def queries(it: Any, query: Any) -> Call | None:
        call = sends(_text(query, it.encoding))(it)
        return call and call._replace(arguments=lambda sql: (sql.encode(it.encoding, "surrogateescape"),))

    def sets_autocommit(it: Any, on: Any) -> Call | None:
        return sends("COMMIT")(it) if it.open and on is True and not it.get_autocommit() else None

    return [
        connecting(kind, "__init__", note_arguments, is_one_step=True),
        ordered(MYSQLCLIENT, kind, "query", queries),
        ordered(MYSQLCLIENT, kind, "autocommit", sets_autocommit),
        *(ordered(MYSQLCLIENT, kind, name, sends(sql)) for name, sql in _ENDINGS.items()),
    ]


# asyncpg


def _asyncpg_connector(connection: Any) -> Connector:
    address, params, config = connection._addr, connection._params, connection._config
    return lambda database: _AsyncpgAside(address, params._replace(database=database or params.database), config)


class _AsyncpgAside:
    def __init__(self, address: Any, params: Any, config: Any) -> None:
        if callable(params.password):  # it is the program's own code, and its answer may be good only once
            raise PermissionError("no second connection can be made")
        asyncpg, self._loop = sys.modules["asyncpg"], asyncio.new_event_loop()
        started = asyncpg.connect_utils._connect_addr(
            addr=address,
            loop=self._loop,
            params=params,
            config=config,
            connection_class=asyncpg.Connection,
            record_class=asyncpg.Record,
        )
        try:
            self._connection = self._loop.run_until_complete(asyncio.wait_for(started, _CONNECT_SECONDS))
        except BaseException:
            self._loop.close()
            raise

    def rows(self, query: str, parameters: Sequence[str]) -> Any:
        query = query.replace("%s", "$1") if parameters else query
        return self._loop.run_until_complete(self._connection.fetch(query, *parameters))

    def close(self) -> None:
        self._connection.terminate()
        self._loop.run_until_complete(asyncio.sleep(0))
        self._loop.close()


ASYNCPG = Driver(
    "asyncpg",
    POSTGRESQL,
    number_of=lambda it: it.get_server_pid(),
    is_in_transaction=lambda it: it.is_in_transaction(),
    settings_of=lambda it: (it._addr, it._params.user, it._params.database, repr(it._params.server_settings)),
    connector_of=_asyncpg_connector,
)


def for_asyncpg(module: Any) -> list[Patch]:
    kind, prepared, connect = module.Connection, module.prepared_stmt.PreparedStatement, module.connect_utils._connect

    async def connect_in_order(**options: Any) -> Any:
        token = CONNECTING.set(Starting)
        try:
            _opened(connection := await connect(**options))
            return connection
        finally:
            CONNECTING.reset(token)

    def sends(it: Any, sql: Any, values: Any, *rest: Any) -> Call | None:
        """`rest` is what follows the text among the method's arguments."""
        if getattr(it, "_transport", None) is None or it.is_closed() or not isinstance(sql, str):
            return None
        descriptor = it._transport.get_extra_info("socket").fileno()
        return Call(it, sql, values, descriptor, lambda sql: (sql, *rest))

    def sends_prepared(it: Any, values: Any) -> Call | None:
        call = sends(it._connection, it._query, values)
        return call and call._replace(arguments=None)

    calls: dict[tuple[type, str], Describe] = {
        (kind, "execute"): lambda it, query, *values, **_: sends(it, query, values, *values),
        (kind, "_execute"): lambda it, query, values, *rest, **_: sends(it, query, values, values, *rest),
        (kind, "_executemany"): lambda it, query, *rest, **_: sends(it, query, None, *rest),
        (kind, "_prepare"): lambda it, *_, **__: sends(it, "", None),
        (prepared, "_PreparedStatement__bind_execute"): lambda it, values, *_, **__: sends_prepared(it, values),
        (prepared, "executemany"): lambda it, *_, **__: sends_prepared(it, None),
    }
    return [
        replaced(module.connect_utils, "_connect", connect_in_order),
        *(ordered_async(ASYNCPG, owner, name, describe) for (owner, name), describe in calls.items()),
    ]
