"""The story of a program's run, as plain values that can cross to another process, and as text."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from .sites import Site
from .text import plural, printable, shorten

_SHOWN = 40


class StoryLine(NamedTuple):
    """One line of a story."""

    lane: str  # who acts
    text: str
    file: str = ""
    line: int = 0
    is_reordering: bool = False
    moment: int = 0  # how many steps had run
    fault: str = ""  # which was injected here
    delay: float = 0.0  # in seconds, by that fault
    is_cancelled: bool = False  # the task ends here by a cancel
    is_waiting: bool = False  # the step ends in a wait at its line
    ending: str = ""  # the last part of the text, which is all that is left to say after a step's accesses


def story_text(events: Sequence[StoryLine], lanes: Collection[str] = ()) -> str:
    """The steps around each reordering, and the last few. `*` marks a reordering or a fault.

    If the story is long, only the `lanes` that matter are told.
    """
    kept = list(range(len(events)))
    if lanes and len(events) > _SHOWN // 2:
        kept = [place for place in kept if _concerns(events[place], lanes)]
    if len(kept) > _SHOWN:
        marks = [index for index, place in enumerate(kept) if events[place].is_reordering][: _SHOWN // 5]
        near = {index for mark in marks for index in range(mark - 4, mark + 9)} | set(range(len(kept) - 4, len(kept)))
        kept = [place for index, place in enumerate(kept) if index in near]
    lines, last, file = [], -1, ""
    for place in kept:
        event = events[place]
        if place > last + (1 if not lanes else _SHOWN // 4):
            lines.append(f"    ({plural(place - last - 1, 'step')} left out)")
        last = place
        if event.is_reordering:
            lines.append(f"  * {event.text}")
            continue
        site, line = Site(event.file, event.line), f"    {event.lane} {event.text}"
        if event.file and event.text.endswith((f"at line {event.line}", "'", "again")):
            line += f"{'' if event.file == file else f' ({site.brief})'}:  {shorten(site.source, 70)}"
            file = event.file
        lines.append(line)
    return "\n".join(map(printable, lines))


def _concerns(event: StoryLine, lanes: Collection[str]) -> bool:
    if not event.is_reordering:
        return event.lane in lanes
    return event.text.startswith("fault") or any(f"{lane} " in f"{event.text} " for lane in lanes)


def tell(
    events: Sequence[StoryLine], notes: Sequence[str], heading: str = "What happened", lanes: Collection[str] = ()
) -> str:
    lines = [f"{heading}:", story_text(events, lanes)] if len(events) > 1 else []
    return "\n".join([*lines, *(f"  note: {printable(note)}" for note in notes)])
