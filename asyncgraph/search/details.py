"""What a report needs from a recorded run: the accesses to the state that races, and who holds which lock."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, cast

from ..agent.places import is_library
from ..core.sites import Site
from ..policies.waits import Actor
from ..runtime.observer import Sync
from ..watch.log import COLLECTIONS, READ, WRITE, Hook
from ..watch.names import is_machinery, is_outside, is_own, lock_name, made_at, state_name
from ..watch.parts import WRITES, SeenAccess, decoded, hook_of, writes_in
from ..watch.segments import Recording, Segment, SwitchPoint
from .dpor.events import Run
from .dpor.sections import Accesses
from .orders import MACHINERY, Held, NamedAccess, Precedence, Store

MOST_ACCESSES = 4_000
_MOST_SECTIONS = 2_000
_MOST_NOTES = 5


def _actor_of(segment: Segment) -> Actor | None:
    """A request's step, or a plain callback, is told as the task that led to it."""
    step: Segment | None = segment
    while step is not None and segment.kind in ("Send", "Op") and step.actor is None:
        step = step.head.parent
    return step.actor if step is not None else None


def _stack_of(segment: Segment, hook: Hook) -> tuple[Site, ...]:
    return (segment.stacks or {}).get(hook, ())


def _serial_of(segment: Segment, point: SwitchPoint | None) -> int:
    return max(segment.serial, point.serial if point else 0)


def _handovers(recording: Recording) -> dict[Segment, Segment]:
    """For each step of a pool's job or of a library's thread, the step that gave it the work that it is doing."""
    latest: dict[Actor, Segment] = {}
    found = {}
    for segment in recording.segments:
        if (actor := segment.actor) is None or actor.kind != "thread":
            continue
        for source in segment.edges:
            is_its_start = actor not in latest and source.actor is not None and ".j" in actor.key
            if source.handed_from and source.actor is not actor and (is_its_start or not actor.label):
                latest[actor] = source
        if actor in latest:
            found[segment] = latest[actor]
    return found


class _Teller:
    """Names accesses in the terms of the user's own tasks and lines."""

    def __init__(self, recording: Recording, names: Mapping[Actor, str]) -> None:
        self._names, self._unique_keys = names, recording.unique_keys
        self._by_key = {actor.key: actor for actor in names}
        self._handovers = _handovers(recording)
        self._apart: set[Actor | None] = set()

    def _step_behind(self, access: SeenAccess) -> Segment:
        """A statement that a driver's thread runs for a task is told as the task's."""
        segment = access.step
        giver = self._handovers.get(segment)
        if giver is None or giver.loop is None or access.hook.kind != "statement":
            return segment
        return giver if segment.actor is not None and not segment.actor.label else segment

    def actor_of(self, access: SeenAccess) -> Actor | None:
        """A task that a library starts for a moment is told as the user's task that it works for."""
        actor = _actor_of(self._step_behind(access))
        if actor is not None and not actor.label and actor.kind == "task" and actor not in self._apart:
            maker = self._by_key.get(actor.key.rpartition(".")[0])
            return maker if maker is not None and maker.label else actor
        return actor

    def tell_apart(self, one: SeenAccess, other: SeenAccess) -> None:
        """Two that race must not be told as one, as they would be in `gather(client.post(...), client.post(...))`."""
        if is_own(one) and self.key_of(one) == self.key_of(other):
            self._apart.update(_actor_of(self._step_behind(each)) for each in (one, other))

    def key_of(self, access: SeenAccess) -> str:
        actor = self.actor_of(access)
        return actor.key if actor else ""

    def _store_of(self, access: SeenAccess) -> Store:
        sent, identity = access.hook.details, cast("Any", access.resource[0])
        return Store(sent.server, sent.columns, self._unique_keys.get(identity[-1]))

    def named(self, access: SeenAccess, state: str, number: int = 0, rivals: Iterable[str] = ()) -> NamedAccess:
        segment, hook = access.step, access.hook
        stack, step, actor = _stack_of(segment, hook), self._step_behind(access), self.actor_of(access)
        if segment in self._handovers:
            stack = (*self._handovers[segment].handed_from, *stack)
        is_told_as_callers = not hook.site.file or hook.function.module in COLLECTIONS
        site = stack[-1] if stack and is_told_as_callers else hook.site
        stack = tuple(each for each in stack if not is_library(each.file))
        is_users = bool(site.file) and not is_library(site.file)
        if actor is not None and actor.kind != "socket":
            who = self._names[actor]
        else:
            who = f"callback {hook.function.name}" if is_users and hook.function.qualname else "a callback"
        is_a_statement = hook.kind == "statement"
        return NamedAccess(
            state,
            number,
            actor.key if actor else "",
            who,
            step.loop is None and step.kind not in ("Send", "Op", "Fault"),
            access.writes,
            site,
            stack,
            segment.moment,
            is_outside(access) or is_users,
            made_at(access),
            hook.details.text if is_a_statement else "",
            _kind_of(access),
            self._store_of(access) if is_a_statement else None,
            frozenset(rivals),
            _serial_of(segment, access.first),
            actor.process if actor else "",
            hook.name,
        )


