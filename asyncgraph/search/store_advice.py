"""Advice that fits the store: a row lock, a unique constraint, an atomic command."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .advice import Advice
from .orders import Touch


def _verb(touch: Touch) -> str:
    return (touch.statement.split() or [""])[0].upper()


def _where(touch: Touch) -> str:
    return (touch.stack[-1] if touch.stack else touch.site).brief


def for_the_store(sides: Sequence[Sequence[Touch]]) -> Iterator[Advice]:
    """Advice with nothing in `checked_as` needs a change that a search cannot make."""
    for side in sides:
        reads = [touch for touch in side if not touch.writes and touch.statement]
        writes = [touch for touch in side if touch.writes and touch.statement]
        if not (reads and writes):
            continue
        read, write = reads[0], writes[-1]
        if read.kind == "key":
            atomic = "SET with NX" if _verb(read) == "EXISTS" else "INCRBY or SET with NX"
            yield Advice(
                f"replace {_verb(read)} and {_verb(write)} with one atomic command, such as {atomic}, or WATCH the key",
                "",
            )
        elif _verb(write) == "INSERT":
            columns = re.findall(r"(\w+)\W?\s*=\s*[$?%:']", read.statement.upper().partition("WHERE")[2].lower())
            table = read.state.partition("[")[0]
            on = f"{table}({', '.join(dict.fromkeys(columns))})" if columns else table
            yield Advice(f"add a unique constraint on {on}, and insert with ON CONFLICT DO NOTHING", "")
        elif _verb(read) == "SELECT" and read.kind == "table" and "sqlite" not in read.store:
            selects = {
                touch.statement for each in sides for touch in each if _verb(touch) == "SELECT" and not touch.writes
            }
            rewrites = tuple((select, select.rstrip("; \n") + " FOR UPDATE") for select in sorted(selects))
            yield Advice(
                f"read the row with SELECT ... FOR UPDATE at {_where(read)}", "that lock taken", rewrites=rewrites
            )
        elif _verb(read) == "SELECT":
            yield Advice(f"read and write in one BEGIN IMMEDIATE transaction from {_where(read)}, or in one UPDATE", "")
        return
