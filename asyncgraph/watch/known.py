"""Which of Python's and its libraries' functions are not watched, and which are known by what they do.

Most of the latter belong to `primitives/`, which says what a soft access is. The rest are listed here.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .log import WRITE, Hook, state
from .primitives import PRIMITIVES
from .primitives.queue import POOLS
from .primitives.rules import Operation, as_its_caller, hard, soft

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
    "dataclasses": r"asdict|astuple|replace|_asdict|_astuple|_recursive",
}


def _call_off(hook: Hook, handle: Any) -> None:
    state.listener.note_on(handle, "called off", WRITE, hard(hook))


# In these modules, a function that is not named is watched as any other.
_KNOWN_IN_PART = {
    "asyncio.streams": {},
    "logging": {r"Logger\.isEnabledFor": soft(), r"_(acquire|release)Lock": as_its_caller()},  # it fills a cache
    "asyncpg.connection": {r"Connection\._get_unique_id": soft()},
    "redis.asyncio.connection": {r"\w*ConnectionPool\.": soft()},
    "redis.connection": {r"\w*ConnectionPool\.": soft()},
    "sqlalchemy.util._collections": {r"LRUCache\.": soft()},
    "sqlalchemy.util.langhelpers": {r"counter\.": soft()},
}
# In these, and in a primitive's module, it is soft when a soft function calls it.
_KNOWN_WHOLLY = {
    **{module: {r".": soft()} for module in POOLS},
    # A parser serves one connection, which a pool hands from one user to the next.
    **{f"redis._parsers.{name}": {r".": soft()} for name in ("base", "resp2", "resp3", "hiredis", "socket")},
    "redis.event": {r"EventDispatcher\.": soft()},
    "asyncio.events": {r"(Timer)?Handle\.cancel": soft("self", on_entry=_call_off)},
    "anyio.lowlevel": {},
    "anyio._core._synchronization": {r"\w+Adapter\._(event|lock|semaphore|limiter)$": soft()},
    "threading": {r"Thread\.run|\w+\.__init__": soft()},
}
_KNOWN: dict[str, dict[str, Operation]] = {}
for _table in (*(each.operations for each in PRIMITIVES), _KNOWN_IN_PART, _KNOWN_WHOLLY):
    for _module, _operations in _table.items():
        _KNOWN.setdefault(_module, {}).update(_operations)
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


@functools.lru_cache(1 << 10)
def is_a_drivers(module: str) -> bool:
    """What only a driver's own code touches serves one connection, for which its adapter has an access."""
    return module.partition(".")[0] in ("psycopg", "psycopg2", "pymysql", "MySQLdb", "asyncpg") and "pool" not in module


@functools.lru_cache(1 << 14)
def known(module: str, function: str) -> Operation | None:
    """None for a function whose accesses are all hard."""
    if module not in _KNOWN or _ALWAYS_HARD.match(function):
        return None
    others = None if module in _KNOWN_IN_PART else as_its_caller()
    return next((meaning for pattern, meaning in _KNOWN[module].items() if _COMPILED[pattern].match(function)), others)
