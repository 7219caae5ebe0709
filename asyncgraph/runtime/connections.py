"""The sockets of a scope, and the rules for talking to a server outside it.

A server sees requests in the order in which they are sent, so the *sending* is the step that the policy picks. One
request is in flight at a time: the scheduler waits until it is answered, or is known to wait for another's lock. Its
reply is then a ready step like any other. So one schedule gives one order at the server, however busy the machine is.
"""

from __future__ import annotations

import _socket
import contextlib
import contextvars
import os
import select
from collections.abc import Callable, Iterable
from os import fstat
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..policies.waits import Actor, Wait
from .clock import real_sleep, real_time
from .replacing import copy_of_builtin

INSIDE, OUTSIDE, LISTENING = "inside", "outside", "listening"
_GRACE = 0.05  # real seconds for a peer that we know nothing about to answer, while other steps are ready
_LONGEST_GRACE = 1.0
_SERVER_GRACE = 5.0  # for a server that is known to answer
_ASK_AFTER = 0.004  # until a server is asked whether the request waits for a lock
_new_poll = copy_of_builtin(select.poll) if hasattr(select, "poll") else None
real_select = copy_of_builtin(select.select)


def is_ready(descriptor: int, for_writing: bool = False, seconds: float = 0) -> bool:
    """Whether a read or a write would not block. One that would fail does not."""
    if _new_poll is None:
        watched = [descriptor]
        return any(real_select([] if for_writing else watched, watched if for_writing else [], [], seconds))
    poll = _new_poll()
    poll.register(descriptor, select.POLLOUT if for_writing else select.POLLIN)
    return bool(poll.poll(seconds * 1000))


class Protocol:
    """What a driver's adapter knows about the server at the other end of one connection."""

    may_take_long = False  # the request sleeps or blocks on purpose
    speaks_unasked = False

    def sent(self, connection: Connection) -> None:
        """A request has just left."""

    def note(self) -> None:
        """Log what the latest request touches."""

    def is_complete(self, connection: Connection) -> bool:
        """Whether all of the reply has arrived, given that some has."""
        return True

    def waits_for_a_lock(self) -> bool:
        return False


# While a driver connects, this makes the protocol for the socket that it opens.
CONNECTING: contextvars.ContextVar[Callable[[], Protocol] | None] = contextvars.ContextVar("connecting", default=None)


class Connection:
    """One socket."""

    def __init__(self, descriptor: int, inode: int) -> None:
        self.descriptor = descriptor
        self.identity = descriptor, inode  # descriptors are used again
        self.peer: Connection | None = None  # the other end, if it is in the scope
        self.address: Any = None  # of the server that it has connected to
        self.is_inside = False
        self.is_closed = False
        self.is_for_wakeups = False  # an event loop's own, which is no part of the program
        self.backlog: list[tuple[Any, Connection]] = []  # if it listens, its callers from inside the scope
        self.protocol: Protocol | None = None
        self.unsent = bytearray()
        self.last_sent = b""
        self.send_step: Wait | None = None
        self.error: OSError | None = None  # of a send that was put off, or of the `reset` fault
        self.is_called_from_inside = False
        self.was_split = False
        self.grace = _GRACE

    @contextlib.contextmanager
    def socket(self) -> Any:
        borrowed = _socket.socket(fileno=self.descriptor)
        try:
            yield borrowed
        finally:
            borrowed.detach()

    def peer_name(self) -> Any:
        try:
            with self.socket() as borrowed:
                return borrowed.getpeername() or self.identity
        except OSError:
            return self.identity

    def peek(self) -> bytes:
        """What has arrived and has not been read."""
        try:
            with self.socket() as borrowed:
                return bytes(borrowed.recv(1 << 20, _socket.MSG_PEEK | _socket.MSG_DONTWAIT))
        except OSError:
            return b""

    def flush(self) -> None:
        data, self.unsent = self.unsent, bytearray()
        self.last_sent = bytes(data[-64:]) or self.last_sent
        try:
            while data and is_ready(self.descriptor, for_writing=True, seconds=_SERVER_GRACE):
                with contextlib.suppress(BlockingIOError):
                    del data[: os.write(self.descriptor, data)]
        except OSError as error:
            self.error = error


