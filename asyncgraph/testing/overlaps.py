"""Overlaps the requests that a suite's tests make: decides which are worth the time, and reports what is found."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import pytest

from ..core.stories import tell
from ..runtime.clock import real_time
from ..search.diagnostics import race_text
from ..search.program_races import ProgramRace
from ..web.advice import advice_for
from ..web.findings import race_of, window_in
from ..web.memory import race_in_memory
from ..web.messages import Refused, Request
from ..web.noting import SAFE_METHODS, Requests, Seen
from ..web.overlap import Cause, Order, Overlap, scratch_folder
from ..web.pairs import Pair, pairs_in
from ..web.schedule import RequestSchedule
from ..web.steps import may_write
from .cache import SearchCache
from .ledger import Ledger
from .protocol import Withheld
from .test_runs import command_for

_MOST_TRIES = 3  # of one pair of lines, in other tests or with other values, while there is time to spare
_TAKEN_FOR_A_READER = "a request that writes was not overlapped, since the last one like it only read"
_NO_BUDGET = "the budget had no time to overlap its requests; raise it, or keep the cache and run again"


@dataclasses.dataclass
class Overlapped:
    """What came of one test's requests."""

    races: list[ProgramRace] = dataclasses.field(default_factory=list)
    doubts: list[str] = dataclasses.field(default_factory=list)
    numbers: set[int] = dataclasses.field(default_factory=set)  # of the requests that were overlapped
    reported: set[Cause] = dataclasses.field(default_factory=set)  # of the session's failures, which it adds to
    met_reported: int = 0  # how many of its pairs showed one of those again
    pinned: set[str] = dataclasses.field(default_factory=set)  # the schedules of those races that fail even as warnings
    clean_leads: set[str] | None = None  # those of its pairs, if none has shown anything or lacked time

    def fails(self, race: ProgramRace) -> bool:
        return race.severity != "warning" or race.schedule in self.pinned


@dataclasses.dataclass
class Pace:
    """A test's place in the budget."""

    seconds_left: float
    spare_seconds: float  # beyond what the later tests may expect


@contextlib.contextmanager
def noting(is_wanted: Callable[[int, Request], bool], keeps_all: bool) -> Iterator[Requests]:
    requests = Requests(is_wanted, keeps_all)
    try:
        yield requests
    finally:
        requests.close()


class Overlaps:
    def __init__(self, cache: SearchCache, ledger: Ledger) -> None:
        self._cache, self._ledger = cache, ledger
        self._tried_earlier: dict[str, bool] = {}  # by lead, in another session
        self._only_read: set[str] = set()  # the shapes of requests that were seen to write nothing
        self._writes_seen: set[object] = set()
        self._reported: set[Cause] = set()

    def requests_for(
        self, pinned: Sequence[RequestSchedule], has_time: bool
    ) -> contextlib.AbstractContextManager[Requests]:
        def is_wanted(number: int, request: Request) -> bool:
            is_pinned = any(number == min(each.first, each.second) for each in pinned)
            return is_pinned or (has_time and request.shape not in self._only_read)

        return noting(is_wanted, bool(pinned))

    def search(self, requests: Requests, pinned: Sequence[RequestSchedule], pace: Pace) -> Overlapped:
        found, started = replay(requests, pinned), real_time() - requests.seconds
        if requests.overlaps_them_itself:
            return found
        found.reported = self._reported
        self._note_readers(requests.seen)
        has_new_writes = self._has_new_writes(requests.seen)
        if pace.seconds_left <= 0:
            found.doubts += [_NO_BUDGET] if has_new_writes else []
            return found
        found.doubts += [f"a request was not overlapped: {each.problem}" for each in requests.seen if not each.request]
        leads, has_lacked_time = set[str](), False
        for pair in pairs_in(requests.seen):
            if any(map(found.fails, found.races)):
                break
            tries = min(self._tries_of(lead) for lead in pair.leads)
            if tries >= _MOST_TRIES or (tries and real_time() > started + pace.spare_seconds):
                leads |= pair.leads
                has_lacked_time |= tries < _MOST_TRIES
                continue
            if real_time() > started + pace.seconds_left:
                found.doubts.append(_NO_BUDGET)
                break
            if pair.earlier.fork is not None or pair.earlier.problem:
                leads |= pair.leads
                self._try(pair, found, started + pace.spare_seconds, started + pace.seconds_left)
            elif pair.earlier.writes and _TAKEN_FOR_A_READER not in found.doubts:
                found.doubts.append(_TAKEN_FOR_A_READER)
        if not (found.races or found.doubts or found.met_reported or has_lacked_time):
            found.clean_leads = leads
        return found

    def _note_readers(self, requests: Sequence[Seen]) -> None:
        """Keeping a fork for each would cost more than all the rest."""
        for seen in requests:
            if seen.request is not None and seen.request.method in SAFE_METHODS and not seen.writes:
                self._only_read.add(seen.request.shape)
            elif seen.request is not None:
                self._only_read.discard(seen.request.shape)

    def _has_new_writes(self, requests: Sequence[Seen]) -> bool:
        lines = {step.line for seen in requests for step in seen.steps if may_write(step)}
        is_new, self._writes_seen = not lines <= self._writes_seen, self._writes_seen | lines
        return is_new

    def _tries_of(self, lead: str) -> float:
        if lead not in self._tried_earlier:
            self._tried_earlier[lead] = self._cache.was_overlapped(lead)
        return self._tried_earlier[lead] + self._ledger[f"requests {lead}"]

    def _try(self, pair: Pair, found: Overlapped, goes_on_until: float, deadline: float) -> None:
        """A pair that cannot be overlapped counts as a try too, or each test of its route would repeat that."""
        signs, causes = (len(found.doubts), found.met_reported), len(self._reported)
        for lead in pair.leads:  # at once, so that other workers know
            self._ledger.add(f"requests {lead}", 1)
        race = _race_of(pair, found, (), goes_on_until, deadline)
        for lead in pair.leads:
            if len(self._reported) > causes:  # the next test looks for what that race has hidden
                self._ledger.add(f"requests {lead}", -1)
            elif race is not None and found.fails(race):
                self._ledger.add(f"requests {lead}", _MOST_TRIES)
            self._cache.keep_overlap(lead, is_clean=race is None and (len(found.doubts), found.met_reported) == signs)
        if race is not None and not found.fails(race) and any(_is_alike(race, each) for each in found.races):
            return
        if race is not None:  # a failure says all that a warning about its lines would
            found.races = [*(each for each in found.races if not _is_alike(race, each)), race]


