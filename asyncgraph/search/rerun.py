"""The search for what cannot be rewound: it runs the program from the start for each order.

Each run is watched, and each race in it asks the prover (`dpor/`) for one more run, in which the two sides go the other
way. So the number of runs follows the conflicts, and not that of tasks. The hunter (`hunter/`) has a share of the runs.
When no race is left, two more runs in far-apart orders and the line sweep check that watching has missed nothing.
"""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

from ..agent.places import is_library
from ..core.text import listing, plural
from ..core.verdict import Evidence
from ..runtime.clock import real_time
from . import line_sweep
from .budget import Budget, Spent
from .dpor.bounded import BoundedTree
from .dpor.tree import Tree
from .hunter.aims import Aims
from .hunter.deadlocks import late_deadlock
from .hunter.hunter import Hunter
from .leads import lead_key
from .orders import ALL_LATE, SPINS, Hold, Lead, Margin, Order, Trial, Trying, replay_of
from .shrinking import shrunk

T = TypeVar("T")

UNREPEATABLE = (
    "one order gave two results, so the run depends on something else: time, chance, "
    "or state from an earlier run, which a fixture or reset= must restore"
)
MISSED_BY_WATCHING = (
    "an order that looked no different gave another outcome, so watching missed what it shares, "
    "or it varies even in one order"
)
AS_BEFORE = "the orders that earlier runs of this unchanged code tried would end as they did then"
_SHARE_FOR_A_BOUND = 0.15  # of the budget, at the end of a search that cannot finish
_SEEDS_FOR_UNDECLARED = 8
_BATCHES, _MOST_FOR_A_PROCESS = 16, 16  # a batch is at most a 16th of the runs so far, and 16 for each process
_SHRUNK_OUTCOMES = 4
_SPARE_RUNS, _SPARE_SECONDS = 3, 0.25  # what the line sweep leaves of a limit, so that none of its runs is cut short
_SPOT_CHECKS = (("lifo", 0), ("random", 1))


