"""Sockets, `select` and selectors in a scope: a blocking call gives up the turn, and a request becomes a step.

A socket whose other end is in the scope is a pipe between two of its tasks or threads. One that leads outside follows
the rules in `connections.py`.
"""

from __future__ import annotations

import contextlib
import functools
import os
import select
import selectors
import socket
from collections.abc import Callable, Sequence
from typing import Any, cast

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .connections import CONNECTING, Connection, Send, is_ready, real_select
from .current import program_place
from .faults.network import bytes_to_read, maybe_reset
from .observer import Sync
from .replacing import Patch, Redirect, replaced
from .scheduler import Scheduler
from .threads.controlled import ControlledThread
from .threads.locks import wait_until

_LARGEST_REQUEST = 1 << 16  # a longer one is sent at once, since putting it off would hide a full buffer
_SOCKET: Any = socket.socket
_DONT_WAIT = getattr(socket, "MSG_DONTWAIT", 0)


def _place_and_connection(sock: Any) -> tuple[Scheduler, ControlledThread, Connection] | None:
    place = program_place()
    if place is None or (descriptor := sock.fileno()) < 0:
        return None
    return *place, place[0].world.connections.of(descriptor)


def _is_ordered(scheduler: Scheduler) -> bool:
    return scheduler.is_engaged and scheduler.scope.rules.orders_all_waits


def wait_for_descriptors(
    me: ControlledThread, descriptors: Sequence[int], can_go: Callable[[], Any], timeout: float | None
) -> float | bool | None:
    """As `wait_until`."""
    me.descriptors = descriptors
    try:
        return wait_until(can_go, can_go, "I/O", timeout)
    finally:
        me.descriptors = ()


def _wait_for(sock: Any, me: ControlledThread, for_writing: bool) -> None:
    """If the socket would block, wait through the scheduler, with its timeout on the virtual clock."""
    descriptor, timeout = sock.fileno(), sock.gettimeout()

    def can_go() -> bool:
        return sock.fileno() < 0 or is_ready(descriptor, for_writing)

    if timeout != 0 and not can_go() and wait_for_descriptors(me, [descriptor], can_go, timeout) is False:
        raise TimeoutError("timed out")


def _note_user(scheduler: Scheduler, me: ControlledThread, connection: Connection) -> None:
    user = scheduler.current_actor(me)
    if user.kind != "loop":
        scheduler.scope.actors.of(connection.identity, "socket").user = user
    if scheduler.processes and not connection.is_inside and scheduler.processes.is_inside(connection.descriptor):
        _doubt_among_processes(scheduler, me)


def _doubt_among_processes(scheduler: Scheduler, me: ControlledThread) -> None:
    if scheduler.processes is not None and not me.hides:
        scheduler.scope.evidence.doubt("its processes talk over a socket, and the orders of that talk are not searched")


def begin_request(scheduler: Scheduler, me: ControlledThread, connection: Connection) -> None:
    """A thread is about to send to a server. Another's request must be settled first."""
    scheduler.switch_point(me, "send", is_outside=True)
    if scheduler.world.connections.in_flight not in (None, connection):
        scheduler.world.await_reply()


def _send_later(scheduler: Scheduler, me: ControlledThread, connection: Connection, data: Any) -> None:
    def send(connection: Connection) -> None:
        connection.send_step = None
        connection.flush()
        scheduler.world.request_sent(connection)

    connection.unsent += data
    scheduler.scope.synchronized(Sync.SEND, connection)
    if connection.send_step is None:
        actor = scheduler.current_actor(me)
        connection.send_step = Send(actor, actor.next_key("-s"), connection, send)
        scheduler.arrange(connection.send_step)


def _flush(scheduler: Scheduler, connection: Connection) -> None:
    """What was put off must leave before the socket does anything else."""
    if connection.send_step is not None:
        with contextlib.suppress(ValueError):
            scheduler.offers.arrivals.remove(connection.send_step)
        scheduler.offers.departures.append(connection.send_step)
        connection.send_step = None
        scheduler.world.await_reply()
        connection.flush()
        scheduler.world.request_sent(connection)


def _sending(name: str) -> Any:
    original = getattr(_SOCKET, name)

    def send(sock: Any, data: Any, *options: Any) -> Any:
        found = _place_and_connection(sock)
        if found is None or not _is_ordered(found[0]) or found[2].is_for_wakeups:
            return original(sock, data, *options)
        scheduler, me, connection = found
        _note_user(scheduler, me, connection)
        if connection.error is not None:
            raise connection.error
        is_request = not connection.is_inside and sock.type == socket.SOCK_STREAM
        if is_request and sock.gettimeout() == 0 and not options:
            whole = b"".join(data) if name == "sendmsg" else memoryview(data).cast("B")
            if len(connection.unsent) + len(whole) <= _LARGEST_REQUEST and _is_connected(sock):
                _send_later(scheduler, me, connection, whole)
                return None if name == "sendall" else len(whole)
            data = [whole] if name == "sendmsg" else data
        _flush(scheduler, connection)
        if is_request:
            begin_request(scheduler, me, connection)
        else:
            scheduler.switch_point(me, "send", is_outside=True)
        result = _send_now(sock, me, name, data, options)
        scheduler.scope.synchronized(Sync.SEND, connection)
        if is_request:
            connection.last_sent = b"" if name == "sendmsg" else bytes(memoryview(data).cast("B")[-64:])
            scheduler.world.request_sent(connection)
        return result

    return send


