"""Says whether two requests, one at a time, could have given an outcome, and if not, how much that matters.

The application is its own specification. The check is `linearization`, as for `assert_linearizable`: the two requests
overlap, and one more call looks at what is stored. A request that was refused may be left out, as a cancelled call may.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ..core.text import listing, plural
from ..search.histories import CANCELLED, Operation, linearization
from .copies.in_memory import MAIL
from .masks import Mask
from .messages import Answer, Outcome, Refused, Request, Sort

_LOOK = 2  # the caller that looks at what is stored
_LATER_BY = 1.3  # seconds between two equal runs, so that a time in whole seconds differs too
OF_SESSIONS = re.compile("session")
_REDIRECT, _OVER_A_LIMIT = "gets 3", "gets 429"
_GIVES_A_CODE = re.compile(r"[?&#]\w*(code|token|ticket|key)=")  # as the redirect at the end of a sign-in does
_SHORTEST_SECRET = 8  # characters of a stored text, for a page that shows it to count as giving it away
Run = Callable[[Sequence[int], float], Outcome]  # runs these requests in turn, with the clock later by so much


class Harm(enum.IntEnum):
    WARNING, FAILURE = 1, 2


class Difference(NamedTuple):
    harm: Harm
    text: str  # follows the two requests' names
    tables: tuple[str, ...] = ()  # that show it
    has_more_rows: bool = False
    error: Answer | None = None
    is_only_a_success: bool = False  # one more than there should be, which has added no rows


def by_request(outcome: Outcome, order: Sequence[int]) -> Outcome:
    """With the answer of the test's earlier request first."""
    return outcome._replace(answers=outcome.answers[:: 1 if order[0] == 0 else -1])


class Oracle:
    """The requests are numbered 0 and 1. If they are equal, each serial order is the other's mirror image."""

    def __init__(self, requests: Sequence[Request], run: Run) -> None:
        self.mask = Mask()
        self._requests, self._run, self._is_a_copy = requests, run, requests[0] is requests[1]
        self._serial: dict[tuple[int, ...], Outcome] = {}
        self._checked: set[tuple[int, ...]] = set()

    def serial(self, order: tuple[int, ...]) -> Outcome:
        """Its answers and steps are in that order."""
        order = tuple(range(len(order))) if self._is_a_copy else order
        if order not in self._serial:
            self._serial[order] = self._run(order, 0.0) if order else Outcome((), (), {})
            self.mask.note_ids(self._serial[order])
        return self._serial[order]

    def repeat(self, order: tuple[int, ...], again: bool = False) -> None:
        """Learn what varies even when they come one at a time."""
        order = tuple(range(len(order))) if self._is_a_copy else order
        if order and (again or order not in self._checked):
            self._checked.add(order)
            one, twin = self.serial(order), self._run(order, _LATER_BY * (1 + again))
            if _gist(one) != _gist(twin):
                raise Refused("its statuses or its number of rows differ even between two equal runs")
            self.mask.note_ids(twin)
            self.mask.learn(one, twin)

    def difference_in(self, outcome: Outcome) -> Difference | None:
        """`outcome` is by request. Runs that show what to mask are made only once something differs."""
        self.mask.note_ids(outcome)
        if outcome.met_sqlites_lock or self._is_serial(outcome):
            return None
        for order in ((0, 1), (1, 0)):
            self.repeat(order)
        if self._is_serial(outcome) or self._is_serial(outcome, refusals_may_do_nothing=True):
            return None
        serials = [by_request(self.serial(order), order) for order in ((0, 1), (1, 0))]
        return (
            self._more_errors(outcome, serials)
            or self._more_successes(outcome, serials)
            or _more_rows(outcome, serials)
            or self._other_difference(outcome, serials)
        )

    def _is_serial(self, outcome: Outcome, refusals_may_do_nothing: bool = False) -> bool:
        def stored(it: Outcome) -> Hashable:
            return frozenset(self.mask.stored(it).items())

        def results_of(operations: Sequence[Operation]) -> list[Hashable]:
            order = tuple(each.caller for each in operations if each.caller != _LOOK)
            if refusals_may_do_nothing:
                self.repeat(order)
            return [*map(self.mask.answer, self.serial(order).answers), stored(self.serial(order))]

        refused = [who for who, answer in enumerate(outcome.answers) if answer.sort is Sort.REFUSAL]
        if refusals_may_do_nothing:  # the mask must be whole before anything is compared
            for who in refused:
                self.repeat((1 - who,))
        history = [
            Operation(
                (), who, 0, 1, CANCELLED if refusals_may_do_nothing and who in refused else self.mask.answer(each)
            )
            for who, each in enumerate(outcome.answers)
        ]
        return linearization([*history, Operation((), _LOOK, 2, 3, stored(outcome))], results_of) is not None

    def _more_errors(self, outcome: Outcome, serials: Sequence[Outcome]) -> Difference | None:
        """An error that the second request also gets is how this application refuses."""
        usual = {answer.status for each in serials for answer in each.answers}
        for answer in outcome.answers:
            if answer.sort is Sort.ERROR and answer.status not in usual:
                where = f" at {answer.raised_at}" if answer.raised_at else ""
                return Difference(Harm.FAILURE, f"one {answer.status}{where}; {self._in_turn()}", error=answer)
        return None

    def _more_successes(self, outcome: Outcome, serials: Sequence[Outcome]) -> Difference | None:
        firsts = [serials[who].answers[who] for who in (0, 1)]

        def have_both_succeeded(it: Outcome) -> bool:
            return all(self._succeeds(answer, first) for answer, first in zip(it.answers, firsts, strict=True))

        if not have_both_succeeded(outcome) or any(map(have_both_succeeded, serials)):
            return None
        harm = Harm.WARNING if self._gains_nothing(outcome, serials) else Harm.FAILURE
        # A form may refuse with 200, and "succeed" would not tell the two answers apart.
        status, second = outcome.answers[0].status, serials[0].answers[1]
        is_unclear = self._is_a_copy and second.sort is Sort.SUCCESS and second.status != status
        text = f"each {status}" if is_unclear else "both succeed"
        return Difference(harm, f"{text}; {self._in_turn()}", is_only_a_success=not _more_rows(outcome, serials))

    def _succeeds(self, answer: Answer, first: Answer) -> bool:
        """As it does when it comes first. A form may refuse with 200, or by a redirect to another page."""
        if first.sort is not Sort.SUCCESS or answer.sort is not Sort.SUCCESS:
            return False
        if first.status.startswith("gets 2") and answer.status.startswith("gets 2"):
            return True
        return answer.status == first.status and self.mask.location(answer) == self.mask.location(first)

    def _gains_nothing(self, outcome: Outcome, serials: Sequence[Outcome]) -> bool:
        """Both are told that it is done, which is true. It is done once, and the second gets nothing for that."""

        def data_of(it: Outcome) -> dict[str, Hashable]:
            stored = self.mask.stored(it).items()
            return {name: change for name, change in stored if name != MAIL and not OF_SESSIONS.search(name)}

        if data_of(outcome) not in map(data_of, serials):
            return False
        if any(answer.status == _OVER_A_LIMIT for each in serials for answer in each.answers):
            return False
        if all(request.method == "DELETE" for request in self._requests):
            return True
        if any(OF_SESSIONS.search(name) and _growth(outcome, name) > 0 for name in outcome.changes):
            return False
        if any(answer.signs_in for answer in outcome.answers):
            return False
        return all(_only_confirms(answer, outcome) for answer in outcome.answers)

    def _other_difference(self, outcome: Outcome, serials: Sequence[Outcome]) -> Difference:
        stored, usual = self.mask.stored(outcome), [self.mask.stored(each) for each in serials]
        if stored in usual:
            return Difference(Harm.WARNING, "their answers are not those that one at a time would give")
        differing = [[name for name in {*stored, *each} if stored.get(name) != each.get(name)] for each in usual]
        fewest = min(differing, key=len)
        names = tuple(sorted(fewest))
        return Difference(Harm.WARNING, f"they leave {listing(names)} as one at a time would not", names)

    def _in_turn(self) -> str:
        first, second = self.serial((0, 1)).answers
        if self._is_a_copy and (first.status != second.status or self._succeeds(second, first)):
            return f"one at a time, the second {second.status}"
        if self._is_a_copy:
            return "one at a time, the second is sent to another page"
        return f"one at a time, the first {first.status} and the second {second.status}"


