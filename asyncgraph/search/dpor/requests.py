"""Lists the reversals that a run asks for: one for each race, each step that never happened, and each fault.

A race that cannot be reversed as things stand is *stuck*. It might be reversed if its events came at other times. So
what decides only how long a wait takes, and otherwise commutes, is then tried both ways too.
"""

from __future__ import annotations

import math
from collections.abc import Hashable

from ...core.sites import Site
from ...runtime.timers import JITTER
from ...watch.names import is_outside, is_own, state_name
from ...watch.segments import Missed, Segment
from ..leads import Leads
from ..orders import Lead, Margin, Order
from .backtracking import Request
from .delays import Delays
from .deliveries import LATER, Refusal, Reversal, Reverser, Target, inject, target_at
from .events import Event, members
from .races import HappensBefore, Race
from .sections import Section, Sections


def second_of(race: Race) -> Target:
    if race.second.index < race.first.index:  # it is waiting, and the name of its next step is not known
        return Target(race.second.segment, "", LATER)
    return target_at(race.second.segment, race.second.point)


class Requests:
    def __init__(
        self, races: list[Race], happens_before: HappensBefore, reverser: Reverser, leads: Leads, order: Order
    ) -> None:
        self.all: list[Request] = []
        self.margins: dict[Hashable, Margin] = {}
        self.soft_races: list[Race] = []  # those that have come to matter
        self._reverser, self._delays, self._leads, self._order = reverser, Delays(reverser), leads, order
        self._run, self._recording = reverser.run, reverser.recording
        self._happens_before = happens_before
        self._cascades: set[Segment] = set()  # the roots of those that a race is in
        self._stuck: list[Segment] = []
        self._least_time_left = self._recording.shortest_timeout  # of any deadline that was met
        for race in races:
            self._reverse(race)
        for missed in self._recording.missed:
            if missed.by in self._run:
                self._bring_forward(missed)
        for key, picks in self._recording.fault_offers.items():
            self._inject(key, picks)
        self._before_stuck: set[Segment] = set()
        for end in sorted(set(self._stuck), key=lambda each: -each.index):
            if end not in self._before_stuck:
                self._before_stuck.update(reverser.causes(end, 0))

    def sections_that_matter(self, sections: Sections) -> list[Section]:
        """Those that take time, if another order of them could free a stuck race or use up a deadline."""
        slow = sections.slow()
        if self._least_time_left <= sum(section.seconds for section in slow) + JITTER:
            return slow
        locks = {section.use.lock for section in sections.all if section.attempt.segment in self._before_stuck}
        return [section for section in slow if section.use.lock in locks]

    def add_soft_races(self, has_overruled: bool) -> None:
        """Whether a task has to wait decides in which turn it goes on. That matters if it then meets a race."""
        reverser = self._reverser
        for race in self._happens_before.soft_races if self._stuck or self._cascades or has_overruled else ():
            ends, access = (race.first.segment, race.second.segment), race.accesses[0]
            if is_outside(access) or any(end.loop is None for end in ends):
                continue
            roots = [reverser.root_of(end) for end in ends]
            # A request, a reply or a job's result can be held for any number of turns, so those turns decide nothing.
            follows_io = any(root.kind in ("Send", "Socket", "Thread") for root in roots)
            is_near_a_race = not (self._before_stuck.isdisjoint(ends) and self._cascades.isdisjoint(roots))
            waits_for_a_worker = has_overruled and access.hook.kind == "primitive"
            if not ((is_near_a_race and not follows_io) or waits_for_a_worker):
                continue
            if isinstance(reversal := reverser.reverse(race.first, second_of(race)), Reversal):
                self._request(reversal, None, race)
                self.soft_races.append(race)

    def _reverse(self, race: Race) -> None:
        first, second, lead = race.first.segment, second_of(race), self._leads.of(*race.accesses)
        if first.loop is not None or second.segment.loop is not None:
            self._cascades.update(map(self._reverser.root_of, (first, second.segment)))
        result = self._reverser.reverse(race.first, second)
        if isinstance(result, Reversal):
            self._request(result, lead, race)
            self._clear_the_loop(race)
        else:
            self._stuck += (first, second.segment)
            if (reversal := self._delays.by_delay(first, second)) is not None:
                self.all.append(Request(reversal, lead))
            elif result is Refusal.CLOCK:
                self._leave_to_the_clock(race, second.segment.time - first.time)
        if (reversal := self._delays.by_earlier_delay(first, second)) is not None:
            self.all.append(Request(reversal, lead))

    def _request(self, reversal: Reversal, lead: Lead | None, race: Race) -> None:
        """All of a delivery's callbacks move with it. If one would pass a third party, the first is held as well.

        That party keeps its lead on the first only if the loop takes a turn before the first is delivered.
        """
        self.all.append(Request(reversal, lead, race))
        start = self._run.events[self._run.index_after(reversal.serial - 1)]
        is_a_turn = start.segment.kind == "Turn"
        stops_the_loop = is_a_turn or (start.segment.loop is not None and start is not race.first)
        passes = (is_a_turn or self._overtakes_a_turn(race, start)) and self._passes_another(race)
        passes = passes or (stops_the_loop and self._a_thread_passes(race, start))
        if passes and isinstance(held := self._reverser.force(race.first, second_of(race)), Reversal):
            self.all.append(Request(held, None, race))
            if race.first.segment.loop is not None:
                self.all.append(Request(held, None, race, first=race.first.process))

    def _overtakes_a_turn(self, race: Race, start: Event) -> bool:
        """Whether the second's delivery, to go before the first's, comes in an earlier turn than it did."""
        ends = race.first.segment, race.second.segment
        if any(end.loop is None for end in ends):
            return False
        first, second = map(self._reverser.root_of, ends)
        return first is start.segment and second.turns > first.turns

    def _clear_the_loop(self, race: Race) -> None:
        """A thread's race can be reversed only if no callback that follows its first is ahead of one that it needs."""
        first, second, before, _ = race
        if not self._run.has_loop or (first.segment.loop is not None and second.segment.loop is not None):
            return
        if first.segment.kind == "Send":  # to hold a request stops no callback halfway
            return
        between = [each for each in self._run.events[first.index : second.index + 1] if each.segment.loop is not None]
        needed = next((each for each in reversed(between) if each is second or before >> each.index & 1), None)
        if needed is None:
            return
        clocks, depends_on = self._happens_before.clocks, self._happens_before.depends_on
        for ahead in reversed(between):
            is_ahead = ahead.index < needed.index and ahead.segment.callback is not needed.segment.callback
            rivals = members(depends_on[ahead.index] >> first.index << first.index)
            if is_ahead and (ahead is first or any(clocks[index] >> first.index & 1 for index in rivals)):
                loop_race = Race(ahead, needed, clocks[needed.index] & before & ~(1 << needed.index), race.accesses)
                if isinstance(reversal := self._reverser.reverse(ahead, second_of(loop_race)), Reversal):
                    self._request(reversal, None, loop_race)
                    self.soft_races.append(loop_race)
                    return

    def _a_thread_passes(self, race: Race, start: Event) -> bool:
        """Whether a thread that leads to the second conflicts with a callback that waits while the loop does."""
        events, depends_on = self._run.events, self._happens_before.depends_on
        for index in members(race.before_second >> start.index << start.index):
            if events[index].segment.loop is None:
                rivals = members(depends_on[index] >> start.index << start.index)
                if any(events[rival].segment.loop is not None for rival in rivals):
                    return True
        return False

    def _passes_another(self, race: Race) -> bool:
        reverser, order = self._reverser, self._happens_before
        roots = reverser.root_of(race.first.segment), reverser.root_of(race.second.segment)
        turns = race.second.segment.turns - race.first.segment.turns + 1
        for callback in reverser.cascades.get(roots[1], ()):
            for index in members(order.depends_on[callback.index] & ~order.caused_by[callback.index]):
                rival = self._run.events[index].segment
                if rival.turns < callback.segment.turns - turns:
                    break
                if reverser.root_of(rival) not in roots:
                    return True
        return False

    def _leave_to_the_clock(self, race: Race, seconds: float) -> None:
        one, other = race.accesses
        self.all += map(Request, self._delays.by_drift(race.first.segment, seconds - JITTER))
        margin = Margin(seconds, None, None, "", False)
        if one.hook.function.file and other.hook.function.file:
            margin = Margin(
                seconds, one.hook.site, other.hook.site, state_name(one, other), is_own(one) or is_own(other)
            )
        self._note_margin((one.hook, other.hook), margin)

    def _note_margin(self, key: Hashable, margin: Margin) -> None:
        if key not in self.margins or margin.seconds < self.margins[key].seconds:
            self.margins[key] = margin

    def _bring_forward(self, missed: Missed) -> None:
        """A step that never happened races with the one that prevented it."""
        step, by = missed.step, missed.by
        step.time, target = max(step.when, by.time), Target(step, step.name, LATER)
        result = self._reverser.reverse(self._run.at(by, missed.point), target)
        where = missed.site or Site("", 0)
        lead = Lead(where, where, "a timer" if step.kind == "Timer" else "the end of the program", False)
        if isinstance(result, Reversal):
            self._cascades.add(self._reverser.root_of(by))
            self.all.append(Request(result, lead, missed=step))
        elif (reversal := self._delays.by_delay(by, target)) is not None:
            self.all.append(Request(reversal, lead))
        elif result is Refusal.EDGE:
            self._stuck.append(by)
        elif step.when < math.inf:
            self._least_time_left = min(self._least_time_left, step.when - by.time)
            self.all += map(Request, self._delays.by_drift(by, step.when - by.time - JITTER))
            self._note_margin(missed.site, Margin(step.when - by.time, None, missed.site, "", False))
            faults = tuple(f"{fault}:{step.name}" for fault in ("timeout", "cancel") if fault in self._order.faults)
            if faults and step in self._recording.deadlines and self._recording.fault_offers.keys().isdisjoint(faults):
                self._stuck.append(by)
                self.all += map(Request, self._delays.until_a_fault(step, by, faults))

    def _inject(self, key: str, picks: list[Segment]) -> None:
        """A fault goes in at its last chance. Its races with the steps before it then move it earlier."""
        picks = [pick for pick in picks if pick.kind != "Tick" and pick in self._run]
        is_wanted = any(key in hold.wants for each in self._order.departures for hold in each.holds)
        if picks and picks[-1].name != key and not is_wanted:
            self.all.append(Request(inject(key, picks[-1]), Lead(Site(key, 0), Site(key, 0), "a fault", True)))
