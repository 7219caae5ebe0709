"""For each race of a run, the node to go back to, and the processes that could go first there to reverse it.

A *process* is what the policy picks among: a thread, which a loop's turns belong to as well, a timer, a reply, a
fault, or the clock. Those that could go first are the race's *initials*.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ...core.clocks import bits
from ...runtime.scheduler import CLOCK
from ...runtime.timers import TOGETHER
from ...watch.segments import Segment
from ..guide import Guide
from ..orders import Backtrack, Hold, Lead
from .deliveries import Reversal, Reverser
from .events import Event, members
from .nodes import Nodes
from .races import HappensBefore, Race
from .sleep_sets import SleepSets


class Request(NamedTuple):
    """A reversal that the proof needs, or that the hunter wants to try once."""

    reversal: Reversal
    lead: Lead | None = None
    race: Race | None = None
    missed: Segment | None = None  # in place of a race's second event, a step that never happened
    is_probe: bool = False
    first: str = ""  # the process that is to go at the node, where that is no initial of a race


def _is_before(request: Request, blocked: Event, has_loop: bool) -> bool:
    """A later race may need an earlier node if it moves a delivery, or waits for the clock, which never sleeps."""
    if has_loop or request.race is None or request.reversal.hold.takes_time:
        return request.reversal.serial <= blocked.serial
    return max(request.race.first.index, request.race.second.index) < blocked.index


class Backtracker:
    def __init__(self, guide: Guide, order: HappensBefore, reverser: Reverser, soft_races: list[Race]) -> None:
        assert guide.following is not None
        self._run, self._events = reverser.run, reverser.run.events
        self._order, self._following = order, guide.following
        self._sleep_sets = SleepSets(order, reverser, soft_races)
        self.nodes = Nodes(guide, self._run, self._sleep_sets)
        self._found: dict[Hashable, Backtrack] = {}

    def backtracks(self, requests: list[Request]) -> list[Backtrack]:
        blocked = self._blocked_at()
        self._note_last_departure()
        for request in requests:
            if blocked is None or _is_before(request, blocked, self._run.has_loop):
                self._add(request)
        if blocked is not None:
            asleep = {each.move.process for each in self._sleep_sets.at(blocked.index)} | {CLOCK}
            self._try_each(blocked, [each for each in self._following.offered[blocked.key or ""] if each not in asleep])
        elif self._run.end is not None:  # the end of the program conflicts with all that could still happen
            self._try_each(self._run.start_of_block(self._run.end), self._run.recording.unfinished)
        return list(self._found.values())

    def _note_last_departure(self) -> None:
        """The tree learns what went there. If the process that was to go could not, every other is tried."""
        key = self._following.first_pick
        for event in [each for each in self._events if each.point is None and each.key == key][:1]:
            self._found[None] = Backtrack(self.nodes.before(key, event.serial)[0], ())
            if self._following.has_missed_first:
                self._try_each(event, self._following.offered.get(key, []))

    def _try_each(self, event: Event, processes: list[str]) -> None:
        for process in processes if event.key is not None else ():
            node, holds = self.nodes.before(event.key or "", event.serial)
            self._found.setdefault((node.key, process, False), Backtrack(node, (process,), holds))

    def _blocked_at(self) -> Event | None:
        """The first event of a thread that was asleep. From there on, the run repeats what another branch covers."""
        forced, offered = self._following.forced, self._following.offered
        if self._run.has_loop:  # a sleeper may go so as to keep its turn, but one that was held has gained nothing
            forced = forced & self._following.overruled
        for event in self._events if forced else ():
            if event.point is None and event.key in forced and event.key in offered:
                for sleeper in self._sleep_sets.at(event.index):
                    has_waited = event.segment.time > self._events[sleeper.start].segment.time + TOGETHER
                    if sleeper.move.process == event.process and not has_waited:
                        return event
        return None

    def _add(self, request: Request) -> None:
        (serial, hold, delay, option), lead, race, missed, is_probe, first = request
        if option:
            node = self.nodes.of_a_choice(hold.key, serial)
            if all(each.at != hold.key for each in self.nodes.path.departures[: node.kept]):
                self._found.setdefault((node.key, option), Backtrack(node, (option,), (), lead, delay, option=option))
            return
        start = self._run.index_after(serial - 1)
        if start == len(self._events):
            return
        needed = self._needed(race, missed)
        initials = None if is_probe or delay else self._initials(start, needed, race, missed, hold)
        initials = (first,) if first else initials
        if initials == ():
            return
        node, holds = self.nodes.before(hold.key, serial)
        name = (node.key, initials[0] if initials else hold, is_probe)
        if name in self._found and (self._found[name].lead is not None or lead is None):
            return
        way = [self._events[start + index] for index in bits(needed >> start)]
        if not self._run.has_loop:  # each thread has the place of its last event on the way
            hold = hold._replace(by_way_of=tuple(dict.fromkeys(event.process for event in reversed(way)))[::-1])
        # An earlier hold ends if the second event needs the step that it holds.
        freed = {hold.key, hold.until, *(event.key for event in way)}
        holds = (*(each._replace(by_way_of=()) for each in holds if each.key not in freed), hold)
        self._found[name] = Backtrack(node, initials or (), holds, lead, delay, is_probe)

    def _needed(self, race: Race | None, missed: Segment | None) -> int:
        """The events that must have happened for the race to go the other way."""
        if race is not None:
            return race.before_second | 1 << race.second.index
        needed = 0
        for cause in (*missed.edges, missed.parent) if missed is not None else ():
            if cause is not None and cause in self._run:
                needed |= self._order.clocks[self._run.at(cause, cause.end_point).index]
        return needed

    def _initials(
        self, start: int, needed: int, race: Race | None, missed: Segment | None, hold: Hold
    ) -> tuple[str, ...] | None:
        """The one that leads to the second event comes first. None if we cannot tell, so that the hold alone steers."""
        held = self._events[start]
        if race is not None and race.second.index < race.first.index:
            return (race.second.process,)
        if (race is None and missed is None) or hold.wants:
            return None
        leading = self._leading(held, needed, race)
        if leading is None and (missed is None or needed >> start):
            return None if self._run.has_loop else ()
        step = missed if leading is None else leading.step.head
        assert step is not None
        if leading is not None and self._has_no_worker(leading, held):
            return None
        is_a_timer = step.kind == "Timer" and (leading is None or leading.point is None)
        if is_a_timer and step.when > held.segment.time + TOGETHER:
            return (CLOCK,)
        if step.actor is None and step.loop is None and not 0 <= step.offered <= held.segment.index:
            return None
        others = self._other_initials(held, race) if race and not (self._run.has_loop or hold.takes_time) else ()
        return tuple(dict.fromkeys((step.process, *others)))

    def _has_no_worker(self, event: Event, held: Event) -> bool:
        """Whether it begins a pool's job which no worker had taken at the node."""
        if event.segment.loop is not None or event.process not in self._run.recording.jobs:
            return event.key is None and event.segment.loop is None
        is_its_start = self._sleep_sets.indices[event.process][0] == event.index
        return event.key is None or (is_its_start and event.step.head.offered > held.segment.index)

    def _is_first(self, event: Event, start: int, race: Race | None) -> bool:
        """Whether nothing since the node comes before it, in the reversed order."""
        if race is not None and event is race.second:
            return not race.before_second >> start
        return self._order.clocks[event.index] >> start == 1 << event.index - start

    def _leading(self, held: Event, needed: int, race: Race | None) -> Event | None:
        """Among threads, the latest one leaves the fewest runs blocked. A loop's deliveries keep their order."""
        indices = bits(needed >> held.index) if self._run.has_loop else members(needed >> held.index)
        events = (self._events[held.index + index] for index in indices)
        return next(
            (each for each in events if each.process != held.process and self._is_first(each, held.index, race)), None
        )

    def _other_initials(self, held: Event, race: Race) -> list[str]:
        events = (self._sleep_sets.next_of(process, held.index) for process in self._sleep_sets.indices)
        return [
            event.process
            for event in events
            if event is not None and held.index < event.index and event.key is not None
            if event.process != CLOCK and self._is_first(event, held.index, race)
        ]
