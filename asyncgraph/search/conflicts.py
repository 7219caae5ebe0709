"""Finds the races of one recorded run: conflicting accesses that no edge orders, and that nothing lies between.

Taking a lock is no edge. So two critical sections race only if their contents do, and the race is then between the
two attempts to take the lock.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from ..core.access import conflict
from ..core.clocks import includes, latest
from ..core.walk import reachable
from ..runtime.observer import Sync
from ..runtime.timers import JITTER, TOGETHER
from ..watch.log import ADDS, WRITE
from ..watch.names import is_machinery, is_own
from ..watch.parts import SeenAccess, shared_accesses
from ..watch.segments import LockUse, Recording, Segment, Window

_MOST_RACES = 50_000
_MOST_NESTINGS = 100  # of one lock in another, on a cycle
_SOFT = "soft"


class Moment:
    """What one segment does in one window."""

    __slots__ = ("accesses", "held", "locks", "number", "segment", "window")

    def __init__(self, segment: Segment, window: Window | None) -> None:
        self.segment, self.window = segment, window
        self.number = 0
        self.accesses: list[SeenAccess] = []
        self.locks: list[LockUse] = []
        self.held: tuple[Section, ...] = ()  # the critical sections that it is in


class Section:
    """From an attempt to take a lock until its release."""

    __slots__ = ("attempt", "depth", "ended", "is_taken", "known_before", "taken_at", "use", "woken")

    def __init__(self, attempt: Moment, use: LockUse, known_before: int) -> None:
        self.attempt, self.use, self.known_before = attempt, use, known_before
        self.is_taken = False
        self.taken_at = 0.0
        self.depth = 0
        self.ended: Moment | None = None
        self.woken: Moment | None = None  # the start of the step in which a thread took it after a long wait

    def last_chance(self, rival: Moment) -> Moment:
        """Where to hold it so that the rival's attempt wins. A thread that waits can be overtaken as it wakes."""
        if self.woken is not None and self.woken.segment.index < rival.segment.index:
            return self.woken
        return self.attempt


class Pair(NamedTuple):
    """A race: `first` ran first, and it might be made to run second."""

    first: Moment
    second: Moment
    accesses: tuple[SeenAccess, SeenAccess]
    instead: tuple[tuple[Moment, Moment], ...] = ()  # the attempts on locks that must swap for that


class _Chain:
    """The latest two groups of accesses to a resource. Those in a group do not conflict with each other."""

    __slots__ = ("commutes", "earlier", "earlier_clock", "latest", "latest_clock", "writes")

    def __init__(self) -> None:
        self.latest: list[tuple[Moment, SeenAccess, int]] = []  # each with its clock
        self.earlier: list[tuple[Moment, SeenAccess, int]] = []
        self.latest_clock = self.earlier_clock = 0
        self.writes = False
        self.commutes: Hashable = None

    def conflicting(self, writes: bool, commutes: Hashable) -> tuple[list[tuple[Moment, SeenAccess, int]], int]:
        if conflict(self.writes, writes, self.commutes, commutes):
            return self.latest, self.latest_clock
        return self.earlier, self.earlier_clock

    def add(self, moment: Moment, access: SeenAccess, writes: bool, commutes: Hashable, clock: int) -> None:
        if conflict(self.writes, writes, self.commutes, commutes) or not self.latest:
            self.earlier, self.earlier_clock, self.latest, self.latest_clock = self.latest, self.latest_clock, [], 0
            self.writes, self.commutes = writes, commutes
        if self.latest and self.latest[-1][0].segment.actor is moment.segment.actor is not None:
            self.latest.pop()  # it comes before this one
        self.latest.append((moment, access, clock))
        self.latest_clock |= clock


