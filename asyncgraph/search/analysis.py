"""Turns one recorded run into what a search needs: its leads, and the orders that would reverse them."""

from __future__ import annotations

import bisect
import math
import re
from collections.abc import Hashable, Iterable, Mapping

from ..core.sites import Site
from ..policies.waits import Actor
from ..runtime.timers import HOLD, JITTER
from ..watch.names import is_outside, is_own, state_name
from ..watch.parts import OUTPUTS, SeenAccess
from ..watch.segments import Missed, Recording, Segment
from .conflicts import Conflicts, Moment, Pair
from .details import (
    breaks_precedence,
    interrupted_writes,
    lock_table,
    lost_updates,
    shares_an_import,
    touches,
    would_wait_for_ever,
)
from .guide import Guide
from .orders import Analysis, Deviation, Lead, Margin, Order, Reversal
from .reversal import Hold, Refusal, Reverser

ASSUMES_THE_GIL = (
    "threads switch only where the GIL lets them (the fault preempt tries any access, as free-threaded Python does)"
)
_TRIED_ONCE = re.compile(r"(anyio|trio)\.\S+ \w*(Lock|Semaphore|Limiter|Memory)")  # soft, but a library's to get right
_KEPT_MARGINS = 5
_FAULT_PROBES = 12
_RACES_TO_STEP_BACK_FROM = 4
_STEPS_BACK = 8


class Leads(dict[Hashable, Lead]):
    """Names each pair of places once."""

    def of(self, one: SeenAccess, other: SeenAccess) -> Lead:
        key = one.hook, other.hook, one.resource[0] if is_outside(one) else None
        if key not in self:
            # C code makes iterators unseen, so a conflict on one is most often two of them with one id.
            is_an_iterator = one.thing is not None and "iterator" in one.thing.name
            is_users = (is_own(one) or is_own(other)) and not is_an_iterator
            self[key] = Lead(one.hook.site, other.hook.site, state_name(one, other), is_users)
        return self[key]


