"""Gives each task, thread, loop and socket of a scope a key that is the same in every run."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Hashable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..policies.waits import OWNER, Actor

_LONGEST_KEY = 40
_MARKS = {"loop": "loop", "thread": "h", "task": "t", "socket": "s"}


class WeakActors:
    """Maps tasks, threads and loops to their actors without keeping them alive.

    `weakref.WeakKeyDictionary` would do, but the program may use that too, and then it has hooks and switch points.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Actor]] = {}

    def get(self, thing: Any) -> Actor | None:
        entry = self._entries.get(id(thing))
        return None if entry is None else entry[1]

    def __setitem__(self, thing: Any, actor: Actor) -> None:
        key, forget = id(thing), self._entries.pop
        self._entries[key] = weakref.ref(thing, lambda _: forget(key, None)), actor

    def __len__(self) -> int:
        return len(self._entries)

    def items(self) -> list[tuple[Any, Actor]]:
        entries = [(reference(), actor) for reference, actor in list(self._entries.values())]
        return [(thing, actor) for thing, actor in entries if thing is not None]


class Actors:
    """In a child process, `first` is the actor of its first thread."""

    def __init__(self, first: Actor | None = None) -> None:
        self.known = WeakActors()
        self.sockets: dict[Hashable, Actor] = {}
        self.concurrent: set[Actor] = set()  # the ops whose functions have had two things going at once
        self.has_any = False  # but the thread that opened the scope
        self.has_threads = False
        self._root = Actor("" if first is None else first.key + ".", "scope")
        self._root.process = "" if first is None else first.key
        self._by_key: dict[str, Actor] = {} if first is None else {first.key: first}  # those that other processes know

    @property
    def process_key(self) -> str:
        return self._root.process

    @property
    def main_key(self) -> str:
        return self._root.key + "main"

    def of(self, thing: Any, kind: str) -> Actor:
        """One that was not made in this scope is numbered when it is first met."""
        known: Any = self.sockets if kind == "socket" else self.known
        actor: Actor | None = known.get(thing)
        if actor is None:
            actor = known[thing] = Actor(self._root.next_key(_MARKS[kind]), kind)
            actor.process = self._root.process
            self.has_any = self.has_any or kind != "socket"
        return actor

    def child_of(self, maker: Actor, mark: str, kind: str) -> Actor:
        """It is named after its maker, so that the name holds when other tasks go in another order."""
        actor = self._new_child(maker, mark, kind)
        actor.process = self._root.process
        return actor

    def _new_child(self, maker: Actor, mark: str, kind: str) -> Actor:
        owner = OWNER.get()
        self.has_any = True
        self.has_threads = self.has_threads or kind == "thread"
        if kind == "task" and maker.kind != "task":
            return Actor(self._root.next_key("t"), kind, owner)
        key = maker.next_key(mark)
        if owner is not None and (kind == "task" or maker.counts[mark] > 1):
            self.concurrent.add(owner)
        if len(key) >= _LONGEST_KEY:
            key = f"x{zlib.crc32(key.encode()):x}"
        # A plain thread may come to serve other ops than the one that starts it.
        return Actor(key, kind, None if mark in (".h", ".p") else owner)

    def known_by_key(self, actor: Actor) -> Actor:
        return self._by_key.setdefault(actor.key, actor)

    def refer(self, thing: Any) -> tuple[Any, ...] | None:
        """What another process needs in order to `resolve` an actor."""
        if type(thing) is not Actor:
            return None
        self.known_by_key(thing)
        return thing.key, thing.kind, thing.label, thing.noun, thing.process, thing.origin, thing.user

    def resolve(self, key: str, kind: str, label: str, noun: str, process: str, origin: Any, user: Any) -> Actor:
        actor = self._by_key.get(key) or self.known_by_key(Actor(key, kind))
        actor.label, actor.origin = actor.label or label, actor.origin or origin
        actor.noun, actor.process, actor.user = noun, process, user
        return actor
