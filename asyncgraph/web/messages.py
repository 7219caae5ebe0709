"""What passes between a test's process and its forks. All of it is plain values."""

from __future__ import annotations

import contextvars
import enum
import inspect
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.secrets import key_text
from ..core.sites import Site
from ..search.orders import Order, Trial

Kept = Mapping[Hashable, Any]  # the objects that requests need and that cannot be sent, such as the application
Row = dict[str, Any]
REQUEST: contextvars.ContextVar[int | None] = contextvars.ContextVar("request", default=None)  # being served, in a fork


class Refused(Exception):
    """The requests cannot be overlapped. The message says why, and what to change."""


class Request(NamedTuple):
    """One call through a test client."""

    send: Callable[[Request, Kept], Any]  # gives its `Answer`, and may be async
    needs: tuple[Hashable, ...]  # from what is kept; the first is the application
    method: str
    path: str
    given: Any = None  # such as the WSGI environ
    body: bytes = b""

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.send)

    @property
    def route(self) -> str:
        return f"{self.method} {key_text(self.path)}".strip()

    @property
    def shape(self) -> str:
        """Equal for requests that differ only in their ids."""
        return re.sub(r"\d+", "0", self.route)


class Sort(enum.Enum):
    SUCCESS, REFUSAL, ERROR = range(3)


class Answer(NamedTuple):
    status: str  # in words that follow "it", as in "gets 409"
    sort: Sort
    body: Any = None
    location: str = ""
    raised_at: Site | None = None
    is_a_page: bool = False  # in HTML
    signs_in: bool = False  # it sets a cookie that is a whole session in itself


NO_ANSWER = Answer("never answers", Sort.ERROR)


class Step(NamedTuple):
    """A statement, or a command for a cache."""

    who: int  # 0 for the request that started first
    position: int  # of the point, among its request's, at which it can be held back
    server: str
    text: str
    values: Any
    line: Site | None  # the nearest that is outside the driver and the ORM
    own_line: Site | None  # the nearest of the user's
    orm: str


class Place(NamedTuple):
    """A database."""

    server: str
    name: str


class Change(NamedTuple):
    """What a run did to a table, a cache or the mail. A row that was updated is in both lists."""

    added: Sequence[Row]
    removed: Sequence[Row] = ()
    new_ids: Mapping[str, frozenset[str]] = {}  # by the column that generated them
    is_a_table: bool = True


class Job(NamedTuple):
    """One run of one or two requests."""

    requests: tuple[Request, ...]  # in the order in which they start
    pauses: tuple[int, ...] = ()  # the first's position at which the second takes over, and then the second's
    later_by: float = 0.0  # seconds to add to the clock, to see what depends on it
    locked: tuple[str, ...] = ()  # statements that are to lock their rows, while advice is checked
    is_atomic: bool = False  # Django is to run each request in one transaction, for the same purpose
    order: Order | None = None  # for the prover, with all code watched
    seconds: float = 10.0


class Outcome(NamedTuple):
    answers: tuple[Answer, ...]  # as the job lists its requests
    steps: Sequence[Step]
    changes: dict[str, Change]
    trial: Trial | None = None
    met_sqlites_lock: bool = False  # a statement failed on it, where a server would have locked only a row
