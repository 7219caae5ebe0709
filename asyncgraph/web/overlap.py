"""Tries the orders of one pair of requests: those with two switches first, and then those with three."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

from ..runtime.clock import real_time
from .messages import Job, Outcome, Refused, Sort
from .oracle import OF_SESSIONS, Difference, Harm, Oracle, by_request
from .pairs import Pair, source_of
from .schedule import RequestSchedule
from .steps import Touch, conflicting, touches_in
from .turns import AT_ONCE

Cause = str  # the read that goes stale, and the write that rests on it


class Order(NamedTuple):
    first: int  # 0 if the test's earlier request starts
    pauses: tuple[int, ...]

    @property
    def requests(self) -> tuple[int, int]:
        return self.first, 1 - self.first


class Witness(NamedTuple):
    order: Order
    outcome: Outcome  # with its answers in the order in which the requests started
    difference: Difference


class Overlap:
    """`base` has what every run shares. Its folder, and the pair's fork, last for as long as it is used.

    A race that has been `reported` is looked past, or one in a middleware would hide those of every route.
    """

    def __init__(self, pair: Pair, folder: str, base: Job | None = None, reported: Container[Cause] = ()) -> None:
        assert pair.earlier.request is not None and pair.later.request is not None
        self.pair, self.folder, self.runs = pair, folder, 0
        self.requests = pair.earlier.request, pair.later.request
        self.oracle = Oracle(self.requests, self._in_turn)
        self._base = base or Job(())
        self._switched: dict[Order, Outcome] = {}
        self.reported = reported
        self._explained: set[str] = set()  # the differences that those causes make
        self.met_a_reported_race = False

    @property
    def is_a_copy(self) -> bool:
        return self.pair.earlier is self.pair.later

    def run(self, who_starts: Sequence[int], /, **settings: Any) -> Outcome:
        seen = self.pair.earlier
        assert seen.fork is not None
        job = self._base._replace(requests=tuple(self.requests[who] for who in who_starts), **settings)
        copies = {place: snapshot.restore(self.folder) for place, snapshot in seen.snapshots.items()}
        outcome, self.runs = seen.fork.run(job, copies, self.folder), self.runs + 1
        for snapshot in seen.snapshots.values():
            outcome.changes.update(snapshot.changes())
        return outcome

    def _in_turn(self, order: Sequence[int], later_by: float) -> Outcome:
        return self.run(order, later_by=later_by)

    def is_possible(self) -> bool:
        """False if the later request needs what came between the two, or what the earlier one makes."""
        earlier, later = self.oracle.serial((0, 1)).answers
        expected = self.pair.earlier.status
        if (
            expected is not None
            and earlier.status != expected
            and not (earlier.sort is Sort.ERROR and "500" in expected)
        ):
            raise Refused(f"on a copy of its state it {earlier.status}, where in the test it {expected}")
        if earlier.sort is Sort.ERROR:
            return False
        if self.is_a_copy:
            return True
        if later.status != self.pair.later.status:
            return False
        alone = self.oracle.serial((1, 0)).answers[0]
        return alone.sort is Sort.SUCCESS or (later.sort is not Sort.SUCCESS and alone.sort is not Sort.ERROR)

    def schedule_of(self, order: Order) -> RequestSchedule:
        numbers = self.pair.earlier.number, self.pair.later.number
        return RequestSchedule(numbers[order.first], numbers[1 - order.first], order.pauses)

    def two_switches(self) -> list[Order]:
        """One request is held before a step that conflicts with the other's, once it has made such a step."""
        orders = []
        for first in (0,) if self.is_a_copy else (0, 1):
            own, others = self.touches_if_first(first), self.touches_if_first(1 - first)
            positions = sorted({touch.step.position for touch in conflicting(own, others)})
            orders += [Order(first, (position,)) for position in positions[1:]]
        return orders + ([Order(0, (AT_ONCE,))] if self.requests[0].is_async else [])

    def cause_of(self, order: Order) -> Cause | None:
        """What the held request has used last, and where it goes on to write that."""
        own = self.touches_if_first(order.first)
        writes = [
            each for each in own if each.writes and not each.is_a_commit and each.step.position >= order.pauses[0]
        ]
        for used in reversed([each for each in own if each.step.position < order.pauses[0]]):
            if (write := next((each for each in writes if each.state == used.state), None)) is not None:
                return f"{source_of(used)} {source_of(write)}"
        return None

    def _three_switches(self) -> Iterator[Order]:
        for order, outcome in list(self._switched.items()):
            touches = touches_in(outcome.steps)
            held, other = ([each for each in touches if each.step.who == who] for who in (0, 1))
            positions = sorted({touch.step.position for touch in conflicting(other, held)})
            for position in positions[1:] if order.pauses != (AT_ONCE,) else ():
                yield Order(order.first, (*order.pauses, position))

    def search(self, known: Sequence[Order] = (), goes_on_until: float = math.inf) -> Witness | None:
        """The first order that fails, or else the first that differs. Three switches are tried until that time."""
        worst = self.worst_of([*known, *self.two_switches()])
        if worst is None or worst.difference.harm is Harm.WARNING:
            deeper = self.worst_of(list(self._three_switches()), lambda: real_time() > goes_on_until)
            if deeper is not None and (worst is None or deeper.difference.harm is Harm.FAILURE):
                return deeper
        return worst

    def worst_of(self, orders: Sequence[Order], is_out_of_time: Callable[[], bool] = lambda: False) -> Witness | None:
        worst = None
        for order in dict.fromkeys(orders):
            if is_out_of_time():
                break
            outcome = self.run(order.requests, pauses=order.pauses)
            if len(order.pauses) == 1:
                self._switched[order] = outcome
            if (difference := self._difference_in(outcome, order)) is None:
                continue
            if self.cause_of(order) in self.reported:
                self._explained.add(difference.text)
                self.met_a_reported_race = True
            if difference.text in self._explained:
                continue
            if worst is None or difference.harm is Harm.FAILURE:
                worst = self._confirmed(order, outcome, difference) or worst
                if worst is not None and worst.difference.harm is Harm.FAILURE:
                    break
            if difference.is_only_a_success and self._is_held_on_a_session(order):
                self._explained.add(difference.text)
        return worst

    def _difference_in(self, outcome: Outcome, order: Order) -> Difference | None:
        """Where only its session would have refused the second, one browser has sent the same form twice."""
        difference = self.oracle.difference_in(by_request(outcome, order.requests))
        if difference is not None and difference.is_only_a_success and self._is_held_on_a_session(order):
            return difference._replace(harm=Harm.WARNING)
        return difference

    def _is_held_on_a_session(self, order: Order) -> bool:
        own = self.touches_if_first(order.first)
        before = [each for each in conflicting(own, own) if each.step.position < order.pauses[0]]
        return bool(before) and OF_SESSIONS.search(before[-1].state) is not None

    def touches_if_first(self, request: int) -> list[Touch]:
        return touches_in(step for step in self.oracle.serial((request, 1 - request)).steps if step.who == 0)

    def _confirmed(self, order: Order, outcome: Outcome, difference: Difference) -> Witness | None:
        """It must repeat. A mere difference must also outlast another look at what varies by chance."""
        again = self.run(order.requests, pauses=order.pauses)
        if difference.harm is Harm.WARNING:
            self.oracle.mask.learn(outcome, again)
            self.oracle.repeat(order.requests, again=True)
        differences = [self._difference_in(each, order) for each in (outcome, again)]
        if differences[0] is None or differences[1] is None or differences[0].harm is not differences[1].harm:
            return None
        return Witness(order, outcome, differences[0])


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="asyncgraph-", ignore_cleanup_errors=True)
