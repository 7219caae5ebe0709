"""What happened in a scope, in the user's own lines."""

from __future__ import annotations

import collections
import gc
import itertools
import re
import sys
import types
from asyncio import Future
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..core.introspection import class_attribute, ids_of, is_a, name_of, stored_attribute, stored_text
from ..core.sites import Site, user_site
from ..core.stories import StoryLine
from ..core.text import shorten, show_error
from ..core.unpatched import getframe
from ..policies.waits import Actor, Wait
from .frames import awaited_frames, module_of, own_frames, raised_through, running_frames, site_of
from .observer import Observer
from .scope import Scope
from .threads.controlled import DONE, HANDING_OVER, STARTING, ControlledThread

_ROOM = 1500  # steps that are followed; a longer program keeps only its reorderings after that
_REORDERINGS = 200
_CANCELLED, _PAUSED = "is cancelled", "is paused"
_NUMBERED_BY_PYTHON = re.compile(r"[A-Z]\w*-[\d:]+( \(.*\))?")
_WRAPPERS = ids_of(types.CoroutineType, types.CellType, dict)


class _Line(NamedTuple):
    """An event whose actors have no names yet. Each `{}` in the text stands for one of them."""

    lane: Actor | None
    text: str
    actors: tuple[Actor, ...]
    site: Site | None
    moment: int
    fault: str = ""
    delay: float = 0.0
    ending: str = ""
    is_waiting: bool = False


class _Origin(NamedTuple):
    function: str  # which may be a library's
    site: Site | None  # the user's line that started it
    is_own: bool = False  # the function is the user's


def in_creation_order(actors: Iterable[Actor]) -> list[Actor]:
    def place(actor: Actor) -> list[Any]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", actor.key))]

    return sorted(actors, key=place)