def racing_accesses(run: Run, unordered: list[Accesses], names: Mapping[Actor, str]) -> list[NamedAccess]:
    racing: dict[Hashable, tuple[str, int]] = {}
    rivals: dict[Hashable, set[str]] = collections.defaultdict(set)
    teller = _Teller(run.recording, names)
    for one, other in unordered:
        teller.tell_apart(one, other)
    for one, other in unordered:
        keys = [teller.key_of(one), teller.key_of(other)]
        for own, rival in (keys, keys[::-1]):
            rivals[one.resource, own].add(rival)
        if one.hook.kind != "lock" and one.resource not in racing:
            racing[one.resource] = state_name(one, other), len(racing)
    found: dict[Hashable, NamedAccess] = {}
    starts = {each.actor.key: each.edges for each in reversed(run.recording.segments) if each.actor is not None}
    for event in run.events:
        for access in event.accesses:
            key = teller.key_of(access)
            has_room = len(found) <= (2 if is_own(access) else 1) * MOST_ACCESSES  # a library's cannot use it all
            if (access.resource, key) not in rivals or access.resource not in racing or not has_room:
                continue
            if not _is_set_up(access, [starts.get(rival, ()) for rival in rivals[access.resource, key]]):
                named = teller.named(access, *racing[access.resource], rivals[access.resource, key])
                found.setdefault((event.index, named.state, named.site, named.writes, named.statement), named)
    return list(found.values())


def _is_set_up(access: SeenAccess, starts: Sequence[Sequence[Segment]]) -> bool:
    """Whether it makes a primitive, or comes before its actor starts each of its rivals."""
    step = access.step
    if access.hook.is_soft and access.hook.function.name == "__init__":
        return True
    return step.actor is not None and all(
        any(source.actor is step.actor and source.index >= step.index for source in sources) for sources in starts
    )


def with_accesses_like(
    listed: list[NamedAccess], recording: Recording, wanted: Sequence[NamedAccess], names: Mapping[Actor, str]
) -> list[NamedAccess]:
    """Adds the last time that the run made each of the wanted accesses, if it did."""
    if not wanted:
        return listed
    teller, found = _Teller(recording, names), {}
    by_place = {(each.site, each.expression, each.writes): each for each in wanted}
    for segment in recording.segments[: recording.stopped_at]:
        for entry in segment.entries:
            key, part, action, _, hook = decoded(entry)
            if (alike := by_place.get((hook.site, hook.name, action in WRITES))) is None:
                continue
            point, identity = (segment.lasts or {}).get(entry), key if type(key) is tuple else (key, 0)
            access = SeenAccess(segment, (identity, part), alike.writes, hook, None, part, action, point, point, False)
            if (named := teller.named(access, alike.state)).actor == alike.actor:
                found[alike] = alike._replace(resource=-1, stack=named.stack, moment=named.moment, serial=named.serial)
    return sorted([*listed, *found.values()], key=lambda each: (each.moment, each.serial)) if found else listed


def interrupted_writes(recording: Recording, names: Mapping[Actor, str]) -> list[NamedAccess]:
    """The changes of the last step in which a task that a fault has struck made any, the user's own by preference."""
    ends = dict(reversed(recording.faulted))
    before = {each for each in recording.segments if each.actor in ends and each.index < ends[each.actor]}
    writes = [
        access
        for access in (writes_in(recording, before) if before else ())
        if not is_machinery(access) or access.hook.kind == "socket"
    ]
    writes = [access for access in writes if is_own(access) or access.hook.kind == "socket"] or writes
    last = max((access.step.head.index for access in writes), default=0)
    teller = _Teller(recording, names)
    found = [teller.named(access, state_name(access)) for access in writes if access.step.head.index == last]
    return sorted({(each.state, each.site): each for each in found}.values(), key=lambda each: each.site)


