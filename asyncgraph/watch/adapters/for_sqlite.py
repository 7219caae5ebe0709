"""sqlite3. It runs in the program's own process, so a statement is an access, and a busy database is a wait.

Connections and cursors stay the real ones, and get other methods for as long. SQLite would sleep while another thread
has the lock, and that thread cannot run meanwhile. So a statement is tried with a short timeout, and if SQLite spent
that waiting, the rest of the wait goes through the scheduler. A call that cannot be tried twice, or whose tries the
program would see, waits for real. Its thread then loses the turn, as in any call that the scheduler cannot see.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import sqlite3
from collections.abc import Callable
from typing import Any, cast

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import is_a, stored_attribute
from ...runtime.clock import real_time
from ...runtime.current import program_place
from ...runtime.failures import guarded
from ...runtime.replacing import Patch, replaced
from ...runtime.scheduler import Scheduler
from ...runtime.threads.locks import wait_until
from .. import containers
from ..log import READ, READ_ITEMS, WRITE, fresh, hook_outside_code, hooks_off, note_read, note_write, state
from ..sorts import CURSORS
from .catalog import Catalog
from .servers import SQLITE
from .statements import parse
from .stores import Request, StoreCall, announce, is_followed
from .transactions import Transaction

__tracebackhide__ = True

_LOCK = "row lock", "the database's lock"
_UNIQUE_KEYS = """
    select list.name, lower(info.name) from pragma_index_list(:name) list, pragma_index_info(list.name) info
    where list."unique" and not list.partial union select '', lower(name) from pragma_table_info(:name) where pk"""
_RUN_SQL = ("execute", "executemany", "executescript")
_FETCH = ("fetchone", "fetchmany", "fetchall")
_ENDINGS = {"commit": "COMMIT", "rollback": "ROLLBACK", "close": "ROLLBACK"}
_CHANGE = ("INSERT", "UPDATE", "DELETE", "REPLACE")
_OF_THE_CONNECTION = re.compile(
    r"\s*pragma\s+(busy_timeout|foreign_keys|synchronous|cache_size|temp_store)", re.IGNORECASE
)
_OF_A_CURSOR = hook_outside_code("primitive", "cursor", None)
_IN_SQLITE = hook_outside_code("driver", "", None)
_SHORT_TIMEOUT = 2  # milliseconds; SQLite refuses at once, in far less, where waiting could not help
_MOST_CONNECTIONS = 10_000
_Connection: Any = sqlite3.Connection
_Cursor: Any = sqlite3.Cursor
_fetch_all = _Cursor.fetchall
_execute, _fetch_one, _new_cursor, _exit = _Cursor.execute, _Cursor.fetchone, _Connection.cursor, _Connection.__exit__


@dataclasses.dataclass
class _Known:
    """What is known of one connection."""

    transaction: Transaction = dataclasses.field(
        default_factory=lambda: Transaction("sqlite3", SQLITE, Catalog(SQLITE, None))
    )
    was_opened_here: bool = False  # in a scope, and with the standard class
    is_traced: bool = False  # the program is told of each statement
    last_select: dict[int, Request] = dataclasses.field(default_factory=dict)  # by the id of the cursor


# A connection takes no weak references, so it is known by id. A stale entry only adds accesses.
_connections: dict[int, _Known] = {}


class _Progress:
    calls = 0  # that have ended, on any connection: each may have released a lock


def _known(connection: Any) -> _Known:
    if id(connection) not in _connections:
        if len(_connections) > _MOST_CONNECTIONS:
            _connections.clear()
        _connections[id(connection)] = _Known()
    return _connections[id(connection)]


def _connection_of(owner: Any) -> Any:
    return _Cursor.connection.__get__(owner) if is_a(owner, _Cursor) else owner


def _noted_as_new(thing: Any) -> Any:
    if state.is_on and program_place() is not None:
        fresh[id(thing)] = _IN_SQLITE
    return thing


def _note_use(cursor: Any) -> None:
    for action in (READ, WRITE):
        state.listener.note_on(cursor, "rows", action, _OF_A_CURSOR)


def _note_fetch(cursor: Any) -> None:
    """Rows are read as they are fetched."""
    _note_use(cursor)
    if (request := _known(_connection_of(cursor)).last_select.get(id(cursor))) is not None:
        request.note()


@guarded
def _note(owner: Any, name: str, arguments: Any) -> None:
    """Before a method of a connection or a cursor is called."""
    if name in _FETCH:
        _note_fetch(owner)
        return
    connection, sql = _connection_of(owner), _ENDINGS.get(name, "")
    if name in _RUN_SQL:
        _note_use(owner)
        note_read(connection, None, READ_ITEMS, _IN_SQLITE)  # such as its `row_factory`
        containers.look_inside(arguments[1:], _IN_SQLITE, orders_dicts=False)
        for each in ("lastrowid", "rowcount", "description"):
            note_write(owner, each, WRITE, _IN_SQLITE)
        sql = str.__str__(arguments[0]) if arguments and is_a(arguments[0], str) else ""
    try:
        is_open, level = _Connection.in_transaction.__get__(connection), _Connection.isolation_level.__get__(connection)
    except (sqlite3.ProgrammingError, TypeError):  # it is closed, as the call will say
        return
    if not sql.strip():
        return
    known, verb = _known(connection), sql.split(None, 1)[0].upper()
    values = arguments[1] if name == "execute" and arguments[1:] else None
    request = known.transaction.request(sql, values, is_open or (verb in _CHANGE and level is not None))
    # A writer can lock a reader out, and a reader can hold a commit up, whichever tables they use.
    if verb == "SELECT" or (verb == "PRAGMA" and "=" not in sql):
        request.reads(_LOCK, "")
    elif (is_open or verb not in ("COMMIT", "ROLLBACK")) and not _OF_THE_CONNECTION.match(sql):
        request.changes(_LOCK, "")
        for each in ("in_transaction", "total_changes"):
            note_write(connection, each, WRITE, _IN_SQLITE)
    request.note()
    if verb == "SELECT":
        known.last_select[id(owner)] = request
    else:
        known.last_select.pop(id(owner), None)


@guarded
def _note_unique_keys(connection: Any, sql: Any) -> None:
    """For a report's advice. A `SELECT` has just had the lock that this needs, so it changes nothing."""
    if not is_a(sql, str) or _known(connection).is_traced or not str.upper(sql).lstrip().startswith("SELECT"):
        return
    statement = parse(str.__str__(sql), SQLITE.dialect)
    for use in statement.uses if statement else ():
        keys: dict[str, tuple[str, ...]] = {}
        with hooks_off(), contextlib.suppress(sqlite3.Error), contextlib.closing(_Cursor(connection)) as cursor:
            for index, column in _fetch_all(_execute(cursor, _UNIQUE_KEYS, {"name": use.table})):
                keys[index] = *keys.get(index, ()), column if type(column) is str else ""
            state.listener.note_unique_keys(use.table, tuple(keys.values()))