class Story(Observer):
    """With a `focus`, it follows only the actors with those keys, and for as long as they run."""

    follows_steps = only_looks = True

    def __init__(self, scope: Scope, focus: Collection[str] | None = None) -> None:
        self.moment = 0  # counts the steps that ran Python
        self.left_running: list[tuple[Actor, Site]] = []
        self.errors: dict[str, str] = {}  # exceptions that reached nobody: what each was, and where
        self.thread_errors: list[str] = []
        self.faults: list[str] = []
        self._scope = scope
        self._focus = focus
        self._lines: list[_Line] = []
        self._actors: dict[Actor, None] = {}
        self._places: dict[Actor, Site] = {}
        self._passed: set[str] = set()
        self._paused: set[Actor] = set()
        self._ended: set[Actor] = set()
        self._has_room = True
        self._told = 0, 0  # how many of its lines and actors a child has sent to the root

    @classmethod
    def of(cls, scope: Scope) -> Story:
        """The scope's own, or an empty one if nothing follows it."""
        return scope.find(cls) or cls(scope)

    def end(self) -> None:
        """What follows is no part of the story."""
        self._has_room = False
        self._scope.stop_following_steps(self)

    def program_stopped(self, error: Exception) -> None:
        self.end()

    # Names.

    def actor_made(self, actor: Actor, thing: Any) -> None:
        if self._has_room and actor.origin is None:
            function = _function_of(thing[0] if isinstance(thing, tuple) else thing)
            code = _code_of(function)
            is_own = code is not None and not is_library(code.co_filename)
            if is_own and code.co_name != "<lambda>":
                actor.label = actor.label or _given_name(thing) or code.co_name
            actor.origin = _Origin(_library_name(function, code), user_site(getframe(1)), is_own)
            self._actors[actor] = None

    def process_made(self, actor: Actor, thing: Any) -> None:
        if type(thing) is str:
            actor.label, self._actors[actor] = thing, None
        elif thing is None:
            actor.origin, self._actors[actor] = _Origin("forked", user_site(getframe(1))), None
        else:
            self.actor_made(actor, thing)

    def label(self, actor: Actor, own: Sequence[FrameType]) -> None:
        self._actors[actor] = None
        named = [frame.f_code.co_name for frame in own if not frame.f_code.co_name.startswith("<")]
        if named and not actor.label:
            actor.label = named[0]

    def lanes(self) -> int:
        """How many tasks and threads, apart from those of ops, have been seen in the user's own code."""
        return sum(actor.owner is None and bool(actor.label or actor.key == "main") for actor in self._actors)

    def place_of(self, actor: Actor) -> Site | None:
        return self._places.get(actor)

    def names(self) -> dict[Actor, str]:
        """Actors of one function are numbered in the order of their making, which holds in every outcome."""
        alike: dict[str, list[Actor]] = collections.defaultdict(list)
        for actor in in_creation_order(self._actors):
            alike[_title(actor)].append(actor)
        names = _Names()
        for title, actors in alike.items():
            for number, actor in enumerate(actors, 1):
                head, at, line = title.partition(" (")
                names[actor] = f"{head} #{number}{at}{line}" if len(actors) > 1 else title
        return names

    # Steps.

    def _count(self) -> None:
        self.moment += 1
        if self.moment > _ROOM and self._focus is None:
            self.end()

    def _add(self, lane: Actor | None, text: str, site: Site | None, *actors: Actor) -> None:
        self._actors.update(dict.fromkeys([lane, *actors] if lane else actors))
        self._lines.append(_Line(lane, text, actors, site, self.moment))

    def _moved(self, actor: Actor, site: Site | None, ending: str, goes_round: bool = True) -> None:
        if self._focus is not None and actor.key not in self._focus and self.moment > _ROOM:
            return
        start = self._places.get(actor)
        if site is None:
            if start is not None or (actor.label and actor not in self._ended):  # a job ends before its worker does
                self._ended.add(actor)
                self._add_step(actor, f"runs on from line {start.line}" if start else "runs", ending, start)
                self._places.pop(actor, None)
            return
        self._places[actor], is_waiting, ending = site, ending is not _PAUSED, f"{ending} at line {site.line}"
        if start is None:
            self._add_step(actor, "starts", ending, site, is_waiting)
        elif start != site:
            self._add_step(actor, f"runs from line {start.line}", ending, site, is_waiting)
        elif self._lines[-1].lane is not actor and goes_round:
            self._add_step(actor, "goes on", f"{ending} again", site, is_waiting)

    def _add_step(self, actor: Actor, beginning: str, ending: str, site: Site | None, is_waiting: bool = False) -> None:
        self._add(actor, f"{beginning}, and {ending}", site)
        self._lines[-1] = self._lines[-1]._replace(ending=ending, is_waiting=is_waiting)

    def callback_begins(self, actor: Actor | None, callback: Any, task: Any) -> None:
        self._count()
        if actor is not None and not actor.label:
            self.label(actor, own_frames(awaited_frames(task)))
        elif actor is None:
            code = _code_of(stored_attribute(callback, "_callback"))
            if code is not None and not is_library(code.co_filename):
                site = Site(code.co_filename, code.co_firstlineno)
                self._add(_CALLBACKS, f"run {code.co_name.strip('<>')} at line {site.line}", site)

    def callback_ends(self, actor: Actor | None, task: Any) -> None:
        if actor is None:
            return
        if (ending := _ending_of(task)) is not None:
            self._moved(actor, None, ending)
        elif own := own_frames(frames := awaited_frames(task)):
            self.label(actor, own)
            # A library's inner waits leave the user's line as it was, and so does a loop that comes round to it.
            self._moved(actor, site_of(own[-1]), "waits", goes_round=len(frames) - frames.index(own[-1]) <= 3)
        elif actor in self._places:  # a test runner's task outlives the user's function
            self._moved(actor, None, "ends")

    def thread_resumes(self, thread: ControlledThread, wait: Wait | None) -> None:
        if (wait is None and not thread.hides) or (wait is not None and wait.kind != "Turn"):
            self._count()

    def point_reached(self, actor: Actor, label: str, count: int) -> None:
        if count == 1 and not actor.label and actor.key != "main" and actor.kind == "thread":
            self.label(actor, own_frames(running_frames(getframe())))

    def thread_stops(self, thread: ControlledThread) -> None:
        actor = thread.pause[0] if thread.pause else self._scope.actors.of(thread, "thread")
        if thread.state == DONE:
            self._moved(actor, None, "ends")
        elif not thread.why or thread.is_idle_worker or (_runs_a_loop(thread) and not thread.pause):
            pass
        elif thread.site is not None:
            if actor.key != "main" and not actor.label:
                self.label(actor, own_frames(running_frames(getframe())))
            is_news = bool(thread.pause) or actor in self._paused  # it may wait on the line where it was paused
            (self._paused.add if thread.pause else self._paused.discard)(actor)
            self._moved(actor, thread.site, _PAUSED if thread.pause else f"waits for {thread.why}", is_news)
        elif thread.pause and (site := _library_site()) is not None:  # it runs none of the user's code
            self._moved(actor, site, _PAUSED)
        elif thread.why == HANDING_OVER:
            if actor.label:
                self._moved(actor, None, "finishes")
            elif self._lines and self._lines[-1].lane is not actor:
                self._add(actor, "has a result for the loop", None)

    def actor_ends(self, actor: Actor, how: str) -> None:
        if self._has_room:
            self._moved(actor, None, how)

    def op_runs(self, actor: Actor, name: str, site: Site | None) -> None:
        if self._has_room:
            self._count()
            self._add(actor, f"runs {name!r}".replace("{", "{{").replace("}", "}}"), site)

    def _describe(self, wait: Wait) -> tuple[str, Actor]:
        actor = wait.actor.user or wait.actor
        site = self._places.get(actor)
        where = f" at line {site.line}" if site else ""
        if wait.kind == "Timer":
            sort = "sleep" if getattr(wait, "is_sleep", False) else "timer"
            return f"the {'deadline' if getattr(wait, 'is_deadline', False) else sort} of {{}}{where}", actor
        if wait.kind == "Op":
            return repr(wait.name).replace("{", "{{").replace("}", "}}") + " of {}", actor
        what = {"Socket": "the I/O for {}", "Send": "the request of {}"}.get(wait.kind, "{}")
        return what + where, actor

    def reordered(self, picked: Wait, passed: Wait) -> None:
        # One step that is passed over again and again is one reordering.
        if passed.key in self._passed or len(self._passed) >= _REORDERINGS or self._scope.error is not None:
            return
        if passed.kind == "Turn":
            text, actor = self._describe(picked)
            self._add(None, f"{text} goes ahead of the tasks that are ready", self._places.get(actor), actor)
        else:
            (first, early), (second, late) = self._describe(picked), self._describe(passed)
            if picked.kind == "Turn":
                self._add(None, f"{second} is held back while the ready tasks run", self._places.get(late), late)
            else:
                self._add(None, f"{first} goes ahead of {second}", self._places.get(late), early, late)
        self._passed.add(passed.key)

    def fault_injected(self, kind: str, actor: Actor, what: str, delay: float) -> None:
        self.faults.append(kind)
        site = self._places.get(actor)
        who = f"{{}} at line {site.line}" if site else "{}"
        self._add(None, f"fault '{kind}': {what.format(who)}", site, actor)
        self._lines[-1] = self._lines[-1]._replace(fault=kind, delay=delay)

    # A child tells its part of the story to the root.

    def for_a_child(self, is_forked: bool) -> Callable[[Scope], Observer]:
        return partial(Story, focus=self._focus)

    def turn_leaves(self, shared: Any) -> None:
        shared["moment"] = self.moment

    def turn_arrives(self, shared: Any) -> None:
        self.moment = shared.get("moment", self.moment)

    def update_for_root(self) -> Any:
        lines, actors = self._lines[self._told[0] :], list(itertools.islice(self._actors, self._told[1], None))
        self._told = len(self._lines), len(self._actors)
        return (lines, actors, self.errors, self.thread_errors) if lines or actors or self.errors else None

    def take_update(self, update: Any) -> None:
        lines, actors, errors, thread_errors = update
        self._actors.update(dict.fromkeys(actors))
        self.errors.update(errors)
        self.thread_errors += [each for each in thread_errors if each not in self.thread_errors]
        for line in lines if self._has_room else ():
            self._lines.append(line)
            if line.lane is not None and line.site is not None:
                self._places[line.lane] = line.site

    # What is noted beside the story.

    def tasks_left(self, tasks: list[Any]) -> None:
        left = {self._scope.actors.of(task, "task"): task for task in tasks}
        for actor in in_creation_order(left) if self._scope.error is None else ():
            if own := own_frames(awaited_frames(left[actor])):
                self.label(actor, own)
                self.left_running.append((actor, site_of(own[-1])))
        self.scope_closes()

    def scope_closes(self) -> None:
        for each, _ in self._scope.actors.known.items():
            if stored_attribute(each, "_log_traceback"):
                self.error_lost(each._exception, "a task")

    def error_lost(self, error: BaseException, how: str) -> None:
        if self._scope.error is not None:
            return
        if how == "a thread":
            self.thread_errors.append(type(error).__name__)
        sites = raised_through(error)
        own = [site for site in sites if not is_library(site.file)]
        if own or (sites and how != "a task"):
            where = f", raised at {(own or sites)[-1]}"
            start = "nobody retrieved" if how == "a task" else f"{how} failed with"
            self.errors[type(error).__name__ + where] = f"{start} {show_error(error)}{where}"

    @property
    def notes(self) -> list[str]:
        names = self.names() if self.left_running else {}
        return [
            *(f"{names[actor]} was left running, at {site}" for actor, site in self.left_running),
            *self.errors.values(),
        ]

    @property
    def events(self) -> list[StoryLine]:
        names, events = self.names(), []
        for line in self._lines:
            who, text = names[line.lane] if line.lane else "scheduler", line.text.format(*map(names.get, line.actors))
            told = StoryLine(who, text, *(line.site or ("", 0)), line.lane is None, line.moment)
            told = told._replace(fault=line.fault, delay=line.delay, is_waiting=line.is_waiting)
            events.append(told._replace(ending=line.ending, is_cancelled=line.ending == _CANCELLED))
        return events


