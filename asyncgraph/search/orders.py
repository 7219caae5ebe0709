"""What a search asks for, and what it gets back. Both hold plain values, so that they can cross to another process."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ..agent.places import is_library
from ..core.sites import Site
from ..core.stories import StoryLine

T = TypeVar("T")

ALL_LATE = "*"
OFFERED = "?"  # after a step's key, it names the moment at which that comes on offer
ANOTHER = "*"  # any process but the one that is paused
# The rules by which the prover spares runs.
SECTIONS, BARRIERS, TWINS, JOBS = EXTENSIONS = "sections", "barriers", "twins", "jobs"
MACHINERY = "machinery"  # the kind of an access on a task, a future, a socket or the like
DEADLOCKS, SPINS = "it deadlocks", "it spins for ever"  # how a trial ends


Footprint = tuple[tuple[str, bool], ...]  # the names that an event uses, each with whether it writes that


class Hold(NamedTuple):
    """A step, or a thread at a switch point, is passed over until another has happened or nothing else can go."""

    key: str
    until: str = ""
    wants: tuple[str, ...] = ()  # the faults that must happen for that
    takes_time: bool = False  # the clock must move for that
    by_way_of: tuple[str, ...] = ()  # the threads that lead to it, in order, which go before any other


class Span(NamedTuple):
    """Lines that are to run under one lock, or only once an actor has ended, while a fix is checked."""

    file: str
    first: int
    last: int
    is_async: bool
    is_shared: bool = False  # the lock is one that all processes have
    waits_for: str = ""  # the key of that actor, in place of the lock


class Precedence(NamedTuple):
    """One line, in one task or thread, that is to run before another, while a fix is checked."""

    first: tuple[str, Site]
    then: tuple[str, Site]


class Move(NamedTuple):
    """What a process did at a node. One with no footprint is never put to sleep."""

    process: str
    footprint: Footprint | None = None
    wakers: tuple[str, ...] = ()  # the threads that it was seen to conflict with


class Departure(NamedTuple):
    """A departure from first come, first served, at a node. A list of these is a prefix in the prover's tree."""

    at: str  # the step that would have gone there, a switch point, or a choice
    first: str = ""  # the process that goes instead, if that is known
    holds: tuple[Hold, ...] = ()  # all that are in force from there on
    option: str = ""  # the one to take, if it is a choice
    is_preemption: bool = False
    asleep: tuple[Move, ...] = ()  # those that fell asleep at an earlier node
    tried: tuple[Move, ...] = ()  # those that fall asleep here


class Node(NamedTuple):
    """The state before an event."""

    key: int  # the same in every run that comes there
    kept: int  # how many of its run's departures lead to it
    at: str
    is_preemption: bool = False  # it is at a switch point, where a thread has to be stopped
    asleep: tuple[Move, ...] = ()
    taken: Move | None = None  # what the run did there, unless that process was asleep


class Backtrack(NamedTuple):
    """One of the initials must be tried at the node. If there are none, the last of the holds must."""

    node: Node
    initials: tuple[str, ...]
    holds: tuple[Hold, ...] = ()
    lead: Lead | None = None
    delay: float = 0.0  # how much of the `delay` fault it needs
    is_probe: bool = False  # it only tries the lead, and the proof does not need it
    option: str = ""
    states: tuple[int, int, int] | None = None  # for an op's choice: now, after it, and after the usual


class Order(NamedTuple):
    """How to order one run of a program."""

    departures: tuple[Departure, ...] = ()
    extensions: tuple[str, ...] = EXTENSIONS
    is_bounded: bool = False  # ask for every order that could follow, and not only those that reverse a race
    seed: int | None = None  # in place of departures
    policy: str = "adversarial"  # for the seed
    is_aimed: bool = False  # it is the hunter's, and nothing follows from it
    holds: tuple[Hold, ...] = ()  # from the leads of another run, so they need not all take hold
    barriers: tuple[tuple[str, int], ...] = ()  # switch points at which every thread stops until none can go on
    schedule: str | None = None  # or one to follow
    late: str = ""  # an undeclared op that goes as late as it can; ALL_LATE reverses them all
    undeclared_ops_race: bool = False  # their order has been seen to matter, so every order of them is tried
    failing: frozenset[str] = frozenset()  # ops that have been seen to fail, and so conflict with the others
    watches_failures: bool = False  # what a failed run leaves counts
    faults: tuple[str, ...] = ()
    targets: tuple[str, ...] | None = ()  # of the cancel fault; None to find them
    has_hooks: bool = True  # without them it costs little, and shows nothing but its outcome
    is_watched_late: bool = False  # hooks begin with the second task or thread, so a run with none pays nothing
    is_checked: bool = False  # look for code that runs unwatched
    unseen_code: tuple[str, ...] = ()  # what an earlier run found so, which a new process must be told of
    is_detailed: bool = False  # keep what a report needs: the lines that led to each access
    focus: tuple[str, ...] | None = None  # the actors that the story should follow to the end
    also_shows: tuple[NamedAccess, ...] = ()  # those of another order, to be listed even if they race with nothing here
    spans: tuple[Span, ...] = ()
    precedence: Precedence | None = None
    rewrites: tuple[tuple[str, str], ...] = ()  # SQL statements, each with what to add to its end


