"""One connection to a SQL server, and the second connection on which that server is asked about locks and tables."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar, cast

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.clock import real_time
from ...runtime.connections import Connection, Protocol
from ...runtime.current import program_place
from ...runtime.failures import guarded
from .. import adapters
from ..log import WRITE_ALL, state
from . import statements
from .catalog import Catalog, Values, row_columns
from .servers import POSTGRESQL, Server
from .stores import Request, StoreCall, announce, unwatched
from .transactions import Transaction

_READY, _FLUSH, _TERMINATE = b"Z\0\0\0\5", b"H\0\0\0\4", b"X\0\0\0\4"  # PostgreSQL's messages
_TLS_RECORDS = b"\x15\x16\x17"
_FULL_BUFFER = 1 << 15
_LONGEST_ANSWER = 0.1  # seconds; after that, a statement is taken to wait if its server cannot be asked
_ON_A_DATABASE = re.compile(r"\s*(create|drop|alter)\s+database", re.IGNORECASE)
_SLEEPS = re.compile(r"sleep\w*\s*\(", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Driver:
    """A row of `drivers.py`. Each function is given one of the program's connections."""

    name: str
    server: Server
    number_of: Callable[[Any], int]  # the server's number for its session
    is_in_transaction: Callable[[Any], bool | None]  # whether its next statement will be; None if it cannot tell
    settings_of: Callable[[Any], Hashable]  # equal for the connections that one second connection can serve
    # What opens another connection with all of its settings, to its own database or a named one. That has `rows`.
    connector_of: Callable[[Any], Callable[[str | None], Any]]
    level_of: Callable[[Any], str] = lambda connection: ""  # the isolation that it asks for outside any statement
    writes_values: bool = False  # it puts the parameters into the text


class _Asker:
    """It lasts only as long as the patches, so that it keeps no database from being dropped."""

    def __init__(self, driver: Driver, connection: Any) -> None:
        self.catalog = Catalog(driver.server, self.ask)
        self.model = weakref.ref(connection)  # the latest connection with these settings
        self._driver, self._aside, self._has_failed = driver, cast("Any", None), False

    def ask(self, query: str, *parameters: str) -> Sequence[Sequence[Any]]:
        if self._aside is None:
            if self._has_failed:
                raise ConnectionError("no second connection can be made")
            self._has_failed = True
            self._aside = self._driver.connector_of(self.model())(None)
            self._has_failed = False
        return list(self._aside.rows(query, parameters))

    def close(self) -> None:
        aside, self._aside = self._aside, None
        if aside is not None:
            with unwatched(), contextlib.suppress(Exception):
                aside.close()


askers: dict[Hashable, _Asker] = {}


@contextlib.contextmanager
def for_one_run() -> Iterator[None]:
    try:
        yield
    finally:
        for asker in askers.values():
            asker.close()
        for table in (askers, row_columns, Session.of_connection):
            table.clear()


class Starting(Protocol):
    """A connection's handshake touches nothing."""