def _is_connected(sock: Any) -> bool:
    try:
        sock.getpeername()
    except OSError:
        return False
    return True


def _send_now(sock: Any, me: ControlledThread, name: str, data: Any, options: Sequence[Any]) -> Any:
    real = super(_SOCKET, sock)
    if name == "sendmsg" or options or sock.gettimeout() == 0 or sock.type != socket.SOCK_STREAM:
        _wait_for(sock, me, for_writing=True)
        return getattr(real, name)(data, *options)
    # The reader may be a thread of the scope, so a full buffer must give up the turn.
    rest = whole = memoryview(data).cast("B")
    while True:
        _wait_for(sock, me, for_writing=True)
        with contextlib.suppress(BlockingIOError):
            rest = rest[cast("Any", real).send(rest, _DONT_WAIT) :]
        if not rest or (name == "send" and sock.gettimeout() is not None and len(rest) < len(whole)):
            return None if name == "sendall" else len(whole) - len(rest)


def _receiving(name: str) -> Any:
    original = getattr(_SOCKET, name)

    def receive(sock: Any, *arguments: Any, **options: Any) -> Any:
        found = _place_and_connection(sock)
        if found is None or not _is_ordered(found[0]) or found[2].is_for_wakeups:
            return original(sock, *arguments, **options)
        scheduler, me, connection = found
        _note_user(scheduler, me, connection)
        scheduler.switch_point(me, "receive", is_outside=True)
        flags = arguments[2 if name.endswith("_into") else 1 :][:1]
        is_a_try = bool(flags and flags[0] & _DONT_WAIT) or sock.gettimeout() == 0
        if not is_a_try:
            if scheduler.world.connections.in_flight is connection:
                scheduler.world.await_reply()
            _wait_for(sock, me, for_writing=False)
        if scheduler.scope.faults and name in ("recv", "recv_into") and not flags and not options and arguments:
            maybe_reset(scheduler.scope, connection)
            if (size := bytes_to_read(scheduler.scope, connection)) is not None:
                wanted = arguments[0] if name == "recv" else (*arguments[1:2], 0)[0] or memoryview(arguments[0]).nbytes
                arguments = (min(size, wanted),) if name == "recv" else (arguments[0], min(size, wanted))
        if connection.error is not None:
            raise connection.error
        if is_a_try and not scheduler.is_closed:
            scheduler.scope.synchronized(Sync.TRY, connection)
        if not scheduler.is_closed:
            scheduler.scope.synchronized(Sync.RECEIVE, connection)
        return original(sock, *arguments, **options)

    return receive


def _endpoint(sock: Any, address: Any) -> Any:
    """What tells one of this machine's listening sockets from the others."""
    return os.fsencode(address) if sock.family == getattr(socket, "AF_UNIX", None) else address[1]


def _listen(sock: Any, *arguments: Any) -> None:
    super(_SOCKET, sock).listen(*arguments)
    if (found := _place_and_connection(sock)) is not None:
        found[0].world.connections.listeners[_endpoint(sock, sock.getsockname())] = found[2]


def _connecting(name: str) -> Any:
    original = getattr(_SOCKET, name)

    def connect(sock: Any, address: Any) -> Any:
        if (found := _place_and_connection(sock)) is None or sock.type != socket.SOCK_STREAM:
            return original(sock, address)
        scheduler, me, connection = found
        scheduler.switch_point(me, "connect", is_outside=True)
        try:
            return original(sock, address)
        finally:
            with contextlib.suppress(OSError, TypeError, IndexError):  # the call itself says what is wrong
                connection.address = address
                if (new_protocol := CONNECTING.get()) is not None:
                    connection.protocol = new_protocol()
                listener = scheduler.world.connections.listeners.get(_endpoint(sock, address))
                is_local = isinstance(address, str | bytes | os.PathLike) or sock.getsockname()[0] in (
                    address[0],
                    "127.0.0.1",
                    "::1",
                )
                if listener is not None and not listener.is_closed and is_local:
                    connection.is_inside = listener.is_called_from_inside = True
                    connection.peer = other = Connection(-1, 0)
                    other.peer, other.is_inside = connection, True
                    listener.backlog.append((sock.getsockname(), other))
                    scheduler.scope.synchronized(Sync.PUT, listener)

    return connect