def _can_be_repeated(connection: Any, name: str, arguments: Any) -> bool:
    """Whether a try that found the database locked has left no trace."""
    if connection is None or _known(connection).is_traced:
        return False
    if name not in ("execute", "executemany"):
        return name == "commit"
    sql = str.lower(arguments[0]) if arguments and is_a(arguments[0], str) else ""
    if not sql or "busy_timeout" in sql:
        return False
    if name == "execute":
        return True
    # In a transaction, only the first row can find it locked.
    is_in_one = (
        stored_attribute(connection, "in_transaction") or stored_attribute(connection, "isolation_level") is not None
    )
    return bool(is_in_one) and arguments[1:] != () and (type(arguments[1]) is list or type(arguments[1]) is tuple)


def _pragma(connection: Any, text: str) -> Any:
    cursor = _Cursor(connection)
    try:
        return _fetch_one(_execute(cursor, text))[0]
    finally:
        cursor.close()


def _try(connection: Any, call: Callable[[], Any]) -> tuple[Any, float]:
    """The call's result and 0, or else the error of a wait that was cut short and the program's own timeout."""
    try:
        milliseconds = _pragma(connection, "PRAGMA busy_timeout")
    except sqlite3.Error:  # it is closed, or belongs to another thread, as the call will say
        milliseconds = 0
    if milliseconds <= _SHORT_TIMEOUT:
        return call(), 0
    _pragma(connection, f"PRAGMA busy_timeout = {_SHORT_TIMEOUT}")
    try:
        for _ in range(2):  # a busy machine can make one refusal look like a wait, but hardly two
            started = real_time()
            try:
                return call(), 0
            except sqlite3.OperationalError as error:
                is_busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or real_time() - started < _SHORT_TIMEOUT / 1000:
                    raise
                refusal = error
        return refusal, milliseconds / 1000
    finally:
        _pragma(connection, f"PRAGMA busy_timeout = {milliseconds}")


def _wait_in_turn(scheduler: Scheduler, connection: Any, note: Callable[[], None], call: Callable[[], Any]) -> Any:
    started = scheduler.clock.peek()
    while True:
        note()
        result, timeout = _try(connection, call)
        if not timeout:
            return result
        if not _others_go_on(scheduler, started + timeout - scheduler.clock.peek()):
            raise result


