"""A recorded run: its steps in order, each with its accesses and the edges that lead to it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.sites import Site
from ..core.step import Step
from ..policies.waits import Actor, point_key
from ..runtime.observer import Sync
from .log import Entry, Hook, Thing

CALLBACK = "Callback"  # the other kinds of step are those of the waits


class Window(NamedTuple):
    """What a thread does between two switch points, which is as good as atomic."""

    serial: int
    actor: Actor
    label: str
    arrival: int
    is_inner: bool = False  # it lies inside an atomic operation
    outer: Window | None = None  # if so, where that began, unless it was as its step did

    @property
    def key(self) -> str:
        return point_key(self.actor, self.label, self.arrival)


class Segment(Step):
    """A step, or the part of one up to an edge. The fields that describe the step are those of its `head`."""

    __slots__ = (
        "actor",
        "batch",
        "born_after",
        "born_before",
        "callback",
        "edges",
        "end_window",
        "entries",
        "first_window",
        "firsts",
        "handed_from",
        "head",
        "index",
        "is_delayable",
        "is_repeat",
        "key",
        "kind",
        "lasts",
        "limit",
        "locks",
        "loop",
        "moment",
        "name",
        "offered",
        "parent",
        "pause_limit",
        "paused_at",
        "released_by",
        "serial",
        "stacks",
        "start_window",
        "tail",
        "things",
        "time",
        "turn",
        "when",
        "zero_sleep",
    )  # fmt: skip

    name: str

    def __init__(self, kind: str, name: str, actor: Actor | None, time: float) -> None:
        self.kind, self.name, self.actor, self.time = kind, name, actor, time
        self.index = self.serial = self.moment = 0
        self.head = self.tail = self
        self.edges: Sequence[Segment] = ()  # from steps that come first in every run, besides its actor's last
        self.parent: Segment | None = None  # the step that queued it, or made it ready

        self.key: str | None = None  # if the policy picked it, so that it could have been held
        self.offered = 0  # how many segments there were when it came on offer
        self.when = time  # a timer's time
        self.limit = self.pause_limit = time  # how far the clock can move while it is held, or is paused inside
        self.is_delayable = False  # by the `delay` fault
        self.released_by: Segment | None = None  # if the search held it, what it waited for

        self.loop: Any = None  # for a part of a loop's callback: the loop, the callback's first step, and the turn
        self.callback = self
        self.turn: Segment | None = None
        self.batch: tuple[object, Segment] | None = None  # on trio: its batch, and the pick of its place in that
        self.zero_sleep: str | None = None  # the choice by which the `delay` fault could slow its last `sleep(0)`

        self.first_window: Window | None = None
        self.start_window: Window | None = None  # the windows in which it begins and ends
        self.end_window: Window | None = None
        self.paused_at = ""  # the key of the switch point, if it ends at one
        self.entries: Sequence[Entry] = ()
        self.firsts: dict[Entry, Window | None] | None = None  # among threads, where each entry was first and last made
        self.lasts: dict[Entry, Window | None] | None = None
        self.born_before: Sequence[int] = ()  # ids that stand for new objects, from before or after its accesses
        self.born_after: Sequence[int] = ()
        self.things: dict[Hashable, Thing] | None = None
        self.locks: Sequence[LockUse] = ()
        self.stacks: dict[Hook, tuple[Site, ...]] | None = None
        self.handed_from: tuple[Site, ...] = ()  # if it ends by handing work to a thread, the user's lines that did
        self.is_repeat = False  # a round of a polling loop that was just like the one before


class LockUse(NamedTuple):
    operation: Sync
    lock: tuple[str, int]
    hook: Hook
    window: Window | None
    holder: Any  # a task, or else the thread
    is_inner: bool = False  # it is a primitive's own


class Missed(NamedTuple):
    """A step that never happened, because `by` came first: a timer that was called off, or a reply after the end."""

    step: Segment
    by: Segment
    window: Window | None
    site: Site | None


class Contest(NamedTuple):
    """A thread took a lock, or an item of a `SimpleQueue`, while others were waiting for it."""

    prize: Hashable
    winner: Segment
    window: Window | None  # where it made its attempt, unless that was as its step began
    losers: tuple[str, ...]  # the keys of the steps in which the others would have woken


@dataclasses.dataclass
class Recording:
    segments: list[Segment] = dataclasses.field(default_factory=list)
    entries: dict[Entry, Entry] = dataclasses.field(default_factory=dict)  # each distinct one, stored once
    missed: list[Missed] = dataclasses.field(default_factory=list)
    contests: list[Contest] = dataclasses.field(default_factory=list)
    shortest_timeout: float = math.inf  # of the threads' waits, also those that did not have to wait
    timers: list[Segment] = dataclasses.field(default_factory=list)  # all that were set, taken or not
    deadlines: set[Segment] = dataclasses.field(default_factory=set)  # the timers that a fault may expire
    fault_offers: dict[str, list[Segment]] = dataclasses.field(default_factory=dict)  # the picks that had each on offer
    counting_locks: set[Hashable] = dataclasses.field(default_factory=set)
    stopped_at: int | None = None  # how many segments there were when the scheduler stopped the program
    struck: list[tuple[Actor, int]] = dataclasses.field(default_factory=list)  # who a fault hit, at which segment
    limits: dict[str, None] = dataclasses.field(default_factory=dict)  # of watching, which the run has met
    wakes: list[tuple[Segment, Window | None, Segment, Window | None]] = dataclasses.field(default_factory=list)
    waiters: list[Any] = dataclasses.field(default_factory=list)  # each time that a thread found a queue empty or full
    daemons: set[str] = dataclasses.field(default_factory=set)
    unfinished: list[str] = dataclasses.field(default_factory=list)  # the threads that could go on at the end
    has_other_waits: bool = False  # a thread waited for something that is no lock, primitive or thread
    is_detailed: bool = False
    is_cut_short: bool = False
    is_all_read: bool = False  # code that is not watched may look at anything afterwards
    compared_directory: str | None = None  # the files below it are read afterwards
