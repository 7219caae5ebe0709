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


class SwitchPoint(NamedTuple):
    """One arrival at a switch point. What the thread does from here to the next is as good as atomic."""

    serial: int
    actor: Actor
    label: str
    arrival: int
    is_inner: bool = False  # it lies inside an atomic operation
    outer: SwitchPoint | None = None  # if so, where that began, unless it was as its step did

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
        "end_point",
        "entries",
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
        "process",
        "queued_in",
        "serial",
        "stacks",
        "start_point",
        "tail",
        "things",
        "time",
        "turn",
        "turns",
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
        self.process = ""  # the thread that runs it, or else the key of the step
        self.turns = 0  # how many turns the loops had begun
        self.offered = 0  # how many segments there were when it came on offer
        self.when = time  # a timer's time
        self.limit = self.pause_limit = time  # how far the clock can move while it is held, or is paused inside
        self.is_delayable = False  # by the `delay` fault

        self.loop: Any = None  # for a part of a loop's callback: the loop, the callback's first step, and the turn
        self.callback = self
        self.queued_in: SwitchPoint | None = None  # of its parent
        self.turn: Segment | None = None
        self.batch: tuple[object, Segment] | None = None  # on trio: its batch, and the pick of its place in that
        self.zero_sleep: str | None = None  # the choice by which the `delay` fault could slow its last `sleep(0)`

        self.start_point: SwitchPoint | None = None  # the latest points as it begins and as it ends
        self.end_point: SwitchPoint | None = None
        self.entries: Sequence[Entry] = ()
        # Among threads, where each entry was first and last made.
        self.firsts: dict[Entry, SwitchPoint | None] | None = None
        self.lasts: dict[Entry, SwitchPoint | None] | None = None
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
    point: SwitchPoint | None
    holder: Any  # a task, or else the thread
    is_inner: bool  # it is a primitive's own
    is_fair: bool  # it serves its waiters in order


class Missed(NamedTuple):
    """A step that never happened, because `by` came first: a timer that was called off, or a reply after the end."""

    step: Segment
    by: Segment
    point: SwitchPoint | None
    site: Site | None


class Place(NamedTuple):
    """A moment in a step."""

    segment: Segment
    point: SwitchPoint | None


class Stop(NamedTuple):
    """Where an actor could be stopped: a thread at a switch point, or a task before what wakes it."""

    key: str
    thread: str


class Waiter(NamedTuple):
    """A thread or a task has found a queue empty, or full."""

    place: Place
    queue: Hashable
    end: str  # "head" for a `get`, and "tail" for a `put`
    hook: Hook


class Get(NamedTuple):
    """A thread begins to take an item from a queue."""

    place: Place
    queue: Hashable
    stack: tuple[Site, ...]  # from the thread's function inwards


class BarrierUse(NamedTuple):
    place: Place
    barrier: Hashable
    parties: float  # 0 for any use but a wait with no timeout and no action
    arrives_from: Site | None  # None as the thread leaves


@dataclasses.dataclass
class Recording:
    segments: list[Segment] = dataclasses.field(default_factory=list)
    entries: dict[Entry, Entry] = dataclasses.field(default_factory=dict)  # each distinct one, stored once
    missed: list[Missed] = dataclasses.field(default_factory=list)
    missed_elsewhere: set[Segment] = dataclasses.field(default_factory=set)  # those that another process prevented
    shortest_timeout: float = math.inf  # of the threads' waits, also those that did not have to wait
    timers: list[Segment] = dataclasses.field(default_factory=list)  # all that were set, taken or not
    deadlines: set[Segment] = dataclasses.field(default_factory=set)  # the timers that a fault may expire
    fault_offers: dict[str, list[Segment]] = dataclasses.field(default_factory=dict)  # the picks that had each on offer
    permits: dict[Hashable, float] = dataclasses.field(default_factory=dict)  # that each semaphore had at first
    stopped_at: int | None = None  # how many segments there were when the scheduler stopped the program
    faulted: list[tuple[Actor, int]] = dataclasses.field(default_factory=list)  # who a fault hit, at which segment
    limits: dict[str, None] = dataclasses.field(default_factory=dict)  # of watching, which the run has met
    doubts: dict[str, None] = dataclasses.field(default_factory=dict)
    unique_keys: dict[str, tuple[tuple[str, ...], ...]] = dataclasses.field(default_factory=dict)  # by table
    wakes: list[tuple[Place, Place]] = dataclasses.field(default_factory=list)  # inside a primitive: from, and to
    same_state: dict[int, int] = dataclasses.field(default_factory=dict)  # objects by id, each with its shared dict
    stops: dict[tuple[Site | None, str], Stop] = dataclasses.field(default_factory=dict)  # the first at each place
    unwatched_calls: set[Site] = dataclasses.field(default_factory=set)
    waiters: list[Waiter] = dataclasses.field(default_factory=list)
    gets: list[Get] = dataclasses.field(default_factory=list)
    barrier_uses: list[BarrierUse] = dataclasses.field(default_factory=list)
    joins: list[tuple[Segment, str]] = dataclasses.field(default_factory=list)  # what follows each, and of which thread
    calls: dict[str, tuple[Hashable, ...]] = dataclasses.field(default_factory=dict)  # that each thread began with
    identified: set[str] = dataclasses.field(default_factory=set)  # the threads that the program can tell apart
    jobs: set[str] = dataclasses.field(default_factory=set)  # of pools
    # Each is a serial, and the seconds of real time before it.
    gaps: list[tuple[int, float]] = dataclasses.field(default_factory=list)
    daemons: set[str] = dataclasses.field(default_factory=set)
    unfinished: list[str] = dataclasses.field(default_factory=list)  # the threads that could go on at the end
    is_detailed: bool = False
    is_cut_short: bool = False
    uses_the_outside: bool = False  # a database, or a socket that leads out of the run
    is_all_read: bool = False  # code that is not watched may look at anything afterwards
    compared_directory: str | None = None  # the files below it are read afterwards
