"""The policy that repeats a prefix, turns aside there, and then runs the threads that are asleep last."""

from __future__ import annotations

import math

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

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
        self._held = {move.actor: move.wakers for move in prefix.held}
        self._have_run: set[str] = set()  # since the prefix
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
        if len(awake) == len(ready) or (awake and self._passed < _PATIENCE):
            picked = next((wait for wait in awake if wait.actor.key == first), awake[0])
        else:
            picked = self._likeliest_to_be_awake(ready)
            self.forced[picked.key], self._passed = [wait.actor.key for wait in ready], 0
            del self._held[picked.actor.key]
        self._have_run.add(picked.actor.key)
        return picked

    def _likeliest_to_be_awake(self, ready: list[Wait]) -> Wait:
        steps = {wait.actor.key: wait for wait in ready}
        held = [actor for actor in self._held if actor in steps]
        return steps[next((actor for actor in held if not self._have_run.isdisjoint(self._held[actor])), held[0])]
