"""What happened in a scope, in the user's own lines."""

from __future__ import annotations

import asyncio
import collections
import traceback
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..agent.places import is_library
from ..core.sites import Site, user_site
from ..core.text import plural, printable, shorten, show_error
from ..dataflow.analysis.flow import Task
from ..policies.waits import Actor, Wait

if TYPE_CHECKING:
    from .scheduler import Caller, Scheduler
    from .scope import Scope

STARTING = "a thread's start"
_ROOM = 1500  # steps that are watched; a longer program keeps only its reorderings after that
_REORDERINGS = 200
_SHOWN = 40
_PRIMITIVES = {
    "Lock": "a lock",
    "Semaphore": "a semaphore",
    "CapacityLimiter": "a semaphore",
    "Queue": "a queue",
    "Event": "an event",
    "Condition": "a condition",
    "Barrier": "a barrier",
    "MemoryObjectReceiveStream": "a stream",
    "MemoryObjectSendStream": "a stream",
}


class Event(NamedTuple):
    """One line of a story. It holds plain values, so that it can cross to another process."""

    lane: str  # who acts
    text: str
    file: str = ""
    line: int = 0
    is_reordering: bool = False


class Waiting(NamedTuple):
    text: str
    has_lock: bool


def awaited_frames(task: Any) -> list[FrameType]:
    """Where a task is suspended, outermost first."""
    frames, waiter = [], task.get_coro()
    while (frame := getattr(waiter, "cr_frame", None) or getattr(waiter, "gi_frame", None)) is not None:
        frames.append(frame)
        waiter = getattr(waiter, "cr_await", None) or getattr(waiter, "gi_yieldfrom", None)
    return frames


def own_frames(frames: Iterable[FrameType]) -> list[FrameType]:
    return [frame for frame in frames if not is_library(frame.f_code.co_filename)]


def primitive_awaited(frames: list[FrameType]) -> Any:
    """The lock, queue or event that the user's own line, or else an op itself, awaits."""
    own = own_frames(frames) or [frame for frame in frames if frame.f_code.co_name in ("_work", "_converted")]
    for frame in frames[frames.index(own[-1]) + 1 :] if own else ():
        if not frame.f_globals.get("__name__", "").startswith(("asyncio", "anyio", "trio", "asyncgraph.cli")):
            break
        if "self" in frame.f_locals:
            return frame.f_locals["self"] if primitive_name(frame.f_locals["self"]) else None
    return None


def primitive_name(primitive: Any) -> str | None:
    return next((_PRIMITIVES[kind.__name__] for kind in type(primitive).__mro__ if kind.__name__ in _PRIMITIVES), None)


def _site(frame: FrameType) -> Site:
    return Site(frame.f_code.co_filename, frame.f_lineno)