def _growth(outcome: Outcome, table: str) -> int:
    change = outcome.changes.get(table)
    return len(change.added) - len(change.removed) if change is not None and change.is_a_table else 0


def _only_confirms(answer: Answer, outcome: Outcome) -> bool:
    """Any other answer may be a grant. So may a page that shows what it has just removed, such as a secret."""
    if answer.status.startswith(_REDIRECT):
        return not _GIVES_A_CODE.search(answer.location)
    tables = [each for name, each in outcome.changes.items() if each.is_a_table and not OF_SESSIONS.search(name)]
    shrunk = [each for each in tables if len(each.removed) > len(each.added)]
    if not answer.body:
        return bool(tables) and shrunk == tables
    texts = [value for each in shrunk for row in each.removed for value in row.values() if isinstance(value, str)]
    return answer.is_a_page and not any(len(text) >= _SHORTEST_SECRET and text in answer.body for text in texts)


def _gist(outcome: Outcome) -> Hashable:
    growths = {(table, _growth(outcome, table)) for table in outcome.changes}
    return tuple(answer.status for answer in outcome.answers), frozenset(each for each in growths if each[1])


def _more_rows(outcome: Outcome, serials: Sequence[Outcome]) -> Difference | None:
    """A spare session is only one more browser that is signed in."""
    for table in sorted(name for name in outcome.changes if not OF_SESSIONS.search(name)):
        growth, usual = _growth(outcome, table), max(_growth(each, table) for each in serials)
        if growth > max(usual, 0):
            text = f"they add {plural(growth, 'row')} to {table}; one at a time, they add {max(usual, 0) or 'none'}"
            return Difference(Harm.FAILURE, text, (table,), has_more_rows=True)
    return None