def _kind_of(access: SeenAccess) -> str:
    identity: Any = access.resource[0]
    if is_outside(access):
        return "row lock" if identity[0] in ("tried lock", "session") else str(identity[0])
    return MACHINERY if is_machinery(access) else "state"


def lock_table(recording: Recording, names: Mapping[Actor, str]) -> list[Held]:
    """Each critical section. One that has no end is held, or waited for, when the run stops."""
    table: list[Held] = []
    open_sections: dict[Hashable, tuple[int, int]] = {}  # each one's place in the table, and how deeply it is held
    for segment in recording.segments[: recording.stopped_at]:
        for use in segment.locks:
            key = use.holder, use.lock
            place, depth = open_sections.get(key, (None, 0))
            if use.operation in (Sync.ATTEMPT, Sync.ACQUIRE) and place is None and segment.actor is not None:
                stack, name = _stack_of(segment, use.hook), lock_name(use.hook)
                place = len(table)
                held = Held(use.lock[1], name, names[segment.actor], segment.loop is None, use.hook.site, stack, True)
                table.append(
                    held._replace(
                        process=segment.actor.process, since=segment.moment, serials=(_serial_of(segment, use.point), 0)
                    )
                )
            if place is None:
                continue
            if use.operation is Sync.ACQUIRE:
                if not depth:
                    serials = _serial_of(segment, use.point), 0
                    table[place] = table[place]._replace(is_waiting=False, since=segment.moment, serials=serials)
                depth += 1
            elif use.operation is Sync.RELEASE:
                depth -= 1
            open_sections[key] = place, depth
            if use.operation is Sync.RELEASE and depth <= 0:
                serials = table[place].serials[0], _serial_of(segment, use.point)
                table[place] = table[place]._replace(until=segment.moment, serials=serials)
                del open_sections[key]
    return [each for place, each in enumerate(table) if each.until is None or place >= len(table) - _MOST_SECTIONS]


def lost_updates(run: Run) -> list[tuple[str, Site, Site, Site]]:
    """In the user's own code: a value was read, changed by another, and then overwritten by the reader."""
    reads: dict[Hashable, dict[Any, tuple[SeenAccess, SeenAccess | None]]] = collections.defaultdict(dict)
    found = {}
    for event in run.events:
        actor = event.segment.actor
        for access in sorted(event.accesses, key=lambda each: each.writes):
            if (
                access.action not in (READ, WRITE)
                or access.resource[1] != access.part
                or is_library(access.hook.function.file)
            ):
                continue
            readers = reads[access.resource]
            if not access.hook.function.file or actor is None:
                continue
            if not access.writes:
                readers[actor] = access, None
                continue
            read, between = readers.pop(actor, (None, None))
            if (
                read is not None
                and between is not None
                and read.hook.function is access.hook.function
                and not access.commutes == between.commutes is not None
            ):
                found[state_name(access)] = read.hook.site, between.hook.site, access.hook.site
            readers.update({other: (pair[0], access) for other, pair in readers.items()} if len(readers) < 50 else {})
    return [(name, *sites) for name, sites in found.items()][:_MOST_NOTES]


def would_wait_for_ever(recording: Recording, precedence: Precedence) -> bool:
    """Whether the line that is to wait ran, and the one that it is to wait for never would."""
    return _only_the_later_ran(recording, precedence) and precedence.first[0] not in recording.unfinished


def _only_the_later_ran(recording: Recording, precedence: Precedence) -> bool:
    keys = {key for key, _ in precedence}
    passed = {
        (segment.actor.key if segment.actor else "", hook_of(entry).site)
        for segment in recording.segments
        if (segment.actor.key if segment.actor else "") in keys
        for entry in segment.entries
    }
    return precedence.then in passed and precedence.first not in passed


def breaks_precedence(run: Run, precedence: Precedence) -> bool:
    for event in run.events:
        actor = _actor_of(event.segment)
        for access in event.accesses:
            place = actor.key if actor else "", access.hook.site
            if place in precedence:
                return place == precedence.then
    return precedence.first[0] in run.recording.unfinished and _only_the_later_ran(run.recording, precedence)


def shares_an_import(run: Run) -> bool:
    imported, threads = set(), collections.defaultdict(set)
    for event in run.events:
        for access in event.accesses:
            function = access.hook.function
            threads[access.resource].add(event.segment.loop or event.segment.actor)
            if access.hook.kind == "import" or (function.qualname == "<module>" and is_library(function.file)):
                imported.add(access.resource)
    return any(len(threads[resource]) > 1 for resource in imported)