class Analyser:
    def __init__(self, recording: Recording, order: Order, guide: Guide | None, most_delay: float | None) -> None:
        self.conflicts = Conflicts(recording)
        self._recording, self._order, self._guide = recording, order, guide
        self._reverser = Reverser(recording, guide, most_delay)
        self._reversals: dict[Hashable, Reversal] = {}
        self._leads = Leads()
        self._probed: set[Lead] = set()
        self._margins: dict[Hashable, Margin] = {}
        self._cascades: set[Segment] = set()  # the roots of those that a race is in
        self._stuck: list[Segment] = []  # the ends of races that could not be reversed as things stand
        self._least_time_left = recording.shortest_timeout  # of any deadline that was met
        held = sorted((at, number) for number, at in guide.took_hold_at.items()) if guide else []
        self._positions = [at for at, _ in held]
        self._kept = tuple(order.deviations[number] for _, number in held)
        self._redundant_from = min(guide.overruled.values(), default=None) if guide else None

    def analysis(self, names: Mapping[Actor, str]) -> Analysis:
        conflicts, order = self.conflicts, self._order
        for cycle in (*conflicts.cycles, *conflicts.distant_cycles):  # these come first, in whoever's code they are
            one, other = cycle.accesses
            self._leads[one.hook, other.hook, None] = self._lead_of(cycle)._replace(is_own=True)
        for cycle in conflicts.distant_cycles:
            self._probe(cycle.first, cycle.second, self._lead_of(cycle))
        for race in (*conflicts.cycles, *conflicts.races):
            self._reverse(race)
        for missed in self._recording.missed:
            self._bring_forward(missed)
        for key, picks in self._recording.fault_offers.items():
            self._inject(key, picks)
        self._reverse_soft()
        self._reverse_contests()
        analysis = Analysis(
            self._kept,
            [*self._reversals.values(), *(self._guide.choices if self._guide else ())],
            list(self._leads.values()),
            sorted(self._margins.values(), key=lambda margin: (not margin.is_own, margin.seconds))[:_KEPT_MARGINS],
            lost_updates(conflicts) if conflicts.races else (),
            conflicts.signature,
            shares_an_import=shares_an_import(conflicts),
            has_lock_cycle=any(
                each.first.segment.loop is None for each in (*conflicts.cycles, *conflicts.distant_cycles)
            ),
        )
        if not order.deviations:
            analysis = analysis._replace(earlier_pauses=self._earlier_pauses())
        if order.precedence is not None:
            analysis = analysis._replace(
                breaks_precedence=breaks_precedence(conflicts, order.precedence),
                waits_for_ever=would_wait_for_ever(self._recording, order.precedence),
            )
        if order.is_detailed:
            analysis = analysis._replace(
                touches=touches(conflicts, self._recording, names),
                locks=lock_table(self._recording, names),
                interrupted=interrupted_writes(self._recording, names),
            )
        return analysis

    def _earlier_pauses(self) -> tuple[Deviation, ...]:
        """A race is with a thread's last access to an object. The fault is often in the few just before that."""
        found: list[tuple[int, Deviation]] = []
        for first, second, (access, _), _ in self.conflicts.races[:_RACES_TO_STEP_BACK_FROM]:
            windows = [
                each.window
                for each in self.conflicts.moments[max(first.number - _STEPS_BACK, 0) : first.number]
                if each.segment.actor is first.segment.actor
                and any(other.resource[0] == access.resource[0] for other in each.accesses)
            ]
            for distance, window in enumerate(filter(None, reversed(windows))):
                hold = self._reverser.reverse(first.segment, window, second.segment, second.window)
                if isinstance(hold, Hold):
                    found.append((distance, hold.deviation))
        return tuple(dict.fromkeys(deviation for _, deviation in sorted(found, key=lambda each: each[0])))

    def _lead_of(self, race: Pair) -> Lead:
        return self._leads.of(*race.accesses)

    def _add(self, hold: Hold, lead: Lead | None, is_probe: bool = False) -> None:
        kept = bisect.bisect_right(self._positions, hold.position)
        if hold.deviation.choice and hold.deviation in self._kept[:kept]:  # this run has made that choice already
            return
        is_redundant = self._redundant_from is not None and hold.position >= self._redundant_from
        reversal = Reversal(kept, hold.deviation, lead, is_probe, is_redundant, hold.delay)
        known = self._reversals.setdefault((kept, hold.deviation), reversal)
        if known.is_probe and not is_probe:
            self._reversals[kept, hold.deviation] = reversal

    def _reverse(self, race: Pair) -> None:
        reverser, first, second = self._reverser, race.first, race.second
        if first.segment.loop is not None or second.segment.loop is not None:
            self._cascades.update(reverser.root_of(each.segment) for each in (first, second))
        for one, other in race.instead:
            result = reverser.reverse(one.segment, one.window, other.segment, other.window)
            if isinstance(result, Hold):
                self._add(result, lead := self._lead_of(race))
                self._probe(one, second, lead)
            elif result is not Refusal.COVERED:
                self._try_otherwise(race, one.segment, other, result)
            if result is not Refusal.COVERED and (
                hold := reverser.by_earlier_delay(one.segment, other.segment, other.window)
            ):
                self._add(hold, self._lead_of(race))

    def _probe(self, first: Moment, second: Moment, lead: Lead) -> None:
        if lead not in self._probed:
            hold = self._reverser.force(first.segment, first.window, second.segment, second.window)
            if isinstance(hold, Hold):
                self._probed.add(lead)
                self._add(hold, lead, is_probe=True)

    def _try_otherwise(self, race: Pair, first: Segment, second: Moment, refusal: Refusal) -> None:
        self._stuck += (first, second.segment)
        if (hold := self._reverser.by_delay(first, second.segment, second.window)) is not None:
            self._add(hold, self._lead_of(race))
        elif refusal is Refusal.CLOCK:
            seconds, (one, other) = second.segment.time - first.time, race.accesses
            for hold in self._reverser.by_drift(first, seconds - JITTER):
                self._add(hold, None)
            if one.hook.function.file and other.hook.function.file:
                name = state_name(one, other)
                margin = Margin(seconds, one.hook.site, other.hook.site, name, is_own(one) or is_own(other))
            else:
                margin = Margin(seconds, None, None, "", False)
            self._note_margin((one.hook, other.hook), margin)

    def _note_margin(self, key: Hashable, margin: Margin) -> None:
        if key not in self._margins or margin.seconds < self._margins[key].seconds:
            self._margins[key] = margin

    def _bring_forward(self, missed: Missed) -> None:
        """A step that never happened races with the one that prevented it."""
        reverser, step, by = self._reverser, missed.step, missed.by
        step.time, step.serial = max(step.when, by.time), 1 << 61
        result = reverser.reverse(by, missed.window, step, None)
        where = missed.site or Site("", 0)
        lead = Lead(where, where, "a timer" if step.kind == "Timer" else "the end of the program", False)
        if isinstance(result, Hold):
            self._cascades.add(reverser.root_of(by))
            self._add(result, lead)
        elif (hold := reverser.by_delay(by, step, None)) is not None:
            self._add(hold, lead)
        elif result is Refusal.CLOCK and step.when < math.inf:
            self._least_time_left = min(self._least_time_left, step.when - by.time)
            if step in self._recording.deadlines:
                self._make_the_body_wait(step, by)
            for hold in reverser.by_drift(by, step.when - by.time - JITTER):
                self._add(hold, None)
            self._note_margin(missed.site, Margin(step.when - by.time, None, missed.site, "", False))
        elif result is Refusal.EDGE:
            self._stuck.append(by)

    def _make_the_body_wait(self, deadline: Segment, by: Segment) -> None:
        """No fault was offered for a deadline whose body never left the loop idle. So what ended its wait is held."""
        keys = tuple(f"{fault}:{deadline.name}" for fault in self._order.faults if fault in ("timeout", "cancel"))
        if not keys or deadline.parent is None or not self._recording.fault_offers.keys().isdisjoint(keys):
            return
        self._stuck.append(by)
        start = bisect.bisect_left(self._recording.segments, deadline.parent.time - HOLD, key=lambda each: each.time)
        before_it = set(self._reverser.causes(deadline.parent, start))
        for cause in self._reverser.causes(by, start):
            if cause.key is not None and cause.kind not in ("Turn", "Tick", "Fault") and cause not in before_it:
                self._add(Hold(cause.serial - 1, Deviation(cause.key, keys, keys)), None)

    def _inject(self, key: str, picks: list[Segment]) -> None:
        """A fault goes in at its last chance. Its races with the steps before it then move it earlier."""
        picks = [pick for pick in picks if pick.kind != "Tick"]
        if not picks or picks[-1].name == key or any(key in each.wants for each in self._kept):
            return
        holds = [Hold(pick.serial - 1, Deviation(pick.name, (key,), (key,))) for pick in picks]
        self._add(holds[-1], Lead(Site(key, 0), Site(key, 0), "a fault", True))
        # The turns after a delivery are where a fault can meet a wake-up, and the delivery is where the body waits.
        step = max(len(holds) // _FAULT_PROBES, 1)
        for number, hold in list(enumerate(holds[:-1]))[::step] if not self._kept else ():
            self._add(hold, Lead(Site(key, number + 1), Site(key, 0), "a fault", True), is_probe=True)

    def _follows_io(self, segment: Segment) -> bool:
        """A request, a reply or a job's result can be held for any number of turns, so those turns decide nothing."""
        return segment.loop is not None and self._reverser.root_of(segment).kind in ("Send", "Socket", "Thread")

    def _may_time_out(self) -> bool:
        """Whether waits for locks, in another order, could use up the time that a deadline had left."""
        return self._least_time_left <= sum(self.conflicts.seconds_held.values()) + JITTER

    def _time_of_first_overruling(self) -> float:
        """A hold may have failed because its thread had a lock, so the order of the waits near it can matter."""
        if self._redundant_from is None:
            return math.inf
        segments = self._recording.segments
        place = bisect.bisect_right(segments, self._redundant_from, key=lambda segment: segment.serial)
        return segments[max(place - 1, 0)].time

    def _reverse_contests(self) -> None:
        conflicts = self.conflicts
        is_timing_at_stake = bool(self._stuck) or self._may_time_out()
        locks = {section.use.lock for section in conflicts.sections}
        starts = {section.attempt.window for section in conflicts.sections}
        for prize, winner, window, losers in self._recording.contests:
            if prize in locks and window is not None and window not in starts:  # it had that `RLock` already
                continue
            is_slow = is_timing_at_stake and prize in conflicts.seconds_held
            if prize not in locks or prize in conflicts.disputed or is_slow:
                for loser in losers:
                    if isinstance(hold := self._reverser.overtake(winner, window, loser), Hold):
                        self._add(hold, None)

    def _reverse_soft(self) -> None:
        """Who gets a lock first, or whether a get has to wait, matters only through the timing of a race."""
        reverser = self._reverser
        before_stuck = _causes_of_all(reverser, self._stuck) if self.conflicts.soft else set()
        may_time_out, overruled_at = self._may_time_out(), self._time_of_first_overruling()
        for race in self.conflicts.soft:
            ends = race.first.segment, race.second.segment
            # A thread can be held at any point, so only a wait that takes time gives it a timing that it lacks.
            takes_time = race.accesses[0].resource[0] in self.conflicts.seconds_held
            is_among_tasks = ends[0].loop is not None and ends[1].loop is not None
            can_matter = is_among_tasks or takes_time or ends[1].time >= overruled_at - 2 * HOLD
            matters = (can_matter and not before_stuck.isdisjoint(ends)) or (takes_time and may_time_out)
            if is_among_tasks and self._cascades and not matters:
                matters = any(reverser.root_of(each) in self._cascades for each in ends)
            access = race.accesses[0]
            if matters and not is_outside(access) and not any(map(self._follows_io, ends)):
                result = reverser.reverse(ends[0], race.first.window, ends[1], race.second.window)
                if isinstance(result, Hold):
                    self._add(result, None)
            if _is_worth_one_try(access):
                places = [
                    Site(each.hook.function.file, 0 if not is_outside(each) else each.hook.line)
                    for each in race.accesses
                ]
                what = (
                    state_name(access)
                    if is_outside(access)
                    else " ".join(each.hook.function.qualname for each in race.accesses)
                )
                self._probe(race.first, race.second, lead := Lead(places[0], places[1], what, is_outside(access)))
                if not is_outside(access):
                    package = access.hook.site.package
                    self._recording.limits[f"the locks and streams of {package} are right in the orders not tried"] = (
                        None
                    )
                # A primitive is most often wrong about one who comes between a release and the wake-up that follows.
                nearest = reverser.reverse(ends[0], race.first.window, ends[1], race.second.window)
                if isinstance(nearest, Hold) and not is_outside(access):
                    self._add(nearest, lead._replace(state=f"{what}, in one turn"), is_probe=True)


def _is_worth_one_try(access: SeenAccess) -> bool:
    identity = access.resource[0]
    if isinstance(identity, tuple) and identity[0] in OUTPUTS:
        return True
    return bool(_TRIED_ONCE.match(f"{access.hook.function.module} {access.hook.function.qualname}"))


def _causes_of_all(reverser: Reverser, ends: Iterable[Segment]) -> set[Segment]:
    found: set[Segment] = set()
    for end in sorted(set(ends), key=lambda each: -each.index):
        if end not in found:
            found.update(reverser.causes(end, 0))
    return found
