"""Notices when one job of a pool can read what another left in a `threading.local`.

That depends on which worker takes each job, which no search varies, so it is a doubt.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..agent.places import is_library
from ..runtime.current import current_place
from ..runtime.scope import Scope
from .log import Hook

# For each attribute of a local, the jobs that wrote it, and those that read it before they had written it.
_uses: WeakKeyDictionary[Scope, dict[tuple[int, str], tuple[set[str], set[str]]]] = WeakKeyDictionary()


def note_use(hook: Hook, owner: Any, name: str, writes: bool) -> None:
    place = current_place()
    if place is None or not place[1].is_pooled or is_library(hook.function.file):
        return
    scope, job = place[0].scope, place[0].actor_of(place[1]).key
    writers, readers = _uses.setdefault(scope, {}).setdefault((id(owner), name), (set(), set()))
    if writes:
        writers.add(job)
    elif job not in writers:
        readers.add(job)
    if writers and readers and (len(writers) > 1 or writers != readers):
        scope.evidence.doubt(
            f"a pool's job can read {name!r} as another job left it in a threading.local, "
            "and which worker takes each job was not varied"
        )