def _others_go_on(scheduler: Scheduler, seconds: float) -> bool:
    def progress() -> tuple[int, int]:
        return _Progress.calls, scheduler.processes.shared.get("releases", 0) if scheduler.processes else 0

    def has_changed() -> bool:
        return progress() != before

    before = progress()
    return seconds > 0 and wait_until(has_changed, has_changed, "the database's lock", seconds) is not False


def _announce(connection: Any, name: str, arguments: Any) -> None:
    sql = str.__str__(arguments[0]) if name in _RUN_SQL and arguments and is_a(arguments[0], str) else ""
    values = arguments[1] if name == "execute" and arguments[1:] else None
    with contextlib.suppress(sqlite3.ProgrammingError):  # it is closed, as the call will say
        if name in _RUN_SQL or _Connection.in_transaction.__get__(connection):
            announce(StoreCall(SQLITE.name, connection, sql or _ENDINGS.get(name, ""), values))


def _ordered(kind: Any, name: str) -> Patch:
    original = getattr(kind, name)

    @functools.wraps(original)
    def method(owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if is_followed() and is_a(owner, kind):
            _announce(_connection_of(owner), name, arguments)
        if (place := program_place()) is None or not is_a(owner, kind):
            return original(owner, *arguments, **keywords)
        (scheduler, me), connection = place, _connection_of(owner)

        def note() -> None:
            if state.is_on:
                _note(owner, name, arguments)

        if name not in _FETCH:
            _announce(connection, name, arguments)
            # A stored schedule counts the arrivals at each point, so other kinds of caller have points of their own.
            is_plain = type(owner) is kind and _known(connection).was_opened_here
            scheduler.switch_point(me, name if is_plain else f"sqlite_{name}", is_outside=True)
        try:
            if scheduler.has_others and _can_be_repeated(connection, name, arguments):
                result = _wait_in_turn(scheduler, connection, note, lambda: original(owner, *arguments, **keywords))
            else:
                note()
                result = original(owner, *arguments, **keywords)
            if state.is_detailed and state.is_on and name == "execute":
                _note_unique_keys(connection, arguments[0])
            return result
        finally:
            _Progress.calls += 1
            if scheduler.processes is not None:
                scheduler.processes.shared.count("releases")

    return replaced(kind, name, method)


def _through_a_cursor(name: str) -> Patch:
    @functools.wraps(getattr(_Connection, name))
    def method(connection: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(_Cursor, name)(_noted_as_new(_new_cursor(connection)), *arguments, **keywords)

    return replaced(_Connection, name, method)


def _tracing(name: str) -> Patch:
    original = getattr(_Connection, name)

    @functools.wraps(original)
    def method(connection: Any, /, *arguments: Any, **keywords: Any) -> Any:
        _known(connection).is_traced = True
        return original(connection, *arguments, **keywords)

    return replaced(_Connection, name, method)


def _exiting(connection: Any, kind: Any, *details: Any) -> Any:
    """Python's own `__exit__` commits in C, where it could not wait its turn."""
    if program_place() is not None and stored_attribute(connection, "in_transaction"):
        try:
            (_Connection.commit if kind is None else _Connection.rollback)(connection)
        except sqlite3.Error:
            _Connection.rollback(connection)
            raise
    return _exit(connection, kind, *details)


def patches(module: Any) -> list[Patch]:
    connect = module.connect

    @functools.wraps(connect)
    def connecting(*arguments: Any, **options: Any) -> Any:
        place, path = program_place(), arguments[0] if arguments else options.get("database")
        is_a_file = isinstance(path, str | os.PathLike) and path not in ("", ":memory:") and not options.get("uri")
        if place is not None and place[0].processes is not None and is_a_file:
            place[0].processes.note_opening(os.fspath(cast("str", path)), os.O_CREAT)
        connection = _noted_as_new(connect(*arguments, **options))
        _connections.pop(id(connection), None)
        _known(connection).was_opened_here = program_place() is not None and type(connection) is _Connection
        return connection

    CURSORS[_Cursor] = _note_fetch
    return [
        replaced(module, "connect", connecting),
        replaced(module.dbapi2, "connect", connecting),
        replaced(_Connection, "__exit__", _exiting),
        *(_ordered(_Cursor, name) for name in (*_RUN_SQL, *_FETCH)),
        *(_ordered(_Connection, name) for name in _ENDINGS),
        *map(_through_a_cursor, _RUN_SQL),
        *map(_tracing, ("set_trace_callback", "set_authorizer")),
    ]