def _is_alike(one: ProgramRace, other: ProgramRace) -> bool:
    return {each._site for each in one.accesses} == {each._site for each in other.accesses}


def _race_of(
    pair: Pair, found: Overlapped, known: Sequence[Order], goes_on_until: float, deadline: float
) -> ProgramRace | None:
    try:
        if pair.earlier.problem:
            raise Refused(pair.earlier.problem)
        with scratch_folder() as folder, _releasing(pair):
            overlap = Overlap(pair, folder, reported=found.reported)
            if not overlap.is_possible():
                return None
            found.numbers |= {pair.earlier.number, pair.later.number}
            if pair.earlier.may_use_memory and overlap.is_a_copy:
                return race_in_memory(overlap, None if deadline == math.inf else max(deadline - real_time(), 1) / 2)
            witness = overlap.search(known, goes_on_until)
            found.met_reported += overlap.met_a_reported_race
            if witness is None:
                return None
            race = race_of(overlap, witness, window := window_in(witness))
            race._fix = advice_for(overlap, witness, window)
            if found.fails(race) and (cause := overlap.cause_of(witness.order)) is not None:
                found.reported.add(cause)
            return race
    except Refused as refusal:
        found.doubts.append(f"{pair.name} could not be overlapped: {refusal}")
        return None


@contextlib.contextmanager
def _releasing(pair: Pair) -> Iterator[None]:
    try:
        yield
    finally:
        for snapshot in pair.earlier.snapshots.values():
            snapshot.release()


def replay(requests: Requests, schedules: Sequence[RequestSchedule]) -> Overlapped:
    """The schedule's order is tried first. If the code has changed, the others may still fail."""
    found = Overlapped()
    for schedule in schedules:
        numbers = sorted(schedule[:2])
        seen = [each for number in numbers for each in requests.seen if each.number == number and each.request]
        if len(seen) < 2 or seen[0].fork is None or not seen[0].fork.needs_met.issuperset(seen[1].request.needs):  # type: ignore[union-attr]
            why = seen[0].problem if seen and seen[0].problem else "the test no longer makes those requests, one by one"
            found.doubts.append(f"the requests of {schedule} could not be overlapped: {why}")
            continue
        known = [Order(int(schedule.first > schedule.second), schedule.pauses)] if schedule.pauses else []
        if (race := _race_of(Pair(seen[0], seen[1], frozenset()), found, known, math.inf, math.inf)) is not None:
            found.races.append(race)
            found.pinned.add(race.schedule or "")
    return found


def replayed(
    item: pytest.Item, schedule: RequestSchedule, run: Callable[[Requests], Withheld]
) -> tuple[Withheld, str | None]:
    """The run of a test with one pinned or printed schedule, and why its requests could not be overlapped."""
    with noting(lambda number, _: number == min(schedule[:2]), keeps_all=True) as requests:
        withheld = run(requests)
        found = Overlapped() if withheld.has_failed or withheld.was_skipped else replay(requests, [schedule])
    for race in found.races:
        fail(item, withheld, race)
    return withheld, next(iter(found.doubts), None)


def command_of(item: pytest.Item, race: ProgramRace) -> str:
    return command_for(item, f"--asyncgraph-schedule={race.schedule}")


def fail(item: pytest.Item, run: Withheld, race: ProgramRace) -> None:
    """The test itself has passed, so the finding is all that there is to say."""
    lines = [
        race_text(race),
        tell(race._witness.events, ()) if race._witness else "",
        "Its schedule repeated it {} times in {}.".format(*race._replays),
    ]
    lines += [f"Pin it with: @pytest.mark.schedules(0, pinned=[{race.schedule!r}])"]
    for report in [each for each in run.reports if each.when == "call"][-1:]:
        report.outcome, report.longrepr = (
            "failed",
            "\n".join([*filter(None, lines), f"Repeat with: {command_of(item, race)}"]),
        )