class Story:
    def __init__(self, scope: Scope) -> None:
        self.events: list[Event] = []
        self.has_room = True
        self.left_running: list[str] = []
        self.errors: dict[str, str] = {}  # exceptions that nobody retrieved: what each was, and where
        self.faults: list[str] = []
        self._scope = scope
        self._places: dict[Actor, Site] = {}
        self._labels: collections.Counter[str] = collections.Counter()
        self._names: dict[Actor, str] = {}
        self._watched = self._reorderings = 0
        self._slowed: Event | None = None

    def name(self, actor: Actor) -> str:
        if not actor.label and not actor.origin:
            return {"task": "a library's task", "thread": "a library's thread"}.get(actor.kind, f"the {actor.kind}")
        if actor not in self._names:
            label = f"{actor.kind} {actor.label}" if actor.label else f"line {actor.origin}'s thread"
            self._labels[label] += 1
            self._names[actor] = label + (f" #{self._labels[label]}" if self._labels[label] > 1 else "")
        return self._names[actor]

    def lanes(self) -> int:
        """How many tasks and threads, apart from those of ops, have been seen in the user's own code."""
        return sum(actor.owner is None and actor.kind != "socket" for actor in self._names if actor.label)

    def _add(self, lane: str, text: str, site: Site | None, is_reordering: bool = False) -> None:
        self.events.append(Event(lane, text, *(site or ("", 0)), is_reordering))

    def _count(self) -> bool:
        self._watched += 1
        self.has_room = self.has_room and self._watched < _ROOM
        return self.has_room

    def _moved(self, actor: Actor, site: Site | None, ending: str) -> None:
        start = self._places.get(actor)
        if site is None:
            if start is not None or actor.label:
                self._add(
                    self.name(actor), f"{f'runs on from line {start.line}' if start else 'runs'}, and {ending}", start
                )
                self._places.pop(actor, None)
            return
        self._places[actor] = site
        if start is None:
            self._add(self.name(actor), f"starts, and {ending} at line {site.line}", site)
        elif start != site:
            self._add(self.name(actor), f"runs from line {start.line}, and {ending} at line {site.line}", site)
        elif self.events[-1].lane != self.name(actor) and ending == "waits" and actor.counts.get("again"):
            self._add(self.name(actor), f"goes round, and waits at line {site.line} again", site)

    def task_starts(self, task: Any, actor: Actor) -> None:
        if not actor.label and (own := own_frames(awaited_frames(task))):
            actor.label = own[0].f_code.co_name

    def task_ran(self, task: Any, actor: Actor) -> None:
        if not self._count():
            return
        if task.done():
            error = None if task.cancelled() else task._exception  # `exception()` would count as retrieving it
            self._moved(
                actor,
                None,
                "is cancelled" if task.cancelled() else f"raises {type(error).__name__}" if error else "ends",
            )
        elif own := own_frames(frames := awaited_frames(task)):
            actor.label = actor.label or own[0].f_code.co_name
            # A library's inner waits leave the user's line as it was, and so does a loop that comes round to it.
            actor.counts["again"] = len(frames) - frames.index(own[-1]) <= 3
            self._moved(actor, _site(own[-1]), "waits")
        elif actor in self._places:  # a test runner's task outlives the user's function
            self._moved(actor, None, "ends")
            actor.label = ""
        if (
            self.events[-2:-1] and self.events[-2] is self._slowed
        ):  # it was chosen during the step, and is told after it
            self.events[-2:], self._slowed = self.events[:-3:-1], None

    def thread_stops(self, caller: Caller, has_ended: bool = False) -> None:
        caller.site = None if has_ended else user_site()
        if self._count() and not (caller.why == STARTING and asyncio._get_running_loop()):
            actor = self._scope.actor_of(caller)
            if caller.site is not None and not actor.label:
                actor.label = getattr(getattr(caller.thread, "_target", None), "__name__", None) or caller.thread.name
            if caller.site is not None or has_ended:
                self._moved(actor, caller.site, "ends" if has_ended else f"waits for {caller.why}")
            elif caller.is_pooled and not caller.is_idle_worker:
                self._moved(actor, None, "finishes")

    def op_runs(self, actor: Actor, task: Task) -> None:
        if self._count():
            self._add(self.name(actor), f"runs {task.name!r}", task.op.site)

    def describe(self, wait: Wait) -> str:
        who, site = self.name(wait.actor), self._places.get(wait.actor)
        if wait.kind == "Timer":
            sort = (
                "sleep"
                if getattr(wait, "is_sleep", False)
                else "deadline"
                if getattr(wait, "is_deadline", False)
                else "timer"
            )
            return f"the {sort} of {who}" + (f" at line {site.line}" if site else "")
        if wait.kind == "Socket":
            return f"I/O for {wait.actor.label}" if wait.actor.label else "a socket's I/O"
        return {"Turn": "the tasks that are ready", "Op": f"{wait.name!r} of {who}"}.get(wait.kind, who)

    def reordered(self, picked: Wait, passed: Wait) -> None:
        text = f"{self.describe(picked)} goes ahead of {self.describe(passed)}"
        # One step that is passed over again and again is one reordering.
        if self._reorderings < _REORDERINGS and passed.key not in self._labels:
            self._labels[passed.key] = self._reorderings = self._reorderings + 1
            self._add("scheduler", text, self._places.get(passed.actor), is_reordering=True)

    def fault(self, kind: str, text: str, actor: Actor) -> None:
        self.faults.append(kind)
        self._add("scheduler", f"fault '{kind}': {text}", self._places.get(actor), is_reordering=True)
        self._slowed = self.events[-1] if kind == "delay" else None

    def who_waits(self, scheduler: Scheduler) -> Waiting:
        lines, has_lock = [], False
        for control in scheduler.loops:
            tasks = [(self._scope.actor_of(task), task) for task in asyncio.all_tasks(control.loop)]
            for actor, task in sorted(tasks, key=lambda pair: pair[0].key):
                if own := own_frames(frames := awaited_frames(task)):
                    actor.label = actor.label or own[0].f_code.co_name
                    what = primitive_name(primitive_awaited(frames))
                    has_lock |= what in ("a lock", "a semaphore")
                    lines.append(_waits(self.name(actor), what, _site(own[-1])))
        for caller in scheduler.callers:
            if caller.why and caller.site is not None:
                has_lock |= caller.why == "a lock" and ".acquire" in caller.site.source
                lines.append(_waits(self.name(self._scope.actor_of(caller)), caller.why, caller.site))
        more = [f"and {len(lines) - _SHOWN} more"] * (len(lines) > _SHOWN)
        return Waiting("".join(f"\n  {printable(line)}" for line in lines[:_SHOWN] + more), has_lock)

    def note_left_running(self, task: Any) -> None:
        if own := own_frames(awaited_frames(task)):
            actor = self._scope.actor_of(task)
            actor.label = actor.label or own[0].f_code.co_name
            self.left_running.append(f"{self.name(actor)} was left running, at {_site(own[-1])}")

    def unretrieved(self, error: BaseException) -> None:
        own = own_frames(frame for frame, _ in traceback.walk_tb(error.__traceback__))
        lines = dict(traceback.walk_tb(error.__traceback__))
        where = f", raised at {Site(own[-1].f_code.co_filename, lines[own[-1]])}" if own else ""
        if own:
            self.errors[type(error).__name__ + where] = f"nobody retrieved {show_error(error)}{where}"

    @property
    def notes(self) -> list[str]:
        return [*self.left_running, *self.errors.values()]


