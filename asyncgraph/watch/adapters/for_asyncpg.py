"""asyncpg. It sends through the loop's sockets, so the adapter only says what each request is."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.connections import CONNECTING
from ...runtime.current import program_place
from ...runtime.failures import guarded
from ...runtime.replacing import Patch, replaced
from .. import adapters
from .postgresql import IS_BLOCKED, Backend
from .stores import unwatched

_CONNECT_SECONDS = 5
_backends: weakref.WeakKeyDictionary[Any, Backend] = weakref.WeakKeyDictionary()


class _Asker:
    """Its connections last only as long as the patches, so that they keep no database from being dropped."""

    def __init__(self, asyncpg: Any) -> None:
        self._asyncpg = asyncpg
        self._loop: Any = None
        self._connections: dict[Any, Any] = {}

    def is_blocked(self, address: Any, parameters: Any, configuration: Any, pid: int) -> bool:
        """The driver connects with the settings of the program's connection, so TLS is as strict as it is there."""
        if callable(parameters.password):  # it is the program's own code, and its answer may be good only once
            raise PermissionError("no second connection can be made")
        self._loop = self._loop or asyncio.new_event_loop()
        if address not in self._connections:
            connecting = self._asyncpg.connect_utils._connect_addr(
                addr=address,
                loop=self._loop,
                params=parameters,
                config=configuration,
                connection_class=self._asyncpg.Connection,
                record_class=self._asyncpg.Record,
            )
            self._connections[address] = self._loop.run_until_complete(asyncio.wait_for(connecting, _CONNECT_SECONDS))
        return bool(self._loop.run_until_complete(self._connections[address].fetchval(IS_BLOCKED.format(pid))))

    @contextlib.contextmanager
    def closing(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._loop is not None:
                with unwatched():
                    while self._connections:
                        self._connections.popitem()[1].terminate()
                    self._loop.run_until_complete(asyncio.sleep(0))
                    self._loop.close()
                    self._loop = None


@functools.cache
def _asker(asyncpg: Any) -> _Asker:
    return _Asker(asyncpg)


@guarded
def _backend_of(asyncpg: Any, connection: Any) -> Backend | None:
    place, transport = program_place(), getattr(connection, "_transport", None)
    if place is None or transport is None or connection.is_closed():
        return None
    if connection not in _backends:
        ask = functools.partial(
            _asker(asyncpg).is_blocked,
            connection._addr,
            connection._params,
            connection._config,
            connection.get_server_pid(),
        )
        _backends[connection] = Backend("asyncpg", ask)
    place[0].world.connections.of(transport.get_extra_info("socket").fileno()).protocol = _backends[connection]
    return _backends[connection]


def _declaring(asyncpg: Any, kind: type, name: str, statement_of: Any) -> Patch:
    """`statement_of` is given the call's arguments, and returns the connection, the SQL and its values."""
    original = getattr(kind, name)

    @functools.wraps(original)
    async def declare(this: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if "query" in options:
            arguments = (options.pop("query"), *arguments)
        if arguments and kind is asyncpg.Connection and isinstance(arguments[0], str):
            arguments = (adapters.rewrites.get(arguments[0], arguments[0]), *arguments[1:])
        connection, sql, values = statement_of(this, *arguments)
        backend = _backend_of(asyncpg, connection)
        if backend is None or backend.request is not None or not isinstance(sql, str):
            return await original(this, *arguments, **options)
        backend.will_send(sql, values)
        try:
            return await original(this, *arguments, **options)
        finally:
            backend.request = None

    return replaced(kind, name, declare)


def patches(asyncpg: Any) -> list[Patch]:
    connection, prepared = asyncpg.Connection, asyncpg.prepared_stmt.PreparedStatement
    connect = asyncpg.connect_utils._connect

    async def connecting(**options: Any) -> Any:
        token = CONNECTING.set(lambda: Backend("asyncpg"))
        try:
            return await connect(**options)
        finally:
            CONNECTING.reset(token)

    statements = {
        (connection, "execute"): lambda it, sql, *values: (it, sql, values),
        (connection, "_execute"): lambda it, sql, values, *_: (it, sql, values),
        (connection, "_executemany"): lambda it, sql, *_: (it, sql, None),
        (connection, "_prepare"): lambda it, *_: (it, "", None),
        (prepared, "_PreparedStatement__bind_execute"): lambda it, values, *_: (it._connection, it._query, values),
        (prepared, "executemany"): lambda it, *_: (it._connection, it._query, None),
    }
    declared = [_declaring(asyncpg, kind, name, statement_of) for (kind, name), statement_of in statements.items()]
    return [_asker(asyncpg).closing(), replaced(asyncpg.connect_utils, "_connect", connecting), *declared]
