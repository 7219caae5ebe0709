"""Turns one connection's statements into accesses. Others see its writes, and can have its locks, only at its end.

| resource | read by | written by |
|---|---|---|
| the server | every statement | one that is not understood, or that uses what is not |
| a table's rows | a statement that uses them | the commit of a change |
| their locks | a shared lock | a change or an exclusive lock, and the end of its transaction |
| its new rows | a lock of a gap | a change that a unique index or a sequence sees |
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..log import READ, WRITE, WRITE_ALL, state
from . import statements
from .catalog import Catalog, Table, Values, row_of
from .servers import Server
from .statements import CHANGES, DELETE, INSERT, SHARE, UPDATE, UPSERT, Statement, Use
from .stores import Request, Row

_BEGINS, _COMMITS, _ROLLS_BACK = ("BEGIN", "START"), ("COMMIT", "END"), ("ROLLBACK", "ABORT")
_TOUCH_NOTHING = ("SAVEPOINT", "RELEASE", "SHOW", "DEALLOCATE", "RESET", "CLOSE", "UNLISTEN", "PRAGMA", "SET", "")
_MAY_COMMIT = re.compile(r"\b(AUTOCOMMIT|GLOBAL|PERSIST|CONSTRAINTS|SELECT)\b")  # a `SET` with these does more
_LEVELS = re.compile("SERIALIZABLE|REPEATABLE|UNCOMMITTED")
_FRESH_SESSION = re.compile(
    r"SELECT PG_ADVISORY_UNLOCK_ALL\(\) ; CLOSE ALL ; UNLISTEN \* ; RESET ALL( ;)?"
)  # asyncpg's
_NEW_ROWS = "new rows"
_OWN_LOCKS = "row lock", "advisory locks"


class Transaction:
    def __init__(self, driver: str, server: Server, catalog: Catalog) -> None:
        self.catalog, self.may_hold_locks = catalog, False
        self._driver, self._server = driver, server
        self._session_levels: set[str] = set()  # all that the session has been given
        self._has_own_locks = False
        self._reset()

    def _reset(self) -> None:
        self._has_begun = self._has_read = self._changes_schema = False
        self._levels: set[str] = set()
        self._writes: list[Request] = []
        self._locks: list[Request] = []
        self._locked_tables: set[str] = set()
        self._snapshot_takers: list[Request] = []
        self.may_hold_locks = self._has_own_locks

    def request(
        self, sql: str, values: Values, is_open: bool | None, level: str = "", stack: Any = None, shown: str = ""
    ) -> Request:
        """`is_open` says whether its transaction outlives it, or is None if the driver cannot tell."""
        request = Request(self._driver, shown or sql, self._server.name, stack)
        words = sql.replace(";", " ; ").upper().split()
        text, verb = " ".join(words), words[0].strip(";") if words and ";" not in words[:-1] else "?" if words else ""
        self._note_levels(verb, text, values, level)
        if is_open is False:  # the server may have ended it unasked
            self._end(request, commits=True)
        if verb in _COMMITS or (verb in _ROLLS_BACK and "TO" not in words):
            self._end(request, commits=verb in _COMMITS)
            return request
        if verb in _BEGINS:
            request.earlier += self._writes + self._locks  # MySQL commits what was open
            self._has_begun = True
        elif verb in _ROLLS_BACK:
            request.earlier += self._locks
        elif _FRESH_SESSION.fullmatch(text):
            if self._has_own_locks:
                request.touches(_OWN_LOCKS, None, WRITE_ALL)
            self._has_own_locks = False
        elif verb not in _TOUCH_NOTHING or (verb == "SET" and _MAY_COMMIT.search(text)):
            self._add_statement(request, sql, values, is_open)
        is_open = self._has_begun or is_open is True
        if is_open and not self._has_read and (verb not in _BEGINS or "SNAPSHOT" in words):
            self._snapshot_takers.append(request)
        for table in self._locked_tables if is_open else ():  # if it fails, its transaction lets go of them
            request.touches(("tried lock", table), "", WRITE, "released")
        self.may_hold_locks = is_open or self._has_own_locks
        return request

    def _note_levels(self, verb: str, text: str, values: Values, level: str) -> None:
        if "SET_CONFIG" in text and (type(values) is list or type(values) is tuple):
            text += " ".join(each.upper() for each in values if type(each) is str)
        named = _LEVELS.findall(text) if "ISOLATION" in text else []
        is_for_one = verb in _BEGINS or text.startswith("SET TRANSACTION")
        (self._levels if is_for_one and self._server.dialect != "mysql" else self._session_levels).update(named)
        self._levels.update(_LEVELS.findall(level.upper()))

    def _end(self, request: Request, commits: bool) -> None:
        request.earlier += [*(self._writes if commits else ()), *self._locks]
        if self._changes_schema:
            self.catalog.forget()
        self._reset()

    def _add_statement(self, request: Request, sql: str, values: Values, is_open: bool | None) -> None:
        written, locked = request.twin(), request.twin()
        locked.touches_nothing_else()
        is_kept = is_open is True or self._has_begun
        if not self._add_known(request, written, locked, sql, values, is_kept):
            request.touches_everything()
            locked.touches_everything()
            request.earlier += self._writes  # it may commit them
            self._has_own_locks = self._changes_schema = True
            self._has_begun |= is_open is None and "BEGIN" in sql.upper()
            self.catalog.forget()
        if is_kept:
            self._writes.append(written)
            self._locks.append(locked)
        if is_open is not True or not self._server.has_row_locks:
            request.earlier.append(written)

    def _add_known(
        self, request: Request, written: Request, locked: Request, sql: str, values: Values, is_kept: bool
    ) -> bool:
        """False if it may do anything."""
        server = self._server
        if state.listener is None or not state.listener.wants_statements():
            return False
        levels = {*self._levels, *self._session_levels, *_LEVELS.findall(self.catalog.isolation().upper())}
        request.snapshot_takers = self._snapshot_takers if "REPEATABLE" in levels and is_kept else ()
        if (statement := statements.parse(sql, server.dialect)) is None:
            return False
        own_locks = {name for name in statement.functions if re.match(server.lock_functions, name)}
        if "SERIALIZABLE" in levels or self.catalog.may_do_anything(statement.functions - own_locks):
            return False
        if (uses := self._with_foreign_keys(statement)) is None:
            return False
        if own_locks:
            self._has_own_locks = True
            for each in (request, locked):
                each.touches(_OWN_LOCKS, None, WRITE_ALL)
        for use in uses:
            table = self.catalog.table(use.table)
            row = row_of(use, table, values)
            state.listener.note_unique_keys(use.table, table.unique_keys if server.queries else None)
            request.reads(("table", use.table), row)
            if use.verb == SHARE:  # a deferred constraint is checked at the commit
                written.reads(("table", use.table), row)
            if use.verb in CHANGES:
                written.changes(("table", use.table), row)
            elif use.verb == statements.READ and "UNCOMMITTED" in levels and server.locks_gaps:
                request.reads(("row lock", use.table), row)
            if use.verb != statements.READ and server.has_row_locks:
                self._add_locks((request, locked), use, table, row)
                self._locked_tables.add(use.table)
            if statement.skips_locks:
                request.touches(("tried lock", use.table), "", READ)
        if is_kept and not self._has_read and any(use.verb == statements.READ for use in uses):
            self._has_read = True
            self._snapshot_takers.append(request)
        request.columns = written.columns = tuple(name for use in statement.uses for name in use.equalities)
        return True

    def _add_locks(self, requests: Sequence[Request], use: Use, table: Table, row: Row | None) -> None:
        name, gaps = ("row lock", use.table), self._server.locks_gaps
        if gaps and use.verb != INSERT and row is not None and (row.column,) not in table.unique_keys:
            row = None
        keys = {column for key in table.unique_keys for column in key}
        sets_a_key = bool(keys) and (use.assigned is None or "" in keys or not keys.isdisjoint(use.assigned))
        for request in requests:
            if use.verb == SHARE:
                request.reads(name, row)
            elif use.verb != INSERT or row is not None:
                request.changes(name, row)
            if use.verb in (INSERT, UPSERT) or (use.verb in (UPDATE, DELETE) and sets_a_key):
                request.changes(name, _NEW_ROWS)
            elif gaps:
                request.reads(name, _NEW_ROWS)
            if use.verb == INSERT and row is None and gaps:  # others wait for the row that it has made
                request.changes(name, None)

    def _with_foreign_keys(self, statement: Statement) -> list[Use] | None:
        """None if a table is not known, or may do more than its statements say."""
        uses, found, cascades = list(statement.uses), [], set()
        changes = any(use.verb in CHANGES for use in uses)
        for use in uses:
            table = self.catalog.table(use.table)
            if not table.exists and use.table in statement.local_names:
                continue
            if not (table.writes_plainly if use.verb in CHANGES else table.reads_plainly):
                return None
            is_locked = use.verb == statements.READ and changes and self._server.locks_gaps
            found.append(use._replace(verb=SHARE) if is_locked else use)
            for implied in self._implied_by(use, table) if use.verb in CHANGES else ():
                if implied.verb == SHARE or implied.table not in cascades:
                    cascades.update([implied.table] if implied.verb != SHARE else [])
                    uses.append(implied)
        return found

    def _implied_by(self, use: Use, table: Table) -> Iterator[Use]:
        """A child's row locks its parent's. A change of a parent's key may fail, or go on to the children."""
        # PostgreSQL checks a key again, changed or not, if its own transaction has written the row.
        is_rewritten = use.table in self._locked_tables
        for child, column, parent, key in table.references:
            sets_column = use.assigned is None or column in use.assigned or is_rewritten
            if child == use.table and use.verb != DELETE and sets_column:
                value = use.equalities.get(column) if use.verb == INSERT else None
                yield Use(parent, SHARE, {} if value is None else {key: value})
            if parent == use.table and use.verb != INSERT and (use.assigned is None or key in use.assigned):
                yield Use(child, UPSERT)
