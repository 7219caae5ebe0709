"""A controlled scope: a block in which one policy orders every run, wait and thread.

This file holds the scope's settings, asks its policy, and keeps the picks, from which its schedule is made.
`control.py` opens and closes a scope.
"""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .. import policies
from ..core.schedule import FAULTS, ScopeSchedule
from ..core.verdict import Evidence
from ..errors import TraceLimitError
from ..policies.replay import CHOSEN, OFFERED, PICKED, WITHDRAWN, LogEntry, ScopeReplay, departures
from ..policies.setting import Setting
from ..policies.waits import FAULT, READY, Actor, Wait, WaitPolicy
from .actors import Actors
from .limits import CLEANUP_SECONDS, CLEANUP_STEPS, USUAL_LIMITS, Allowance, Limits
from .observer import Observer, Sync
from .rules import rules_for, version_for

_KEPT_EVENTS, _KEPT_RUNS = 300_000, 2_000  # past these a scope has no schedule

OTHER_HASHES = "hashes"  # in a schedule

SomeObserver = TypeVar("SomeObserver")


def check_faults(faults: str | Iterable[str]) -> tuple[str, ...]:
    listed = (faults,) if isinstance(faults, str) else tuple(faults)
    for fault in listed:
        name, is_bounded, bound = str(fault).partition("=")
        if name not in FAULTS or (is_bounded and name != "delay"):
            raise ValueError(f"Unknown fault {fault!r}. Choose from {', '.join(FAULTS)}, or delay=SECONDS.")
        if is_bounded and not (bound.replace(".", "", 1).isdecimal() and float(bound) > 0):
            raise ValueError(f"The bound in {fault!r} must be a number of seconds above 0, as in delay=0.1.")
    return listed


