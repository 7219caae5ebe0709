"""Names of state outside the graph. `stock` covers `stock/a`, and `stock/a` is apart from `stock/b`."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

from ...core.access import conflict

PYTHON_STATE = "Python state"  # what stateful py_funcs and prints share
_OPEN = "\0"  # where a value that the run has yet to compute was formatted into a key

Declared = str | Iterable[str] | Callable[..., str | Iterable[str]]


class Key(NamedTuple):
    text: str
    writes: bool
    is_open: bool = False  # only its start is known before the run

    @property
    def name(self) -> str:
        return self.text + "?" if self.is_open else self.text

    @property
    def path(self) -> tuple[str, ...]:
        """Its parts, as far as they are known in full."""
        parts = self.text.split("/")
        return tuple(parts[:-1] if self.is_open else parts)

    def covers(self, other: Key) -> bool:
        if self.is_open:
            return other.text.startswith(self.text) and other.text != PYTHON_STATE
        return other.text.startswith(self.text + "/") or (other.text == self.text and not other.is_open)


class KeySpace:
    """Says which of a run's keys each one touches, so that two conflict when they touch one in common."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self._keys = sorted({key._replace(writes=False) for key in keys})

    def touched_by(self, key: Key) -> list[str]:
        start = bisect.bisect_left(self._keys, Key(key.text, False))
        following = (self._keys[place] for place in range(start, len(self._keys)))
        similar = itertools.takewhile(lambda other: other.text.startswith(key.text), following)
        return [other.name for other in similar if key.covers(other)]


class Unknown:
    """Stands in for an argument that the run has yet to compute, while a key is worked out early."""

    def __init__(self, uses: list[None]) -> None:
        self._uses = uses

    def __format__(self, spec: str = "") -> str:
        self._uses.append(None)
        return _OPEN

    __str__ = __repr__ = __format__

    def __getattr__(self, name: Any) -> Unknown:
        return self

    __getitem__ = __getattr__

    def __call__(self, *arguments: Any, **keywords: Any) -> Unknown:
        return self

    def __radd__(self, start: str) -> str:
        return start + str(self)

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise LookupError("not known yet")

    __bool__ = __iter__ = __eq__ = __hash__ = __contains__ = _refuse


def names_in(given: Any) -> tuple[str, ...]:
    listed = (given,) if isinstance(given, str) else tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"reads and writes take names, as in writes=['cache'], not {given!r}.")
    return listed


def early_keys(work_out: Callable[[Unknown], Any], writes: bool) -> list[Key]:
    """What can be told of some keys before the run. `work_out` puts the Unknown in place of pending arguments."""
    uses: list[None] = []
    try:
        names = names_in(work_out(Unknown(uses)))
    except Exception:  # it needs the value itself; a real mistake shows when the run calls it
        return [Key("", writes, is_open=True)]
    if len(uses) > sum(name.count(_OPEN) for name in names):
        return [Key("", writes, is_open=True)]
    return [Key(name.partition(_OPEN)[0], writes, _OPEN in name) for name in names]


def overlapping(groups: Sequence[Sequence[Key]]) -> list[bool]:
    """For each group of keys, whether it conflicts with another."""
    space = KeySpace(key for keys in groups for key in keys)
    users: dict[str, dict[int, bool]] = {}
    for place, keys in enumerate(groups):
        for key in keys:
            for name in space.touched_by(key):
                known = users.setdefault(name, {})
                known[place] = known.get(place, False) or key.writes
    shared: set[int] = set()
    for known in users.values():
        # If any two users conflict, the strongest conflicts with each of the others.
        if len(known) > 1 and conflict(max(known.values()), min(known.values())):
            shared.update(known)
    return [place in shared for place in range(len(groups))]
