"""Schedules: short strings that name a run's racing steps in order.

    ag1:Assign,AssignAdd:read,while/Assign@2,Div:fails

`ag1` is the format's version. A step is an op's name, percent-encoded; then `@` and its iteration in each
enclosing loop; then `:read`, `:write` or `:fetch0` for a part of an op. `:fails` marks the step at which
the run failed, and a last item `:stops` marks a run that ended early for another reason.
"""

from __future__ import annotations

import collections
import enum
import re
import urllib.parse
from collections.abc import Iterable
from typing import NamedTuple

from ..errors import ScheduleError
from .flow import Task

VERSION = 1
_STEP = re.compile(r"([^@:,\s]+)(?:@(\d{1,18}(?:\.\d{1,18})*))?(?::(read|write|fetch\d{1,9}))?", re.ASCII)


class Ending(enum.Enum):
    FINISHED = ""
    FAILED = ":fails"
    STOPPED = ":stops"


class StepName(NamedTuple):
    op: str
    path: tuple[int, ...]
    part: str

    @classmethod
    def of(cls, task: Task) -> StepName:
        return cls(task.node.operation.name, task.path, task.node.part)

    def __str__(self) -> str:
        path = "@" + ".".join(map(str, self.path)) if self.path else ""
        return urllib.parse.quote(self.op) + path + (":" + self.part if self.part else "")


class Schedule(NamedTuple):
    steps: tuple[StepName, ...]
    ending: Ending

    @classmethod
    def of(cls, tasks: Iterable[Task], ending: Ending = Ending.FINISHED) -> Schedule:
        return cls(tuple(map(StepName.of, tasks)), ending)

    @classmethod
    def parse(cls, text: str) -> Schedule:
        header = re.match(r"ag(\d{1,9}):", text.strip(), re.ASCII)
        if header is None:
            raise ScheduleError(f"{text[:60]!r} is not a schedule, which starts with 'ag{VERSION}:'.")
        if int(header[1]) != VERSION:
            raise ScheduleError(f"This schedule has format {header[1]}; this release reads format {VERSION}.")
        body = text.strip()[header.end() :]
        ending = next((mark for mark in (Ending.FAILED, Ending.STOPPED) if body.endswith(mark.value)), Ending.FINISHED)
        body = body.removesuffix(ending.value).removesuffix("," if ending is Ending.STOPPED else "")
        steps = []
        for item in body.split(",") if body else ():
            match = _STEP.fullmatch(item)
            if match is None:
                raise ScheduleError(f"The schedule's step {item[:60]!r} is malformed.")
            path = tuple(map(int, match[2].split("."))) if match[2] else ()
            steps.append(StepName(urllib.parse.unquote(match[1]), path, match[3] or ""))
        if len(set(steps)) < len(steps):
            ((twice, _),) = collections.Counter(steps).most_common(1)
            raise ScheduleError(f"The schedule names {str(twice)!r} twice.")
        return cls(tuple(steps), ending)

    def __str__(self) -> str:
        separator = "," if self.ending is Ending.STOPPED and self.steps else ""
        return f"ag{VERSION}:" + ",".join(map(str, self.steps)) + separator + self.ending.value
