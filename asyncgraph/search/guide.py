"""The policies of a search's runs: one that follows a list of deviations, and one that goes by a seed."""

from __future__ import annotations

import collections
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .. import policies
from ..core.schedule import LONE_RUN
from ..policies.holds import Holds
from ..policies.setting import Setting
from ..policies.waits import FAULT, READY, SLOW, Actor, Wait, WaitPolicy, point_key
from ..watch.recorder import StepRecorder
from .dpor.following import Following
from .orders import Deviation, Order, Reversal

OFFERED = "?"  # after a step's key, it names the moment at which that comes on offer
_MOST_DECISIONS = 2_000  # that one run reports
_MOST_DELAYS = 500
_AT_A_BARRIER = -1  # in place of the number of a hold


class Guide:
    """It notes where in the run each deviation took hold, since a new branch keeps only those before its own."""

    recorder: StepRecorder | None = None

    def __init__(self, order: Order) -> None:
        self.order = order
        self.took_hold_at: dict[int, int] = {}  # by the number of the deviation, the recorder's serial then
        self.released_by: dict[str, int] = {}  # for each held step, the index of the segment that released it
        self.released_at: dict[str, int] = {}  # and the serial then
        self.needless: set[int] = set()  # deviations whose step never had to be held
        self.overruled: dict[str, int] = {}  # each with the serial at which it had to go
        self.choices: list[Reversal] = []  # those after the last deviation, each with an option that was not taken
        self.is_cut_short = False
        self.waits: _GuidedWaits | None = None
        self.following: Following | None = None
        self.ops: Any = None  # what the guide of a graph's runs keeps
        self._counts: collections.Counter[str] = collections.Counter()
        self._options = {each.key: (number, each.choice) for number, each in enumerate(order.deviations) if each.choice}

    @property
    def serial(self) -> int:
        return self.recorder.serial if self.recorder is not None else len(self._counts)

    @property
    def has_strayed(self) -> bool:
        if self.following is not None:
            return self.following.has_strayed
        return len(self.needless.union(self.took_hold_at)) < len(self.order.deviations)

    def _start(self, setting: Setting) -> Any:
        if setting.plan is not None and self.order.is_aimed:
            return policies.BUILT_IN["adversarial"](setting)
        if setting.plan is not None:
            return setting.plan.guided(self, setting)
        if setting.lane:
            return _GuidedChoices(self)
        if self.order.prefix is not None:
            self.following = Following(self.order.prefix)
            return self.following
        self.waits = _GuidedWaits(self)
        return self.waits

    def takes(self, key: str) -> str | None:
        """The option that a deviation gives for this choice."""
        if key not in self._options:
            return None
        number, option = self._options.pop(key)
        self.took_hold_at[number] = self.serial
        return option

    def decide(self, name: str, keys: Sequence[str], state_after: Callable[[int | None], int]) -> int:
        """The place of the op to take. `state_after` names the state after each, or with None the state now."""
        self._counts[name] += 1
        where = f"{name} {self._counts[name]}"
        if (option := self.takes(where)) in keys:
            return keys.index(option)
        if len(self.choices) >= _MOST_DECISIONS:
            self.is_cut_short = True
        elif not self.has_strayed:
            held = tuple(each for each in self.order.deviations if not each.choice)
            context = held, self.recorder.serial if self.recorder else 0, name
            now, usual = (hash((context, state_after(place), place is None and frozenset(keys))) for place in (None, 0))
            for place, key in list(enumerate(keys))[1:]:
                states = now, hash((context, state_after(place), False)), usual
                self.choices.append(Reversal(len(self.order.deviations), Deviation(where, choice=key), states=states))
        return 0

    def __repr__(self) -> str:
        return "explore"


class _GuidedWaits(Holds):
    def __init__(self, guide: Guide) -> None:
        self._guide = guide
        self._deviations = [(number, each) for number, each in enumerate(guide.order.deviations) if not each.choice]
        super().__init__([(each.key, each.until) for _, each in self._deviations], {})
        self._wanted: set[str] = set()
        self._delays = 0 if any(fault.startswith("delay") for fault in guide.order.faults) else _MOST_DELAYS
        self._is_picking = False

    def is_ordinary(self, wait: Wait) -> bool:
        return wait.rank in (READY, SLOW) or wait.key in self._wanted

    def add(self, wait: Wait) -> None:
        super().add(wait)
        if self._releases:
            self.happened(wait.key + OFFERED)

    def pauses_at(self, actor: Actor, label: str, count: int) -> bool:
        if (label, count) in self._guide.order.barriers:
            self._holds.setdefault(point_key(actor, label, count), collections.deque([_AT_A_BARRIER]))
            return True
        return super().pauses_at(actor, label, count)

    def pick(self) -> Wait:
        self._is_picking = True
        try:
            return super().pick()
        finally:
            self._is_picking = False

    def took_hold(self, number: int) -> None:
        if number == _AT_A_BARRIER:
            return
        number, deviation = self._deviations[number]
        self._guide.took_hold_at.setdefault(number, self._guide.serial)
        self._wanted.update(deviation.wants)
        for key in deviation.wants:
            if (fault := self._optional.pop(key, None)) is not None:
                self.add(fault)

    def released(self, key: str, number: int, name: str) -> None:
        guide = self._guide
        guide.needless.add(self._deviations[number][0])
        guide.released_at[key] = guide.serial
        if guide.recorder is not None:  # a pick's segment has yet to begin
            guide.released_by[key] = len(guide.recorder.recording.segments) - (not self._is_picking)

    def overruled(self, key: str, number: int) -> None:
        self._guide.overruled[key] = self._guide.serial

    def delaying_tick(self) -> Wait | None:
        self._delays += 1
        ticks = (wait for wait in self._optional.values() if wait.rank == FAULT and wait.kind == "Tick")
        return next(ticks, None) if self._delays < _MOST_DELAYS else None


class _GuidedChoices(WaitPolicy):
    """Decides the faults that strike in the middle of a step. It is offered the usual way, and then the faulty one."""

    def __init__(self, guide: Guide) -> None:
        self._guide = guide
        self._offered: list[Wait] = []
        self._held = {"delay:" + each.key for each in guide.order.deviations if not each.choice}

    def add(self, wait: Wait) -> None:
        self._offered.append(wait)

    def discard(self, wait: Wait) -> None:
        self._offered.clear()

    def pick(self) -> Wait:
        guide, (usual, faulty) = self._guide, self._offered
        if faulty.key in self._held or guide.takes(faulty.key):  # a sleep that is held may be as late as it takes
            return faulty
        if not faulty.key.startswith("delay:") and not guide.has_strayed:
            guide.choices.append(Reversal(len(guide.order.deviations), Deviation(faulty.key, choice="on")))
        return usual


class Seeded(NamedTuple):
    """A built-in policy under a seed of its own, whatever the seeds of the program's sessions."""

    policy: str
    seed: int

    def _start(self, setting: Setting) -> Any:
        start = policies.BUILT_IN[self.policy]
        setting = setting._replace(
            seed=self.seed, run=zlib.crc32(setting.name.encode()) if setting.name != LONE_RUN else 0
        )
        return start(setting) if setting.plan else policies.start_on_waits(start, setting)
