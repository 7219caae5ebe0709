"""Names the nodes of a run. A *node* is the state before an event, at which the policy could have had another go.

A run is first come, first served, but for its departures from that. So a node is known by the departures before it,
and by the step that would go there without a new one.
"""

from __future__ import annotations

import bisect
import hashlib

from ..guide import Guide
from ..orders import Hold, Node
from .events import Run
from .sleep_sets import SleepSets


class Path:
    """The departures that took hold in a run, in order."""

    def __init__(self, guide: Guide) -> None:
        self.numbers = sorted(guide.took_hold_at, key=lambda number: (guide.took_hold_at[number], number))
        self.serials = [guide.took_hold_at[number] for number in self.numbers]
        self.departures = tuple(guide.order.departures[number] for number in self.numbers)
        self._digests = [0]
        for each in self.departures:
            self._digests.append(_digest(self._digests[-1], each.at, each.first, each.holds, each.option))

    def node(self, kept: int, at: str) -> Node:
        return Node(_digest(self._digests[kept], at), kept, at)


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


class Nodes:
    def __init__(self, guide: Guide, run: Run, sleep_sets: SleepSets) -> None:
        assert guide.following is not None
        self.path, self._following, self._run, self._sleep_sets = Path(guide), guide.following, run, sleep_sets
        self._known: dict[tuple[str, int], tuple[Node, tuple[Hold, ...]]] = {}
        for departure, serial in zip(self.path.departures, self.path.serials, strict=True):
            for move in departure.tried:
                sleep_sets.put_to_sleep(move, run.index_after(serial))

    def of_a_choice(self, name: str, serial: int) -> Node:
        return self.path.node(bisect.bisect_left(self.path.serials, serial), name)

    def before(self, key: str, serial: int) -> tuple[Node, tuple[Hold, ...]]:
        """The node before the step or the point, and the holds that are in force there."""
        if (key, serial) not in self._known:
            self._known[key, serial] = self._name(key, serial)
        return self._known[key, serial]

    def _name(self, key: str, serial: int) -> tuple[Node, tuple[Hold, ...]]:
        path, index = self.path, self._run.index_after(serial - 1)
        event, passed = self._run.events[index], bisect.bisect_left(path.serials, serial)
        if event.point is None and (number := self._following.displacers.get(key)) is not None:
            kept = path.numbers.index(number)
            node = path.node(kept, path.departures[kept].at)._replace(is_preemption=path.departures[kept].is_preemption)
        else:
            node = path.node(passed, key)._replace(is_preemption=event.point is not None)
        latest = next((each.holds for each in reversed(path.departures[:passed]) if not each.option), ())
        holds = tuple(hold for hold in latest if self._following.ended.get(hold, serial) >= serial - 1)
        asleep = {each.move.process: each.move for each in self._sleep_sets.at(index)}
        taken = None if event.process in asleep else self._sleep_sets.move_of(event)
        return node._replace(asleep=tuple(asleep.values()), taken=taken), holds
