"""The policy of a search that reruns: first come, first served, but for a list of deviations.

A step that a deviation passes over stays behind for as long as anything else can go. So one deviation can stand for
"this reply is slow", and a search that tries few deviations first meets most faults early.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple, cast

from ..core.schedule import StepName
from ..core.verdict import undeclared_ops
from ..dataflow.analysis.flow import Item, Node, Task, written_order
from ..dataflow.executor.plan import Plan
from ..dataflow.search.regions import affected, branching_ranks
from ..policies.setting import Setting
from ..policies.waits import FAULT, OWNER, Actor, Wait, in_turn
from ..runtime.scope import Scope
from .history import History, task_of

Where = tuple[str, int]  # a ready set, and a count of its decisions

ALL_LATE = "*"
_MAX_DECISIONS = 2_000  # that one run reports
_FAILURE, _PYTHON = "failure", "python"


class Order(NamedTuple):
    """How to order one run of a program. It holds plain values, so that it can cross to another process."""

    deviations: tuple[tuple[Where, str], ...] = ()
    seed: int | None = None  # the adversary's, in place of deviations
    schedule: str | None = None  # or one to follow
    late: str = ""  # an undeclared op that goes as late as it can; ALL_LATE reverses them all
    failing: frozenset[str] = frozenset()  # steps that have been seen to fail, and so conflict with the others
    watches_failures: bool = False  # what a failed run leaves counts
    faults: tuple[str, ...] = ()
    targets: tuple[str, ...] | None = ()  # of the cancel fault; None to find them


class Decision(NamedTuple):
    where: Where
    state: int
    options: Sequence[tuple[str, int | None]]  # the one taken first; each with the state that it leads to, if known


class Guide:
    scope: Scope | None = None

    def __init__(self, order: Order) -> None:
        self.order = order
        self.history = History()
        self.decisions: list[Decision] = []  # those after the last deviation
        self.undeclared: list[tuple[str, int]] = []  # as they ran, each with a mask of those that it had to follow
        self.assumptions: list[str | None] = []
        self.made_at: dict[Task, int] = {}  # how many decisions there had been when each step was picked
        self.is_cut_short = False
        self._deviations = dict(order.deviations)
        self._counts: collections.Counter[str] = collections.Counter()

    @property
    def has_strayed(self) -> bool:
        return bool(self._deviations)

    def _start(self, setting: Setting) -> Any:
        return _Waits(self, f"waits {setting.lane}") if setting.plan is None else _Steps(self, setting)

    def decide(self, name: str, keys: Sequence[str], term_of: Callable[[int], int] | None = None) -> int:
        """The place of the option to take."""
        self._counts[name] += 1
        where = name, self._counts[name]
        if self._deviations:
            if self._deviations.get(where) not in keys:
                return 0
            return keys.index(self._deviations.pop(where))
        if len(self.decisions) < _MAX_DECISIONS:
            rest, total = self._rest_of_state(), self.history.total
            after = [None if term_of is None else hash((rest, total + term_of(place))) for place in range(len(keys))]
            offered = name, frozenset(key for key in keys if not key.startswith("loop"))
            self.decisions.append(Decision(where, hash((rest, total, offered)), list(zip(keys, after, strict=True))))
        else:
            self.is_cut_short = True
        return 0

    def _rest_of_state(self) -> int:
        """What is under way, which the history of what has run does not settle."""
        if self.scope is None:
            return 0
        scheduler, actor_of = self.scope.scheduler, self.scope.actor_of
        queued = [tuple(self.history.name_callbacks(each.loop._ready, actor_of)) for each in scheduler.loops]
        ready = frozenset((wait.actor.key, wait.name) for wait in scheduler.ready if wait.kind not in ("Turn", "Timer"))
        now = scheduler.clock.now
        timers = frozenset(
            (timer.key, round(min(max(timer.when - now, 0), 1e9) * 1000)) for timer in scheduler.timers.pending()
        )
        return hash((*queued, ready, timers))

    def __repr__(self) -> str:
        return "explore"


class _Waits:
    def __init__(self, guide: Guide, name: str) -> None:
        self._guide = guide
        self._name = name
        self._ready: dict[Wait, bool] = {}  # with whether it has been passed over

    def add(self, wait: Wait) -> None:
        self._ready[wait] = False

    def discard(self, wait: Wait) -> None:
        del self._ready[wait]

    def pick(self) -> Wait:
        ready, guide = self._ready, self._guide
        options = in_turn(ready)
        scope = guide.scope
        if (
            len(options) > 1
            and scope is not None
            and scope.lone_runs
            and not (guide.order.watches_failures and guide.order.failing)
        ):
            options = _of_one_op(options, scope.concurrent)
        place = guide.decide(self._name, [wait.key for wait in options]) if len(options) > 1 else 0
        picked = options[place]
        if picked.rank == FAULT:
            guide.history.note(picked.key, ())
        else:
            ready.update({wait: True for wait in options[:place] if not wait.rank})
        del ready[picked]
        return picked


def _of_one_op(waits: list[Wait], concurrent: Collection[Actor]) -> list[Wait]:
    """The first, and those that can act within the same op. In a run alone, declared state orders different ops."""

    def owners(wait: Any) -> set[Actor | None]:
        if wait.kind != "Turn":
            return {wait.actor.owner}
        handles = [(handle._context.get(OWNER), task_of(handle)) for handle in wait.control.loop._ready]
        return {owner for owner, task in handles if owner is not None or task is None}

    def parties(wait: Wait) -> set[Actor | None]:
        found = owners(wait)  # a thread may work for any op
        return found.union(concurrent) - {None} if None in found else found

    first = parties(waits[0])
    turn = next((found for wait in waits if wait.kind == "Turn" and (found := parties(wait)) & first), first)
    return [wait for wait in waits if wait is waits[0] or wait.rank == FAULT or parties(wait) & (first | turn)]


class _Steps:
    """Takes the steps whose order cannot matter, and then decides among the others."""

    def __init__(self, guide: Guide, setting: Setting) -> None:
        self._guide = guide
        self._setting = setting
        self._conflicts = conflicts = setting.conflicts
        self._may_fail = any(name.startswith(setting.name + " ") for name in guide.order.failing)
        self._is_watched = setting.is_gated or (self._may_fail and guide.order.watches_failures)
        if "ranks" not in conflicts.memo:
            conflicts.memo["ranks"] = branching_ranks(conflicts, affected(conflicts))
        self._harmless: collections.deque[Task] = collections.deque()
        self._undeclared: list[Task] = []
        self._options: dict[Task, bool] = {}  # with whether it has been passed over
        self._follows: dict[Node, int] = {}
        if not setting.is_gated and not setting.lane:
            guide.assumptions.append(undeclared_ops(setting.flow))

    def add(self, task: Task) -> None:
        node, function = task.node, task.node.function
        is_call = function is not None and not (node.is_mapped and type(task.iteration) is not Item)
        is_undeclared = is_call and function is not None and function.is_undeclared
        may_fail = self._may_fail and step_key(self._setting, task) in self._guide.order.failing
        is_seen = self._is_watched and (is_undeclared or self._is_seen_by_others(task, is_call))
        if self._conflicts.is_racing(task) or may_fail or is_seen:
            self._options[task] = False
        else:
            (self._undeclared if is_undeclared else self._harmless).append(task)

    def _is_seen_by_others(self, task: Task, is_call: bool) -> bool:
        if task.node.function is None:
            return task.node in cast("Plan", self._setting.plan).shared(self._setting.unset)
        return is_call and bool(task.node.function.keys) and (self._may_fail or not task.node.may_suspend)

    def pick(self) -> Task:
        task = self._harmless.popleft() if self._harmless else self._pick_undeclared() or self._decide()
        self._guide.made_at[task] = len(self._guide.decisions)
        if self._follows:
            for source in task.node.sources():
                self._follows[task.node] = self._follows.get(task.node, 0) | self._follows.get(source, 0)
        return task

    def _pick_undeclared(self) -> Task | None:
        guide, tasks = self._guide, self._undeclared
        if not tasks:
            return None
        tasks.sort(key=written_order, reverse=guide.order.late != ALL_LATE)
        if step_key(self._setting, tasks[-1]) == guide.order.late:
            tasks.insert(0, tasks.pop())
            if len(tasks) == 1 and self._options:
                return None
        task, follows = tasks.pop(), 0
        for source in task.node.sources():
            follows |= self._follows.get(source, 0)
        self._follows[task.node] = self._follows.get(task.node, 0) | 1 << len(guide.undeclared)
        guide.undeclared.append((step_key(self._setting, task), follows))
        return task

    def _uses(self, task: Task) -> list[tuple[Hashable, bool]]:
        uses: list[tuple[Hashable, bool]] = [(a.resource, a.writes) for a in self._conflicts.by_node.get(task.node, ())]
        if task.node.function is not None and task.node.function.is_undeclared:
            uses.append((_PYTHON, True))
        if self._may_fail:
            uses.append((_FAILURE, step_key(self._setting, task) in self._guide.order.failing))
        return [((self._setting.name, resource), writes) for resource, writes in uses]

    def _decide(self) -> Task:
        guide, ready, ranks = self._guide, self._options, self._conflicts.memo["ranks"]
        options = sorted(ready, key=lambda task: (ready[task], written_order(task)))
        if not self._is_watched and not self._may_fail:
            lowest = min(ranks[task.node] for task in options)
            options = [task for task in options if ranks[task.node] == lowest]
        keys, place = [step_key(self._setting, task) for task in options], 0
        if len(options) > 1:
            name = f"{self._setting.name} {self._setting.lane}"
            place = guide.decide(name, keys, lambda place: guide.history.term(keys[place], self._uses(options[place])))
        guide.history.note(keys[place], self._uses(options[place]))
        ready.update(dict.fromkeys(options[:place], True))
        del ready[options[place]]
        return options[place]


def step_key(setting: Setting, task: Task) -> str:
    return f"{setting.name} {StepName.of(task, setting.flow.local_names)}"