class Conflicts:
    def __init__(self, recording: Recording) -> None:
        self.races: list[Pair] = []
        self.unordered: list[Pair] = []  # for a report: every conflict of two steps that race, and not just one
        self.soft: list[Pair] = []  # these decide only how long a wait takes
        self.cycles: list[Pair] = []  # nested locks that two actors take in opposite orders
        self.distant_cycles: list[Pair] = []  # other races lie between, so a full search would reach these late
        self.moments: list[Moment] = []
        self.sections: list[Section] = []
        self.seconds_held: dict[Hashable, float] = collections.defaultdict(float)  # each lock, by the virtual clock
        self.disputed: set[Hashable] = set()  # the locks whose order is known to matter
        self.signature = 0
        self.relies_on_the_gil = False
        self.is_cut_short = recording.is_cut_short
        self._recording = recording
        self._chains: dict[Hashable, _Chain] = collections.defaultdict(_Chain)
        self._open: dict[Any, dict[Hashable, Section]] = collections.defaultdict(dict)
        self._attempts: dict[Hashable, int] = collections.defaultdict(int)  # for each lock, as a clock
        self._attempted_at: dict[Any, float] = {}  # by holder
        self._last_release: dict[Hashable, int] = {}
        self._signals, self._contended = _sort_locks(recording)
        self.disputed |= self._signals
        self._by_segment = self._gather()
        if self._by_segment:
            self._follow()
            self._find_cycles()

    def _gather(self) -> dict[Segment, dict[Window | None, Moment]]:
        found: dict[Segment, dict[Window | None, Moment]] = collections.defaultdict(dict)

        def moment_of(segment: Segment, window: Window | None) -> Moment:
            return found[segment].get(window) or found[segment].setdefault(window, Moment(segment, window))

        accesses = list(shared_accesses(self._recording))
        self._has_soft = {access.resource for access in accesses if access.is_soft}
        self._has_hard = {access.resource for access in accesses if not access.is_soft}
        for access in accesses:
            for window in {access.first, access.last}:
                moment_of(access.step, window).accesses.append(access)
        for segment in self._recording.segments:
            for use in segment.locks:
                if use.lock in self._contended:
                    moment_of(segment, use.window).locks.append(use)
                    if use.operation is Sync.PEEK or (use.lock in self._signals and use.operation is Sync.ATTEMPT):
                        self._has_hard.add((use.lock, "taken"))
                    self._has_soft.add((use.lock, "taken"))
        return found

    def _follow(self) -> None:
        clocks: dict[Segment, int] = {}
        latest_of: dict[Any, int] = {}
        for segment in self._recording.segments:
            clock = latest_of.get(segment.actor, 0)
            for source in segment.edges:
                if (other := clocks.get(source, 0)) is not clock and other:
                    clock = clock | other if clock else other
            if segment in self._by_segment and len(self.races) < _MOST_RACES:
                moments = self._by_segment[segment].values()
                for moment in sorted(moments, key=lambda each: each.window.serial if each.window else 0):
                    clock = self._visit(moment, clock)
            if clock:
                clocks[segment] = clock
                if segment.actor is not None:
                    latest_of[segment.actor] = clock
        self.is_cut_short = self.is_cut_short or len(self.races) >= _MOST_RACES

    def _visit(self, moment: Moment, clock: int) -> int:
        moment.number = len(self.moments)
        self.moments.append(moment)
        holder = moment.locks[0].holder if moment.locks else moment.segment.actor
        clock, accesses = self._take_locks(moment, clock), moment.accesses
        moment.held = (
            tuple(section for section in self._open[holder].values() if section.is_taken)
            if holder in self._open
            else ()
        )
        uses = [
            (self._chains[key], access, writes, commutes, is_soft)
            for access in accesses
            for key, writes, commutes, is_soft in self._chains_of(access)
        ]
        hard = [use for use in uses if not use[4]]
        candidates = []
        for chain, access, writes, commutes, _ in hard:
            group, joined = chain.conflicting(writes, commutes)
            if joined & ~clock:
                candidates += [(other, theirs, known, access) for other, theirs, known in group]
            if commutes == ADDS and moment.window and not moment.held and chain.latest_clock & ~clock:
                self.relies_on_the_gil = True
        candidates = [each for each in candidates if not includes(clock, each[0].number)]
        if self._recording.is_detailed and len(self.unordered) < _MOST_RACES:
            self.unordered += [Pair(other, moment, (theirs, access)) for other, theirs, _, access in candidates]
        # The latest goes first, since an earlier one that comes before that is no race of its own. Of several
        # conflicts with one step, the race is known by the one that says most to a reader.
        candidates.sort(key=lambda each: (-each[0].number, is_machinery(each[3]), not is_own(each[3])))
        for other, theirs, known, access in candidates:
            if not includes(clock, other.number):
                self._add_race(other, moment, (theirs, access), clock)
                self.signature ^= hash((_name(other), _name(moment)))
                clock |= known
        for chain, access, writes, commutes, _ in (use for use in uses if use[4]):
            for other, theirs, _ in chain.conflicting(writes, commutes)[0][-2:]:
                if not includes(clock, other.number) and other is not moment:
                    self.soft.append(Pair(other, moment, (theirs, access)))
        clock |= 1 << moment.number
        for chain, access, writes, commutes, _ in sorted(uses, key=lambda use: use[2]):
            chain.add(moment, access, writes, commutes, clock)
        self._release_locks(moment, clock)
        return clock

    def _chains_of(self, access: SeenAccess) -> Iterable[tuple[Hashable, bool, Hashable, bool]]:
        """Each chain that it joins, as what, and whether a conflict there is soft."""
        resource, is_soft = access.resource, access.is_soft
        if resource in self._has_hard:
            # Every access meets the hard writes in one chain. The hard reads meet the soft writes in another.
            yield resource, access.writes and not is_soft, None if is_soft else access.commutes, False
            if resource in self._has_soft and access.writes == is_soft:
                yield (resource, _SOFT), is_soft, _SOFT if is_soft else None, False
        if is_soft:
            yield (resource, _SOFT, _SOFT), access.writes, access.commutes, True

    def _add_race(self, first: Moment, second: Moment, accesses: tuple[SeenAccess, SeenAccess], clock: int) -> None:
        """If the first holds a lock that the second needed on its way, the first must be held before it takes that."""
        instead = []
        for section in first.held:
            self.disputed.add(section.use.lock)
            theirs = latest(self._attempts[section.use.lock] & (clock | 1 << second.number))
            if theirs > section.attempt.number and self.moments[theirs].segment.actor is not first.segment.actor:
                instead.append((section.last_chance(self.moments[theirs]), self.moments[theirs]))
        is_direct = not instead or all(each.use.lock in self._recording.counting_locks for each in first.held)
        is_direct = is_direct or any(use.operation is Sync.PEEK for use in second.locks)  # a try does not wait
        swaps = (*instead[:1], *([(first, second)] if is_direct else []))
        self.races.append(Pair(first, second, accesses, swaps))
        if first.window is not None and not first.held and len({each.hook for each in first.accesses}) > 1:
            self.relies_on_the_gil = True

    def _take_locks(self, moment: Moment, clock: int) -> int:
        for use in moment.locks:
            sections, is_a_signal = self._open[use.holder], use.lock in self._signals
            has_waited = self._has_waited(moment, use)
            is_an_attempt = use.operation is Sync.ATTEMPT or has_waited
            if use.operation is Sync.PEEK or (is_a_signal and is_an_attempt):
                moment.accesses.append(_as_access(moment, use, is_soft=False))
            if use.operation is Sync.RELEASE or is_an_attempt:
                # Whoever only peeks at a lock sees these.
                moment.accesses.append(_as_access(moment, use, is_soft=True))
            if is_a_signal:
                if use.operation is Sync.ACQUIRE and use.lock not in self._recording.counting_locks:
                    clock |= self._last_release.get(use.lock, 0)
            elif use.operation in (Sync.ATTEMPT, Sync.ACQUIRE):
                section = sections.get(use.lock)
                if section is None or (not section.is_taken and use.operation is Sync.ATTEMPT):
                    section = sections[use.lock] = Section(moment, use, clock)
                    self.sections.append(section)
                    self._attempts[use.lock] |= 1 << moment.number
                if use.operation is Sync.ACQUIRE:
                    if not section.is_taken:
                        section.taken_at = moment.segment.time
                        section.woken = Moment(moment.segment.head, None) if has_waited else None
                    section.is_taken, section.depth = True, section.depth + 1
        return clock

    def _has_waited(self, moment: Moment, use: LockUse) -> bool:
        """Whether a thread takes the lock here, long after its attempt. It then makes a new attempt as it wakes."""
        now = moment.segment.time
        if use.operation in (Sync.ATTEMPT, Sync.PEEK):
            self._attempted_at[use.holder] = now
        if use.operation is not Sync.ACQUIRE or moment.segment.loop is not None:
            return False
        return now > self._attempted_at.pop(use.holder, now) + JITTER

    def _release_locks(self, moment: Moment, clock: int) -> None:
        for use in moment.locks:
            if use.operation is not Sync.RELEASE:
                continue
            self._last_release[use.lock] = clock
            if (section := self._open[use.holder].get(use.lock)) is not None:
                section.depth -= 1
                if section.depth <= 0:
                    section.ended = moment
                    if section.is_taken and (seconds := moment.segment.time - section.taken_at) > TOGETHER:
                        self.seconds_held[use.lock] += seconds
                    del self._open[use.holder][use.lock]
                    self._check_section(section, clock)

    def _check_section(self, section: Section, clock: int) -> None:
        """If it waited for what another did after taking the same lock, then in the other order it waits for ever."""
        theirs = latest(
            self._attempts[section.use.lock] & clock & ~section.known_before & ((1 << section.attempt.number) - 1)
        )
        if theirs >= 0 and section.use.lock not in self._recording.counting_locks:
            other = self.moments[theirs]
            if not any(race.instead[:1] == ((other, section.attempt),) for race in self.races[-8:]):
                access = _as_access(section.attempt, section.use, is_soft=False)
                self.races.append(Pair(other, section.attempt, (access, access), ((other, section.attempt),)))

    def _find_cycles(self) -> None:
        """An attempt made while another lock is held is an edge between locks. A cycle of those can deadlock."""
        nested: dict[tuple[Hashable, Hashable], list[tuple[Section, Section]]] = collections.defaultdict(list)
        after: dict[Hashable, set[Hashable]] = collections.defaultdict(set)
        for inner in self.sections:
            for outer in inner.attempt.held:
                if outer.use.lock != inner.use.lock and outer.attempt.number <= inner.attempt.number:
                    nested[outer.use.lock, inner.use.lock].append((outer, inner))
                    after[outer.use.lock].add(inner.use.lock)
        for (first, second), pairs in nested.items():
            if first not in reachable([second], lambda lock: after.get(lock, ())):
                continue
            # One takes its outer lock and stops before the inner, until another on the cycle has taken that.
            rivals = [pair for (outer, _), found in nested.items() if outer == second for pair in found]
            pairs, rivals = _ends(pairs), _ends(rivals)
            self.is_cut_short = self.is_cut_short or max(len(pairs), len(rivals)) > _MOST_NESTINGS
            for (_, inner), (rival, _) in itertools.product(pairs[:_MOST_NESTINGS], rivals[:_MOST_NESTINGS]):
                early, late = sorted((inner, rival), key=lambda section: section.attempt.number)
                if inner.use.holder is not rival.use.holder:
                    one, other = (_as_access(each.attempt, each.use, is_soft=False) for each in (early, late))
                    cycles = self.distant_cycles if includes(late.known_before, early.attempt.number) else self.cycles
                    cycles.append(Pair(early.attempt, late.attempt, (one, other), ((early.attempt, late.attempt),)))
        # One that was never released, or never taken, decides whether the others on that lock can end at all.
        last_of: dict[Hashable, Section] = {}
        for section in self.sections:
            before = last_of.get(section.use.lock)
            is_open = section.ended is None or (before is not None and before.ended is None)
            if before is not None and is_open and not includes(section.known_before, before.attempt.number):
                one, other = (_as_access(each.attempt, each.use, is_soft=False) for each in (before, section))
                swap = before.last_chance(section.attempt), section.attempt
                self.races.append(Pair(before.attempt, section.attempt, (one, other), (swap,)))
                self.disputed.add(section.use.lock)
            last_of[section.use.lock] = section