class Reruns:
    """`base` has what every order shares. `is_enough` may end the search early. `width` orders are tried at once."""

    def __init__(
        self, base: Order, budget: Budget, is_enough: Callable[[Reruns], bool] | None = None, width: int = 1
    ) -> None:
        self.found: dict[Hashable, Trial] = {}
        self.unconfirmed: dict[Hashable, Trial] = {}  # outcomes that their schedules did not give again
        self.causes: dict[Hashable, Lead | None] = {}  # the lead whose reversal first gave each outcome
        self.failing_leads: dict[str, tuple[Lead, Trial]] = {}  # the first failure that reversing each lead gave
        self.evidence = Evidence(is_unfinished=True)
        self.tree = Tree()
        self._bounded: BoundedTree | None = None
        self.margins: list[Margin] = []
        self.overwritten: dict[str, Any] = {}
        self.has_branched_on_waits = False
        self.waits_for_ever = False  # in some order, the wait that is being checked would not end
        self.base = base
        self.width = width
        self.leads_only = False  # try each lead once, and go no deeper
        self.starts_warm = False  # every run starts alike, as in a new process, so the first needs no second
        self.sweeps_until = -math.inf  # the real time after which the line sweep begins no run
        self.swept = 0  # its runs, which are counted apart
        self.first: Trial | None = None
        self._budget = budget
        self._is_enough = is_enough
        self.known: Sequence[str] = ()  # schedules to try before any other
        self.replayed: dict[str, Trial] = {}
        self.resumed: dict[str, Any] | None = None  # the tree at which an earlier search of the same code stopped
        self.can_resume = False  # only its budget has stopped it
        self.hunter = Hunter()
        self.uses_the_outside = False
        self._needs_hooks = bool(base.spans or base.rewrites or base.precedence)
        self._failing = base.failing
        self._only_in_first_run: set[str] = set()  # the user's state whose race no later run has shown
        self._uncompared: dict[str, set[str]] = collections.defaultdict(set)

    def search(self, sample: int | None = None, shrinks: bool = True) -> Trying[None]:
        try:
            if "cancel" in self.base.faults and not self.base.targets:
                (probe,) = yield [self.base._replace(faults=(), targets=None)]
                self.base = self.base._replace(targets=tuple(probe.cancelled))
            if self.base.schedule is not None:
                yield from self._try([self.base])
                self.evidence.assume("only the given schedule was tried")
            elif sample is not None:
                yield from self._sample(sample)
            else:
                while not (yield from self._every_order()):
                    self.base = self.base._replace(failing=self._failing)
            self.evidence.is_unfinished = False
        except Spent as limit:
            self.can_resume = not self.evidence.doubts
            self.evidence.doubt(f"{limit}{self._coverage()}")
        self._note_limits()
        if len(self.found) > 1 and shrinks:
            for trial in sorted(self.found.values(), key=lambda trial: not trial.has_failed)[:_SHRUNK_OUTCOMES]:
                self.found[trial.key] = yield from shrunk(trial)
        schedules = [trial.schedule for trial in self.found.values() if trial.schedule is not None]
        if len(set(schedules)) < len(schedules):
            self.evidence.doubt(UNREPEATABLE)

    @property
    def runs(self) -> int:
        return self._budget.states

    def _coverage(self) -> str:
        leads, bound = self.tree.leads, self._bounded.bound() if self._bounded and not self.evidence.doubts else None
        if not leads or not self.tree or len(self.found) > 1:
            return ""
        tried = f"{sum(leads.values()):,} of {plural(len(leads), 'pair')} of conflicting lines"
        covered = "" if bound is None else f" and every order with up to {plural(bound, 'preemption')}"
        return f", after trying {tried} both ways{covered}, with at least {len(self.tree):,} more orders to try"

    def _note_limits(self) -> None:
        if self._only_in_first_run:
            self.can_resume = False
            self.evidence.doubt(
                f"the first run set up {listing(sorted(self._only_in_first_run))}, which later runs found ready, so "
                "its race was not tried the other way; restore it in a fixture or with reset="
            )
        if self.margins:
            self.evidence.assume(_clock_assumption(self.margins))
        if differing := sorted(name for name, digests in self._uncompared.items() if len(digests) > 1):
            self.evidence.assume(
                f"it does not matter that {listing(differing)} differed between orders (--compare adds it)"
            )

    def _try(
        self, orders: list[Order], leads: list[Lead | None] | None = None, is_free: bool = False, may_stop: bool = True
    ) -> Trying[list[Trial]]:
        if not orders:
            return []
        for _ in () if is_free else orders:
            self._budget.spend_state()
        trials = yield orders
        for place, (order, trial) in enumerate(zip(orders, trials, strict=True)):
            self.waits_for_ever |= trial.analysis.waits_for_ever and not trial.has_failed
            if trial.analysis.breaks_precedence:
                continue
            if self.first is None and trial.key is not None and not (order.departures or order.is_aimed):
                trial = trials[place] = yield from self._warm(order, trial)
            elif trial.key is not None and trial.key not in self.found:
                self.causes[trial.key] = leads[place] if leads else None
                yield from self._confirm(order, trial)
            if trial.has_failed and trial.key in self.found and leads and (lead := leads[place]) is not None:
                self.failing_leads.setdefault(f"{lead_key(lead)} {trial.key}", (lead, trial))
            self._learn_from(trial)
            if trial.key is None and not self.found:
                raise Spent(next(filter(None, trial.doubts)))
        if may_stop:
            self._stop_if_enough()
        return trials

    def _stop_if_enough(self) -> None:
        if self._is_enough is not None and self._is_enough(self):
            raise Spent("the search stopped at the first orders that differ, so there may be more outcomes")

    def _learn_from(self, trial: Trial) -> None:
        self.evidence.doubt(*trial.doubts)
        self.evidence.assume(*trial.assumptions)
        self.hunter.note(trial.analysis)
        self.uses_the_outside |= trial.uses_the_outside
        self._needs_hooks |= _needs_hooks(trial)
        self._only_in_first_run.difference_update(lead.state for lead in trial.analysis.leads)
        self._failing |= frozenset(trial.failing)
        self.overwritten.update({note[0]: note for note in trial.analysis.overwritten})
        for name in {*trial.uncompared, *self._uncompared} if trial.key is not None else ():
            self._uncompared[name].add(trial.uncompared.get(name, ""))
        if trial.analysis.margins:
            by_place = {
                margin[1:4]: margin
                for margin in sorted([*self.margins, *trial.analysis.margins], key=lambda each: -each.seconds)
            }
            self.margins = sorted(by_place.values(), key=lambda margin: (not margin.is_own, margin.seconds))

    def _warm(self, order: Order, cold: Trial) -> Trying[Trial]:
        """Pools and caches are warm the second time, as they will be for every later order.

        A run that asks for no other order needs no second, since the spot check will repeat it.
        """
        asks_for_more = cold.analysis.asks_for_more or cold.analysis.unseen_code or cold.undeclared
        if not (asks_for_more or cold.has_failed or cold.is_partial):
            self.first = self.found[cold.key] = cold
            return cold
        (trial,) = yield [order]
        self.first = trial
        if trial.key is None:
            self.found[cold.key] = cold
            return trial
        self.found[trial.key] = trial._replace(replays=(1, 1))
        if trial.key != cold.key:
            self._unrepeatable(trial)
        still = {lead.state for lead in trial.analysis.leads} | {margin.state for margin in trial.analysis.margins}
        gone = [lead for lead in cold.analysis.leads if lead.state not in still and lead.first.line]
        self._only_in_first_run = {
            lead.state
            for lead in gone
            if lead.is_own and not (is_library(lead.first.file) or is_library(lead.second.file))
            if lead.sort != "file"  # whose name may differ from run to run
        }
        if gone and not self._only_in_first_run and not self.starts_warm:
            packages = sorted({lead.first.package for lead in gone})
            self.evidence.assume(
                f"what {listing(packages)} sets up on first use, which only the first run saw, has no race"
            )
        return trial

    def _confirm(self, order: Order, trial: Trial) -> Trying[None]:
        """An outcome counts once its schedule has repeated it."""
        repeat = order if trial.schedule is None else replay_of(trial.schedule, self.base)
        (again,) = yield [repeat if _needs_hooks(trial) else self._only_for_its_outcome(repeat)]
        if again.key == trial.key:
            self.found[trial.key] = trial._replace(replays=(1, 1))
            return
        self.unconfirmed[trial.key] = trial
        self._unrepeatable(again)

    def _only_for_its_outcome(self, order: Order) -> Order:
        return order if self._needs_hooks or order.is_checked else order._replace(has_hooks=False)

    def _unrepeatable(self, trial: Trial) -> None:
        self._budget.check_clock()
        self.evidence.doubt(UNREPEATABLE)
        if len(self.found) < 2 and not trial.choices:
            raise Spent(UNREPEATABLE)

    def _sample(self, count: int) -> Trying[None]:
        self.evidence.assume(f"a sample of {plural(count, 'seed')} stands for every order")
        (first,) = yield [self.base]
        aims = Aims(first.analysis)
        for seed in range(count):
            yield from self._try([aims.order_for(seed, count, self.base) or self.base._replace(seed=seed)])

    def _every_order(self) -> Trying[bool]:
        """False if the search must start again: an op has failed, undeclared ops race, or code ran unwatched."""
        first = self.first
        if first is None or self.base.failing or self.base.undeclared_ops_race or self.base.unseen_code:
            (first,) = yield from self._try([self.base._replace(is_checked=True)], is_free=bool(self.known))
        while self._will_watch([first]):  # what that code calls may come to light in its turn
            (first,) = yield [self.base._replace(is_checked=True)]
        if len(first.undeclared) > 1:
            yield from self._both_ways(first)
            if len(self.found) > 1 and not self.base.undeclared_ops_race:
                self.base = self.base._replace(undeclared_ops_race=True)
                return False
        if first.analysis.has_lock_cycle and self.margins and not any("delay" in each for each in self.base.faults):
            seconds = self._budget.seconds_left()
            if (deadlock := (yield from late_deadlock(self.base, seconds and seconds / 2, self.width))) is not None:
                self.found.setdefault(deadlock.key, deadlock)
        self.tree = tree = Tree()
        self.hunter.aim_at(first.analysis)
        for schedule in self.known:  # these are tried whatever the budget
            order = replay_of(schedule, self.base)
            (self.replayed[schedule],) = yield from self._try([order], is_free=True)
        if self.resumed is not None:
            tree.restore(self.resumed)
            self.resumed = None
            self.evidence.assume(AS_BEFORE)
        else:
            tree.grow(None, first.analysis)
        can_be_bounded = not (first.analysis.has_loop or first.undeclared) and set(self.base.faults) <= {"preempt"}
        for count in itertools.count():
            if self._failing != self.base.failing:
                return False
            if not tree or (self.leads_only and not tree.has_new_lead()):
                break
            if can_be_bounded and self._cannot_finish():
                can_be_bounded = False
                yield from self._try_few_preemptions()
            branches = yield from self._try_branches(tree, self.base)
            if tree and len(self.found) < 2:
                yield from self._try(self.hunter.barriers(self.base, count, self.width))
            if self.has_branched_on_waits:
                yield from self._try(self.hunter.seeds(self.base, branches, self.width, len(tree)))
        if tree:
            raise Spent("each lead was tried once, and `asyncgraph explore` goes further")
        if not (first.choices or first.has_threads):
            return True
        if not (yield from self._spot_check()):
            return False
        yield from self._sweep_lines(first.analysis.stops)
        return True

    def _sweep_lines(self, stops: Sequence[Hold]) -> Trying[None]:
        """It only checks a proof, so the time that is left may end it, and that is no doubt."""
        if len(self.found) > 1 or self.evidence.doubts:
            return
        for start in range(0, len(stops), self.width):
            needed, left = _SPARE_RUNS * (self.first.seconds if self.first else 0), self._budget.seconds_left()
            if real_time() > self.sweeps_until or (left is not None and left < needed + _SPARE_SECONDS):
                return
            orders = [line_sweep.order_for(stop, self.base) for stop in stops[start : start + self.width]]
            orders = list(map(self._only_for_its_outcome, orders))
            self.swept += len(orders)
            yield from self._try(orders, is_free=True, may_stop=False)
            if len(self.found) > 1:
                self.evidence.doubt(MISSED_BY_WATCHING)
                return

    def _cannot_finish(self) -> bool:
        is_open = len(self.found) < 2 and not self.tree.has_new_lead()
        return is_open and self._budget.is_hopeless(len(self.tree), _SHARE_FOR_A_BOUND)

    def _try_few_preemptions(self) -> Trying[None]:
        base, tree = self.base._replace(is_bounded=True), BoundedTree()
        (root,) = yield from self._try([base])
        tree.grow(None, root.analysis)
        self._bounded = tree
        while tree:
            yield from self._try_branches(tree, base)

    def _batch_size(self) -> int:
        """Processes stand idle as each batch ends, so batches grow with the search. They overrun its time by little."""
        each = min(self.runs // (_BATCHES * self.width), _MOST_FOR_A_PROCESS) if self.width > 1 else 1
        return max(min(self.width * max(each, 1), self._budget.states_left()), 1)

    def _try_branches(self, tree: Tree, base: Order) -> Trying[int]:
        """Returns how many."""
        self._budget.check_states()
        branches = tree.take(self._batch_size())
        orders = [branch.order(base) for branch in branches]
        self.has_branched_on_waits |= any(" " not in each.at for order in orders for each in order.departures)
        try:
            trials = yield from self._try(orders, [branch.lead for branch in branches], may_stop=False)
        except Spent:
            for branch in branches:
                tree.put_back(branch)
            raise
        for branch, trial in zip(branches, trials, strict=True):
            tree.grow(branch, trial.analysis)
        if tree:
            self._stop_if_enough()
        return len(branches)

    def _spot_check(self) -> Trying[bool]:
        """False if it has met more code to watch, so that the search must start again."""
        known = set(self.found)
        orders = [
            self.base._replace(policy=policy, seed=seed, faults=(), is_checked=not seed)
            for policy, seed in _SPOT_CHECKS
        ]
        trials = yield from self._try(list(map(self._only_for_its_outcome, orders)), may_stop=False)
        if set(self.found) != known:
            self.has_branched_on_waits = True
            self.evidence.doubt(MISSED_BY_WATCHING)
        elif self._will_watch(trials):
            return False
        elif unseen := sorted({name for trial in trials for name in trial.analysis.unseen_code}):
            names = listing([name.replace(":", ".") for name in unseen])
            self.evidence.doubt(f"{names} ran unwatched, since only code that cannot be seen into calls it")
        return True

    def _will_watch(self, trials: Sequence[Trial]) -> bool:
        """Whether they ran unwatched code that was not known. Later orders name it, so that it gets its hooks."""
        unseen = {name for trial in trials for name in trial.analysis.unseen_code} - set(self.base.unseen_code)
        self.base = self.base._replace(unseen_code=(*self.base.unseen_code, *sorted(unseen)))
        return bool(unseen)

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
                (trial,) = yield from self._try([self.base._replace(late=late)])
                before = 0
                for name, _ in trial.undeclared:
                    unseen[name], before = unseen.get(name, 0) & before, before | bits.get(name, 0)
                self.has_branched_on_waits |= bool(trial.choices)
        for _ in range(_SEEDS_FOR_UNDECLARED if self.has_branched_on_waits else 0):
            yield from self._try([self.base._replace(seed=self.hunter.take_seed())])


def _needs_hooks(trial: Trial) -> bool:
    """Hooks are a thread's switch points, and they stop a loop that spins for ever. A task's order needs none."""
    return trial.has_threads or trial.ending == SPINS


def _clock_assumption(margins: list[Margin]) -> str:
    nearest = margins[0]
    by = f"{nearest.seconds * 1000:.3g} ms" if nearest.seconds < 1 else f"{nearest.seconds:.3g} s"
    if nearest.state:
        what = f"{nearest.first} comes before {nearest.second} on {nearest.state}, by {by}"
    else:
        timer = f"the timer set at {nearest.second}" if nearest.second else "a timer"
        what = f"{timer} never ends, and has {by} to go when it is last needed"
    more = f", and {len(margins) - 1} more" if len(margins) > 1 else ""
    return f"an order that only the clock gives holds: {what}{more} (the faults delay and timeout try otherwise)"


def play(trying: Trying[T], try_all: Callable[[list[Order]], list[Trial]]) -> T:
    """Drive a search to its end."""
    trials: Any = None
    while True:
        try:
            orders = trying.send(trials)
        except StopIteration as end:
            return cast("T", end.value)
        trials = try_all(orders)