class Send(Wait):
    """A request leaves for its server."""

    __slots__ = ("act", "connection")
    kind = "Send"
    may_wake_threads = True

    def __init__(self, actor: Actor, key: str, connection: Connection, act: Any) -> None:
        super().__init__(actor, key)
        self.connection, self.act = connection, act

    def take(self) -> None:
        self.act(self.connection)


class Connections:
    def __init__(self) -> None:
        self.known: dict[int, Connection] = {}
        self.listeners: dict[Any, Connection] = {}  # by port or path
        self.in_flight: Connection | None = None
        self.may_be_freed = False  # another process has run, and may have ended a request's wait for a lock
        self.unanswered: dict[Connection, int] = {}  # each with how many choices there had been when it was sent

    def of(self, descriptor: int) -> Connection:
        inode = fstat(descriptor).st_ino
        known = self.known.get(descriptor)
        if known is None or known.is_closed or known.identity[1] != inode:
            known = self.known[descriptor] = Connection(descriptor, inode)
        return known

    def place(self, connection: Connection, descriptor: int) -> None:
        """The far end of a connection inside the scope has been accepted."""
        connection.descriptor, connection.identity = descriptor, (descriptor, fstat(descriptor).st_ino)
        self.known[descriptor] = connection

    def sort_of(self, descriptor: int) -> str:
        try:
            connection = self.of(descriptor)
            if connection.is_inside:
                return INSIDE
            with connection.socket() as borrowed:
                is_stream = borrowed.type == _socket.SOCK_STREAM
                try:
                    borrowed.getpeername()
                except OSError:  # it is not connected, and unless it is trying to, it waits to accept
                    return LISTENING if is_stream and connection.address is None else OUTSIDE
        except OSError:  # a pipe, or a descriptor that has been closed
            pass
        return OUTSIDE

    def is_idle(self, descriptor: int) -> bool:
        """Whether it leads to a server that speaks only when it is asked, and has answered."""
        connection = self.known.get(descriptor)
        if connection is None or connection.protocol is None:
            return False
        return not connection.protocol.speaks_unasked and connection not in self.unanswered

    def await_reply(self, next_timer: float, patience: float, choices: int) -> list[Connection]:
        """Let the request in flight settle. Returns the earlier ones that it has set free.

        A server that is known to answer is given `patience`, after which a timer overtakes its reply.
        """
        connection, self.in_flight = self.in_flight, None
        was_asked, self.may_be_freed = self.may_be_freed, False
        if connection is None and not was_asked:
            return []
        earlier = [each for each in self.unanswered if each is not connection and (connection or each.protocol)]
        if connection is not None:
            self._await_own_reply(connection, next_timer, patience, choices)
        freed = [each for each in earlier if _is_answered(each, each.grace / 4, patience)]
        for each in freed:
            del self.unanswered[each]
        return freed

    def _await_own_reply(self, connection: Connection, next_timer: float, patience: float, choices: int) -> None:
        self.unanswered.pop(connection, None)
        if _is_answered(connection, min(max(next_timer, connection.grace), _LONGEST_GRACE), patience):
            connection.grace = _GRACE
        elif not connection.is_closed:
            connection.grace /= 2  # a peer that only listens must not slow down every message
            self.unanswered[connection] = choices

    def answered_late(self) -> Iterable[tuple[Connection, int]]:
        for connection in [each for each in self.unanswered if each.is_closed or is_ready(each.descriptor)]:
            choices = self.unanswered.pop(connection)
            if not connection.is_closed:
                _is_answered(connection, 0, patience=_SERVER_GRACE)
                yield connection, choices


def _is_answered(connection: Connection, grace: float, patience: float) -> bool:
    protocol, started = connection.protocol, real_time()
    if connection.is_closed:
        return False
    if protocol is None or protocol.may_take_long:
        return is_ready(connection.descriptor, seconds=grace)
    while real_time() - started < _SERVER_GRACE:
        if not is_ready(connection.descriptor, seconds=_ASK_AFTER):
            if protocol.waits_for_a_lock() or real_time() - started > patience:
                return False
        elif protocol.is_complete(connection):
            return True
        else:
            real_sleep(0.0002)
    return False
