"""The policies of a search's runs: one that follows a branch of the prover's tree, and one that goes by a seed."""

from __future__ import annotations

import collections
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .. import policies
from ..core.schedule import LONE_RUN
from ..policies.setting import Setting
from ..policies.waits import Wait, WaitPolicy
from ..watch.steps import StepRecorder
from .dpor.following import Following
from .orders import Order

_MOST_DECISIONS = 2_000  # that one run reports


class Choice(NamedTuple):
    """An option that was not taken."""

    name: str
    option: str
    states: tuple[int, int, int] | None = None


class Guide:
    """It notes where in the run each departure took hold, since a new branch keeps only those before its own."""

    recorder: StepRecorder | None = None

    def __init__(self, order: Order) -> None:
        self.order = order
        self.holds = (*order.holds, *(hold for each in order.departures for hold in each.holds))
        self.took_hold_at: dict[int, int] = {}  # by the number of the departure, the recorder's serial then
        self.choices: list[Choice] = []  # those after the last departure
        self.is_cut_short = False
        self.following: Following | None = None
        self.ops: Any = None  # what the guide of a graph's runs keeps
        self._counts: collections.Counter[str] = collections.Counter()
        self._options = {each.at: (number, each.option) for number, each in enumerate(order.departures) if each.option}

    @property
    def serial(self) -> int:
        return self.recorder.serial if self.recorder is not None else 0

    @property
    def has_strayed(self) -> bool:
        return len(self.took_hold_at) < len(self.order.departures)

    def _start(self, setting: Setting) -> Any:
        if setting.plan is not None and self.order.is_aimed:
            return policies.BUILT_IN["adversarial"](setting)
        if setting.plan is not None:
            return setting.plan.guided(self, setting)
        if setting.lane:
            return _GuidedChoices(self)
        self.following = Following(self)
        return self.following

    def takes(self, key: str) -> str | None:
        """The option that a departure gives for this choice."""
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
            held = tuple(each[:3] for each in self.order.departures if not each.option)
            context = held, self.recorder.serial if self.recorder else 0, name
            now, usual = (hash((context, state_after(place), place is None and frozenset(keys))) for place in (None, 0))
            for place, key in list(enumerate(keys))[1:]:
                states = now, hash((context, state_after(place), False)), usual
                self.choices.append(Choice(where, key, states))
        return 0

    def __repr__(self) -> str:
        return "explore"


class _GuidedChoices(WaitPolicy):
    """Decides the faults that strike in the middle of a step. It is offered the usual way, and then the faulty one."""

    def __init__(self, guide: Guide) -> None:
        self._guide = guide
        self._offered: list[Wait] = []
        self._held = {"delay:" + hold.key for hold in guide.holds}

    def add(self, wait: Wait) -> None:
        self._offered.append(wait)

    def discard(self, wait: Wait) -> None:
        self._offered.clear()

    def pick(self) -> Wait:
        guide, (usual, faulty) = self._guide, self._offered
        if faulty.key in self._held or guide.takes(faulty.key):  # a sleep that is held may be as late as it takes
            return faulty
        if not faulty.key.startswith("delay:") and not guide.has_strayed:
            guide.choices.append(Choice(faulty.key, "on"))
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
