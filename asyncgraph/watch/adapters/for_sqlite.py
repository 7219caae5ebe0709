"""sqlite3. It runs in the program's own process, so a statement is an access, and a busy database is a wait."""

from __future__ import annotations

import functools
import sqlite3
import weakref
from collections.abc import Callable
from typing import Any

from ...runtime.current import program_place
from ...runtime.replacing import Patch, replaced
from ...runtime.threads.locks import wait_until
from .. import calls
from ..containers import change
from ..log import READ, WRITE, Hook, hook_outside_code, state
from .sql import Transaction
from .stores import Request

_SERVER = "SQLite"
_RUN_SQL = ("execute", "executemany", "executescript")
_OF_A_CURSOR = hook_outside_code("primitive", "cursor", None)
_FETCH = ("fetchone", "fetchmany", "fetchall", "__next__")
_CHANGE = ("INSERT", "UPDATE", "DELETE", "REPLACE")
# The standard classes take no weak references, so they are known by id. A stale entry only adds accesses.
_transactions: dict[int, Transaction] = {}
_last_requests: dict[int, Request] = {}
_ours: weakref.WeakSet[Any] = weakref.WeakSet()


class _Progress:
    calls = 0  # that have ended, on any connection: each may have released a lock


def _note(owner: Any, name: str, arguments: Any) -> None:
    """Before a method of a connection or a cursor is called."""
    connection = owner.connection if isinstance(owner, sqlite3.Cursor) else owner
    if name in _FETCH:  # rows are read as they are fetched
        if (request := _last_requests.get(id(owner))) is not None:
            request.note()
        return
    sql = {"commit": "COMMIT", "__exit__": "COMMIT", "rollback": "ROLLBACK", "close": "ROLLBACK"}.get(name)
    if name in _RUN_SQL and arguments and isinstance(arguments[0], str):
        sql = arguments[0]
    elif sql is None or connection is not owner:
        return
    if not sql.strip():
        return
    if len(_transactions) > 10_000:
        _transactions.clear()
        _last_requests.clear()
    transaction = _transactions.setdefault(id(connection), Transaction("sqlite3", "sqlite", _SERVER))
    verb = sql.upper().split()[0]
    try:
        is_open = connection.in_transaction
        transaction.is_open = is_open or (verb in _CHANGE and connection.isolation_level is not None)
    except sqlite3.ProgrammingError:  # it is closed, as the call will say
        return
    request = transaction.request(sql, arguments[1] if name == "execute" and arguments[1:] else None)
    if verb not in ("SELECT", "PRAGMA") and (is_open or verb not in ("COMMIT", "ROLLBACK")):
        for action in (READ, WRITE):  # it has one writer at a time
            request.touches(("row lock", "the database's lock"), "", action)
    request.note()
    if verb == "SELECT":
        _last_requests[id(owner)] = request
    else:
        _last_requests.pop(id(owner), None)


def _effect(name: str) -> Any:
    """For a connection that was opened outside any scope."""

    def effect(hook: Hook, owner: Any, arguments: Any, keywords: Any) -> None:
        if isinstance(owner, sqlite3.Cursor):
            change(owner, hook)
        _note(owner, name, arguments)

    return effect


def _call(owner: Any, name: str, method: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """SQLite would sleep while another thread has its lock. Here it fails at once, and the scheduler waits."""
    __tracebackhide__ = True
    connection: Any = owner.connection if isinstance(owner, sqlite3.Cursor) else owner
    place = program_place()
    takes_turns = place is not None and len(place[0].callers) > 1 and len(_ours) > 1
    if place is not None and name not in _FETCH:
        place[0].switch_point(place[1], name.strip("_"))
    if takes_turns != connection._takes_turns and name != "close":
        milliseconds = 0 if takes_turns else round(connection._timeout * 1000)
        sqlite3.Cursor(connection).execute(f"PRAGMA busy_timeout = {milliseconds}").close()
        connection._takes_turns = takes_turns
    deadline = place[0].clock.peek() + connection._timeout if place else 0.0
    while True:
        if place is not None and state.is_on:
            for action in (READ, WRITE) if isinstance(owner, sqlite3.Cursor) else ():
                state.listener.note_on(owner, "rows", action, _OF_A_CURSOR)
            _note(owner, name, arguments)
        try:
            result = method(owner, *arguments, **keywords)
        except sqlite3.OperationalError as error:
            is_busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            if (
                place is None
                or not (takes_turns and is_busy)
                or name == "executescript"
                or not _others_go_on(deadline - place[0].clock.peek())
            ):
                _Progress.calls += 1
                raise
        else:
            _Progress.calls += 1
            return result


def _others_go_on(seconds: float) -> bool:
    calls_before = _Progress.calls

    def has_changed() -> bool:
        return _Progress.calls != calls_before

    return seconds > 0 and wait_until(has_changed, has_changed, "the database's lock", seconds) is not False


def _method(kind: type, name: str) -> Any:
    original = getattr(kind, name)

    def method(this: Any, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        if name == "executemany" and arguments[1:]:  # a second try needs the rows again
            arguments = arguments[0], list(arguments[1])
        return _call(this, name, original, arguments, keywords)

    return functools.wraps(original)(method)


Cursor: Any = type("Cursor", (sqlite3.Cursor,), {name: _method(sqlite3.Cursor, name) for name in (*_RUN_SQL, *_FETCH)})


class Connection(sqlite3.Connection):
    _timeout, _takes_turns = 5.0, False
    commit, rollback, close = (_method(sqlite3.Connection, name) for name in ("commit", "rollback", "close"))

    def cursor(self, factory: Any = Cursor) -> Any:
        return super().cursor(factory)

    def execute(self, *arguments: Any) -> Any:
        return self.cursor().execute(*arguments)

    def executemany(self, *arguments: Any) -> Any:
        return self.cursor().executemany(*arguments)

    def executescript(self, *arguments: Any) -> Any:
        return self.cursor().executescript(*arguments)

    def __exit__(self, kind: Any, *details: Any) -> Any:
        if kind is None and self.in_transaction:
            try:
                self.commit()
            except sqlite3.Error:
                self.rollback()
                raise
        elif self.in_transaction:
            self.rollback()
        return super().__exit__(kind, *details)


Cursor.__module__ = Connection.__module__ = "sqlite3"


def patches(module: Any) -> list[Patch]:
    connect = module.connect

    @functools.wraps(connect)
    def connecting(*arguments: Any, **options: Any) -> Any:
        if (
            program_place() is None
            or len(arguments) > 5
            or options.get("factory", sqlite3.Connection) is not sqlite3.Connection
        ):
            return connect(*arguments, **options)
        connection = connect(*arguments, **options | {"factory": Connection})
        connection._timeout = arguments[1] if arguments[1:] else options.get("timeout", 5.0)
        _ours.add(connection)
        _transactions.pop(id(connection), None)
        return connection

    for kind in (sqlite3.Connection, sqlite3.Cursor):
        calls.DRIVER_EFFECTS[kind] = _effect
    return [replaced(module, "connect", connecting), replaced(module.dbapi2, "connect", connecting)]
