"""Scratch copies of the user's databases, a file for each server. Overlapped requests reach only these.

Each file says which database a connection is to, takes a snapshot of that, and redirects a fork's connections.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...watch.adapters.stores import StoreCall
from .. import sandbox
from ..messages import Place
from . import for_redis, mysql, postgresql, sqlite
from .snapshot import Snapshot

__all__ = ["REDIRECTS", "Snapshot", "check", "drop_all", "place_of", "snapshot_of", "sqlite"]

_SERVERS: dict[str, Any] = {"PostgreSQL": postgresql, "MySQL": mysql, "SQLite": sqlite, "Redis": for_redis}
REDIRECTS: dict[str, Callable[[Any], Any]] = {
    module: patches for server in _SERVERS.values() for module, patches in server.REDIRECTS.items()
}


def place_of(call: StoreCall) -> Place | None:
    """None for a store in the process's own memory, of which a fork has its copy."""
    name = _SERVERS[call.server].database_of(call) if call.server in _SERVERS else None
    return None if name is None else Place(call.server, name)


def snapshot_of(call: StoreCall) -> Snapshot:
    """The database as this connection sees it now, with what the test has not committed."""
    snapshot: Snapshot = _SERVERS[call.server].snapshot_of(call)
    return snapshot


def check(call: StoreCall) -> None:
    """In a fork, before anything is sent."""
    try:
        place = place_of(call)
    except Exception:  # the driver refuses a connection that is another thread's
        place = Place(call.server, "")
    if place is not None and place.name not in sandbox.copies.values():
        sandbox.refuse(
            f"its requests share a connection to {call.server} that was opened before them; "
            "open one for each request, or use a pool, as a server would"
        )
    if place is not None and (escape := _SERVERS[call.server].escape_in(call)):
        sandbox.refuse(f"it sends {escape}, which could reach past the copy of its database")


def drop_all() -> None:
    """At the end of a session."""
    for scratch in (postgresql.SCRATCH, mysql.SCRATCH):
        scratch.drop_all()
