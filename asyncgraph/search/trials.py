"""Sets a scope up to try one order, and reads the trial off it afterwards."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from ..agent.places import is_library
from ..core.schedule import ScopeSchedule, parse_schedule
from ..errors import DeadlockError, LimitError, ScheduleError, TraceLimitError
from ..policies.replay import ScopeReplay
from ..runtime.faults.cancel import CancelTargets
from ..runtime.frames import raised_through
from ..runtime.loops.asyncio_loop import ControlledTask
from ..runtime.scope import OTHER_HASHES, Scope
from ..runtime.story import Story
from ..watch.links import Recorder
from ..watch.parts import files_in, may_use_the_outside
from ..watch.unseen import function_named
from ..watch.watcher import Watcher
from .analysis import for_a_report, for_the_search, of_choices
from .exclusion import Exclusion
from .guide import Guide, Seeded
from .orders import DEADLOCKS, SPINS, Analysis, Order, Trial


def follow(scope: Scope, *entry_points: Any, watches_from_the_start: bool = False) -> Story:
    """Give a scope that runs under its own policy a story, and switch points for its threads."""
    scope.observe(story := Story(scope))
    scope.observe(Watcher(scope, watches_from_the_start, *entry_points))
    return story


def policy_for(order: Order) -> Any:
    if order.schedule is not None:
        schedule = parse_schedule(order.schedule)
        if not isinstance(schedule, ScopeSchedule):
            raise ScheduleError("This schedule is for one run of a graph. Give it to Session.run.")
        return ScopeReplay(schedule)
    return Guide(order) if order.seed is None else Seeded(order.policy, order.seed)


def set_to_try(scope: Scope, order: Order, *entry_points: Any, is_watched: bool = True) -> None:
    """Before it is opened. `entry_points` are the program's functions that unwatched code will call."""
    scope.set_order(policy_for(order), order.faults, order.targets or ())
    scope.observe(Story(scope, order.focus))
    scope.observe(Exclusion(order.spans, order.rewrites))
    if scope.rules.has_switch_points:
        scope.task_class = ControlledTask
    if order.seed is not None and order.policy == "random":
        scope.vary_hashes()
    if order.targets is None:
        scope.observe(CancelTargets(scope))
    if not is_watched:
        return
    guide = scope.order if isinstance(scope.order, Guide) else None
    entry_points += tuple(function_named(name) for name in order.unseen_code)
    watcher: Watcher
    if guide is not None or order.is_detailed or order.precedence is not None:
        watcher = recorder = Recorder(
            scope, *entry_points, is_detailed=order.is_detailed, is_late=order.is_watched_late
        )
        if guide is not None and guide.following is not None:
            guide.recorder, recorder.on_step = recorder, guide.following.happened
            recorder.notes_stops = order.is_checked
    else:
        watcher = Watcher(scope, not order.is_watched_late, *entry_points)
    watcher.checks_for_unseen_code, watcher.has_hooks = order.is_checked, order.has_hooks
    scope.observe(watcher)


def trial_of(scope: Scope, order: Order, key: Hashable, outcome: Any, ending: str, doubts: Iterable[str] = ()) -> Trial:
    """What the search needs to know of a scope that has ended. `ending` is empty unless the run failed."""
    story, targets = Story.of(scope), scope.find(CancelTargets)
    limit = str(scope.error).partition("\n")[0] if isinstance(scope.error, LimitError) else None
    try:
        schedule = str(scope.schedule())
    except TraceLimitError:
        schedule = None
    guide = scope.order if isinstance(scope.order, Guide) else None
    if guide is not None and guide.ops is not None:
        guide.ops.conclude(scope.runs)
    recorder = scope.find(Recorder)
    files = files_in(recorder.recording) if recorder is not None else []
    uses_the_outside = scope.has_processes or scope.has_other_children
    uses_the_outside |= recorder is not None and may_use_the_outside(recorder.recording)
    with _collector_paused():
        analysis = _analysis_of(scope, order, guide, story)
    if (exclusion := scope.find(Exclusion)) is not None and exclusion.has_given_up:
        analysis = analysis._replace(waits_for_ever=True)
    if guide is not None and guide.is_cut_short:
        scope.evidence.doubt(f"a run made over {len(guide.choices):,} choices")
    if guide is not None and guide.has_strayed and not order.is_aimed and scope.choices and not limit:
        scope.evidence.doubt(STRAYED)
    return Trial(
        None if limit else key,
        outcome,
        bool(ending),
        schedule,
        ending,
        analysis,
        undeclared=guide.ops.undeclared if guide and guide.ops else (),
        failing=guide.ops.failing if guide and guide.ops else (),
        cancelled=targets.keys if targets else (),
        choices=scope.choices,
        has_threads=scope.actors.has_threads,
        doubts=[limit, scope.uncontrolled and not_controlled(scope.uncontrolled), *scope.evidence.doubts, *doubts],
        assumptions=[*scope.evidence.assumptions, *(guide.ops.assumptions if guide and guide.ops else ())],
        events=story.events,
        notes=story.notes,
        misfit=misfit_of(scope),
        is_partial=order.is_watched_late or not order.has_hooks,
        files=files,
        uses_the_outside=uses_the_outside,
        seconds=scope.allowance.seconds_taken(),
    )


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """An analysis makes so many objects that the collector would walk the program's whole heap again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


STRAYED = (
    "a rerun took other steps than the run that it was to follow, so the run depends on something else: time, chance, "
    "or state from an earlier run, which a fixture or reset= must restore"
)


def misfit_of(scope: Scope) -> list[str]:
    return sorted(scope.order.unused - {OTHER_HASHES}) if isinstance(scope.order, ScopeReplay) else []


def _analysis_of(scope: Scope, order: Order, guide: Guide | None, story: Story) -> Analysis:
    watcher = scope.find(Watcher)
    unseen_code = watcher.unseen.watch_from_now_on() if watcher is not None else []
    analysis = Analysis() if guide is None else of_choices(guide)
    if not isinstance(watcher, Recorder) or not watcher.is_watching:
        return analysis._replace(unseen_code=unseen_code)
    recording = watcher.recording
    if guide is not None and not order.is_aimed:
        analysis = for_the_search(recording, guide, scope.faults.get("delay"), scope.evidence, watcher.preempts)
    if order.is_detailed or order.precedence is not None:
        analysis = for_a_report(recording, order, analysis, story.names() if order.is_detailed else {})
    if scope.choices or scope.actors.has_threads:
        scope.evidence.assume(*recording.limits)
        scope.evidence.doubt(*recording.doubts)
    if watcher.unseen.could_not_trace:
        scope.evidence.assume("C code calls no Python that it was not handed (a tracer and a profiler were both on)")
    recording.segments.clear()
    return analysis._replace(unseen_code=unseen_code)


def not_controlled(sort: str) -> str:
    return (
        f"the program runs on {sort}, whose waits are not controlled; "
        "run it on asyncio's own loop, or start trio inside the scope"
    )


def ending_of(error: BaseException) -> str:
    """How an error ends a run, in words that can follow "whether"."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, DeadlockError):
        return SPINS if "spins for ever" in str(error) else DEADLOCKS
    own = [site for site in raised_through(error) if not is_library(site.file)]
    where = f" at {own[-1]}" if own else ""
    return (
        f"the assertion{where} fails"
        if isinstance(error, AssertionError)
        else f"{type(error).__name__} is raised{where}"
    )