def _waits(who: str, what: str | None, site: Site) -> str:
    return f"{who} waits{f' for {what}' if what else ''} at {site}: {shorten(site.source, 80)}"


def story_text(events: Sequence[Event]) -> str:
    """The steps around each reordering, and the last few. `*` marks a reordering or a fault."""
    marks = [place for place, event in enumerate(events) if event.is_reordering][: _SHOWN // 5]
    near = {place for mark in marks for place in range(mark - 4, mark + 9)} | set(range(len(events) - 4, len(events)))
    lines, skipped, file = [], 0, ""
    for place, event in enumerate(events):
        if len(events) > _SHOWN and place not in near:
            skipped += 1
            continue
        lines += [f"    ({plural(skipped, 'step')} left out)"] * bool(skipped)
        skipped = 0
        if event.is_reordering:
            lines.append(f"  * {event.text}")
        else:
            site, line = Site(event.file, event.line), f"    {event.lane} {event.text}"
            if event.file and event.text.endswith((f"at line {event.line}", "'", "again")):
                line += f"{'' if event.file == file else f' ({site.brief})'}:  {shorten(site.source, 70)}"
                file = event.file
            lines.append(line)
    return "\n".join(map(printable, lines))


def tell(events: Sequence[Event], notes: Sequence[str]) -> str:
    lines = ["What happened:", story_text(events)] if len(events) > 1 else []
    return "\n".join([*lines, *(f"  note: {printable(note)}" for note in notes)])
