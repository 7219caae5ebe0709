"""Which of Python's and its libraries' functions are not watched, or are known by what they do.

A lock or a queue changes its own insides at every operation, and the order of those changes is mostly of no account: a
put commutes with a get, and two critical sections commute if their contents do. So accesses inside the functions named
here are *soft*. Two soft accesses are no race by themselves, while a soft one and any other are. A rule in
`primitives.py` adds what does matter, such as the order of two puts, and the edge from a put to its get.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

# These keep no state that a program can race on, or the scheduler itself stands for them.
_UNWATCHED_MODULES = re.compile(
    r"(asyncgraph|importlib|_frozen_importlib\w*|zipimport|abc|enum|typing|typing_extensions|annotationlib|inspect|re"
    r"|sre_\w+|linecache|tokenize|traceback|dis|ast|warnings|_py_warnings|selectors|signal|codecs|encodings"
    r"|stat|reprlib|anyio\._lazyimport|sniffio|outcome|pluggy|_pytest\.(?!capture|logging|recwarn|monkeypatch)\w+|hypothesis|coverage"
    r"|pytest_cov|pytest_asyncio|pdb|bdb|dataclasses(?=$)|asyncio\.(base_events|events|runners|coroutines|format_helpers"
    r"|base_futures|base_tasks|mixins|log)|trio\._core\.(_ki|_io_\w+|_generated\w+|_thread_cache|_entry_queue"
    r"|_wakeup_socketpair|_instrumentation|_asyncgens|_local|_traps|_run_context))(\.|$)"
)
_UNWATCHED_FUNCTIONS = {
    "asyncio.tasks": (
        r"sleep$|__sleep0|create_task|_?ensure_future|all_tasks|current_task|_set_task_name|_(un)?register"
    ),
    "asyncio.futures": r"_set_result_unless_cancelled|_get_loop|isfuture",
    "contextlib": r"suppress\.",
    "trio._util": r"coroutine_or_error",
    "posixpath": r"(?!islink|lexists|ismount)",
    "weakref": r".*<locals>\.remove|finalize\.",
    "_weakrefset": r".*<locals>\._remove",
    "threading": r"(?!Event|\w*Semaphore|Condition|Barrier|Timer|Thread\.run)",
    "concurrent.futures.thread": r"(?!_WorkItem\.run|WorkerContext\.run|ThreadPoolExecutor\.shutdown)",
    "trio._core._run": (
        r"(?!CancelScope\.(cancel_called|cancelled_caught|deadline|shield)|Nursery\.(child_tasks|start$))"
    ),
}
# Of the modules that are left out above, these functions are watched all the same.
_WATCHED_FUNCTIONS = {
    "asyncio.events": r"(Timer)?Handle\.cancel",
    "dataclasses": r"asdict|astuple|replace|_asdict|_recursive",
}


class Known(NamedTuple):
    is_soft: bool  # or else soft only when a soft function calls it
    rule: str = ""
    variables: tuple[str, ...] = ()  # what the rule is given; the first is the primitive


def _soft(rule: str = "", *variables: str) -> Known:
    return Known(True, rule, variables)


def _as_its_caller(rule: str = "", *variables: str) -> Known:
    return Known(False, rule, variables)


_ASYNC_LOCKS = {
    r"(Lock|_LockImpl|\w*Semaphore)\.acquire$|CapacityLimiter\.acquire_on_behalf_of$": _soft("acquire", "self"),
    r"(Lock|_LockImpl|\w*Semaphore)\.release$|CapacityLimiter\.release_on_behalf_of$": _soft("release", "self"),
    r"(Lock|_LockImpl|\w*Semaphore)\.acquire_nowait|CapacityLimiter\.acquire_on_behalf_of_nowait": _as_its_caller(
        "try", "self"
    ),
}
_EVENTS = {r"Event\.set$": _soft("set", "self"), r"Event\.wait$": _soft("wait", "self", "timeout")}
_QUEUES = {
    r"\w*Queue\._put$": _as_its_caller("put", "self", "item"),
    r"\w*Queue\._get$": _as_its_caller("get", "self"),
    r"Queue\.task_done": _soft("arrive", "self"),
    r"Queue\.join": _soft("join queue", "self"),
}
_STREAMS = {
    r"Memory\w+\.send_nowait": _as_its_caller("send", "self", "item", "value"),
    r"Memory\w+\.receive_nowait": _as_its_caller("receive", "self"),
    r"Memory\w+\.(send|receive)$": _soft(),
}
# Pools of connections to a database. Which of them a task is given is assumed not to matter.
POOLS = ("sqlalchemy.pool.base", "sqlalchemy.pool.impl", "sqlalchemy.util.queue", "asyncpg.pool")
_KNOWN: dict[str, dict[str, Known]] = {
    "asyncio.locks": _ASYNC_LOCKS | _EVENTS,
    "asyncio.queues": _QUEUES
    | {r"Queue\.(put|get)$": _soft(), r"Queue\.put_nowait": _as_its_caller("put now", "self")},
    "asyncio.tasks": {
        r"gather\.<locals>\._done_callback": _soft("gathered", "children", "fut", "return_exceptions"),
        r"_wait\.<locals>\._on_completion": _soft("one waited", "waiter", "return_when", "f"),
        r"gather$|_wait$": _soft(),
    },
    "asyncio.taskgroups": {
        r"TaskGroup\._on_task_done": _soft("child ended", "self", "task"),
        r"TaskGroup\.(__aexit__|_aexit)": _soft("join", "self"),
        r"TaskGroup\.create_task": _soft("add child", "self"),
    },
    # How a stream's bytes are cut up shows only in `read`.
    "asyncio.streams": {
        r"StreamReader\.(feed_data|feed_eof|_wait_for_data|_wakeup_waiter|readline|readuntil|readexactly)$": _soft()
    },
    "logging": {r"Logger\.isEnabledFor": _soft(), r"_(acquire|release)Lock": _as_its_caller()},  # it fills a cache
    "asyncpg.connection": {r"Connection\._get_unique_id": _soft()},
    **{module: {r".": _soft()} for module in POOLS},
    "redis.asyncio.connection": {r"\w*ConnectionPool\.": _soft()},
    "redis.connection": {r"\w*ConnectionPool\.": _soft()},
    "sqlalchemy.util._collections": {r"LRUCache\.": _soft()},
    "sqlalchemy.util.langhelpers": {r"counter\.": _soft()},
    "redis.event": {r"EventDispatcher\.": _soft()},
    "asyncio.events": {r"(Timer)?Handle\.cancel": _soft("call off", "self")},
    "anyio._backends._asyncio": _ASYNC_LOCKS
    | {
        r"TaskGroup\._spawn\.<locals>\.task_done": _soft("child ended", "self", "_task"),
        r"TaskGroup\.__aexit__": _soft("join", "self"),
        r"TaskGroup\.(_spawn|start_soon|create_task)$|CancelScope\.__e(nter|xit)__|Event\.(set|wait)$": _soft(),
        r"WorkerThread\.|AsyncIOBackend\.run_sync_in_worker_thread|find_root_task": _soft(),
        r"CapacityLimiter\.(acquire|release)$": _soft(),
        r"AsyncIOBackend\.current_default_thread_limiter": _soft(),
    },
    "anyio.lowlevel": {r"RunVar\.": _as_its_caller()},
    "anyio._core._synchronization": {r"\w+Adapter\._(event|lock|semaphore|limiter)$": _soft()},
    "anyio.streams.memory": _STREAMS,
    "trio._sync": _ASYNC_LOCKS | _EVENTS | {r"CapacityLimiter\.(acquire|release)$": _soft()},
    "trio._channel": _STREAMS,
    "trio._core._parking_lot": {},
    "trio._threads": {
        r"to_thread_run_sync|current_default_thread_limiter|ThreadPlaceholder|_ActiveThreadCount|_track": _soft()
    },
    "threading": _EVENTS
    | {
        r"Semaphore\.acquire": _soft("acquire", "self", "blocking", "timeout"),
        r"\w*Semaphore\.release": _soft("release", "self"),
        r"Thread\.run|\w+\.__init__": _soft(),
    },
    "queue": _QUEUES
    | {
        r"Queue\.(put|get)$": _soft("timed", "self", "block", "timeout"),
        r"\w*Queue\._qsize$": _as_its_caller("size", "self"),
    },
    "concurrent.futures._base": {
        r"Future\.(set_result|set_exception)": _soft("finish", "self"),
        r"Future\.(result|exception)": _soft("wait", "self", "timeout"),
        r"Future\.__get_result": _soft("finished", "self"),  # `result` may raise, and forgets `self` before it returns
        r"Future\.add_done_callback": _soft("when done", "self"),
        r"Future\._invoke_callbacks": _as_its_caller("invoke", "self"),
        r"Future\.set_running_or_notify_cancel": _soft(),
        r"_result_or_cancel|Future\.__init__": _soft(),
    },
    "concurrent.futures.thread": {r"_WorkItem\.run|WorkerContext\.run": _soft()},
}
_KNOWN_IN_PART: tuple[str, ...] = (
    "asyncio.streams",
    "logging",
    "asyncpg.connection",
    "redis.asyncio.connection",
    "redis.connection",
)
_KNOWN_IN_PART += ("sqlalchemy.util._collections", "sqlalchemy.util.langhelpers")
# These cancel other tasks, or note which future was done first, which no caller makes harmless.
_ALWAYS_HARD = re.compile(r"TaskGroup\._abort|CancelScope\.(cancel|_deliver_cancellation|_timeout)$|_\w*Waiter\.")
# These are compiled now, since `re` calls builtins that a test may have patched.
_COMPILED = {
    pattern: re.compile(pattern)
    for patterns in (_WATCHED_FUNCTIONS.values(), _UNWATCHED_FUNCTIONS.values(), *_KNOWN.values())
    for pattern in patterns
}


@functools.lru_cache(1 << 14)
def is_watched(module: str, function: str, is_generated: bool) -> bool:
    """`is_generated` is for code with no file, such as a dataclass's methods."""
    if module in _WATCHED_FUNCTIONS and _COMPILED[_WATCHED_FUNCTIONS[module]].match(function):
        return True
    if _UNWATCHED_MODULES.match(module):
        return is_generated and module == "dataclasses"
    return not (module in _UNWATCHED_FUNCTIONS and _COMPILED[_UNWATCHED_FUNCTIONS[module]].match(function))


@functools.lru_cache(1 << 14)
def known(module: str, function: str) -> Known | None:
    """None for a function whose accesses are all hard."""
    if module not in _KNOWN or _ALWAYS_HARD.match(function):
        return None
    others = None if module in _KNOWN_IN_PART else _as_its_caller()
    return next((meaning for pattern, meaning in _KNOWN[module].items() if _COMPILED[pattern].match(function)), others)
