"""Which of a test's requests are worth overlapping: one with its own copy, or two that conflict both ways."""

from __future__ import annotations

import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..core.secrets import key_text
from .noting import Seen
from .steps import Touch, conflicting, touches_in

_VALUES = re.compile(r"'[^']*'|\d+|%s|[?$,()\s]")


class Pair(NamedTuple):
    earlier: Seen
    later: Seen  # the same, for its own copy
    leads: frozenset[str]  # each is a pair of lines, with what they share

    @property
    def name(self) -> str:
        assert self.earlier.request is not None and self.later.request is not None
        one, other = self.earlier.request.route, self.later.request.route
        return f"two of {one}" if one == other else f"{one} and {other}"


def pairs_in(requests: Sequence[Seen]) -> Iterator[Pair]:
    """Own copies come first. A request that writes nothing cannot harm another."""
    writers = {
        seen: [each for each in touches_in(seen.steps) if not each.is_a_commit]
        for seen in requests
        if seen.request is not None and seen.writes
    }
    for seen in requests:
        if seen.request is not None and seen.may_use_memory and seen.status is not None:
            yield Pair(seen, seen, frozenset([f"memory of {seen.request.shape}"]))
        elif seen in writers and (leads := _of_a_copy(writers[seen])):
            yield Pair(seen, seen, leads)
    for earlier, later in itertools.combinations(writers, 2):
        if _can_be_paired(earlier, later) and (leads := _of_two(writers[earlier], writers[later])):
            yield Pair(earlier, later, leads)


def _lead(one: Touch, other: Touch) -> str:
    return f"{source_of(one)} {source_of(other)}"


def source_of(touch: Touch) -> str:
    """Its state, line and statement, with no values. The line is too little, since one helper may send them all."""
    state = touch.state if touch.is_of_a_table else re.sub(r"\d+", "0", key_text(touch.state))
    return f"{state} {touch.step.line} {zlib.crc32(_VALUES.sub('', touch.step.text).encode(errors='replace'))}"


def _of_a_copy(touches: Sequence[Touch]) -> frozenset[str]:
    """Its last read of a table before it writes that. Or else two writes, between which its copy could come."""
    leads, reads = set(), dict[str, Touch]()
    for touch in touches:
        if not touch.writes:
            reads[touch.state] = touch
        elif touch.state in reads:
            leads.add(_lead(reads.pop(touch.state), touch))
    writes = [each for each in conflicting(touches, touches) if each.writes]
    if not leads and len({id(each.step) for each in writes}) > 1:
        leads.add(_lead(writes[0], writes[-1]))
    return frozenset(leads)


def _can_be_paired(earlier: Seen, later: Seen) -> bool:
    """The later one is sent to the earlier one's fork, which must have its application."""
    assert earlier.request is not None and later.request is not None
    is_alike = earlier.request.is_async == later.request.is_async
    has_it = earlier.fork is None or earlier.fork.needs_met.issuperset(later.request.needs)
    return is_alike and has_it and earlier.request != later.request


def _of_two(one: Sequence[Touch], other: Sequence[Touch]) -> frozenset[str]:
    """Each must conflict with the other twice, or it could be placed wholly before or after it."""
    sides = conflicting(one, other), conflicting(other, one)
    if not all(any(each.writes for each in side) for side in sides):
        return frozenset()
    if all(len({(each.step.line, each.state, each.writes) for each in side}) < 2 for side in sides):
        return frozenset()
    writes = [[each for each in side if each.writes and each.step.line] for side in sides]
    pairs = (sorted(pair, key=lambda each: str(each.step.line)) for pair in itertools.product(*writes))
    return frozenset(f"both {_lead(first, second)}" for first, second in pairs)
