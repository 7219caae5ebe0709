"""Advice that fits the store: a row lock, a unique constraint, an atomic command."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..watch.adapters.servers import SERVERS, Server
from .advice import Advice
from .orders import NamedAccess, Store


def _verb(access: NamedAccess) -> str:
    return (access.statement.split() or [""])[0].upper()


def _where(access: NamedAccess) -> str:
    return (access.stack[-1] if access.stack else access.site).brief


def for_the_store(sides: Sequence[Sequence[NamedAccess]]) -> Iterator[Advice]:
    """Advice with nothing in `checked_as` needs a change that a search cannot make."""
    for side in sides:
        reads = [access for access in side if not access.writes and access.statement]
        writes = [access for access in side if access.writes and access.statement]
        if not (reads and writes):
            continue
        write = writes[-1]
        read = next((access for access in reads if _verb(access) == "SELECT"), reads[0])
        server = SERVERS.get(read.store.server) if read.store else None
        if read.kind == "key":
            atomic = "SET with NX" if _verb(read) == "EXISTS" else "INCRBY or SET with NX"
            yield Advice(
                f"replace {_verb(read)} and {_verb(write)} with one atomic command, such as {atomic}, or WATCH the key",
                "",
            )
        elif server is None or read.store is None or read.kind != "table" or _verb(read) != "SELECT":
            continue
        elif _verb(write) == "INSERT" and _looks_for_the_new_row(read.store, write.store):
            yield Advice(_for_an_insert(read.state.partition("[")[0], read.store, server), "")
        elif server.has_row_locks:
            selects = {
                access.statement for each in sides for access in each if _verb(access) == "SELECT" and not access.writes
            }
            rewrites = tuple((select, " FOR UPDATE") for select in sorted(selects))
            yield Advice(
                f"read the row with SELECT ... FOR UPDATE at {_where(read)}", "that lock taken", rewrites=rewrites
            )
        else:
            yield Advice(f"read and write in one BEGIN IMMEDIATE transaction from {_where(read)}, or in one UPDATE", "")
        return


def _looks_for_the_new_row(select: Store, insert: Store | None) -> bool:
    """If not, it reads another row, such as a parent, and no unique key is to blame."""
    return insert is None or not insert.columns or set(select.columns) <= set(insert.columns)


def _for_an_insert(table: str, store: Store, server: Server) -> str:
    """The `SELECT` before it found no row with these columns' values."""
    columns = tuple(dict.fromkeys(store.columns))
    for key in store.unique_keys or ():
        if set(key) <= set(columns):
            return (
                f"{table}({', '.join(key)}) is unique, so the later insert fails: "
                f"catch that error, or insert with {server.insert_if_absent}"
            )
    if not columns and store.unique_keys:
        keys = "; ".join(", ".join(filter(None, key)) or "an expression" for key in store.unique_keys)
        return (
            f"if a unique key of {table} ({keys}) refuses the later insert, catch that error, or insert with "
            f"{server.insert_if_absent}; if none does, hold a lock from the read to the commit"
        )
    if not columns:
        return f"let a unique constraint of {table} decide, or hold a lock from the read to the commit"
    unless = ", unless it has one" if store.unique_keys is None else ""
    return (
        f"add a unique constraint on {table}({', '.join(columns)}){unless}, and insert with {server.insert_if_absent}"
    )