_CALLBACKS = Actor("callbacks", "loop")


class _Names(dict[Actor, str]):
    def __missing__(self, actor: Actor) -> str:
        return _title(actor)


def _title(actor: Actor) -> str:
    if actor.key == "main":
        return "the main thread"
    if actor.kind in ("loop", "socket"):
        return "the callbacks" if actor.kind == "loop" else "a connection"
    if actor.label:
        return f"{actor.noun or actor.kind} {actor.label}"
    if actor.origin is None:
        return f"a library's {actor.noun or actor.kind}"
    function, site, _ = actor.origin
    return f"{actor.noun or actor.kind} {function}" + (f" (started at line {site.line})" if site else "")


def _given_name(thing: Any) -> str:
    """What the user has called a thread or a process. Python's own names only count them."""
    name = "" if isinstance(thing, tuple) else stored_text(thing, "_name")
    return "" if _NUMBERED_BY_PYTHON.fullmatch(name) else shorten(name, 40)


def _function_of(thing: Any) -> Any:
    """The user's coroutine or function that a task or thread will run, if a library's wrapper lets it be seen."""
    start = stored_attribute(thing, "_coro" if is_a(thing, Future) else "coro")
    if start is None:
        held = [stored_attribute(thing, "function"), stored_attribute(thing, "_target")]
        function = next((each for each in (*held, class_attribute(type(thing), "run")) if each is not None), thing)
        return function.func if type(function) is partial else function
    layer = [start]
    for _ in range(4):
        for each in layer:
            if type(each) is types.CoroutineType and not is_library(each.cr_code.co_filename):
                return each
        layer = [each for each in gc.get_referents(*layer[:12]) if _may_wrap_a_coroutine(each)]
    return start


