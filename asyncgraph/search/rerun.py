"""The search for what cannot be rewound: it runs the program from the start for each order.

It does no I/O. It yields the orders that it wants tried and is sent their trials, so one search serves a graph's run,
an async function and a script in other processes. Orders with the fewest deviations go first. A state that two orders
reach is searched once.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from ..core.schedule import FIRST_COME, ScopeSchedule, parse_schedule
from ..core.text import plural
from ..core.verdict import Evidence
from ..policies.replay import FOR_EVER
from ..runtime.clock import real_time
from ..runtime.story import Event
from .budget import Budget, Spent
from .guide import ALL_LATE, Decision, Order

T = TypeVar("T")

UNREPEATABLE = (
    "one order gave two results, so the run depends on something else: time, chance, "
    "or state outside the graph that reset= does not restore"
)
_BEFORE_SEEDS, _SEED_SHARE = 24, 3  # after so many trials, one in so many is an adversary's, for the deep faults
_SEEDS_FOR_UNDECLARED = 8
_SHRINKING_TRIALS, _SHRINKING_SECONDS, _SHRUNK_OUTCOMES = 80, 5.0, 4


class Trial(NamedTuple):
    """One run of the program."""

    key: Hashable  # equal for equal outcomes; None if it never ended
    outcome: Any
    has_failed: bool
    schedule: str | None = None
    decisions: Sequence[Decision] = ()
    undeclared: Sequence[tuple[str, int]] = ()
    failing: Sequence[str] = ()
    cancelled: Sequence[str] = ()
    choices: int = 0  # picks among waits
    doubts: Sequence[str | None] = ()
    assumptions: Sequence[str | None] = ()
    events: Sequence[Event] = ()
    notes: Sequence[str] = ()


Trying = Generator[list[Order], list[Trial], T]


class Reruns:
    """`base` has what every order shares. `is_enough` may end the search early. `width` orders are tried at once."""

    def __init__(
        self, base: Order, budget: Budget, is_enough: Callable[[Reruns], bool] | None = None, width: int = 1
    ) -> None:
        self.found: dict[Hashable, Trial] = {}
        self.evidence = Evidence()
        self.has_branched_on_waits = False
        self._base = base
        self._budget = budget
        self._is_enough = is_enough
        self.width = width
        self._seeds = itertools.count()
        self._failing = base.failing

    def search(self, sample: int | None = None) -> Trying[None]:
        try:
            if "cancel" in self._base.faults:
                (probe,) = yield [self._base._replace(faults=(), targets=None)]
                self._base = self._base._replace(targets=tuple(probe.cancelled))
            if self._base.schedule is not None:
                yield from self._try([self._base])
                self.evidence.assume("only the given schedule was tried")
            elif sample is not None:
                for seed in range(sample):
                    yield from self._try([self._base._replace(seed=seed)])
                self.evidence.assume(f"a sample of {plural(sample, 'seed')} stands for every order")
            else:
                while not (yield from self._every_order()):
                    self._base = self._base._replace(failing=self._failing)
        except Spent as limit:
            self.evidence.doubt(str(limit))
        if len(self.found) > 1:
            for trial in sorted(self.found.values(), key=lambda trial: not trial.has_failed)[:_SHRUNK_OUTCOMES]:
                self.found[trial.key] = yield from shrunk(trial)

    def _try(self, orders: list[Order]) -> Trying[list[Trial]]:
        for _ in orders:
            self._budget.spend_state()
        trials = yield orders
        for place, (order, trial) in enumerate(zip(orders, trials, strict=True)):
            if not self.found and trial.key is not None and not order.deviations:
                # Pools and caches are warm the second time, as they will be for every later order.
                (trials[place],) = yield [order]
                self.found[trial.key] = trial
                if trials[place].key != trial.key:
                    self._unrepeatable(trials[place])
                self.found[trial.key] = trial = trials[place]
            elif trial.key is not None and trial.key not in self.found:
                yield from self._confirm(order, trial)
            self.evidence.doubt(*trial.doubts)
            self.evidence.assume(*trial.assumptions)
            self._failing |= frozenset(trial.failing)
            if trial.key is None and not self.found:
                raise Spent(next(filter(None, trial.doubts)))
        if self._is_enough is not None and self._is_enough(self):
            raise Spent("it had found enough")
        return trials

    def _confirm(self, order: Order, trial: Trial) -> Trying[None]:
        """An outcome counts once its schedule has repeated it."""
        (again,) = yield [order if trial.schedule is None else Order(schedule=trial.schedule)]
        if again.key == trial.key:
            self.found[trial.key] = trial
        else:
            self._unrepeatable(again)

    def _unrepeatable(self, trial: Trial) -> None:
        self._budget.check_clock()
        self.evidence.doubt(UNREPEATABLE)
        if len(self.found) < 2 and not trial.choices:
            raise Spent(UNREPEATABLE)

    def _every_order(self) -> Trying[bool]:
        """False if a step has failed for the first time, and the search must start again with that in mind."""
        (first,) = yield from self._try([self._base])
        if len(first.undeclared) > 1:
            yield from self._both_ways(first)
        seen: set[int] = set()
        line = collections.deque([self._deviating(self._base, first, seen)])
        for count in itertools.count():
            if self._failing != self._base.failing:
                return False
            orders: list[Order] = []
            while line and len(orders) < self.width:
                orders += itertools.islice(line[0], self.width - len(orders))
                if len(orders) < self.width:
                    line.popleft()
            if not orders:
                break
            trials = yield from self._try(orders)
            line += [self._deviating(order, trial, seen) for order, trial in zip(orders, trials, strict=True)]
            if (
                count * self.width > _BEFORE_SEEDS
                and not count % (_SEED_SHARE + count // 100)
                and self.has_branched_on_waits
            ):
                yield from self._try_seeds(self.width)
        return True

    def _try_seeds(self, count: int) -> Trying[list[Trial]]:
        return self._try([self._base._replace(seed=next(self._seeds)) for _ in range(count)])

    def _deviating(self, order: Order, trial: Trial, seen: set[int]) -> Iterator[Order]:
        """The orders that follow this one for a while, and then take another option."""
        for where, state, ((_, usual), *others) in trial.decisions:
            if state in seen:
                return
            seen.add(state)
            self.has_branched_on_waits |= where[0].startswith("waits")
            for key, after in others:
                if after not in seen:
                    seen.update([after] if after is not None else ())
                    yield order._replace(deviations=(*order.deviations, (where, key)))
            if usual in seen:
                return
            seen.update([usual] if usual is not None else ())

    def _both_ways(self, first: Trial) -> Trying[None]:
        """Run each unordered pair of undeclared ops in both orders."""
        bits = {name: 1 << place for place, (name, _) in enumerate(first.undeclared)}
        # For each op, those of its run that went before it the first time, need not, and have not yet gone after.
        unseen, runs = {}, collections.Counter[str]()
        for name, follows in first.undeclared:
            run = name.partition(" ")[0]
            unseen[name] = runs[run] & ~follows
            runs[run] |= bits[name]
        for late in (ALL_LATE, *bits):
            if any(mask & bits.get(late, -1) for mask in unseen.values()):
                (trial,) = yield from self._try([self._base._replace(late=late)])
                before = 0
                for name, _ in trial.undeclared:
                    unseen[name], before = unseen.get(name, 0) & before, before | bits.get(name, 0)
                self.has_branched_on_waits |= bool(trial.choices)
        if self.has_branched_on_waits:
            yield from self._try_seeds(_SEEDS_FOR_UNDECLARED)


def shrunk(trial: Trial) -> Trying[Trial]:
    """The same outcome with fewer reorderings: leave out many at a time, and then fewer."""

    def departures_of(trial: Trial) -> tuple[Any, list[str]]:
        schedule: Any = parse_schedule(trial.schedule or str(FIRST_COME))
        return schedule, [*schedule.holds, *schedule.takes]

    (schedule, keys), deadline = departures_of(trial), real_time() + _SHRINKING_SECONDS
    candidates = _smaller(schedule, keys)
    for _ in range(_SHRINKING_TRIALS):
        if (candidate := next(candidates, None)) is None or real_time() > deadline:
            break
        (again,) = yield [Order(schedule=str(candidate))]
        if again.key == trial.key and again.schedule is not None and len(departures_of(again)[1]) < len(keys):
            trial, (schedule, keys) = again, departures_of(again)
            candidates = _smaller(schedule, keys)
    return trial


def _smaller(schedule: ScopeSchedule, keys: list[str]) -> Iterator[ScopeSchedule]:
    size = len(keys)
    while size:
        for start in range(0, len(keys), size):
            gone = set(keys[start : start + size])
            holds, takes = ({key: count for key, count in part.items() if key not in gone} for part in schedule[:2])
            yield ScopeSchedule(holds, takes, schedule.runs)
            if holds and size * 4 >= len(keys):  # with the others gone, a step may need to be held for longer
                yield ScopeSchedule(dict.fromkeys(holds, FOR_EVER), takes, schedule.runs)
        size = size // 2


def play(trying: Trying[T], try_all: Callable[[list[Order]], list[Trial]]) -> T:
    """Drive a search to its end."""
    trials: Any = None
    while True:
        try:
            orders = trying.send(trials)
        except StopIteration as end:
            return cast("T", end.value)
        trials = try_all(orders)
