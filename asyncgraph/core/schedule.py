"""Schedules: short strings that repeat an outcome.

    ag1:Assign,AssignAdd:read,while/Assign@2,Div:fails

Version 1 orders one run. A step is an op's name, percent-encoded; then `@` and its iteration in each enclosing
loop; then `:read`, `:write` or `:fetch0` for a part of an op. `:fails` marks the step at which the run failed, and
a last item `:stops` marks a run that ended early for another reason.

    ag3:t1.1-1+t1.2-1,main.h1/get.pool/2+,timeout:t1-4@2;t1-r1=Assign~1,Assign

Version 3 orders a controlled scope, by where it departs from first come, first served. `A+B` holds step A until B has
been taken, and `A+` for as long as anything else can go. `@2` takes a step that would otherwise not be taken yet, such
as a fault, when it is offered the second time. `A+A` stops a thread at a switch point, and lets it go on at once.
After each `;` come a run's name and its steps, as in version 1.

Version 4 is like version 3, but the child processes that run Python take turns too.

Version 2 is like version 3, but `A+3` passes A over three times, and it is replayed with fewer switch points.
"""

from __future__ import annotations

import collections
import enum
import re
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import ScheduleError

_STEP = re.compile(r"([^@:,\s]+)(?:@(\d{1,18}(?:\.\d{1,18})*))?(?::(read|write|fetch\d{1,9}))?", re.ASCII)
_DEPARTURES = {
    2: re.compile(r"([\w.:-]+)(?:\+(\d{1,9})|@(\d{1,9}))", re.ASCII),
    3: re.compile(r"([\w.:/-]+)(?:\+([\w.:/-]*)|@(\d{1,9}))", re.ASCII),
}
_DEPARTURES[4] = _DEPARTURES[3]
_RUN = re.compile(r"([\w.-]+)=(.*)", re.ASCII)


class Ending(enum.Enum):
    FINISHED = ""
    FAILED = ":fails"
    STOPPED = ":stops"


class StepName(NamedTuple):
    op: str
    path: tuple[int, ...]
    part: str

    @classmethod
    def of(cls, task: Any, names: Mapping[Any, str] | None = None) -> StepName:
        op = task.node.operation
        return cls(op.name if names is None else names[op], task.path, task.node.part)

    def __str__(self) -> str:
        path = "@" + ".".join(map(str, self.path)) if self.path else ""
        return urllib.parse.quote(self.op) + path + (":" + self.part if self.part else "")


class Schedule(NamedTuple):
    """The order of one run."""

    steps: tuple[StepName, ...]
    ending: Ending

    @classmethod
    def of(
        cls, tasks: Iterable[Any], ending: Ending = Ending.FINISHED, names: Mapping[Any, str] | None = None
    ) -> Schedule:
        return cls(tuple(StepName.of(task, names) for task in tasks), ending)

    @classmethod
    def from_body(cls, body: str) -> Schedule:
        ending = next((mark for mark in (Ending.FAILED, Ending.STOPPED) if body.endswith(mark.value)), Ending.FINISHED)
        body = body.removesuffix(ending.value).removesuffix("," if ending is Ending.STOPPED else "")
        steps = []
        for item in body.split(",") if body else ():
            op, path, part = _matched(_STEP, item)
            steps.append(
                StepName(urllib.parse.unquote(op), tuple(map(int, path.split("."))) if path else (), part or "")
            )
        if len(set(steps)) < len(steps):
            ((twice, _),) = collections.Counter(steps).most_common(1)
            raise ScheduleError(f"The schedule names {str(twice)!r} twice.")
        return cls(tuple(steps), ending)

    @property
    def body(self) -> str:
        separator = "," if self.ending is Ending.STOPPED and self.steps else ""
        return ",".join(map(str, self.steps)) + separator + self.ending.value

    def __str__(self) -> str:
        return "ag1:" + self.body


class ScopeSchedule(NamedTuple):
    """The order of a controlled scope."""

    holds: Mapping[str, str]  # what each held step waits for; in version 2, a count
    takes: Mapping[str, int]
    runs: Mapping[str, Schedule]
    version: int = 3

    @classmethod
    def from_body(cls, body: str, version: int) -> ScopeSchedule:
        departures, *runs = body.split(";")
        items = [_matched(_DEPARTURES[version], item) for item in departures.split(",") if departures]
        holds = {key: until for key, until, count in items if count is None}
        takes = {key: int(count) for key, _, count in items if count is not None}
        sections = [_matched(_RUN, run) for run in runs]
        return cls(holds, takes, {name: Schedule.from_body(steps) for name, steps in sections}, version)

    @property
    def faults(self) -> tuple[str, ...]:
        """The key of a fault's step starts with the fault's name."""
        keys = [*self.takes, *self.holds, *self.holds.values()]
        return tuple(fault for fault in FAULTS if any(key.startswith(fault + ":") for key in keys))

    def __str__(self) -> str:
        items = [f"{key}+{until}" for key, until in self.holds.items()]
        items += [f"{key}@{count}" for key, count in self.takes.items()]
        runs = [f"{name}={run.body}" for name, run in self.runs.items()]
        return f"ag{self.version}:" + ";".join([",".join(items), *runs])


FAULTS = ("delay", "timeout", "cancel", "preempt", "split", "reset")
LONE_RUN = "r"  # the name of the run, in the schedule of a scope that is about one run
FIRST_COME = ScopeSchedule({}, {}, {})


def parse_schedule(text: str) -> Schedule | ScopeSchedule:
    header = re.match(r"ag(\d{1,9}):", text.strip(), re.ASCII)
    if header is None:
        raise ScheduleError(f"{text[:60]!r} is not a schedule, which starts with 'ag1:', 'ag2:', 'ag3:' or 'ag4:'.")
    version, body = int(header[1]), text.strip()[header.end() :]
    if version not in (1, 2, 3, 4):
        raise ScheduleError(f"This schedule has format {version}; this release reads formats 1 to 4.")
    return Schedule.from_body(body) if version == 1 else ScopeSchedule.from_body(body, version)


def _matched(pattern: re.Pattern[str], item: str) -> Sequence[str]:
    match = pattern.fullmatch(item)
    if match is None:
        raise ScheduleError(f"The schedule's step {item[:60]!r} is malformed.")
    return match.groups()
