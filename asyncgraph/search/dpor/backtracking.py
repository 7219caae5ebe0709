"""For each race of a run, the node to go back to, and the threads that could go first there to reverse it.

A *node* is the state before an event. A thread is *asleep* at a node if running it there leads only to orders that
another branch covers. It wakes at the first event that conflicts with its next. Objects have no names that hold between
runs, so that is worked out after the run, and the policy simply runs the sleepers last.
"""

from __future__ import annotations

import bisect
import collections
import hashlib
from collections.abc import Callable, Mapping, Sequence

from ...watch.parts import SeenAccess
from ...watch.segments import Recording
from ..orders import Backtrack, Lead, Move, Node, Prefix, Sleeper, Trace
from .events import Event, Run, is_modelled, written_by
from .races import HappensBefore, Race

_HUNTED_ARRIVALS = 2  # at one point, so that a loop does not multiply the hunter's runs


def trace_of(
    recording: Recording,
    prefix: Prefix,
    forced: Mapping[str, Sequence[str]],
    lead_of: Callable[[SeenAccess, SeenAccess], Lead],
    sections_commute: bool,
) -> Trace | None:
    """None if the run has more to it than threads. `forced` has the picks at which only sleepers were on offer."""
    if not is_modelled(recording) or not (run := Run(recording)).events:
        return None
    return _Backtracker(run, HappensBefore(run, recording.daemons, sections_commute), prefix).trace(
        forced, recording.unfinished, lead_of
    )


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


