"""What the text of a SQL statement says: which tables it uses, how, and with which values in which columns."""

from __future__ import annotations

import functools
import itertools
import logging
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .stores import unwatched

READ, SHARE, LOCK, INSERT, UPDATE, DELETE, UPSERT = "read", "share", "lock", "insert", "update", "delete", "upsert"
CHANGES = (INSERT, UPDATE, DELETE, UPSERT)
_EXACT_CASTS = ("INT", "BIGINT", "SMALLINT", "TEXT", "VARCHAR", "UUID")


class Parameter(NamedTuple):
    key: int | str


class Use(NamedTuple):
    table: str
    verb: str
    equalities: Mapping[str, Any] = MappingProxyType({})  # columns, each with its value or its `Parameter`
    assigned: frozenset[str] | None = None  # the columns that an update sets; None for all


class Statement(NamedTuple):
    uses: tuple[Use, ...]
    functions: frozenset[str]  # every word that comes before a parenthesis
    local_names: frozenset[str]  # that its `WITH` defines
    skips_locks: bool  # it fails or goes on, where another would wait


def _sqlglot() -> Any:
    import sqlglot

    logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
    return sqlglot


@functools.lru_cache(2048)
def parse(sql: str, dialect: str) -> Statement | None:
    """None if it is not understood."""
    with unwatched():
        sqlglot = _sqlglot()
        exp = sqlglot.expressions
        try:
            trees = [tree for tree in sqlglot.parse(sql, read=dialect) if tree is not None]
            words = [token.text.lower() for token in sqlglot.tokenize(sql, read=dialect)]
            found = [_uses_in(tree, exp) for tree in trees]
        except (sqlglot.errors.SqlglotError, RecursionError):
            return None
        if None in found:
            return None
        return Statement(
            tuple(use for uses in found for use in uses or ()),
            frozenset(word for word, following in itertools.pairwise(words) if following == "("),
            frozenset(each.alias.lower() for tree in trees for each in tree.find_all(exp.CTE)),
            "nowait" in words or "locked" in words,
        )


@functools.lru_cache(2048)
def without_values(sql: str, dialect: str) -> str:
    """For a driver that writes the parameters into the text, where a report must not show them."""
    with unwatched():
        sqlglot, parts, place = _sqlglot(), [], 0
        try:
            tokens = sqlglot.tokenize(sql, read=dialect)
        except sqlglot.errors.SqlglotError:
            return f"{sql.split(None, 1)[0]} ..."
        for token in tokens:
            if token.token_type.name.endswith(("STRING", "NUMBER")):
                parts += [sql[place : token.start], "%s"]
                place = token.end + 1
        return "".join([*parts, sql[place:]])


def _uses_in(tree: Any, exp: Any) -> list[Use] | None:
    changes = exp.Insert | exp.Update | exp.Delete
    if not isinstance(tree, changes | exp.Query) or any(each is not tree for each in tree.find_all(changes, exp.Into)):
        return None
    tables = [table for table in tree.find_all(exp.Table) if table.name]
    equalities = _equalities(tree, exp) if len(tables) == 1 else {}
    locks = [lock.args.get("update") for lock in tree.find_all(exp.Lock)]
    reading = LOCK if any(locks) else SHARE if locks else READ
    if not isinstance(tree, changes):
        return [Use(table.name.lower(), reading, equalities) for table in tables]
    target, verb, assigned = tree.this.find(exp.Table) if tree.this else None, DELETE, None
    if isinstance(tree, exp.Insert):
        is_plain = not (tree.args.get("conflict") or tree.args.get("alternative"))
        verb = INSERT if is_plain else UPSERT
    elif isinstance(tree, exp.Update):
        verb = UPDATE
        assigned = frozenset(name.name.lower() for each in tree.expressions for name in each.this.find_all(exp.Column))
        equalities = {name: value for name, value in equalities.items() if name not in assigned}
    # MySQL's `UPDATE a JOIN b` and `DELETE b FROM a JOIN b` can change any of their tables.
    has_several = target is None or bool(target.args.get("joins") or tree.args.get("tables"))
    return [
        Use(table.name.lower(), verb, equalities if verb != UPSERT else {}, assigned)
        if table is target or has_several
        else Use(table.name.lower(), reading)
        for table in tables
    ]


def _equalities(tree: Any, exp: Any) -> dict[str, Any]:
    # The parser's walk is not in the order of the text, so each `?` is numbered by a walk in depth.
    places = {id(each): place for place, each in enumerate(tree.find_all(exp.Placeholder, bfs=False))}

    def value_of(node: Any) -> Any:
        if isinstance(node, exp.Cast) and node.to.this.name in _EXACT_CASTS and not node.to.expressions:
            node = node.this
        if isinstance(node, exp.Parameter) and node.name.isdecimal():
            return Parameter(int(node.name) - 1)
        if isinstance(node, exp.Placeholder):
            parts = map(tree.args.get, ("limit", "offset", "with", "with_", "conflict", "returning"))
            is_plain = not any(part.find(exp.Placeholder) for part in parts if part)  # theirs may be out of turn
            return Parameter(node.this) if node.this else Parameter(places[id(node)]) if is_plain else None
        if isinstance(node, exp.Literal):
            return node.this if node.is_string else int(node.this) if node.this.isdecimal() else None
        return None

    pairs, where = [], tree.args.get("where")
    if isinstance(tree, exp.Insert):
        rows = tree.expression.expressions if isinstance(tree.expression, exp.Values) else []
        pairs = list(zip(tree.this.expressions, rows[0].expressions, strict=False)) if len(rows) == 1 else []
    elif where is not None and not tree.find(exp.Subquery):
        condition = where.this.unnest()
        tests = condition.flatten() if isinstance(condition, exp.And) else [condition]
        pairs = [(test.this, test.expression) for test in tests if isinstance(test, exp.EQ)]
        pairs = [pair for pair in pairs if isinstance(pair[0], exp.Column)]
    return {column.name.lower(): value_of(node) for column, node in pairs}
