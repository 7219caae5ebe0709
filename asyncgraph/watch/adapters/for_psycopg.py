"""psycopg 3. libpq does its I/O, a little at each advance of a generator, so the adapter makes each advance a step."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Mapping
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.connections import Connection, Send, is_ready
from ...runtime.current import current_place, program_place
from ...runtime.failures import guarded
from ...runtime.observer import Sync
from ...runtime.replacing import Patch, replaced
from ...runtime.scheduler import Scheduler
from ...runtime.sockets import begin_request, wait_for_descriptors
from ...runtime.threads.controlled import ControlledThread
from ..log import user_stack
from .drivers import Aside, Connector
from .servers import POSTGRESQL
from .sessions import Driver, Session
from .stores import Request, StoreCall, announce, is_followed, unwatched

_READ = 1  # what a generator yields when it waits for a reply
_stacks: dict[int, Any] = {}  # by descriptor, the user's lines that led to the present call


def _settings_of(connection: Any) -> tuple[tuple[str, str], ...]:
    """Every option that libpq has for it, defaults too, so that the environment can loosen none of them."""
    options = [each for each in connection.pgconn.info if each.val is not None]
    return tuple((each.keyword.decode(), each.val.decode(connection.info.encoding)) for each in options)


def _connector_of(connection: Any) -> Connector:
    settings = {"connect_timeout": 5, "autocommit": True, "prepare_threshold": None, **dict(_settings_of(connection))}
    return lambda database: Aside(
        sys.modules["psycopg"].connect(**settings | ({"dbname": database} if database else {}))
    )


def _is_in_transaction(connection: Any) -> bool | None:
    """A pipeline's statements commit together, although the connection has begun no transaction."""
    if connection._pipeline and connection.autocommit:
        return None
    return not connection.autocommit or bool(connection.pgconn.transaction_status)


PSYCOPG = Driver(
    "psycopg",
    POSTGRESQL,
    number_of=lambda it: it.pgconn.backend_pid,
    is_in_transaction=_is_in_transaction,
    settings_of=_settings_of,
    connector_of=_connector_of,
)


@guarded
def _session_of(connection: Any) -> Session | None:
    if (place := current_place()) is None or connection.closed:
        return None
    with unwatched():
        place[0].world.connections.of(connection.fileno()).protocol = session = Session.of(PSYCOPG, connection)
    return session


def _declare(connection: Any, sql: str, values: Any) -> None:
    if (session := _session_of(connection)) is not None:
        session.is_pipelined = bool(connection._pipeline)
        session.will_send(sql, values, _stacks.get(connection.fileno()), joins=session.is_pipelined)
    elif is_followed():
        announce(StoreCall(POSTGRESQL.name, connection, sql, values, PSYCOPG))


class _Exchange:
    """One generator of psycopg's, which sends requests and reads their replies."""

    def __init__(self, scheduler: Scheduler, generator: Any, descriptor: int) -> None:
        self.connection, self.is_over, self.result = scheduler.world.connections.of(descriptor), False, None
        self._scheduler, self._generator, self._waits_for = scheduler, generator, None
        self.error: BaseException | None = None
        _stacks[descriptor] = user_stack()

    @property
    def awaits_reply(self) -> bool:
        return self._waits_for == _READ

    def advance(self, connection: Connection) -> None:
        try:
            self._waits_for = self._generator.send(self._waits_for)
        except StopIteration as end:
            self.is_over, self.result = True, end.value
        except Exception as error:
            self.is_over, self.error = True, error
        if not self.is_over and self.awaits_reply:
            self._scheduler.world.request_sent(connection)

    def outcome(self) -> Any:
        if isinstance(session := self.connection.protocol, Session):
            session.statement = None
            if session.is_pipelined and self._scheduler.is_engaged:  # the server may have begun on what has left
                session.note()
            else:
                session.requests = None
        if self.error is not None:
            raise self.error
        return self.result


def _wait_for_news(
    scheduler: Scheduler, me: ControlledThread, descriptor: int, options: dict[str, Any]
) -> dict[str, Any]:
    """Returns the options with which psycopg's own wait then ends at once."""
    limit = "timeout" if "timeout" in options else "interval"
    if (session := scheduler.world.connections.of(descriptor).protocol) is not None:
        session.speaks_unasked = True
    if options.get(limit) == 0 or is_ready(descriptor):
        left: float | bool | None = True
    else:
        left = wait_for_descriptors(me, [descriptor], lambda: is_ready(descriptor), options.get(limit))
    request = Request("psycopg", "a wait for notifications", POSTGRESQL.name)
    request.touches_nothing_else()
    request.note()
    return options if left is True else {**options, limit: left or 0}


