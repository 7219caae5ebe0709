"""Schedules: short strings that repeat an outcome.

    ag1:Assign,AssignAdd:read,while/Assign@2,Div:fails

Version 1 orders one run. A step is an op's name, percent-encoded; then `@` and its iteration in each enclosing
loop; then `:read`, `:write` or `:fetch0` for a part of an op. `:fails` marks the step at which the run failed, and
a last item `:stops` marks a run that ended early for another reason.

    ag2:t1.2-1+3,timeout:t1-4@2;t1-r1=Assign~1,Assign

Version 2 orders a controlled scope, by where it departs from first come, first served. `+3` passes a wait over
three times. `@2` takes a step that would otherwise not be taken yet, such as a fault, when it is offered the second
time. After each `;` come a run's name and its steps, as in version 1.
"""

from __future__ import annotations

import collections
import enum
import re
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..dataflow.analysis.flow import Task
from ..dataflow.graph.ops import Operation
from ..errors import ScheduleError

_STEP = re.compile(r"([^@:,\s]+)(?:@(\d{1,18}(?:\.\d{1,18})*))?(?::(read|write|fetch\d{1,9}))?", re.ASCII)
_DEPARTURE = re.compile(r"([\w.:-]+)([+@])(\d{1,9})", re.ASCII)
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
    def of(cls, task: Task, names: Mapping[Operation, str] | None = None) -> StepName:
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
        cls, tasks: Iterable[Task], ending: Ending = Ending.FINISHED, names: Mapping[Operation, str] | None = None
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

    holds: Mapping[str, int]
    takes: Mapping[str, int]
    runs: Mapping[str, Schedule]

    @classmethod
    def from_body(cls, body: str) -> ScopeSchedule:
        departures, *runs = body.split(";")
        items = [_matched(_DEPARTURE, item) for item in departures.split(",") if departures]
        holds, takes = ({key: int(count) for key, sign, count in items if sign == wanted} for wanted in "+@")
        sections = [_matched(_RUN, run) for run in runs]
        return cls(holds, takes, {name: Schedule.from_body(steps) for name, steps in sections})

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key.partition(":")[0] for key in self.takes if ":" in key))

    def __str__(self) -> str:
        items = [
            f"{key}{sign}{count}" for sign, part in zip("+@", self[:2], strict=True) for key, count in part.items()
        ]
        return "ag2:" + ";".join([",".join(items), *(f"{name}={run.body}" for name, run in self.runs.items())])


LONE_RUN = "r"  # the name of the run, in the schedule of a scope that is about one run
FIRST_COME = ScopeSchedule({}, {}, {})


def parse_schedule(text: str) -> Schedule | ScopeSchedule:
    header = re.match(r"ag(\d{1,9}):", text.strip(), re.ASCII)
    if header is None:
        raise ScheduleError(f"{text[:60]!r} is not a schedule, which starts with 'ag1:' or 'ag2:'.")
    if int(header[1]) not in (1, 2):
        raise ScheduleError(f"This schedule has format {header[1]}; this release reads formats 1 and 2.")
    return (Schedule if int(header[1]) == 1 else ScopeSchedule).from_body(text.strip()[header.end() :])


def _matched(pattern: re.Pattern[str], item: str) -> Sequence[str]:
    match = pattern.fullmatch(item)
    if match is None:
        raise ScheduleError(f"The schedule's step {item[:60]!r} is malformed.")
    return match.groups()
