"""Makes every clock of the `time` and `datetime` modules read the scope's clock, however it was imported or stored."""

from __future__ import annotations

import contextlib
import datetime
import gc
import importlib
import sys
import time
import types
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .clock import REAL_CLOCKS, latest_readings, real_time
from .current import local
from .replacing import Patch, Redirect, SharedPatches, copy_of_builtin, replaced, when_imported

_IDS = {getattr(time, f"CLOCK_{each}", None): "monotonic" for each in ("MONOTONIC", "MONOTONIC_RAW", "BOOTTIME")}
_IDS[getattr(time, "CLOCK_REALTIME", None)] = "time"
_leads = dict.fromkeys(REAL_CLOCKS, 0.0)  # outside any scope; see `keep_clocks_ahead`


def _virtual(name: str) -> float | None:
    """None if the function should answer as it would without us."""
    travels = getattr(sys.modules.get("time_machine"), "traveller_stack", None) if name == "time" else None
    return None if travels else _reading(name)


def _reading(name: str) -> float | None:
    place = local.place
    if place is None or place[0].is_closed or place[1].reads_real_time:
        return REAL_CLOCKS[name]() + _leads[name] if _leads[name] else None
    clock = place[0].clock
    return clock.peek() + clock.origins[name] if place[1].is_picking else clock.read_as(name)


def _clock(builtin: Any, name_of: Callable[..., str | None]) -> Redirect:
    real, scale = copy_of_builtin(builtin), 10**9 if builtin.__name__.endswith("_ns") else None

    def read(*arguments: Any) -> Any:
        name = name_of(*arguments)
        seconds = None if name is None else _virtual(name)
        if seconds is None:
            return real(*arguments)
        return seconds if scale is None else int(seconds * scale)

    return Redirect(builtin, read)


def _calendar(builtin: Any, place: int, convert: Callable[[float], Any]) -> Redirect:
    """For a function whose last argument is a time, which is now by default."""
    real = copy_of_builtin(builtin)

    def call(*arguments: Any) -> Any:
        if (len(arguments) == place or arguments[place:] == (None,)) and (seconds := _virtual("time")) is not None:
            arguments = (*arguments[:place], convert(seconds))
        return real(*arguments)

    return Redirect(builtin, call)


def _redirects() -> Iterator[Redirect]:
    for name in REAL_CLOCKS:
        for suffix in ("", "_ns"):
            yield _clock(getattr(time, name + suffix), lambda *_, name=name: name)
    for name in ("clock_gettime", "clock_gettime_ns"):
        if hasattr(time, name):
            yield _clock(getattr(time, name), lambda *arguments: _IDS.get(arguments[0]) if arguments else None)
    for builtin in (time.localtime, time.gmtime, time.ctime):
        yield _calendar(builtin, 0, float)
    yield _calendar(time.asctime, 0, time.localtime)
    yield _calendar(time.strftime, 1, time.localtime)


_REDIRECTS = list(_redirects())
# freezegun swaps the classes in every module that names them, but does not look inside a tuple.
_KINDS: Any = attrgetter("datetime", "date")(importlib.import_module("_datetime"))
_real_now, _real_utcnow, _real_today = vars(_KINDS[0])["now"], vars(_KINDS[0])["utcnow"], vars(_KINDS[1])["today"]


def now(cls: Any, tz: Any = None) -> Any:
    seconds = _virtual("time")
    return _real_now(cls, tz) if seconds is None else cls.fromtimestamp(seconds, tz)


def utcnow(cls: Any) -> Any:
    real, seconds = _real_utcnow(cls), _virtual("time")  # the real one gives its warning
    return real if seconds is None else cls.fromtimestamp(seconds, datetime.UTC).replace(tzinfo=None)


def today(cls: Any) -> Any:
    seconds = _virtual("time")
    return _real_today(cls) if seconds is None else cls.fromtimestamp(seconds)


class _StoredMethods:
    """Bound methods such as the one in `default_factory=datetime.now`, which do not look at their class again."""

    def __init__(self) -> None:
        self._redirects: dict[int, Redirect] = {}
        self._references = 0

    def redirects(self) -> list[Redirect]:
        # Each holds a reference to its class, so the slow search of the heap is needed only when that count changes.
        if self._count() != self._references:
            for method in gc.get_referrers(*_KINDS):
                if type(method) is types.BuiltinMethodType and id(method) not in self._redirects:
                    ours = {"now": now, "utcnow": utcnow, "today": today}.get(method.__name__)
                    if ours is not None and method.__self__ in _KINDS:
                        self._redirects[id(method)] = Redirect(method, types.MethodType(ours, method.__self__))
            method = None
        self._references = self._count()
        return list(self._redirects.values())

    def _count(self) -> int:
        return sum(map(sys.getrefcount, _KINDS))


_stored = _StoredMethods()


def _real_clocks_for(module: Any) -> list[Patch]:
    names = [name for name, value in vars(module).items() if name in REAL_CLOCKS and value is getattr(time, name)]
    return [replaced(module, name, REAL_CLOCKS[name]) for name in names]


def _beside_time_machine(module: Any) -> list[Patch]:
    """It patches the C functions that it finds under the usual names, so it must find the real ones."""

    def with_real_clocks(change: Callable[[], None]) -> Callable[[], None]:
        def call() -> None:
            with _redirected.lifted():
                change()

        return call

    def ticks() -> int:
        return int((_reading("time") or REAL_CLOCKS["time"]()) * 10**9)

    changes = [name for name in ("patch", "patch_if_needed", "unpatch") if hasattr(module, name)]
    wrapped = [replaced(module, name, with_real_clocks(getattr(module, name))) for name in changes]
    return [*wrapped, replaced(module, "original_time_ns", ticks)]


def _redirect(stack: contextlib.ExitStack) -> None:
    for redirect in (*_REDIRECTS, *_stored.redirects()):
        stack.enter_context(redirect)
    stack.enter_context(replaced(_KINDS[0], "now", classmethod(now)))
    stack.enter_context(replaced(_KINDS[0], "utcnow", classmethod(utcnow)))
    stack.enter_context(replaced(_KINDS[1], "today", classmethod(today)))


_redirected = SharedPatches(_redirect)


def patches() -> list[Patch]:
    return [
        _redirected,
        when_imported("_time_machine", _beside_time_machine),
        when_imported("_pytest.timing", _real_clocks_for),  # a test's duration is real
    ]


def keep_clocks_ahead() -> None:
    """Let the monotonic clock go on from its last reading, for code between two scopes that shares their state."""
    _leads["monotonic"] = max(_leads["monotonic"], latest_readings["monotonic"] - real_time())


@contextlib.contextmanager
def clocks_put_back() -> Iterator[None]:
    try:
        yield
    finally:
        _leads["monotonic"] = 0.0