def _code_of(function: Any) -> Any:
    function = function.__func__ if type(function) is types.MethodType else function
    code = stored_attribute(function, "cr_code" if type(function) is types.CoroutineType else "__code__")
    return code if type(code) is types.CodeType else None


def _may_wrap_a_coroutine(thing: Any) -> bool:
    return id(type(thing)) in _WRAPPERS or "Handle" in name_of(type(thing))


def _library_name(function: Any, code: Any) -> str:
    if code is None:
        return stored_text(function, "__name__") or name_of(type(function))
    if not is_library(code.co_filename):
        return "lambda"
    package = Site(code.co_filename, 0).package
    return (
        f"{code.co_name} of {package}"
        if not code.co_name.startswith("_") and code.co_name != "run"
        else f"of {package}"
    )


def _ending_of(task: Any) -> str | None:
    if not hasattr(task, "done"):  # trio's
        return "ends" if getattr(task.coro, "cr_frame", True) is None else None
    if not task.done():
        return None
    error = None if task.cancelled() else task._exception  # `exception()` would count as retrieving it
    return _CANCELLED if task.cancelled() else f"raises {type(error).__name__}" if error else "ends"


def _library_site() -> Site | None:
    """The calling thread's innermost line that is neither ours nor Python's."""
    for frame in reversed(running_frames(getframe())):
        package = module_of(frame).partition(".")[0]
        if package not in sys.stdlib_module_names and package != "asyncgraph":
            return site_of(frame)
    return None


def _runs_a_loop(thread: ControlledThread) -> bool:
    return thread.why == STARTING and thread.is_in_a_loop
