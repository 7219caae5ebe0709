"""The schedule of two overlapped requests.

    rq1:3+2:4.1

The test's third request starts, and its second takes over at the third's fourth position. At the second's first
position the turn goes back. With no positions, every order of the two is searched.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..errors import ScheduleError

_BODY = re.compile(r"([1-9]\d{0,5})\+([1-9]\d{0,5}):(\d{1,6}(?:\.\d{1,6})?)?", re.ASCII)


class RequestSchedule(NamedTuple):
    first: int
    second: int
    pauses: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"rq1:{self.first}+{self.second}:{'.'.join(map(str, self.pauses))}"


def parse_request_schedule(text: str) -> RequestSchedule | None:
    """None if it is a schedule of another sort."""
    if (header := re.match(r"rq(\d{1,9}):", text.strip(), re.ASCII)) is None:
        return None
    if int(header[1]) != 1:
        raise ScheduleError(f"This schedule of requests has format {header[1]}; this release reads format 1.")
    if (body := _BODY.fullmatch(text.strip()[header.end() :])) is None:
        raise ScheduleError(f"The schedule {text[:60]!r} is malformed. It looks like 'rq1:1+2:3'.")
    return RequestSchedule(int(body[1]), int(body[2]), tuple(map(int, body[3].split("."))) if body[3] else ())
