"""What a server says of its tables, and which rows a statement can touch by that.

The rows of a table are split into groups by the value of one column, which need not be unique. Two values are different
groups only if the column's own rule is known to compare them as different.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import is_a, module_of_class
from .servers import Ask, Server
from .statements import INSERT, Parameter, Use
from .stores import Row, unwatched

Values = Sequence[Any] | Mapping[str, Any] | None
_AS_GIVEN = "as given"  # how a column compares on a server that is not asked


class Reference(NamedTuple):
    child: str
    column: str
    parent: str
    key: str


class Table(NamedTuple):
    reads_plainly: bool = False  # it is no view, and has no policy and no partitions
    writes_plainly: bool = False  # nor has it a trigger, a rule or a default that calls a function
    comparisons: Mapping[str, str] | None = None  # by column
    unique_keys: tuple[tuple[str, ...], ...] = ()
    references: tuple[Reference, ...] = ()
    exists: bool = True


_NOT_KNOWN = Table(comparisons={})
_NOT_ASKED = Table(True, True)
row_columns: dict[str, str] = {}  # by which this run splits each table. All connections must agree on that.


class Catalog:
    """It asks once, until it is told to forget. What it cannot learn, it does not know."""

    def __init__(self, server: Server, ask: Ask | None) -> None:
        self._queries, self._ask = server.queries, ask
        self._answers: dict[tuple[str, ...], Sequence[Sequence[Any]] | None] = {}
        self._tables: dict[str, Table] = {}

    def forget(self) -> None:
        self._answers.clear()
        self._tables.clear()

    def _rows(self, *query: str) -> Sequence[Sequence[Any]] | None:
        if query not in self._answers and self._ask is not None:
            self._answers[query] = None
            with unwatched(), contextlib.suppress(Exception):  # each driver has errors of its own
                self._answers[query] = self._ask(*query)
        return self._answers.get(query)

    def isolation(self) -> str:
        """Of a new session. It is the strictest if the server does not say."""
        rows = self._rows(self._queries.isolation) if self._queries else [[""]]
        return str(rows[0][-1]) if rows else "serializable uncommitted"

    def may_do_anything(self, functions: frozenset[str]) -> bool:
        rows = self._rows(self._queries.functions) if self._queries and functions else ()
        return rows is None or not functions.isdisjoint(row[0] for row in rows)

    def table(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = self._ask_about(name)
        return self._tables[name]

    def _ask_about(self, name: str) -> Table:
        """Tables of one name in several schemas are taken as one, with the rules of all."""
        if (queries := self._queries) is None:
            return _NOT_ASKED
        asked = queries.tables, queries.columns, queries.unique, queries.references
        tables, columns, unique, references = (self._rows(query, name) for query in asked)
        if tables is None or columns is None or unique is None or references is None:
            return _NOT_KNOWN
        if not tables:
            return _NOT_KNOWN._replace(exists=False)
        comparisons: dict[str, str] = {}
        for column, comparison in columns:
            comparisons[column] = comparison if comparisons.get(column, comparison) == comparison else ""
        keys = collections.defaultdict(list)
        for index, column in unique:
            keys[index].append(column or "")
        reads_plainly = all(row[0] for row in tables)
        return Table(
            reads_plainly,
            reads_plainly and all(row[1] for row in tables),
            comparisons,
            tuple(map(tuple, keys.values())),
            tuple(Reference(*row) for row in references),
        )


def row_of(use: Use, table: Table, values: Values) -> Row | None:
    """None if it may touch any row."""
    rules = table.comparisons
    known = [name for name in use.equalities if rules is None or rules.get(name)]
    if use.table not in row_columns:
        keys = [name for name in known if name == "id" or (name,) in table.unique_keys]
        if not known or (use.verb == INSERT and "id" not in keys):  # an insert does not say how rows are looked up
            return None
        row_columns[use.table] = "id" if "id" in keys else (keys or known)[0]
    if (column := row_columns[use.table]) not in known:
        return None
    value = _compared(given_value(use.equalities[column], values), _AS_GIVEN if rules is None else rules[column])
    is_generated = use.verb == INSERT and value == 0  # as MySQL takes a zero
    return None if value is None or is_generated else Row(column, value)


def given_value(value: Any, values: Any) -> Any:
    """None unless Python's own containers hold the values, since any other would run the program's code."""
    if not isinstance(value, Parameter):
        return value
    if type(values) is dict:
        return values.get(value.key)
    is_listed = type(values) is list or type(values) is tuple
    return values[value.key] if is_listed and type(value.key) is int and value.key < len(values) else None


def _compared(value: Any, rule: str) -> int | str | None:
    """Equal for any two values that the column may take as equal."""
    if is_a(value, UUID) and module_of_class(type(value)) in ("uuid", "asyncpg.pgproto.pgproto"):
        value = str(value)
    if type(value) is int:
        return value if rule in ("integer", _AS_GIVEN) else None
    if type(value) is not str:
        return None
    if rule == "integer":
        return int(value) if value.isascii() and value.isdecimal() and len(value) < 20 else None
    if rule == "uuid":
        return value.lower().strip("{}").replace("-", "")
    if rule == "text without case":
        return value.rstrip(" ").lower() if value.isascii() and value.isprintable() else None
    return value.rstrip(" ")
