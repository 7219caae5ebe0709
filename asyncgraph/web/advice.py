"""What ends a race between requests, in their framework's words. Each lock is enforced, and the pair tried again."""

from __future__ import annotations

import re

from ..core.race import Fix
from ..watch.adapters import statements
from ..watch.adapters.servers import SERVERS
from .clients.for_django import LOCAL_CACHE
from .findings import Window
from .messages import Job, Refused
from .overlap import Order, Overlap, Witness
from .steps import Touch, verb_of

_NOT_CHECKED = "Not checked, since it is no change that a search can make."
_MORE_THAN_EQUALITIES = re.compile(r"(?is)\bwhere\b.*(\b(i?like|or|in|is|not|between|upper|lower)\b|[<>~])")
_LOCK_THE_ROW = {
    "django": "read it with select_for_update() inside transaction.atomic()",
    "sqlalchemy": "read it with with_for_update(), in the transaction that writes",
    "": "read it with SELECT ... FOR UPDATE, in the transaction that writes",
}
_CATCH_IT = {
    "django": "catch the IntegrityError around a transaction.atomic() block, as get_or_create() does",
    "sqlalchemy": "catch the IntegrityError and roll back",
    "": "catch that error",
}
_MAKE_IT_UNIQUE = {"django": "a UniqueConstraint", "sqlalchemy": "a UniqueConstraint", "": "a unique constraint"}
_SHARED_LOCKS = {
    "PostgreSQL": "such as pg_advisory_xact_lock, or that of a parent's row",
    "MySQL": "such as GET_LOCK, or that of a parent's row",
    "SQLite": "such as a transaction that begins with BEGIN IMMEDIATE",
    "Redis": "such as redis-py's lock()",
    LOCAL_CACHE: "such as a key that is taken with cache.add()",
}


def advice_for(overlap: Overlap, witness: Witness, window: Window | None) -> Fix:
    if window is None:
        return Fix((), (), (), False)
    opened, where = window.opened, _where(window.opened)
    if _reads_a_row_that_is_there(window) and _is_ended_by_a_row_lock(overlap, witness, window):
        is_plain_sqlite = opened.step.server == "SQLite" and not opened.step.orm
        text = (
            "read and write it in one BEGIN IMMEDIATE transaction"
            if is_plain_sqlite
            else _LOCK_THE_ROW[opened.step.orm]
        )
        return Fix((), (), (f"{text}, at {where}. Checked: with that row locked, {_goal(witness)}.",), True)
    advice = [f"{text}. {_NOT_CHECKED}" for text in filter(None, [_without_a_lock(witness, window)])]
    is_checked = _is_ended_by_a_lock(overlap, witness, window)
    if is_checked:
        text = f"hold a lock that all workers share, {_SHARED_LOCKS[opened.step.server]}, from {where} until it is done"
        advice.append(f"{text}. Checked: with that lock held, {_goal(witness)}.")
    return Fix((), (), tuple(advice), is_checked)


def _where(touch: Touch) -> str:
    return touch.step.line.brief if touch.step.line else "that statement"


def _goal(witness: Witness) -> str:
    return f"none of the orders tried {'differs' if witness.difference.harm.name == 'WARNING' else 'fails'}"


def _remains(found: Witness | None, witness: Witness) -> bool:
    return found is not None and found.difference.harm >= witness.difference.harm


def _reads_a_row_that_is_there(window: Window) -> bool:
    """A row that is yet to be inserted cannot be locked."""
    writes = [each for each in window.others if each.writes]
    changes_it = bool(writes) and not writes[0].only_inserts
    return window.opened.is_of_a_table and verb_of(window.opened.step.text) == "SELECT" and changes_it


def _is_ended_by_a_row_lock(overlap: Overlap, witness: Witness, window: Window) -> bool:
    step = window.opened.step
    if not SERVERS[step.server].has_row_locks:
        return _is_ended_by_a_lock(overlap, witness, window)
    reads = [each.step.text for each in window.others if each.step.line == step.line and not each.writes]
    texts = {step.text, *(reads or [each.step.text for each in window.others if not each.writes][-1:])}
    texts |= {statements.without_values(text, SERVERS[step.server].dialect) for text in texts}
    is_atomic = step.orm == "django" and not overlap.requests[0].is_async
    locked = Overlap(overlap.pair, overlap.folder, Job((), locked=tuple(texts), is_atomic=is_atomic), overlap.reported)
    try:
        return locked.is_possible() and not _remains(locked.worst_of(locked.two_switches()), witness)
    except Refused:  # the server does not take that statement with a lock, as with an outer join
        return False


def _is_ended_by_a_lock(overlap: Overlap, witness: Witness, window: Window) -> bool:
    """While one request has the lock, the other comes only as far as its own first step under it."""
    starts = {first: _start_of_the_lock(overlap, first, window) for first in (0, 1)}
    orders = []
    for order in overlap.two_switches():
        own, other = starts[order.first], starts[1 - order.first]
        if order.pauses[0] > 0:
            has_it = own is not None and other is not None and order.pauses[0] > own
            orders.append(Order(order.first, (*order.pauses, other or 0)) if has_it else order)
    return bool(orders) and not _remains(overlap.worst_of(orders), witness)


def _start_of_the_lock(overlap: Overlap, request: int, window: Window) -> int | None:
    touches = [each for each in overlap.touches_if_first(request) if each.state == window.opened.state]
    at_that_line = [each for each in touches if each.step.line == window.opened.step.line]
    return next((each.step.position for each in (*at_that_line, *touches)), None)


def _without_a_lock(witness: Witness, window: Window) -> str | None:
    opened, closed, orm = window.opened, window.closed, window.opened.step.orm
    if closed is None or closed.state != opened.state or opened.writes:
        return None
    if opened.step.server == LOCAL_CACHE:
        return "let one call decide: cache.add(), cache.incr(), or the result of cache.delete()"
    if not opened.is_of_a_table:
        atomic = "GETDEL" if verb_of(closed.step.text) in ("DEL", "UNLINK") else "INCRBY, SADD or SET with NX"
        return f"replace {verb_of(opened.step.text)} and {verb_of(closed.step.text)} with one command, such as {atomic}"
    error, columns = witness.difference.error, [column for column, _ in opened.equalities]
    if closed.only_inserts and error is not None and any(word in error.status for word in ("Integrity", "Unique")):
        return f"a unique key of {opened.state} refuses the later insert at {_where(closed)}: {_CATCH_IT[orm]}"
    if closed.only_inserts and witness.difference.has_more_rows and opened.state in witness.difference.tables:
        on = f" ({', '.join(columns)})" if columns and not _MORE_THAN_EQUALITIES.search(opened.step.text) else ""
        return f"add {_MAKE_IT_UNIQUE[orm]} on what it looks for in {opened.state}{on}, and {_CATCH_IT[orm]}"
    return None
