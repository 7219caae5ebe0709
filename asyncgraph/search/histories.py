"""What concurrent calls gave, and whether calls made one at a time could give the same (Herlihy and Wing, 1990)."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ..core.text import printable, shorten, table

BLOCKS, CANCELLED = "never returns", "is cancelled"
Call = tuple[Any, ...]  # a method's name, and then its arguments


class ConcurrentCalls(NamedTuple):
    """The calls to make `first`, those of each of the `callers`, and those to make `last`.

    Each is a method's name followed by its arguments, as in `("put", "key", 1)`.
    """

    first: Sequence[Call]
    callers: Sequence[Sequence[Call]]
    last: Sequence[Call] = ()


@dataclasses.dataclass(eq=False)
class Operation:
    """One call in a history. `began` and `ended` count the history's events."""

    call: Call
    caller: int  # 0 for the calls that come first and last
    began: int
    ended: float = math.inf
    result: Hashable = BLOCKS
    shown: str = BLOCKS


# It makes the calls in turn on a new object and gives their results, up to the first that blocks.
Specification = Callable[[Sequence[Operation]], Sequence[Hashable]]


def linearization(history: Sequence[Operation], results_of: Specification) -> list[Operation] | None:
    """An order of the calls, one at a time, that gives their results and keeps each that had ended before a later one.

    A cancelled call may be in it or not. A call that never returned must block at the end of it.
    """
    blocked = [each for each in history if each.result == BLOCKS]
    ended = sorted((each for each in history if each.result != BLOCKS), key=lambda each: each.ended)
    pending: list[tuple[list[Operation], list[Operation]]] = [([], ended)]
    while pending:
        order, rest = pending.pop()
        if not rest and all(results_of([*order, each])[-1] == BLOCKS for each in blocked):
            return order
        for candidate in reversed([each for each in rest if each.began < rest[0].ended]):
            others = [each for each in rest if each is not candidate]
            # Asking about a whole order at once answers the questions about its beginnings too.
            result = results_of([*order, candidate, *others])[len(order)]
            if result == candidate.result or (candidate.result == CANCELLED and result != BLOCKS):
                pending.append(([*order, candidate], others))
            if candidate.result == CANCELLED:
                pending.append((order, others))
    return None


def call_text(call: Call) -> str:
    return f"{call[0]}({', '.join(map(repr, call[1:]))})"


def history_table(history: Sequence[Operation], callers: int) -> list[str]:
    """Time runs downwards. A call that another overlaps has a row for its start, and one for its end."""
    events = [(float(each.began), each) for each in history] + [(each.ended, each) for each in history]
    ordered = [each for _, each in sorted(events, key=lambda event: event[0])]
    rows, begun = [["alone", *(f"caller {number}" for number in range(1, callers + 1))]], set()
    for place, operation in enumerate(ordered):
        text = shorten(call_text(operation.call), 40)
        if operation in begun:
            text += f" {operation.shown}"
        elif ordered[place + 1] is operation:
            begun.add(operation)
            continue
        else:
            begun.add(operation)
            text += " begins"
        rows.append([printable(text) if column == operation.caller else "" for column in range(callers + 1)])
    return table(rows)
