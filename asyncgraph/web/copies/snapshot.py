"""What every server's copy can do, and the scratch databases that the SQL servers keep for a session."""

from __future__ import annotations

import abc
import collections
import contextlib
import json
import os
import pickletools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ...watch.adapters.drivers import Connector
from ..messages import Change, Refused

MOST_ROWS = 50_000
SCRATCH_NAMES = "^asyncgraph_scratch_[0-9a-f]{16}$"


class Snapshot(abc.ABC):
    """A database's contents at one moment."""

    @abc.abstractmethod
    def restore(self, folder: str) -> str:
        """Make a scratch copy hold them, and return its name."""

    @abc.abstractmethod
    def changes(self) -> dict[str, Change]:
        """What has been done to the copy since, by table."""

    def release(self) -> None:  # noqa: B027
        """The copy will not be needed again."""


class Tables(Snapshot):
    """Of a SQL database."""

    generated: Mapping[str, Collection[str]] = {}  # by table, the columns whose numbers the server gives out
    _before: dict[str, collections.Counter[str]] | None = None

    @abc.abstractmethod
    def _write(self, folder: str) -> str: ...

    @abc.abstractmethod
    def _rows(self) -> Iterable[Sequence[str]]:
        """Of the copy: for each, its table and a JSON object."""

    def restore(self, folder: str) -> str:
        name = self._write(folder)
        if self._before is None:
            self._before = self._by_table()
        return name

    def _by_table(self) -> dict[str, collections.Counter[str]]:
        tables: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for table, row in self._rows():
            tables[table][row] += 1
        return tables

    def changes(self) -> dict[str, Change]:
        assert self._before is not None
        before, after, found = self._before, self._by_table(), {}
        for table in sorted({*before, *after}):
            if before[table] != after[table]:
                added, removed = (
                    list(map(json.loads, (one[table] - other[table]).elements()))
                    for one, other in ((after, before), (before, after))
                )
                new_ids = {
                    column: frozenset({str(row[column]) for row in added} - {str(row[column]) for row in removed})
                    for column in self.generated.get(table, ())
                }
                found[table] = Change(added, removed, new_ids)
        return found


def too_large() -> Refused:
    return Refused(f"its database has over {MOST_ROWS:,} rows or keys, too many to copy for each order")


class Database(NamedTuple):
    name: str
    schema: Sequence[str]  # the statements that made its tables
    connection: Any
    drop: Callable[[], None]


class Scratch:
    """Making a database is slow, so each of the user's keeps its copy for as long as its schema stays the same."""

    def __init__(self, create: Callable[[Connector, str, str], tuple[Any, Callable[[], None]]]) -> None:
        self._create = create  # given the original's name and the new one, it returns a connection and how to drop it
        self._databases: dict[str, Database] = {}

    def like(self, original: str, schema: Sequence[str], connector: Connector) -> Database:
        if original in self._databases and self._databases[original].schema != schema:
            self._drop(original)
        if original not in self._databases:
            name = f"asyncgraph_scratch_{os.urandom(8).hex()}"
            try:
                database = self._databases[original] = Database(name, schema, *self._create(connector, original, name))
            except Exception as error:
                raise Refused(
                    f"no scratch database could be made ({type(error).__name__}); let the tests' user create databases"
                ) from None
            try:
                for statement in schema:
                    database.connection.rows(statement, ())
            except Exception as error:
                self._drop(original)
                what = " ".join(statement.split()[:3])
                raise Refused(f"its schema could not be copied: `{what}` fails with {type(error).__name__}") from None
        return self._databases[original]

    def _drop(self, original: str) -> None:
        database = self._databases.pop(original)
        with contextlib.suppress(Exception):  # the next session drops what is left
            database.connection.close()
            database.drop()

    def drop_all(self) -> None:
        for original in list(self._databases):
            self._drop(original)


def readable(value: bytes) -> Any:
    """A cached value, in parts that can be compared. A pickle is only taken apart, and never loaded."""
    with contextlib.suppress(ValueError):
        if value.startswith(b"\x80"):
            operations = [each for each in pickletools.genops(value) if each[0].name not in ("FRAME", "PROTO")]
            return [operation.name if argument is None else ascii(argument) for operation, argument, _ in operations]
    text = value.decode(errors="backslashreplace")
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
