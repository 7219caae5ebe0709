"""What both of PostgreSQL's drivers need to know of the server."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, ClassVar

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.connections import Connection, Protocol
from ...runtime.current import current_place
from ...runtime.failures import guarded
from ..log import state
from .sql import Transaction
from .stores import Request, unwatched

SERVER = "PostgreSQL"
IS_BLOCKED = "select cardinality(pg_blocking_pids({:d})) > 0"
_READY, _FLUSH, _TERMINATE = b"Z\0\0\0\5", b"H\0\0\0\4", b"X\0\0\0\4"
_TLS_RECORDS = b"\x15\x16\x17"
_FULL_BUFFER = 1 << 15


class Backend(Protocol):
    """One connection's server process. `is_blocked` asks the server, on another connection, whether it waits."""

    everyone: ClassVar[weakref.WeakSet[Backend]] = weakref.WeakSet()

    def __init__(self, driver: str, is_blocked: Callable[[], Any] | None = None) -> None:
        self.transaction = Transaction(driver, "postgres", SERVER)
        self.request: Request | None = None
        self.last_statement: tuple[str, Any] = "", None
        self._is_closing = False
        self.is_starting = is_blocked is None
        self._driver, self._is_blocked = driver, is_blocked
        self.everyone.add(self)

    @guarded
    def will_send(self, sql: str, values: Any, stack: Any = None) -> None:
        self.last_statement = sql, values
        if state.listener is None and not ((place := current_place()) and place[0].is_engaged):
            # With nothing to order yet, the statement is not worth parsing.
            self.transaction.may_hold_locks, self.request = True, None
            return
        self.request = self.transaction.request(sql, values, stack)
        self.may_take_long = "pg_sleep" in sql.lower()

    def sent(self, connection: Connection) -> None:
        self._is_closing = connection.last_sent.endswith(_TERMINATE)

    def note(self) -> None:
        request = self.request
        if request is None and not self._is_closing and not self.is_starting:  # such as COPY, or a cursor's fetch
            request = Request(self._driver, "a request that was not understood", SERVER, ())
            request.touches_everything()
        if request is not None:
            request.note()

    def is_complete(self, connection: Connection) -> bool:
        """An error comes before the end of its reply."""
        reply = connection.peek()
        if self.is_starting or self.request is None or connection.last_sent.endswith(_FLUSH):
            return True
        return not reply or reply[-6:-1] == _READY or reply[0] in _TLS_RECORDS or len(reply) > _FULL_BUFFER

    def waits_for_a_lock(self) -> bool:
        if self._is_blocked is None or not any(
            each.transaction.may_hold_locks for each in self.everyone if each is not self
        ):
            return False
        with unwatched():
            try:
                return bool(self._is_blocked())
            except Exception:  # it has no connection to spare, so the request is taken to wait
                return True
