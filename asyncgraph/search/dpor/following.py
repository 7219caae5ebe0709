"""The policy that repeats a prefix, turns aside there, and then runs the threads that are asleep last."""

from __future__ import annotations

import math

from asyncgraph.core.unpatched import __builtins__

from ...policies.waits import READY, Actor, Wait, WaitPolicy, point_key
from ..orders import Prefix

_PATIENCE = 3_000  # picks beside a sleeper, which is a program that polls for it


class Following(WaitPolicy):
    patience = math.inf

    def __init__(self, prefix: Prefix) -> None:
        self.forced: dict[str, list[str]] = {}  # the picks of a sleeper, each with the threads that were on offer
        self._picks = list(reversed(prefix.picks))
        self._pauses = set(prefix.pauses)
        self._first: str | None = prefix.actor
        self._held = list(prefix.held)
        self._ready: dict[str, Wait] = {}
        self._has_strayed = False
        self._passed = 0

    @property
    def has_strayed(self) -> bool:
        return self._has_strayed or bool(self._picks or self._pauses)

    def add(self, wait: Wait) -> None:
        self._ready[wait.key] = wait

    def discard(self, wait: Wait) -> None:
        self._ready.pop(wait.key, None)

    def pauses_at(self, actor: Actor, label: str, count: int) -> bool:
        if not self._pauses or (key := point_key(actor, label, count)) not in self._pauses:
            return False
        self._pauses.remove(key)
        return True

    def pick(self) -> Wait:
        picked = self._ready.get(self._picks.pop()) if self._picks else self._after_the_prefix()
        if picked is None:
            self._has_strayed, self._picks = True, []
            picked = self._after_the_prefix()
        return self._ready.pop(picked.key)

    def _after_the_prefix(self) -> Wait:
        ready = [wait for wait in self._ready.values() if wait.rank == READY] or list(self._ready.values())
        awake = [wait for wait in ready if wait.actor.key not in self._held]
        first, self._first = self._first, None
        self._passed += len(awake) < len(ready)
        if awake and self._passed < _PATIENCE + len(ready):
            return next((wait for wait in awake if wait.actor.key == first), awake[0])
        asleep = [wait for wait in ready if wait.actor.key in self._held] or ready
        picked = min(asleep, key=lambda wait: self._held.index(wait.actor.key) if wait.actor.key in self._held else 0)
        self._held, self._passed = [actor for actor in self._held if actor != picked.actor.key], 0
        self.forced[picked.key] = [wait.actor.key for wait in ready]
        return picked
