"""Says which processes are asleep at each node of a run.

A process is *asleep* if running it there leads only to orders that an earlier branch covers. It falls asleep at the
node where that branch ran it, and wakes at the first event that conflicts with its next.

A delivery's callbacks run some turns after it. So it also wakes when they would fall on the other side of a rival.
"""

from __future__ import annotations

import bisect
import collections
import functools
from collections.abc import Hashable, Iterable

from ...runtime.scheduler import CLOCK
from ...watch.parts import WRITES, decoded
from ...watch.segments import Segment
from ..orders import Footprint, Move
from .deliveries import Reverser
from .events import Event, earliest, members, written_by
from .races import HappensBefore, Race


class Sleeper:
    """It is asleep before each event from `start` to `end`, unless one of its `rivals` is in the way."""

    def __init__(self, move: Move, start: int) -> None:
        self.move, self.start, self.end = move, start, start
        self.own: Event | None = None  # its next event
        self.rivals: list[tuple[Event, Event]] = []  # a callback that it leads to, and what conflicts with that


class SleepSets:
    def __init__(self, order: HappensBefore, reverser: Reverser, soft_races: Iterable[Race]) -> None:
        self._run, self._events, self._order, self._reverser = reverser.run, reverser.run.events, order, reverser
        self.sleepers: list[Sleeper] = []
        self._depends_on = list(order.depends_on)
        for first, second, _, _ in soft_races:
            self._depends_on[second.index] |= 1 << first.index
        self.indices: dict[str, list[int]] = collections.defaultdict(list)  # of each process's events
        for event in self._events:
            self.indices[event.process].append(event.index)

    def next_of(self, process: str, start: int) -> Event | None:
        indices = self.indices.get(process, [])
        place = bisect.bisect_left(indices, start)
        return self._events[indices[place]] if place < len(indices) else None

    def at(self, index: int) -> list[Sleeper]:
        sleepers = (each for each in self.sleepers if each.start <= index <= each.end)
        return [each for each in sleepers if index == each.start or not self._is_crossed(each, self._events[index])]

    def move_of(self, event: Event) -> Move:
        """The clock never sleeps, and nor does the end of the program. Each decides what others can do."""
        if event.process == CLOCK or self._run.end in self._block(event):
            return Move(event.process)
        wakers = [
            process
            for process, (own, needed) in self._threads.items()
            if process != event.process and needed >> event.index & 1 and own >> event.index
        ]
        return Move(event.process, tuple(sorted(self._footprint(event))), tuple(wakers))

    def put_to_sleep(self, move: Move, start: int) -> None:
        self.sleepers.append(sleeper := Sleeper(move, start))
        own = sleeper.own = self.next_of(move.process, start)
        # If it never ran, or went another way, we cannot tell what woke it.
        if own is None or not self._footprint(own).issuperset(move.footprint or ()):
            return
        block, wakers = self._block(own), 0
        for event in block:
            wakers |= self._depends_on[event.index] | sum(
                {1 << each.index for each in (*event.causes, event.woken_by) if each}
            )
        sleeper.end = min(start + earliest(wakers >> start), own.index) if wakers >> start else own.index
        # Two writes conflict here even if nothing reads them, since in another order something may.
        writes = written_by([entry for event in block for entry in event.entries])
        runs_a_loop = any(event.segment.loop is not None for event in block) or own.segment.kind == "Turn"
        for event in self._events[start : sleeper.end]:
            if (writes and not writes.isdisjoint(event.writes)) or (runs_a_loop and self._callbacks_of(event)):
                sleeper.end = event.index
                break
        sleeper.rivals = self._rivals(self._callbacks_of(own), start)

    def _block(self, event: Event) -> list[Event]:
        """A pool's worker that takes a job straight after it is no part of it, and nor is what a delivery queues."""
        runner = event.process
        return [each for each in self._run.block_from(event) if each.process == runner]

    def _footprint(self, event: Event) -> set[tuple[str, bool]]:
        """The names that it uses, and whether it writes them. They are alike in any run in which it does the same."""
        callbacks = self._callbacks_of(event)
        task = next((each.actor for each in callbacks if each.segment.actor is not None), None)
        names: Footprint = ()
        for each in (*self._block(event), *(each for each in callbacks if each.actor is task)):
            names += _names_in(each)
        return set(names)

    @functools.cached_property
    def _threads(self) -> dict[str, tuple[int, int]]:
        """The events of each, and those that they depend on."""
        found: dict[str, tuple[int, int]] = {}
        for event in self._events:
            if event.segment.actor is not None:
                own, needed = found.get(event.process, (0, 0))
                found[event.process] = own | 1 << event.index, needed | self._depends_on[event.index]
        return found

    def _root_of(self, event: Event) -> Segment:
        batch = event.segment.callback.batch
        return batch[1] if batch else self._reverser.root_of(event.segment)

    def _callbacks_of(self, event: Event) -> list[Event]:
        return self._reverser.cascades.get(event.step.head, []) if event.point is None else []

    @functools.cached_property
    def _writers(self) -> dict[Hashable, int]:
        found: dict[Hashable, int] = collections.defaultdict(int)
        for event in self._events:
            for name in event.writes:
                found[name] |= 1 << event.index
        return found

    def _rivals(self, callbacks: list[Event], start: int) -> list[tuple[Event, Event]]:
        if not callbacks:
            return []
        own, caused_by, found = sum(1 << each.index for each in callbacks), self._order.caused_by, []
        later = [each for each in self._events[callbacks[0].index :] if self._depends_on[each.index] & own]
        for callback in callbacks:
            rivals = self._depends_on[callback.index]
            for name in callback.writes:
                rivals |= self._writers[name]
            for event in later:
                rivals |= (self._depends_on[event.index] >> callback.index & 1) << event.index
            # A task that followed another's put or set might have had to wait for that.
            causes = callback.causes if callback.segment.actor is not None else ()
            found += [
                (callback, each)
                for each in causes
                if each.index >= start and not own >> each.index & 1 and each.segment.loop is not None
            ]
            for index in members((rivals & ~own & ~caused_by[callback.index]) >> start):
                if not caused_by[start + index] >> callback.index & 1:
                    found.append((callback, self._events[start + index]))
        return found

    def _is_crossed(self, sleeper: Sleeper, event: Event) -> bool:
        """A callback's place is its turn, and within that, the place of the delivery that led to it."""
        if sleeper.own is None or not sleeper.rivals:
            return False
        then, now = self._events[sleeper.start].segment, event.segment
        for callback, rival in sleeper.rivals:
            depth, root = callback.segment.turns - sleeper.own.segment.turns, self._root_of(rival)
            if rival.segment.loop is None:
                is_crossed = now.turns > then.turns
            elif root.serial >= event.serial:
                is_crossed = now.turns > then.turns and depth > rival.segment.turns - root.turns
            else:
                place = rival.segment.turns, root.serial
                is_crossed = (then.turns + depth, then.serial) <= place < (now.turns + depth, event.serial)
            if is_crossed:
                return True
        return False


def _names_in(event: Event) -> Footprint:
    names = [("a lock", True)] if event.locks else []
    for _, part, action, _, hook in map(decoded, event.entries):
        if not hook.is_soft:
            names.append((str(part) if type(part) is str or type(part) is int else "", action in WRITES))
    for access in event.accesses if event.waits_on else ():
        names += [(str(access.part), False), (str(access.part), True)] if access.hook.kind == "primitive" else []
    # One that waits changes no size, so it cannot stand for one that would not have waited.
    return (*names, *([] if event.waits_on else [("goes through", False)]))
