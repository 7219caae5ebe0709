"""The whole recorder. This part adds what futures, tasks and sockets do."""

from __future__ import annotations

import asyncio
import threading
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.introspection import is_a, name_of, stored_attribute
from ..core.walk import reachable
from ..policies.waits import Actor, Wait
from ..runtime.connections import Connection
from ..runtime.current import local
from ..runtime.loops.asyncio_loop import END_SLEEP
from ..runtime.observer import Sync
from ..runtime.scope import Scope
from .edges import OF_A_TASK
from .futures import STATE
from .log import (
    READ,
    READ_ALL,
    WRITE,
    WRITE_ALL,
    Hook,
    hook_outside_code,
    note_named,
    state,
)
from .operations import note_wait_given_up
from .primitives.future import is_done
from .processes import ProcessRecorder
from .segments import Segment
from .streams import names_of

_WAKES = hook_outside_code("task", "", None, is_soft=True)
_SEEN_LATER = hook_outside_code("seen later", "", None, is_soft=True)


class Recorder(ProcessRecorder):
    def __init__(self, scope: Scope, *entry_points: Any, is_detailed: bool = False, is_late: bool = False) -> None:
        super().__init__(scope, *entry_points, is_detailed=is_detailed, is_late=is_late)
        self._unread: dict[Connection, list[Segment]] = {}  # the sends that have reached each socket
        self._socket_causes: dict[Connection, Segment] = {}
        self._last_ready: dict[tuple[object, int], Segment] = {}  # by socket, and by what waits on it
        self._closes: dict[Connection, Segment] = {}
        self._socket_actors: dict[Segment, Actor] = {}

    # Futures and tasks.

    def future_completes(self, future: Any, hook: Hook) -> None:
        super().future_completes(future, hook)
        self.note_on(future, STATE, READ, hook)
        self.note_on(future, STATE, WRITE, hook)
        self._signals[self.token_of(future), ""] = [self.current()]

    def future_cancelled(self, future: Any, hook: Hook) -> None:
        """A task passes its cancel on to the future that it awaits."""
        state.changes += 1
        while future is not None:
            self.note_on(future, STATE, READ, hook)
            if is_done(future):
                return
            if not is_a(future, asyncio.Task):
                self.future_completes(future, hook)
                return
            self.note_on(future, "cancel", WRITE, hook)
            note_wait_given_up(future)
            if self.recording.faulted:
                self.recording.faulted.append((self._scope.actors.of(future, "task"), len(self.recording.segments)))
            future = stored_attribute(future, "_fut_waiter")

    def future_awaited(self, future: Any, hook: Hook) -> None:
        self.note_on(future, STATE, READ, _WAKES)
        if is_done(future):
            self.follow(future)
        else:
            self.note_on(future, "waiters", WRITE, _WAKES)

    def callback_added(self, future: Any, callback: Any, hook: Hook) -> None:
        """Callbacks run in the order in which they were added, which the user's own may care about."""
        self.note_on(future, STATE, READ, _WAKES)
        for action in (READ, WRITE) if not is_library(hook.function.file) else ():
            self.note_on(future, "waiters", action, hook)
        self._signals[self.token_of(future), id(callback)] = [self.current()]

    def callback_begins(self, actor: Actor | None, callback: Any, task: Any) -> None:
        super().callback_begins(actor, callback, task)
        segment, arguments = self.current(), getattr(callback, "_args", None)
        if task is not None:
            self.note_on(task, "cancel", READ, OF_A_TASK)
            if actor in self._attempting:  # whoever released the lock need not have come first
                segment.edges = []
                return
        elif is_a(callback, asyncio.Handle):
            self.note_on(callback, "called off", READ, OF_A_TASK)
            if getattr(callback, "_callback", None) is END_SLEEP and arguments:
                self.future_completes(arguments[0], OF_A_TASK)
                state.changes -= 1
                return
            if segment.parent is not None and segment.parent.kind == "Socket":  # one socket's events come in order
                segment.actor = self._socket_actors.pop(segment.parent, None)
        if task is None and is_a(callback, asyncio.Handle) and not callback.cancelled():
            self.first_call(getattr(callback, "_callback", None), arguments or (), {})
        if arguments and is_a(arguments[0], asyncio.Future):
            token = self.token_of(arguments[0])
            adders = self._signals.pop((token, id(callback._callback)), ())
            segment.edges = [
                *segment.edges,
                *(each.head.tail for each in (*self._signals.get((token, ""), ()), *adders)),
            ]

    def callback_ends(self, actor: Actor | None, task: Any) -> None:
        if is_a(task, asyncio.Task) and is_done(task) and self._current is not None:
            self.note_on(task, STATE, WRITE, OF_A_TASK)
            self._signals[self.token_of(task), ""] = [self._current]
        super().callback_ends(actor, task)

    # What the runtime reports.

    def offered(self, wait: Wait) -> None:
        super().offered(wait)
        if wait.kind == "Socket":
            connection, segment = getattr(wait, "connection"), self.step_of(wait)  # noqa: B009
            causes = [*self._unread.get(connection, ())[:1], self._socket_causes.get(connection)]
            if not self._unread.get(connection):
                causes.append(self._closes.get(connection))
            segment.edges = [each.head.tail if each.firsts is None else each for each in causes if each is not None]
            segment.parent = max(segment.edges, key=lambda each: each.index, default=None)
            if (earlier := self._last_ready.get((connection, id(getattr(wait, "event", None))))) is not None:
                segment.edges = [*segment.edges, earlier]

    def taken(self, wait: Wait) -> None:
        super().taken(wait)
        segment = self.current()
        if wait.kind == "Socket":
            self._socket_actors[segment] = wait.actor
            self._last_ready[getattr(wait, "connection", None), id(getattr(wait, "event", None))] = segment
        elif wait.kind == "Op":
            for resource, writes, commutes in getattr(wait, "accesses", ()):
                hook = hook_outside_code("op", wait.name, getattr(wait, "site", None))
                note_named(("variable", resource), None, WRITE if writes else READ, hook, commutes)
                note_named(("variable", resource), None, READ, _SEEN_LATER)
            self._starts.setdefault(wait.actor, []).append(segment)

    def synchronized(self, operation: Sync, thing: Any) -> None:
        if local.place is not None and local.place[1].is_collecting:
            return  # a finalizer can run in the middle of our own bookkeeping
        if local.place is not None and local.place[1].hides and not local.place[1].is_picking:
            return
        if is_a(thing, Connection):
            self._socket_used(operation, thing)
        elif operation is Sync.TRY:
            for name in names_of(thing) if state.is_on else ():
                note_named(name, None, READ_ALL, hook_outside_code("socket", "", None))
        elif operation is Sync.CLEAR:
            if (missed := self._arranged.pop(thing, None)) is not None:
                self.miss(missed, self.current(), self._point, thing)
        elif operation is Sync.ARRANGE:
            self.current()
            self.step_of(thing).edges = [self._mark()]
        elif operation is Sync.HAND_OVER:
            self._note_queued_by(self._mark())
        elif name_of(type(thing)) == "CancelScope":  # trio's
            self.note_on(thing, "cancelled", WRITE if operation is Sync.CANCEL else READ, OF_A_TASK)
            statuses = [thing._cancel_status] if operation is Sync.CANCEL and thing._cancel_status else []
            for status in reachable(statuses, lambda status: status._children):
                for task in status._tasks:
                    note_wait_given_up(task)
        elif name_of(type(thing)) == "Nursery":
            (self.signal if operation is Sync.PUT else self.follow)(thing)
        elif operation is Sync.CANCEL:
            self.future_cancelled(thing, self._hook_of_caller("cancel") or OF_A_TASK)
        elif state.is_on and is_a(thing, threading.Thread):
            self._thread_used(operation, thing)
        elif state.is_on:
            self._raw_lock_used(operation, thing)

    # Sockets and servers.

    def _socket_used(self, operation: Sync, connection: Connection) -> None:
        hook, peer = hook_outside_code("socket", "", None), connection.peer
        self.recording.uses_the_outside |= not connection.is_inside
        if operation is Sync.LISTEN:
            self._socket_causes[connection] = self.current()
        elif operation in (Sync.REQUEST, Sync.RESUME):
            self._request_arrives(operation, connection)
        elif operation in (Sync.PUT, Sync.GET):  # a call to a listening socket, and its acceptance
            for action in (READ, WRITE):
                self.note_on(connection, "tail" if operation is Sync.PUT else "head", action, hook)
            if operation is Sync.PUT:
                self._unread.setdefault(connection, []).append(self._mark())
            elif self._unread.get(connection):
                self.split(self._unread[connection].pop(0))
        elif operation is Sync.RELEASE:
            if peer is not None:
                self._closes[peer] = self._mark()
        elif operation is Sync.SEND:
            self.note_on(peer or connection, "bytes", WRITE, hook)
            if peer is not None:
                self._unread.setdefault(peer, []).append(self._mark())
        elif operation is Sync.TRY and peer is not None and self.current().loop is None:
            self._unread.pop(connection, None)
            self.note_on(connection, "bytes", READ, hook)
        else:
            self._socket_read(operation, connection, hook)

    def _socket_read(self, operation: Sync, connection: Connection, hook: Hook) -> None:
        """A read must follow the first send that it sees. Whether it also sees the later ones is a race."""
        causes = self._unread.get(connection, [])[:1]
        if not causes and connection.peer is None and connection in self._socket_causes:
            causes = [self._socket_causes[connection]]
        elif not causes and connection in self._closes and not connection.peek():
            causes = [self._closes[connection]]
        if causes:
            self.split(*causes)
        if operation is Sync.RECEIVE:
            if connection.protocol is None and "split" not in self._scope.faults:
                self.assume("a read of a socket gets all that has been sent (the fault split tries otherwise)")
            self._unread.pop(connection, None)
            self.note_on(connection, "bytes" if connection.peer else "replies", READ, hook)
            self.note_on(connection, "bytes" if connection.peer else "replies", WRITE, hook)

    def _request_arrives(self, operation: Sync, connection: Connection) -> None:
        """A request that has waited for a lock does its work again when it is set free."""
        if self._current is None and (last := self.last) is not None and not state.is_on:
            rest = Segment(last.kind, last.name, None, last.time)
            rest.head, rest.edges, rest.callback, rest.loop = last.head, [last], last.callback, last.loop
            self._open(rest)
        if connection.protocol is not None:
            connection.protocol.note()
        else:
            address = connection.address if connection.address is not None else connection.peer_name()
            note_named(("server", str(address)), None, WRITE_ALL, hook_outside_code("request", "", None))
        self._socket_causes[connection] = self._mark() if state.is_on else self.current()