def replay_of(schedule: str, base: Order) -> Order:
    return Order(schedule=schedule, spans=base.spans, rewrites=base.rewrites, unseen_code=base.unseen_code)


class Lead(NamedTuple):
    """Two places that conflicted in a run, with no edge between them. It is no finding until it changes an outcome."""

    first: Site
    second: Site
    state: str
    is_own: bool  # it is in the user's code, or about a server or a file
    sort: str = ""  # of outside state. Two lines may meet on a pooled connection, and on a row as well


class Margin(NamedTuple):
    """Only the clock orders these two, by so many seconds."""

    seconds: float
    first: Site | None
    second: Site | None
    state: str  # empty if the second is a timer that never ends
    is_own: bool


class Store(NamedTuple):
    """What advice needs to know of a statement's server and table."""

    server: str
    columns: tuple[str, ...]  # that it compares with values
    unique_keys: tuple[tuple[str, ...], ...] | None  # None if they are not known


class NamedAccess(NamedTuple):
    """An access, as a report shows it."""

    state: str
    resource: int  # equal for the accesses to one resource in one run
    actor: str  # its key
    who: str
    is_thread: bool
    writes: bool
    site: Site
    stack: tuple[Site, ...]  # the user's own lines that led to it, outermost first
    moment: int
    is_own: bool
    made_at: Site | None = None
    statement: str = ""
    kind: str = ""
    store: Store | None = None  # if it is a statement
    rivals: frozenset[str] = frozenset()  # the actors that its actor races with on the resource
    serial: int = 0  # which orders the accesses of one moment
    process: str = ""  # the key of its child process
    expression: str = ""  # which tells it from the others of its line

    @property
    def own_line(self) -> Site:
        """The user's line that makes it or leads to it. Failing that, it is the library's."""
        return self.stack[-1] if self.stack and is_library(self.site.file) else self.site

    @property
    def told_at(self) -> Site:
        """The lines of Python's own library say less than the one that called them."""
        return self.own_line if self.site.is_in_stdlib else self.site


class Held(NamedTuple):
    """A lock that an actor holds or waits for at the end of a run."""

    lock: Hashable
    name: str
    who: str
    is_thread: bool
    site: Site
    stack: tuple[Site, ...]
    is_waiting: bool
    since: int = 0  # the moments between which it was held, for the timeline
    until: int | None = None
    serials: tuple[int, int] = (0, 0)  # its two ends' places in those moments
    process: str = ""


class Analysis(NamedTuple):
    """What a watched run says about the other orders."""

    departures: tuple[Departure, ...] = ()  # those that took hold
    backtracks: Sequence[Backtrack] = ()
    leads: Sequence[Lead] = ()
    margins: Sequence[Margin] = ()
    overwritten: Sequence[tuple[str, Site, Site, Site]] = ()  # the state, its read, the other's write, and the write
    accesses: Sequence[NamedAccess] = ()
    locks: Sequence[Held] = ()
    breaks_precedence: bool = False
    unseen_code: Sequence[str] = ()  # functions that ran with no hooks, as `module:name`
    has_loop: bool = False
    has_lock_cycle: bool = False  # some locks are nested in both orders
    waits_for_ever: bool = False  # the wait that is being checked would not have ended
    shares_an_import: bool = False  # one thread touches what another's import of a library has made
    interrupted: Sequence[NamedAccess] = ()  # the last changes that a task had made when a fault struck it
    crowded_points: Sequence[tuple[str, int]] = ()  # where threads race: a label, and the number of the arrival there
    stops: tuple[Hold, ...] = ()  # for the line sweep
    earlier_pauses: tuple[Hold, ...] = ()  # for the adversary's spare seeds

    @property
    def asks_for_more(self) -> bool:
        return any(each.initials or each.holds for each in self.backtracks)


class Trial(NamedTuple):
    """One run of the program."""

    key: Hashable  # equal for equal outcomes; None if it never ended
    outcome: Any
    has_failed: bool
    schedule: str | None = None
    ending: str = ""  # how it failed, in words that follow "whether"
    analysis: Analysis = Analysis()
    undeclared: Sequence[tuple[str, int]] = ()
    failing: Sequence[str] = ()
    cancelled: Sequence[str] = ()
    choices: int = 0  # picks among waits
    has_threads: bool = False
    doubts: Sequence[str | None] = ()
    assumptions: Sequence[str | None] = ()
    events: Sequence[StoryLine] = ()
    notes: Sequence[str] = ()
    misfit: Sequence[str] = ()  # what its schedule named that did not happen
    uncompared: Mapping[str, str] = {}  # digests of outputs that are no part of the outcome
    is_partial: bool = False  # its watching began late or never, so its leads count but its orders cannot be followed
    files: Sequence[tuple[str, bool]] = ()  # that it touched, each with whether that began with a write
    uses_the_outside: bool = False  # a database, a socket, another process, or a call that may do anything
    seconds: float = 0.0  # of real time
    replays: tuple[int, int] = (0, 0)  # how often its schedule gave the same outcome, of how many tries


# A search does no I/O. It yields the orders that it wants tried and is sent their trials, so one search serves a
# graph's run, a function, a test, and a script in other processes.
Trying = Generator[list[Order], list[Trial], T]
