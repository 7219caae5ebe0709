"""Adds to a recording the edges that primitives make, and the accesses that stand for their state."""

from __future__ import annotations

import collections
import itertools
import weakref
from collections.abc import Hashable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.introspection import name_of
from ..runtime.scope import Scope
from .log import (
    READ,
    WRITE,
    Action,
    Entry,
    Hook,
    Thing,
    hook_outside_code,
    log,
    made_by,
    stacks,
    state,
    things,
    user_stack,
)
from .segments import Place, Segment, SwitchPoint
from .steps import StepRecorder

OF_A_TASK = hook_outside_code("task", "", None)


class EdgeRecorder(StepRecorder):
    def __init__(self, scope: Scope, *entry_points: Any, is_detailed: bool = False, is_late: bool = False) -> None:
        super().__init__(scope, *entry_points, is_detailed=is_detailed, is_late=is_late)
        self._tokens: dict[int, tuple[Any, tuple[str, int]]] = {}
        self._earlier: dict[tuple[Place, Entry], None] = {}
        self._numbers = itertools.count()
        self._signals: dict[Hashable, list[Segment]] = {}
        self._unfinished_signals: set[Hashable] = set()  # whose operation has not returned yet
        self._items: dict[Hashable, collections.deque[Segment]] = {}

    def token_of(self, thing: Any) -> tuple[str, int]:
        """A name for the object that no later one shares, although it may get the same id."""
        found = self._tokens.get(key := id(thing))
        if found is None or (found[0] is not None and found[0]() is not thing):
            try:
                reference = weakref.ref(thing)
            except TypeError:
                reference = None
            found = self._tokens[key] = reference, (name_of(type(thing)), next(self._numbers))
        return found[1]

    def note_on(self, thing: Any, part: Hashable, action: Action, hook: Hook) -> None:
        token = self.token_of(thing)
        log[token, part, action, None, hook] = None
        if action != READ and hook is not OF_A_TASK:
            things[token] = Thing("primitive", token[0], made_by.get(id(thing)))
            if state.is_threaded:
                self.publish_fresh()
        if state.is_detailed and hook not in stacks:
            stacks[hook] = user_stack()

    def _mark(self) -> Segment:
        """The segment to draw an edge from. Among threads, what follows in the step is no part of it."""
        segment = self.current()
        if state.is_threaded:
            self.split()
        return segment

    def signal(self, thing: Any, part: str = "", replaces: bool = False) -> None:
        key = self.token_of(thing), part
        if replaces:
            self._signals.pop(key, None)
        self._signals.setdefault(key, []).append(self._mark())
        self._unfinished_signals.add(key)

    def signal_again(self, thing: Any) -> None:
        key = self.token_of(thing), ""
        signals = self._signals.get(key) if key in self._unfinished_signals else None
        self._unfinished_signals.discard(key)
        if signals and state.is_threaded and signals[-1].head is self.current().head:
            signals[-1] = self._mark()

    def follow(self, thing: Any, part: str = "", empties: bool = False) -> None:
        key = self.token_of(thing), part
        if sources := self._signals.pop(key, None) if empties else self._signals.get(key):
            self.split(*sources)

    def signal_at(self, segment: Segment, thread: Any) -> None:
        token = self.token_of(thread)
        self._signals[token, ""] = [segment]
        self._note_afterwards(segment, self._point, (token, "alive", WRITE, None, OF_A_TASK))

    def _note_afterwards(self, segment: Segment, point: SwitchPoint | None, entry: Entry) -> None:
        segment.entries = (*segment.entries, self.recording.entries.setdefault(entry, entry))
        if segment.firsts is not None and segment.lasts is not None:
            segment.firsts[entry] = segment.lasts[entry] = point

    def wants_statements(self) -> bool:
        return self._scheduler.is_engaged or self._scope.actors.has_threads

    def place_now(self) -> Place | None:
        return Place(segment, self._point) if (segment := self._current or self.last) is not None else None

    def note_earlier(self, place: Place | None, entry: Entry) -> None:
        if place is not None:
            self._earlier[place, entry] = None

    def note_unique_keys(self, table: str, keys: tuple[tuple[str, ...], ...] | None) -> None:
        if keys is not None:
            self.recording.unique_keys[table] = keys

    def scope_closes(self) -> None:
        super().scope_closes()
        for place, entry in self._earlier:
            if entry not in place.segment.entries:
                self._note_afterwards(*place, entry)

    def item_put(self, queue: Any, item: Any) -> None:
        self._items.setdefault((self.token_of(queue), id(item)), collections.deque()).append(put := self._mark())
        if state.is_detailed:
            put.handed_from = user_stack()

    def item_taken(self, queue: Any, item: Any) -> None:
        if puts := self._items.get(key := (self.token_of(queue), id(item))):
            self.split(puts.popleft())
            if not puts:
                del self._items[key]