_real_accept = _SOCKET.accept


def _accept(sock: Any) -> Any:
    if (found := _place_and_connection(sock)) is None:
        return _real_accept(sock)
    scheduler, me, listener = found
    if _is_ordered(scheduler):
        scheduler.switch_point(me, "accept", is_outside=True)
        _wait_for(sock, me, for_writing=False)
    accepted, address = _real_accept(sock)
    for entry in listener.backlog:
        if entry[0] == address:
            listener.backlog.remove(entry)
            scheduler.world.connections.place(entry[1], accepted.fileno())
            scheduler.scope.synchronized(Sync.GET, listener)
            break
    else:
        _doubt_among_processes(scheduler, me)
    return accepted, address


_real_socketpair = socket.socketpair


def _socketpair(*arguments: Any, **options: Any) -> Any:
    pair = _real_socketpair(*arguments, **options)
    if (place := program_place()) is not None:
        first, second = (place[0].world.connections.of(end.fileno()) for end in pair)
        first.peer, second.peer = second, first
        first.is_inside = second.is_inside = True
        if place[0].processes is not None:
            place[0].processes.note_pair([end.fileno() for end in pair])
    return pair


def _ending(name: str) -> Any:
    original = getattr(_SOCKET, name)

    def end(sock: Any, *arguments: Any) -> Any:
        with contextlib.suppress(OSError):
            if (found := _place_and_connection(sock)) is not None and not found[2].is_for_wakeups:
                scheduler, _, connection = found
                _flush(scheduler, connection)
                scheduler.scope.synchronized(Sync.RELEASE, connection)
                connection.is_closed = name != "shutdown"
        return original(sock, *arguments)

    return end


def _select(readers: Any, writers: Any, others: Any, timeout: float | None = None, /) -> Any:
    place = program_place()
    if place is None or not _is_ordered(place[0]) or (timeout is not None and timeout < 0):
        return real_select(readers, writers, others, timeout)
    lists = list(readers), list(writers), list(others)
    descriptors = [each if isinstance(each, int) else each.fileno() for some in lists for each in some]
    return _selected(place, descriptors, lambda seconds: real_select(*lists, seconds), any, timeout)


def _selected(
    place: tuple[Scheduler, ControlledThread],
    descriptors: Sequence[int],
    poll: Callable[[float | None], Any],
    has_any: Callable[[Any], bool],
    timeout: float | None,
) -> Any:
    scheduler, me = place
    scheduler.switch_point(me, "select", is_outside=True)

    def can_go() -> bool:
        try:
            return has_any(poll(0))
        except (OSError, ValueError):  # its own call will say what is wrong
            return True

    if scheduler.processes is not None:
        scheduler.processes.note_select(descriptors, timeout, None)
    left = True if timeout == 0 or can_go() else wait_for_descriptors(me, descriptors, can_go, timeout)
    if scheduler.processes is not None:
        scheduler.processes.note_select(descriptors, timeout, can_go())
    for descriptor in descriptors if not scheduler.is_closed else ():
        if timeout is not None and scheduler.processes is None:  # it may be a pipe's, which is known as a file is
            scheduler.scope.synchronized(Sync.TRY, descriptor)
        if (connection := scheduler.world.connections.known.get(descriptor)) is not None:
            scheduler.scope.synchronized(Sync.TRY if timeout == 0 else Sync.PEEK, connection)
    return poll(0 if isinstance(left, bool) else left)


def _selecting(kind: Any) -> Patch:
    original = kind.select

    @functools.wraps(original)
    def select(selector: Any, timeout: float | None = None) -> Any:
        place = program_place()
        if place is None or not _is_ordered(place[0]):
            return original(selector, timeout)
        descriptors = list(selector.get_map() or ())
        timeout = None if timeout is None else max(timeout, 0)
        return _selected(place, descriptors, functools.partial(original, selector), bool, timeout)

    return replaced(kind, "select", select)


_METHODS = {name: _sending(name) for name in ("send", "sendall", "sendmsg") if hasattr(_SOCKET, name)}
_METHODS |= {name: _receiving(name) for name in ("recv", "recv_into", "recvfrom", "recvfrom_into")}
_METHODS |= {name: _connecting(name) for name in ("connect", "connect_ex")}
_METHODS |= {name: _ending(name) for name in ("shutdown", "_real_close")}
_METHODS |= {"listen": _listen, "accept": _accept}
_SELECTORS = [getattr(selectors, name + "Selector", None) for name in ("Select", "Poll", "Epoll", "Kqueue")]
_PATCHES: list[Patch] = [
    *(replaced(_SOCKET, name, method) for name, method in _METHODS.items()),
    *(_selecting(kind) for kind in _SELECTORS if kind is not None),
    replaced(socket, "socketpair", _socketpair),
    Redirect(select.select, _select),
]


def patches() -> list[Patch]:
    return _PATCHES