def _ends(pairs: list[tuple[Section, Section]]) -> list[tuple[Section, Section]]:
    """Of many, the first and the last that each line makes in each actor."""
    kept: dict[Hashable, list[tuple[Section, Section]]] = {}
    for pair in pairs:
        same = kept.setdefault((pair[1].use.holder, pair[0].use.hook, pair[1].use.hook), [])
        same[1:] = [pair]
    return [pair for same in kept.values() for pair in same]


def _as_access(moment: Moment, use: LockUse, is_soft: bool) -> SeenAccess:
    """A use of a lock, as a write of whether it is taken."""
    return SeenAccess(
        moment.segment, (use.lock, "taken"), True, use.hook, None, "taken", WRITE, use.window, use.window, is_soft
    )


def _name(moment: Moment) -> Hashable:
    return moment.window.key if moment.window else moment.segment.name


def _sort_locks(recording: Recording) -> tuple[set[Hashable], set[Hashable]]:
    """The locks that serve as signals, since one takes them and another releases them, and those that several use."""
    held: collections.Counter[tuple[Any, Hashable]] = collections.Counter()
    users: dict[Hashable, set[Any]] = collections.defaultdict(set)
    signals = set[Hashable]()
    for segment in recording.segments:
        for use in segment.locks:
            users[use.lock].add(use.holder)
            if use.operation is Sync.ACQUIRE:
                held[use.holder, use.lock] += 1
            elif use.operation is Sync.RELEASE:
                held[use.holder, use.lock] -= 1
                if held[use.holder, use.lock] < 0:
                    signals.add(use.lock)
    return signals, {lock for lock, holders in users.items() if len(holders) > 1}