class Session(Protocol):
    of_connection: ClassVar[weakref.WeakKeyDictionary[Any, Session]] = weakref.WeakKeyDictionary()
    opened_here: ClassVar[weakref.WeakSet[Any]] = weakref.WeakSet()  # so that all of their statements have been seen

    def __init__(self, driver: Driver, connection: Any) -> None:
        self.requests: list[Request] | None = None  # None while what it sends is not known
        self.statement: tuple[str, Values] | None = None  # that psycopg has made ready, and not yet sent
        self.is_pipelined = False
        self.driver, self._connection = driver, weakref.ref(connection)
        self._number, self._sent_at = driver.number_of(connection), 0.0
        self._is_closing = self._is_copying = False
        if (settings := (driver.name, driver.settings_of(connection))) not in askers:
            askers[settings] = _Asker(driver, connection)
        self._asker = askers[settings]
        self.transaction = Transaction(driver.name, driver.server, self._asker.catalog)
        self._name = "session", len(self.of_connection), self._number

    @classmethod
    def of(cls, driver: Driver, connection: Any) -> Session:
        if connection not in cls.of_connection:
            cls.of_connection[connection] = cls(driver, connection)
        return cls.of_connection[connection]

    def shown(self, sql: str) -> str:
        return statements.without_values(sql, self.driver.server.dialect) if self.driver.writes_values else sql

    def rewritten(self, sql: str) -> str:
        """While advice is being checked, some statements are sent with more at their end."""
        suffix = adapters.rewrites.get(self.shown(sql)) if adapters.rewrites else None
        return sql if suffix is None else sql.rstrip("; \n") + suffix

    @guarded
    def will_send(self, sql: str, values: Values, stack: Any = None, joins: bool = False) -> None:
        """If it `joins` those before it, they reach the server together."""
        driver, connection = self.driver, self._connection()
        announce(StoreCall(driver.server.name, connection, sql, values, driver, stack))
        self._asker.model = self._connection
        if _ON_A_DATABASE.match(sql):
            for asker in askers.values():
                asker.close()
        is_wanted = state.listener is not None and state.listener.wants_statements()
        shown = self.shown(sql) if is_wanted else "a statement from before there was a second task or thread"
        is_open = driver.is_in_transaction(connection)
        request = self.transaction.request(sql, values, is_open, driver.level_of(connection), stack, shown)
        request.touches(("session", self._name), None, WRITE_ALL)
        if is_wanted and is_open is not False and connection not in self.opened_here:
            state.listener.assume("a connection from before the run has the isolation level that a new one would")
        self.requests = [*(self.requests or () if joins else ()), request]
        if is_wanted and (place := program_place()) is not None and not place[0].is_engaged:
            request.note()  # the scheduler will not see it leave, and its snapshot may be from among threads
        self.may_take_long, self._is_copying = _SLEEPS.search(sql) is not None, sql.lstrip()[:4].upper() == "COPY"

    def _may_be_blocked(self) -> bool:
        """A session with a request under way may be paused before it sends the commit that it has declared."""
        others = (each for each in self.of_connection.values() if each is not self)
        return any(each.transaction.may_hold_locks or each.requests is not None for each in others)

    def cancel(self) -> None:
        with unwatched(), contextlib.suppress(Exception):
            self._asker.ask(self.driver.server.cancel.format(self._number))

    # What the scheduler asks of it.

    def sent(self, connection: Connection) -> None:
        self._is_closing, self._sent_at = connection.last_sent.endswith(_TERMINATE), real_time()
        if self._is_closing:
            self._will_roll_back()

    @guarded
    def _will_roll_back(self) -> None:
        """The driver is not asked anything, since it may have taken the connection apart."""
        self.requests = [self.transaction.request("ROLLBACK", None, None, stack=())]
        self.requests[0].touches(("session", self._name), None, WRITE_ALL)
        self.may_take_long = self._is_copying = False

    def note(self) -> None:
        requests = self.requests
        if requests is None:  # such as COPY's rows, or a cursor's fetch
            requests = [Request(self.driver.name, "a request that was not understood", self.driver.server.name, ())]
            requests[0].touches_everything()
        for request in requests:
            request.note()

    def is_complete(self, connection: Connection) -> bool:
        """PostgreSQL sends an error before the end of its reply."""
        if self.driver.server is not POSTGRESQL or self.requests is None or self._is_copying or self.is_pipelined:
            return True
        reply = connection.peek()
        is_whole = reply[-6:-1] == _READY or connection.last_sent.endswith(_FLUSH)
        return is_whole or len(reply) <= 1 or reply[0] in _TLS_RECORDS or len(reply) > _FULL_BUFFER

    def waits_for_a_lock(self) -> bool:
        is_blocked = self.driver.server.is_blocked
        if is_blocked is None or not self._may_be_blocked():
            return False
        with unwatched():
            try:
                return is_blocked(self._asker.ask, self._number)
            except Exception:  # it has no connection to spare, or no right to ask
                return real_time() - self._sent_at > _LONGEST_ANSWER
