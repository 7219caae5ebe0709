"""What the root and a child say to each other. Each message also carries the changes to what they share."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from ...core.verdict import Evidence
from ...policies.waits import Actor
from ..observer import Observer
from ..scope import Scope
from ..waiting import Waits


class Welcome(NamedTuple):
    """The root's first message."""

    actor: Actor  # of the child's first thread
    number: int
    observers: Sequence[Callable[[Scope], Observer]]
    labels: Collection[str] | None  # of the switch points at which the policy may stop a thread; None for any
    faults: tuple[str, ...]
    origins: Mapping[str, float]  # of the clocks
    has_other_hashes: bool


class Command(enum.Enum):
    """A child answers each with a `Report`, once it has nothing to do that needs no pick."""

    TAKE = enum.auto()  # the step with this key
    LOOK = enum.auto()  # at what others' steps have made ready
    TELL_WAITS = enum.auto()
    SIGNAL = enum.auto()
    FINISH = enum.auto()  # give the observers' last updates


class Signal(NamedTuple):
    pid: int
    number: int
    serial: int


class Offer(NamedTuple):
    key: str
    kind: str
    rank: int
    actor: Actor
    process: str  # as the prover knows it
    when: float | None = None  # for a timer
    is_sleep: bool = False
    is_between_turns: bool = True


class Point(NamedTuple):
    """A child asks whether a thread is to stop there."""

    actor: Actor
    label: str
    arrival: int


class Report(NamedTuple):
    offers: Sequence[Offer] = ()
    next_timer: Offer | None = None
    is_waiting: bool = False  # for something that another process could bring about
    is_outstanding: bool = False  # for something that real time could
    is_idle: bool = False  # it serves a pool or a manager, and has no job
    is_ending: bool = False
    waits: Waits | None = None
    evidence: Evidence | None = None
    failure: str = ""  # the traceback of an error in our own code
