"""The faults `split`, which cuts a read short, and `reset`, which breaks a connection."""

from __future__ import annotations

import contextlib
import errno
import os
import socket

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..connections import Connection, is_ready
from ..scope import Scope


def bytes_to_read(scope: Scope, connection: Connection) -> int | None:
    """How many of the bytes that have arrived a read may take, if not all. What is left comes in one piece."""
    was_split, connection.was_split = connection.was_split, False
    if not scope.has_fault("split") or was_split or (size := len(connection.peek())) < 2:
        return None
    actor = scope.actors.of(connection.identity, "socket")
    key = actor.next_key("-p")
    # These cuts fall inside a length prefix, inside the body, and inside a closing delimiter.
    for count, where in {1: "first", size // 2: "half", size - 1: "last"}.items():
        if scope.chooses("split", actor, f"{key}-{where}"):
            scope.fault_injected("split", actor.user or actor, f"a read for {{}} gets only {count} of {size} bytes")
            connection.was_split = True
            return count
    return None


def maybe_reset(scope: Scope, connection: Connection) -> None:
    """Before a read. The peer has acted on what it was sent, and its answer is lost."""
    if not scope.has_fault("reset") or connection.error is not None or not is_ready(connection.descriptor):
        return
    actor = scope.actors.of(connection.identity, "socket")
    if connection.peek() and scope.chooses("reset", actor, actor.next_key("-x")):
        scope.fault_injected("reset", actor.user or actor, "the connection of {} is reset")
        connection.error = ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))
        with contextlib.suppress(OSError), connection.socket() as borrowed:
            borrowed.shutdown(socket.SHUT_RDWR)