class _Backtracker:
    def __init__(self, run: Run, order: HappensBefore, prefix: Prefix) -> None:
        self._run, self._events, self._order, self._prefix = run, run.events, order, prefix
        self._indices: dict[str, list[int]] = collections.defaultdict(list)  # of each actor's events
        for event in run.events:
            self._indices[event.actor].append(event.index)
        self._own: dict[str, int] = collections.defaultdict(int)  # each actor's events, and those that they depend on
        self._needed: dict[str, int] = collections.defaultdict(int)
        for event in run.events:
            self._own[event.actor] |= 1 << event.index
            self._needed[event.actor] |= order.depends_on[event.index]
        self._nodes: dict[int, Node] = {}
        self._name_nodes()
        self._naps = [self._nap(sleeper) for sleeper in prefix.sleepers]

    def _name_nodes(self) -> None:
        """A node is named after the steps that lead to it, and the point at which each of them was paused."""
        self._picks: list[str] = []
        self._pauses: list[str] = []
        self._before: dict[object, tuple[int, int, int]] = {}  # each step's node, and the picks and pauses until then
        key = 0
        for step in self._run.steps:
            self._before[step] = key, len(self._picks), len(self._pauses)
            self._picks += [step.key] if step.key else []
            self._pauses += [step.pause] if step.pause else []
            key = _digest(key, step.key, step.pause)
        self._index_of = {self._before[event.step][0]: event.index for event in self._events if event.point is None}

    def _next_of(self, actor: str, start: int) -> Event | None:
        indices = self._indices.get(actor, [])
        place = bisect.bisect_left(indices, start)
        return self._events[indices[place]] if place < len(indices) else None

    def _nap(self, sleeper: Sleeper) -> tuple[int, int]:
        """The first and the last event before which it is asleep."""
        start = self._index_of.get(sleeper.node, len(self._events))
        own = self._next_of(sleeper.move.actor, start)
        # If it never ran, or went another way, we cannot tell what woke it.
        if own is None or sleeper.move.footprint is None or not own.footprint.issuperset(sleeper.move.footprint):
            return start, start if sleeper.move.footprint is not None else -1
        wakers = self._order.depends_on[own.index] >> start
        end = start + (wakers & -wakers).bit_length() - 1 if wakers else own.index
        if writes := written_by(own.entries):
            # Two writes conflict here even if nothing reads them, since in another order something may.
            end = next((each.index for each in self._events[start:end] if not writes.isdisjoint(each.writes)), end)
        return start, end

    def _move(self, event: Event, node: int) -> Move:
        """A job that has no worker yet may be unable to go, so it is never put to sleep."""
        depends_on = self._order.depends_on[event.index] >> node << node
        wakers = [
            actor
            for actor, own in self._own.items()
            if actor != event.actor and (own & depends_on or self._needed[actor] >> event.index & 1)
        ]
        return Move(event.actor, tuple(sorted(event.footprint)) if _can_wait(event) else None, tuple(wakers))

    def _asleep(self, index: int) -> tuple[str, ...]:
        pairs = zip(self._prefix.sleepers, self._naps, strict=True)
        return tuple(sleeper.move.actor for sleeper, (start, end) in pairs if start <= index <= end)

    def _node(self, event: Event) -> Node:
        if event.index not in self._nodes:
            key, picks, pauses = self._before[event.step]
            pause = ""
            if event.point is not None:
                pause = event.point.key
                key, picks = _digest(key, event.step.key, pause), picks + (event.step.key is not None)
            inherited = sum(start < event.index for start, _ in self._naps)
            asleep = self._asleep(event.index)
            taken = None if event.actor in asleep else self._move(event, event.index)
            self._nodes[event.index] = Node(key, picks, pauses, pause, inherited, asleep, taken)
        return self._nodes[event.index]

    def _initials(self, race: Race) -> list[Move]:
        """The threads whose next event has nothing before it in the reversed order, those that lead to it first."""
        first, second, before, _ = race
        leading, others = [], []
        for actor in self._indices:
            event = self._next_of(actor, first.index)
            if event is None or actor == first.actor or event.index > second.index:
                continue
            clock = before if event is second else self._order.clocks[event.index] ^ 1 << event.index
            if clock >> first.index:
                continue
            if event is second or before >> event.index & 1:
                leading.append(event)
            elif event.step.key is not None:
                others.append(event)
        leading.sort(key=lambda event: (event.step.key is None, event.actor != second.actor))
        initials = [*leading, *others]  # only the first can become a branch, so the rest need only their names
        return [self._move(event, first.index) if event is initials[0] else Move(event.actor) for event in initials]

    def _blocked_at(self, forced: Mapping[str, Sequence[str]]) -> Event | None:
        """The first event whose thread was asleep. From there on, the run repeats what another branch covers."""
        for event in self._events if forced else ():
            if event.point is None and event.step.key in forced and event.actor in self._asleep(event.index):
                return event
        return None

    def trace(
        self,
        forced: Mapping[str, Sequence[str]],
        unfinished: Sequence[str],
        lead_of: Callable[[SeenAccess, SeenAccess], Lead],
    ) -> Trace | None:
        blocked, end, backtracks = self._blocked_at(forced), self._run.end, []
        races = [race for race in self._order.races if blocked is None or race.first.index < blocked.index]
        for race in races:
            if not _can_wait(race.first):
                return None
            backtracks.append(Backtrack(self._node(race.first), tuple(self._initials(race)), lead_of(*race.accesses)))
        if blocked is not None:
            node = self._node(blocked)
            awake = [(actor, self._next_of(actor, blocked.index)) for actor in forced[blocked.step.key or ""]]
            moves = tuple(
                self._move(event, blocked.index) if event else Move(actor)
                for actor, event in awake
                if actor not in node.asleep
            )
            backtracks.append(Backtrack(node, moves, None))
        elif end is not None and _can_wait(end):  # the end of the program conflicts with all that could still happen
            backtracks += [
                Backtrack(self._node(end)._replace(taken=Move(end.actor)), (Move(actor),), None) for actor in unfinished
            ]
        return Trace(tuple(self._picks), tuple(self._pauses), backtracks, self._points(races))

    def _points(self, races: list[Race]) -> list[tuple[str, int]]:
        """For the hunter: where several threads race, and where they go next."""
        events = [
            event
            for race in races
            for event in (race.first, race.second, self._next_of(race.first.actor, race.first.index + 1))
        ]
        points = [(each.point.label, each.point.arrival) for each in events if each and each.point]
        crowds = collections.Counter((each.point.label, each.point.arrival) for each in self._events if each.point)
        return [point for point in dict.fromkeys(points) if crowds[point] > 1 and point[1] <= _HUNTED_ARRIVALS]


def _can_wait(event: Event) -> bool:
    """Whether the policy can have another thread go before it."""
    return event.point is not None or event.step.key is not None
