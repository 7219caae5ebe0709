"""`schedules()`: a policy whose choices Hypothesis draws."""

from __future__ import annotations

import collections
import random
from typing import TYPE_CHECKING

import hypothesis
from hypothesis import strategies

from ..policies.setting import Setting
from ..policies.waits import FAULT, Actor, Wait, WaitPolicy

if TYPE_CHECKING:
    from ..dataflow.analysis.flow import OpStep

_MAX_DRAWS = 300  # for one example; past that, one more draw seeds the rest, so no health check trips
_PAUSES_AT_A_POINT = 3  # each pause costs a draw


class DrawnSchedule:
    """First come, first served, except that a step may be put off: a wait, or a racing op until one that it
    conflicts with has run.

    Each such choice is one draw that shrinks to "no", so a failure shrinks to the fewest reorderings.
    """

    def __init__(self, source: random.Random) -> None:
        self.reorderings: list[tuple[str, str]] = []  # (the step that went first, the one it overtook)
        self._source: random.Random | None = source
        self._draws = 0

    def _start(self, setting: Setting) -> _Postponing | _PostponingWaits:
        return _PostponingWaits(self) if setting.plan is None else _Postponing(self, setting)

    def _puts_off(self) -> bool:
        self._draws += 1
        if self._draws == _MAX_DRAWS and self._source is not None:
            seed = self._source.randint(0, 2**32)
            self._source = random.Random(seed) if seed else None
        return self._source is not None and self._source.randint(0, 1) == 1

    def _overtaken(self, first: OpStep, second: OpStep) -> None:
        self.reorderings.append((first.name, second.name))
        if hypothesis.currently_in_test_context():
            hypothesis.note(
                f"Reordered: {first.name!r} ({first.op.site}) ran before {second.name!r} ({second.op.site})"
            )

    def __repr__(self) -> str:
        return "schedules()"


class _Postponing:
    def __init__(self, schedule: DrawnSchedule, setting: Setting) -> None:
        self._schedule = schedule
        self._conflicts = setting.conflicts
        self._line: collections.deque[OpStep] = collections.deque()
        self._put_off: list[OpStep] = []
        self.add = self._line.append

    def pick(self) -> OpStep:
        line, conflicts = self._line, self._conflicts
        while (
            line
            and line[0].node in conflicts.racing
            and len(line) + len(self._put_off) > 1
            and self._schedule._puts_off()
        ):
            self._put_off.append(line.popleft())
        if not line:
            return self._put_off.pop(0)
        task = line.popleft()
        for overtaken in [other for other in reversed(self._put_off) if conflicts.conflict(task.node, other.node)]:
            self._schedule._overtaken(task, overtaken)
            self._put_off.remove(overtaken)
            line.appendleft(overtaken)
        return task


class _PostponingWaits(WaitPolicy):
    def __init__(self, schedule: DrawnSchedule) -> None:
        self._schedule = schedule
        self._ready: dict[Wait, bool] = {}  # with whether it has been put off
        self._has_paused = False

    def add(self, wait: Wait) -> None:
        self._ready[wait] = self._has_paused and "/" in wait.key

    def discard(self, wait: Wait) -> None:
        del self._ready[wait]

    def pick(self) -> Wait:
        # The steps that need no fault come first, and among those, the ones that have not been put off.
        *options, picked = sorted(self._ready, key=lambda wait: (wait.rank == FAULT, self._ready[wait], wait.rank))
        for wait in options:
            if not self._schedule._puts_off():
                picked = wait
                break
            self._ready[wait] = not wait.rank
        del self._ready[picked]
        return picked

    def pauses_at(self, actor: Actor, label: str, count: int) -> bool:
        self._has_paused = count <= _PAUSES_AT_A_POINT and self._schedule._puts_off()
        return self._has_paused


def schedules() -> strategies.SearchStrategy[DrawnSchedule]:
    """Values for `Session(policy=...)` and `run(main, policy=...)`. One serves any number of runs in its example."""
    return strategies.randoms(use_true_random=False).map(DrawnSchedule)
