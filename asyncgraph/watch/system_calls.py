"""Turns the calls between processes into accesses and edges."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.sites import Site
from ..policies.waits import Actor
from ..runtime.current import local
from ..runtime.failures import absorb
from ..runtime.frames import calling_frame, site_of
from ..runtime.observer import Sync
from ..runtime.processes.notes import FREE_WORKERS, Kernel, Notes, Use
from . import files
from .containers import touch_deeply
from .log import APPEND, READ, READ_ITEMS, WRITE, Hook, hook_outside_code, note_named, state
from .parts import KERNEL
from .streams import names_of

if TYPE_CHECKING:
    from .processes import ProcessRecorder

_COMMUTES = "commutes"


def hook_of_the_caller(kind: str, name: str = "", site: Site | None = None) -> Hook:
    frame = calling_frame() if site is None else None
    if frame is None:
        place = local.place
        return hook_outside_code(kind, name, site or (place[1].works_for if place else None))
    return hook_outside_code(kind, name, site_of(frame))


def _name_in_the_source(lock: Kernel) -> str:
    """What the user's line calls one of multiprocessing's."""
    frame = calling_frame() if state.is_detailed and lock.title.startswith("a ") else None
    pattern = r"with ([\w.\[\]'\"()]+):|([\w.\[\]'\"]+)\.(?:acquire|release)\b"
    found = re.search(pattern, site_of(frame).source) if frame is not None else None
    return found[1] or found[2] if found else lock.title


class RecordedNotes(Notes):
    def __init__(self, recorder: ProcessRecorder, shared: Any) -> None:
        self._recorder, self._shared = recorder, shared
        for name, inherited in vars(Notes).items():
            if type(inherited) is FunctionType:
                setattr(self, name, self._while_it_listens(getattr(self, name)))

    def _while_it_listens(self, method: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any, **keywords: Any) -> None:
            if state.listener is self._recorder and self._recorder.is_recording:
                changes = state.changes, state.outside_changes  # a replay, which has no notes, must count alike
                try:
                    method(*arguments, **keywords)
                except Exception as error:
                    absorb(error)
                state.changes, state.outside_changes = changes

        return call

    def uses(self, thing: Kernel, part: str, use: Use, site: Site | None = None) -> None:
        hook, name = hook_of_the_caller(KERNEL, thing.title, site), (KERNEL, thing.identity)
        if use is not Use.ADDS:
            note_named(name, part, READ, hook)
        if use is not Use.READS:
            note_named(name, part, WRITE, hook, _COMMUTES if use is Use.ADDS and part != FREE_WORKERS else None)
        if part == FREE_WORKERS and self._recorder.first_free is None:
            self._recorder.first_free = *self._recorder.here(), (name, part, READ, None, hook)

    def uses_lock(self, lock: Kernel, operation: Sync, permits: int | None = None) -> None:
        if permits is not None:
            self._recorder.has_permits(lock, permits)
        hook = hook_of_the_caller("lock", _name_in_the_source(lock))
        self._recorder.lock_used(operation, lock, hook, is_raw=True)

    def uses_path(self, function: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        files.note_call(function, hook_of_the_caller(KERNEL), arguments, keywords)

    def finds_path(self, path: str | bytes, folder: int | None = None) -> None:
        hook = hook_of_the_caller(KERNEL)
        files.with_path(path, hook, lambda real: files.note_entry_read(hook, real), folder)

    def uses_file(self, descriptor: int, use: Use) -> None:
        hook = hook_of_the_caller(KERNEL)
        for name in names_of(descriptor, knows_outputs=False):
            if use is Use.ASKS:
                note_named(name, None, READ_ITEMS, hook)
            else:
                files.note_content(hook, name, use is Use.CHANGES)
            if name[0] == "file":
                files.read_the_way_to(str(name[1]).rpartition("/")[0], hook)

    def prints(self, stream: str) -> None:
        note_named(("stream", stream), None, APPEND, hook_of_the_caller(KERNEL))

    def copies(self, thing: Any, site: Site | None) -> None:
        touch_deeply([thing], hook_outside_code("call", "", site, details=(("",),)), writes=False)

    def leads_to(self, name: Hashable) -> None:
        self._shared["edge", name] = self._recorder.mark().index

    def comes_after(self, *names: Hashable) -> None:
        if sources := [each for name in names if (each := self._segment_of(name)) is not None]:
            self._recorder.split(*sources)

    def _segment_of(self, name: Hashable) -> Any:
        index, segments = self._shared.get(("edge", name)), self._recorder.recording.segments
        return segments[index] if index is not None and index < len(segments) else None

    def job_begins(self, job: Actor) -> None:
        self._recorder.recording.jobs.add(job.key)

    def is_cut_short(self, by: Hashable | None) -> None:
        start = self._segment_of(("start", self._recorder.process_key))
        self._recorder.miss_the_rest(None if by is None else self._segment_of(by), start)
