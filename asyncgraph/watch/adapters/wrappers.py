"""The two wrappers that put a driver's calls in order: one for DB-API connections, and one for async ones."""

from __future__ import annotations

import _socket
import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.connections import is_ready
from ...runtime.current import program_place
from ...runtime.failures import guarded
from ...runtime.observer import Sync
from ...runtime.outside import start_helper
from ...runtime.replacing import Patch, replaced
from ...runtime.scheduler import Scheduler
from ...runtime.sockets import wait_for_descriptors
from ...runtime.threads.controlled import ControlledThread
from ..log import WRITE_ALL, hook_outside_code, note_write, state
from .catalog import Values
from .sessions import Driver, Session
from .stores import StoreCall, announce, is_followed, unwatched

__tracebackhide__ = True

_SECONDS_TO_CANCEL = 5
_OF_A_CURSOR = hook_outside_code("driver", "", None)


class Call(NamedTuple):
    """What a call of a driver's method is about to send."""

    connection: Any
    sql: str | None  # None if it is not known
    values: Values = None
    descriptor: int | None = None  # of Python's own socket, if it sends through one
    arguments: Callable[[str], tuple[Any, ...]] | None = None  # that make the method send a given text
    runs_the_program: bool = False  # such as a file's `read`, so that no helper may make the call


Describe = Callable[..., Call | None]  # given the method's arguments. None leaves the call alone.


@guarded
def _declare(driver: Driver, scheduler: Scheduler, call: Call) -> tuple[Session, str | None]:
    session = Session.of(driver, call.connection)
    if call.descriptor is not None:
        scheduler.world.connections.of(call.descriptor).protocol = session
    if call.sql is None:
        return session, None
    session.will_send(sql := session.rewritten(call.sql) if call.arguments else call.sql, call.values)
    return session, sql


def _only_announce(driver: Driver, call: Call | None) -> None:
    if call is not None and call.sql is not None:
        announce(StoreCall(driver.server.name, call.connection, call.sql, call.values, driver))


def _is_declared(call: Call) -> bool:
    """One of the driver's methods may call another."""
    session = Session.of_connection.get(call.connection)
    return session is not None and session.requests is not None


def ordered(driver: Driver, kind: type, name: str, describe: Describe) -> Patch:
    original = getattr(kind, name)

    @functools.wraps(original)
    def method(owner: Any, /, *arguments: Any, **options: Any) -> Any:
        if is_followed():
            _only_announce(driver, describe(owner, *arguments, **options))
        place = program_place()
        if place is None or (call := describe(owner, *arguments, **options)) is None:
            return original(owner, *arguments, **options)
        scheduler, me = place
        if call.descriptor is None:
            scheduler.switch_point(me, "statement", is_outside=True)
        if _is_declared(call) or (declared := _declare(driver, scheduler, call)) is None:
            return original(owner, *arguments, **options)
        session, sql = declared
        if owner is not call.connection and state.is_on:  # a cursor, which keeps the rows and their count
            note_write(owner, None, WRITE_ALL, _OF_A_CURSOR)
        if call.arguments is not None and sql is not None and (sql != call.sql or call.descriptor is None):
            arguments, options = call.arguments(sql), {}
        try:
            if call.descriptor is None and call.runs_the_program and state.is_on:
                session.note()
            if call.descriptor is not None or call.runs_the_program or not scheduler.is_engaged:
                return original(owner, *arguments, **options)
            return _in_c(scheduler, me, session, functools.partial(original, owner, *arguments, **options))
        finally:
            session.requests = None

    return replaced(kind, name, method)


def _in_c(scheduler: Scheduler, me: ControlledThread, session: Session, send: Callable[[], Any]) -> Any:
    """The driver waits in C, perhaps for another's lock. So a helper makes the call, and the turn can pass meanwhile.

    The scheduler is given a socket that stands for the driver's, and that has a byte to read once the call has ended.
    """
    ours, helpers = _socket.socketpair()
    ended: list[Any] = []

    def work() -> None:
        try:
            ended.extend((send(), None))
        except BaseException as error:
            ended.extend((None, error))
        with contextlib.suppress(OSError), contextlib.closing(helpers):
            helpers.send(b".")

    world, descriptor = scheduler.world, ours.fileno()
    if world.connections.in_flight is not None:
        world.await_reply()
    connection = world.connections.of(descriptor)
    connection.protocol = session
    start_helper(work)
    try:
        world.request_sent(connection)
        world.await_reply()
        if not is_ready(descriptor):
            wait_for_descriptors(me, [descriptor], lambda: is_ready(descriptor), None)
        if not scheduler.is_closed:
            scheduler.scope.synchronized(Sync.RECEIVE, connection)
        is_ready(descriptor, seconds=-1)
    finally:
        if not is_ready(descriptor):  # the program is being stopped, and will use the connection again
            session.cancel()
            is_ready(descriptor, seconds=_SECONDS_TO_CANCEL)
        connection.is_closed = True
        ours.close()
    result, error = ended
    ended.clear()
    if error is not None:
        try:
            raise error
        finally:
            del error  # its traceback holds this frame
    return result


def ordered_async(driver: Driver, kind: type, name: str, describe: Describe) -> Patch:
    """For a driver that sends through its loop's sockets, where it only has to be said what each request is."""
    original = getattr(kind, name)

    @functools.wraps(original)
    async def method(owner: Any, /, *arguments: Any, **options: Any) -> Any:
        if is_followed():
            _only_announce(driver, describe(owner, *arguments, **options))
        place = program_place()
        call = describe(owner, *arguments, **options) if place is not None else None
        if (
            place is None
            or call is None
            or _is_declared(call)
            or (declared := _declare(driver, place[0], call)) is None
        ):
            return await original(owner, *arguments, **options)
        session, sql = declared
        if call.arguments is not None and sql is not None and sql != call.sql:
            arguments = call.arguments(sql)
            options.pop("query", None)
        try:
            return await original(owner, *arguments, **options)
        finally:
            session.requests = None

    return replaced(kind, name, method)


def connecting(kind: Any, name: str, note: Callable[..., None], is_one_step: bool = False) -> Patch:
    """`note` is given the result and the arguments. No schedule could repeat the timing of a handshake's steps."""
    original = getattr(kind, name)

    @functools.wraps(original)
    def connect(*arguments: Any, **options: Any) -> Any:
        with unwatched() if is_one_step and program_place() is not None else contextlib.nullcontext():
            result = original(*arguments, **options)
        note(result, *arguments, **options)
        return result

    return replaced(kind, name, connect)
