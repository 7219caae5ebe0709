"""Says who waits for what, for the message of a deadlock or of a program that never ends."""

from __future__ import annotations

from typing import NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.sites import Site
from ..core.text import printable, shorten
from ..policies.waits import Actor
from .actors import Actors
from .frames import awaited_frames, own_frames, primitive_awaited, primitive_name, site_of, waits_for_tasks
from .loops.base import LoopControl
from .story import Story, in_creation_order
from .threads.controlled import A_PROCESS, A_THREAD, PARKED, ControlledThread

_SHOWN = 40


class Waiting(NamedTuple):
    text: str
    has_lock: bool  # one of them waits for a lock, which no client or signal would end
    only_for_each_other: bool  # each waits for a lock, or for another task or thread to end


class Waits(NamedTuple):
    """Those of one process."""

    lines: list[tuple[Actor, str, Site]]  # who, what it does, and where
    spinning: list[str]
    has_lock: bool
    may_be_woken: bool


def waits_in(story: Story, actors: Actors, loops: list[LoopControl], threads: list[ControlledThread]) -> Waits:
    lines, has_lock, may_be_woken = [], False, False
    spinning: list[str] = []
    for loop in loops:
        tasks = {actors.of(task, "task"): task for task in loop.tasks()}
        for actor in in_creation_order(tasks):
            frames = awaited_frames(tasks[actor])
            what = primitive_name(primitive_awaited(frames))
            is_lock = what in ("a lock", "a semaphore")
            has_lock = has_lock or is_lock
            may_be_woken = may_be_woken or not (is_lock or waits_for_tasks(tasks[actor], frames))
            if own := own_frames(frames):
                story.label(actor, own)
                lines.append((actor, f"waits for {what}" if what else "waits", site_of(own[-1])))
    for thread in threads:
        if thread.state == PARKED and thread.why and not thread.is_idle_worker:
            is_lock = thread.waits_for is not None or bool(thread.spins_at)
            has_lock = has_lock or is_lock
            may_be_woken = may_be_woken or not (is_lock or thread.why in (A_THREAD, A_PROCESS) or thread.hides)
            if thread.spins_at:
                spinning += [f"{site}: {shorten(site.source, 80)}" for site in thread.spins_at]
            elif thread.site is not None:
                lines.append((actors.of(thread, "thread"), f"waits for {thread.why}", thread.site))
    return Waits(lines, spinning, has_lock, bool(may_be_woken))


def who_waits(story: Story, waits: list[Waits]) -> Waiting:
    lines, spinning = (
        [line for each in waits for line in each.lines],
        [line for each in waits for line in each.spinning],
    )
    names, has_lock = story.names(), any(each.has_lock for each in waits)
    may_be_woken = any(each.may_be_woken for each in waits)
    shown = [f"{names[actor]} {what} at {site}: {shorten(site.source, 80)}" for actor, what, site in lines[:_SHOWN]]
    if len(lines) > _SHOWN:
        shown.append(f"and {len(lines) - _SHOWN} more")
    if spinning:
        shown += ["a loop spins for ever, since nothing changes what it tests:", *("  " + line for line in spinning)]
    return Waiting("".join(f"\n  {printable(line)}" for line in shown), has_lock, has_lock and not may_be_woken)