class Scope:
    """`policy` orders everything, unless `set_order` gives another for the waits and the runs made among them.

    A *trial* is one of a search's runs: the scopes around it are told nothing, and what it leaves running is ended. A
    *parent* only holds other scopes, so that the threads which they share take turns in each.
    """

    def __init__(
        self,
        policy: Any,
        seed: int = 0,
        data_seed: int = 0,
        *,
        limits: Limits = USUAL_LIMITS,
        is_trial: bool = False,
        is_parent: bool = False,
        takes_every_run: bool = True,  # or else only those that have waits, or are made among some
        real_time: bool = False,
    ) -> None:
        self.policy, self.seed, self.data_seed = policy, seed, data_seed
        self.allowance = Allowance(limits)
        self.is_trial, self.is_parent, self.takes_every_run = is_trial, is_parent, takes_every_run
        self.sleeps_take_real_time = real_time
        self.how_to_repeat: str | None = None  # for errors, in place of the session's own policy and seed
        self.actors = Actors()
        self.observers: list[Observer] = []
        self.step_observers: list[Observer] = []
        self.evidence = Evidence()  # the limits of the scheduler that this run has met
        self.outer: Scope | None = None
        self.is_open = False
        self.choices = 0  # the steps that had an alternative
        self.error: Exception | None = None  # why the scheduler stopped the program
        self.failure: Exception | None = None  # an error in our own code, which was kept from the program
        self.uncontrolled: str | None = None  # the sort of event loop that the program ran, if we could not control it
        self.session_indices = itertools.count()
        self.runs: list[Any] = []  # the traces of the graph runs that are part of its schedule
        self.task_class: Any = None
        self.times_threads = False  # the time limit holds even while no loop runs
        self.is_self_contained = False  # nothing outside can end a wait, so even a lone thread waits by the scheduler
        self.orders_processes = True  # or else its children are outside work, as those must be that are to outlast it
        self.has_processes = False
        self.has_other_children = False  # processes that take no turns
        self.ends_children = False  # none of them may outlive it
        self.left_running: list[Any] = []  # the children that have
        self.first_run_name = ""  # if the scope is about that one run
        self.has_other_hashes = False
        self._log: list[LogEntry] = []
        self.set_order(policy)

    def set_order(self, order: Any, faults: Iterable[str] = (), targets: Iterable[str] = ()) -> None:
        """Before it is opened. `targets` are the tasks and cancel scopes that the `cancel` fault may strike."""
        self.rules = rules_for(order)
        if isinstance(order, ScopeReplay):
            faults = order.schedule.faults
            targets = [key.partition(":")[2] for key in order.schedule.takes if key.startswith("cancel:")]
            if OTHER_HASHES in order.schedule.takes:
                self.vary_hashes()
        self.order = order
        self.order_name, self.start = policies.resolve(order)
        bounds = dict(fault.partition("=")[::2] for fault in faults)
        self.faults: Mapping[str, float] = {name: float(bound or math.inf) for name, bound in bounds.items()}
        self.targets = frozenset(targets)
        self.are_faults_on = True  # a test turns them off around its fixtures
        self.waits = self._start_policy(lane=0)
        self._choices: WaitPolicy | None = None

    def _start_policy(self, lane: int) -> WaitPolicy:
        return policies.start_on_waits(self.start, Setting(None, (), self.seed, 1 << 62, lane))

    def hash_of(self, actor: Actor) -> int:
        """A task's hash decides its place in a set. Python takes it from an address, which no schedule could repeat."""
        return zlib.crc32(actor.key.encode(), self.has_other_hashes)

    def vary_hashes(self) -> None:
        """Give sets of tasks another order, as another process would."""
        self.has_other_hashes = True
        self._log.append((CHOSEN, OTHER_HASHES, FAULT))

    def has_fault(self, name: str) -> bool:
        return name in self.faults and self.are_faults_on and self.error is None

    # Observers.

    def observe(self, observer: Observer, first: bool = False) -> None:
        observer.guard()
        self.observers.insert(0 if first else len(self.observers), observer)
        if observer.follows_steps:
            self.follow_steps(observer)

    def follow_steps(self, observer: Observer) -> None:
        self.step_observers = [*self.step_observers, observer]  # a new list, since the old may be being walked

    def stop_following_steps(self, observer: Observer) -> None:
        self.step_observers = [each for each in self.step_observers if each is not observer]

    def run_observers(self) -> list[Observer]:
        """Those of the scopes around this one hear of graph runs too, but never of a trial's."""
        if self.outer is None or (self.is_trial and not self.is_parent):
            return self.observers
        return [*self.observers, *self.outer.run_observers()]

    def find(self, kind: type[SomeObserver]) -> SomeObserver | None:
        return next((each for each in self.observers if isinstance(each, kind)), None)

    def synchronized(self, operation: Sync, thing: Any) -> None:
        for observer in self.step_observers:
            observer.synchronized(operation, thing)

    def will_call(self, function: Any) -> None:
        for observer in self.observers:
            observer.will_call(function)

    def fault_injected(self, kind: str, actor: Actor, what: str, delay: float = 0.0) -> None:
        for observer in self.observers:
            observer.fault_injected(kind, actor, what, delay)

    def error_lost(self, error: BaseException, how: str) -> None:
        for observer in self.observers:
            observer.error_lost(error, how)

    def add_actor(self, thing: Any, actor: Actor, made: Any = None) -> None:
        actor = self.actors.known[thing] = self.actors.known.get(thing) or actor
        for observer in self.observers:
            observer.actor_made(actor, thing if made is None else made)

    def timer_set(self, timer: Any) -> None:
        if not timer.is_sleep and timer.actor.owner is not None:
            self.actors.concurrent.add(timer.actor.owner)
        for observer in self.observers:
            observer.timer_set(timer)

    # Picking.

    def offer(self, wait: Wait) -> None:
        self.waits.add(wait)
        if len(self._log) < _KEPT_EVENTS:
            self._log.append((OFFERED, wait.key, wait.rank))
        for observer in () if wait.is_remote else self.step_observers:
            observer.offered(wait)

    def withdraw(self, wait: Wait) -> None:
        self.waits.discard(wait)
        if len(self._log) < _KEPT_EVENTS:
            self._log.append((WITHDRAWN, wait.key, READY))
        for observer in () if wait.is_remote else self.step_observers:
            observer.withdrawn(wait)

    def pick(self, oldest: Wait, has_choice: bool) -> Wait:
        picked = self.waits.pick()
        self._note_pick(picked)
        if has_choice:
            self.choices += 1
            if picked is not oldest and picked.rank != FAULT and picked.kind != "Tick":
                for observer in self.observers:
                    observer.reordered(picked, oldest)
        return picked

    def take_without_asking(self, wait: Wait) -> None:
        self.waits.discard(wait)
        self._note_pick(wait)

    def _note_pick(self, wait: Wait) -> None:
        if len(self._log) < _KEPT_EVENTS:
            self._log.append((PICKED, wait.key, READY))

    def chooses(self, fault: str, actor: Actor, key: str) -> bool:
        """Whether the policy injects a fault that must be decided at once, in the middle of a step."""
        if self._choices is None:
            self._choices = self._start_policy(lane=1)
        usual, faulty = Wait(actor, key + "-on-time"), Wait(actor, f"{fault}:{key}", FAULT)
        self._choices.add(usual)
        self._choices.add(faulty)
        is_chosen = self._choices.pick() is faulty
        self._choices.discard(usual if is_chosen else faulty)
        self.choices += 1
        if is_chosen:
            self._log.append((CHOSEN, faulty.key, FAULT))
        return is_chosen

    def schedule(self) -> ScopeSchedule:
        """What repeats the order so far."""
        if len(self._log) >= _KEPT_EVENTS or len(self.runs) > _KEPT_RUNS or any(trace.truncated for trace in self.runs):
            raise TraceLimitError("The program was too long for its schedule to be kept. Repeat it by seed.")
        if self.rules.stored_schedule is not None:
            return self.rules.stored_schedule
        holds, takes = departures(self._log)
        runs = {trace.setting.name: trace.among_others() for trace in self.runs}
        runs = {name: run for name, run in runs.items() if len(run.steps) > 1}
        return ScopeSchedule(holds, takes, runs, version_for(self.has_processes))

    def keep_run(self, trace: Any) -> None:
        if not self.is_trial and self.error is None:  # training may take any time, so each run renews the limits
            self.allowance.renew(self.allowance.limits)
        if len(self.runs) <= _KEPT_RUNS:
            self.runs.append(trace)

    def stop(self, error: Exception) -> None:
        """Note why the program is being stopped, and give it a little room to wind down."""
        if self.error is None:
            self.error = error
            for observer in self.observers:
                observer.program_stopped(error)
        self.allowance.renew(Limits(CLEANUP_STEPS, CLEANUP_SECONDS))