def _waiting(original: Any) -> Any:
    def wait(generator: Any, descriptor: int, *arguments: Any, **options: Any) -> Any:
        place = program_place()
        if place is not None and place[0].is_engaged and "notifies" in getattr(generator, "__name__", ""):
            options = _wait_for_news(*place, descriptor, options)
        if place is None or not place[0].is_engaged or _is_no_exchange(generator):
            return original(generator, descriptor, *arguments, **options)
        (scheduler, me), exchange = place, _Exchange(place[0], generator, descriptor)
        begin_request(scheduler, me, exchange.connection)
        was_sending, me.is_sending = me.is_sending, True
        try:
            while exchange.advance(exchange.connection) or not exchange.is_over:  # type: ignore[func-returns-value]
                if exchange.awaits_reply:
                    scheduler.world.await_reply()
                    if not is_ready(descriptor):
                        wait_for_descriptors(me, [descriptor], lambda: is_ready(descriptor), None)
                    scheduler.scope.synchronized(Sync.RECEIVE, exchange.connection)
        finally:
            me.is_sending = was_sending
        return exchange.outcome()

    return wait


def _awaiting(original: Any) -> Any:
    async def wait(generator: Any, descriptor: int, *arguments: Any, **options: Any) -> Any:
        place = program_place()
        if place is None or _is_no_exchange(generator) or generator.gi_suspended:
            return await original(generator, descriptor, *arguments, **options)
        (scheduler, me), exchange, loop = place, _Exchange(place[0], generator, descriptor), asyncio.get_running_loop()
        while not exchange.is_over:
            actor, woken = scheduler.current_actor(me), loop.create_future()

            def wake(woken: Any = woken) -> None:
                if not woken.done():
                    woken.set_result(None)

            def send(connection: Connection, wake: Any = wake, woken: Any = woken) -> None:
                if not woken.done():
                    exchange.advance(connection)
                    if exchange.is_over or not exchange.awaits_reply:
                        wake()
                    else:
                        loop.add_reader(descriptor, wake)

            scheduler.arrange(Send(actor, actor.next_key("-s"), exchange.connection, send))
            try:
                await woken
            finally:
                loop.remove_reader(descriptor)
        return exchange.outcome()

    return wait


def _is_no_exchange(generator: Any) -> bool:
    return "notifies" in getattr(generator, "__name__", "") or not hasattr(generator, "gi_suspended")


def patches(psycopg: Any) -> list[Patch]:
    waiting, cursor, connection = psycopg.waiting, psycopg.Cursor.__mro__[1], psycopg.BaseConnection
    convert, command, connect = cursor._convert_query, connection._exec_command, waiting.wait_conn
    connect_async, start = waiting.wait_conn_async, connection.__init__

    def converting(this: Any, query: Any, values: Any = None) -> Any:
        converted = convert(this, query, values)
        sql = converted.query.decode(errors="replace")
        if (session := _session_of(this.connection)) is not None and (rewritten := session.rewritten(sql)) != sql:
            converted.query = (sql := rewritten).encode()
        if isinstance(values, Mapping):
            values = [values[name] for name in getattr(converted, "_order", None) or ()]
        _declare(this.connection, sql, values)
        if session is not None:
            session.statement = sql, values
        return converted

    def commanding(this: Any, sql: Any, *arguments: Any, **options: Any) -> Any:
        text = (
            sql.decode(errors="replace")
            if isinstance(sql, bytes)
            else sql
            if isinstance(sql, str)
            else sql.as_string(this)
        )
        session = Session.of_connection.get(this)
        # psycopg converts a query before it begins the transaction, and that query is sent afterwards.
        earlier = session.statement if session is not None and session.requests is not None else None
        _declare(this, text, None)
        result = yield from command(this, sql, *arguments, **options)
        if earlier is not None and text.upper().startswith("BEGIN"):
            _declare(this, *earlier)
        return result

    def in_one_step(wait: Any) -> Any:
        """The timing of a handshake is nothing that a schedule could repeat."""

        def waiting_unwatched(*arguments: Any, **options: Any) -> Any:
            with unwatched():
                return wait(*arguments, **options)

        return waiting_unwatched

    connecting = in_one_step(connect)

    async def connecting_async(generator: Any, *arguments: Any, **options: Any) -> Any:
        if program_place() is None:
            return await connect_async(generator, *arguments, **options)
        return connecting(generator, *arguments, **options)

    def opening(this: Any, *arguments: Any, **options: Any) -> None:
        start(this, *arguments, **options)
        Session.opened_here.add(this)

    return [
        replaced(connection, "__init__", opening),
        replaced(waiting, "wait", _waiting(waiting.wait)),
        replaced(waiting, "wait_async", _awaiting(waiting.wait_async)),
        replaced(waiting, "wait_conn", connecting),
        *(
            replaced(waiting, name, in_one_step(vars(waiting)[name]))
            for name in ["wait_connect"]
            if name in vars(waiting)
        ),
        replaced(waiting, "wait_conn_async", connecting_async),
        replaced(cursor, "_convert_query", converting),
        replaced(connection, "_exec_command", commanding),
    ]
