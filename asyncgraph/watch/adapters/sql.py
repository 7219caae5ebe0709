"""Which tables and rows a SQL statement touches, and when within its transaction.

A row is known by one column of its table: the first that a statement compares with a value, or `id`. That need not be
unique. It only has to split the rows into groups that such statements cannot both touch.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import is_a, module_of_class
from ...runtime.current import current_scope
from ..log import READ, READ_ITEMS, WRITE, WRITE_ALL, Action
from .stores import Request, unwatched

_BEGINS, _COMMITS, _ROLLS_BACK = ("BEGIN", "START"), ("COMMIT", "END"), ("ROLLBACK", "ABORT")
_TOUCH_NOTHING = ("SAVEPOINT", "RELEASE", "SHOW", "DEALLOCATE", "RESET", "CLOSE", "UNLISTEN", "PRAGMA", "SET", "")
_HARMLESS_FUNCTIONS = ("hashtext", "now", "version", "current_schema", "pg_advisory_unlock_all", "pg_table_is_visible")
_NEW_ROWS = "new rows"  # inserts share a sequence, and may clash on any unique column
_key_columns: dict[str, str] = {}
Values = Sequence[Any] | Mapping[str, Any] | None


class Use(NamedTuple):
    table: str
    verb: str  # "read", "lock", "write" or "insert"
    equalities: Mapping[str, Any]  # columns, each with its value or the place of its parameter


class Parameter(NamedTuple):
    key: int | str


@functools.lru_cache(2048)
def uses_of(sql: str, dialect: str) -> tuple[Use, ...] | None:
    """None if the statement is not understood."""
    with unwatched():
        import sqlglot

        logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
        try:
            trees = [tree for tree in sqlglot.parse(sql, read=dialect) if tree is not None]
        except (sqlglot.errors.SqlglotError, RecursionError):
            return None
        found = [_uses_in(tree, sqlglot.expressions) for tree in trees]
    return None if None in found else tuple(use for uses in found for use in uses or ())


def _uses_in(tree: Any, exp: Any) -> list[Use] | None:
    changes = exp.Insert | exp.Update | exp.Delete
    if not isinstance(tree, changes | exp.Query) or any(each is not tree for each in tree.find_all(changes, exp.Into)):
        return None
    functions = {each.name.lower() for each in tree.find_all(exp.Anonymous)}.difference(_HARMLESS_FUNCTIONS)
    if any("advisory" not in name for name in functions):  # a function of the server's may do anything
        return None
    # The parser's walk is not in the order of the text, so each `?` is numbered by a walk in depth.
    places = {id(each): place for place, each in enumerate(tree.find_all(exp.Placeholder, bfs=False))}

    def value_of(node: Any) -> Any:
        node = node.this if isinstance(node, exp.Cast) else node
        if isinstance(node, exp.Parameter) and node.name.isdecimal():
            return Parameter(int(node.name) - 1)
        if isinstance(node, exp.Placeholder):
            is_plain = not any(tree.args.get(part) for part in ("limit", "with", "with_", "conflict", "returning"))
            return Parameter(node.this) if node.this else Parameter(places[id(node)]) if is_plain else None
        return node.this if isinstance(node, exp.Literal) and (node.is_string or node.is_int) else None

    tables = [table for table in tree.find_all(exp.Table) if table.name]
    equalities, where = {}, tree.args.get("where")
    if len(tables) == 1 and isinstance(tree, exp.Insert) and not tree.args.get("conflict"):
        rows = tree.expression.expressions if isinstance(tree.expression, exp.Values) else []
        if len(rows) == 1 and not tree.args.get("alternative"):
            equalities = {
                name.name.lower(): value_of(node)
                for name, node in zip(tree.this.expressions, rows[0].expressions, strict=False)
            }
    elif len(tables) == 1 and where is not None:
        for test in where.this.flatten() if isinstance(where.this, exp.And) else [where.this]:
            if isinstance(test, exp.EQ) and isinstance(test.this, exp.Column):
                equalities[test.this.name.lower()] = value_of(test.expression)
        for assignment in tree.expressions if isinstance(tree, exp.Update) else ():
            for column in assignment.this.find_all(exp.Column):
                equalities.pop(column.name.lower(), None)
    target = tree.this.find(exp.Table) if isinstance(tree, changes) and tree.this else None
    verb = "insert" if isinstance(tree, exp.Insert) else "write"
    uses = [Use("advisory locks", "lock", {})] if functions else []
    for table in tables:
        how = verb if table is target else "lock" if tree.find(exp.Lock) else "read"
        uses.append(
            Use(table.name.lower(), how, {name: value for name, value in equalities.items() if value is not None})
        )
    return uses


def _row_of(use: Use, values: Values) -> str | None:
    if not use.equalities or (use.verb == "insert" and use.table not in _key_columns and "id" not in use.equalities):
        return None
    column = _key_columns.setdefault(use.table, "id" if "id" in use.equalities else next(iter(use.equalities)))
    value = use.equalities.get(column)
    if isinstance(value, Parameter):
        value = _parameter(values, value.key)
    if is_a(value, UUID) and module_of_class(type(value)) in ("uuid", "asyncpg.pgproto.pgproto"):
        value = str(value)
    return f"{column} = {value}" if type(value) is int or type(value) is str else None


def _parameter(values: Any, key: int | str) -> Any:
    """None unless Python's own containers hold the values, since any other would run the program's code."""
    if type(values) is dict:
        return values.get(key)
    is_listed = type(values) is list or type(values) is tuple
    return values[key] if is_listed and type(key) is int and key < len(values) else None


def _changing(request: Request, sort: str, table: str, row: str | None) -> None:
    actions: tuple[Action, ...] = (WRITE_ALL,) if row is None else (READ, WRITE)
    for action in actions:
        request.touches((sort, table), row, action)


class Transaction:
    """One connection's state. Other connections see its writes, and can have its locks, only when it ends."""

    def __init__(self, driver: str, dialect: str, server: str) -> None:
        self.is_open = self.may_hold_locks = False
        self._driver, self._dialect, self._server = driver, dialect, server
        self._has_snapshot = False
        self._at_commit: list[Callable[[], None]] = []
        self._at_end: list[Callable[[], None]] = []

    def request(self, sql: str, values: Values, stack: Any = None) -> Request:
        request, words = Request(self._driver, sql, self._server, stack), sql.replace(";", " ; ").upper().split()
        is_one = ";" not in words[:-1]
        verb = (words or [""])[0].strip(";")
        self._has_snapshot |= "ISOLATION" in words and ("SERIALIZABLE" in words or "REPEATABLE" in words)
        if is_one and verb in _BEGINS:
            self.is_open = True
        elif is_one and (verb in _COMMITS or (verb in _ROLLS_BACK and "TO" not in words)):
            request.earlier = [*(self._at_commit if verb in _COMMITS else ()), *self._at_end]
            self.is_open = self._has_snapshot = False
            self._at_commit, self._at_end = [], []
        elif not (is_one and verb in (*_TOUCH_NOTHING, *_ROLLS_BACK)) and "pg_advisory_unlock_all" not in sql:
            self._add_uses(request, None if self._has_snapshot else uses_of(sql, self._dialect), values)
        return request

    def _add_uses(self, request: Request, uses: Sequence[Use] | None, values: Values) -> None:
        written, locked = request.twin(), request.twin()
        if uses is None:
            self.may_hold_locks = True
            for each in (request, locked):
                each.touches_everything()
        elif (scope := current_scope()) is not None:
            scope.evidence.assume("a statement touches only the tables that it names: no view, trigger or cascade")
        for use in uses or ():
            row = _row_of(use, values)
            request.touches(("table", use.table), row, READ_ITEMS if row is None else READ)
            if use.verb != "read":
                self.may_hold_locks = True
                for each in (request, locked):
                    _changing(each, "row lock", use.table, _NEW_ROWS if use.verb == "insert" else row)
            if use.verb in ("write", "insert"):
                _changing(written, "table", use.table, row)
        if self.is_open:
            self._at_commit.append(written.note)
            self._at_end.append(locked.note)
        if not self.is_open or self._dialect == "sqlite":  # there, those who share a connection see its writes at once
            request.earlier = [written.note]
