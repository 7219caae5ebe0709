"""Gives each request in a fork its own connection and its own session, as a server would.

A pool's connections belong to the test's process, and a fixture may hand one session to every request.
"""

from __future__ import annotations

import asyncio.mixins
import concurrent.futures.thread
import contextlib
import functools
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..core.walk import reachable
from ..runtime.replacing import Patch, replaced, when_imported
from ..watch.adapters import sessions
from . import copies, sandbox
from .messages import REQUEST

_let_go: list[Any] = []  # the test's connections, which must not be closed from here, even by the collector
_shared_connections: set[int] = set()  # SQLAlchemy's, by id
_own_sessions: dict[tuple[int | None, int], Any] = {}  # by the request, and by the id of the session that it stands for


@functools.cache
def renew() -> None:
    """Once in a fork."""
    _let_go.extend([dict(sessions.askers), dict(sessions.Session.of_connection)])
    sessions.askers.clear()
    sessions.Session.of_connection.clear()
    classes = {name: getattr(sys.modules.get(name[0]), name[1], None) for name in _RENEWALS}
    kinds = {kind: _RENEWALS[name] for name, base in classes.items() if base for kind in _with_subclasses(base)}
    for each in gc.get_referrers(*kinds):
        if type(each) in kinds:
            kinds[type(each)](each)
    for module, patches in (*_PATCHES.items(), *copies.REDIRECTS.items()):
        sandbox.for_good.enter_context(when_imported(module, patches))


def _with_subclasses(kind: type) -> list[type]:
    return list(reachable([kind], type.__subclasses__))


def _renew_engine(engine: Any) -> None:
    if "pool" not in vars(engine):  # it is another engine with more options
        return
    pools, old = sys.modules["sqlalchemy.pool"], engine.pool
    _let_go.append(old)
    if isinstance(old, pools.StaticPool | pools.SingletonThreadPool):
        engine.pool = pools.NullPool(old._creator, _dispatch=old.dispatch, dialect=old._dialect)
    else:
        engine.pool = old.recreate()


def _share_no_session(shared: Any) -> None:
    """The object stays where the fixture has put it, and passes each use on to a session of the request's own."""
    kind, settings = type(shared), dict(vars(shared))

    def own() -> Any:
        if (key := (REQUEST.get(), id(shared))) not in _own_sessions:
            _own_sessions[key] = _session_like(kind, settings)
        return _own_sessions[key]

    methods = {
        "__getattribute__": lambda _, name: getattr(own(), name),
        "__setattr__": lambda _, name, value: setattr(own(), name, value),
    }
    shared.__class__ = type(kind.__name__, (kind,), methods)


def _session_like(kind: type, settings: dict[str, Any]) -> Any:
    """It has none of the fixture's listeners, nor a `commit` that the fixture has replaced."""
    session: Any = object.__new__(kind)
    options = {name: settings[name] for name in ("bind", "autoflush", "expire_on_commit", "info") if name in settings}
    sys.modules["sqlalchemy.orm.session"].Session.__init__(session, **options)
    for name, value in settings.items():
        if name.endswith(("binds", "_query_cls")) or not hasattr(session, name):
            setattr(session, name, value)
    return session


def _binding_to_engines(module: Any) -> list[Patch]:
    """A fixture that rolls back binds every session to its one connection."""
    connect = module.SessionTransaction._connection_for_bind

    def connection_for_bind(transaction: Any, bind: Any, *arguments: Any, **options: Any) -> Any:
        return connect(transaction, bind.engine if id(bind) in _shared_connections else bind, *arguments, **options)

    return [replaced(module.SessionTransaction, "_connection_for_bind", connection_for_bind)]


def sessions_of(request: int) -> list[Any]:
    return [session for (owner, _), session in _own_sessions.items() if owner == request]


def end_sessions(request: int, commits: bool) -> None:
    """The fixture's session would have kept what the request left in it."""
    for session in sessions_of(request):
        with contextlib.closing(session):
            if commits and session.is_active:
                session.commit()


async def end_sessions_async(request: int, commits: bool) -> None:
    """An async driver is called from a greenlet. Any other may wait for a lock, and so needs a thread."""
    if not (own := sessions_of(request)):
        return
    if any(getattr(getattr(session.bind, "dialect", None), "is_async", False) for session in own):
        await sys.modules["sqlalchemy.util"].greenlet_spawn(end_sessions, request, commits)
    else:
        await asyncio.to_thread(end_sessions, request, commits)


def _emptying(*names: str) -> Callable[[Any], None]:
    def empty(pool: Any) -> None:
        for name in filter(vars(pool).__contains__, names):
            _let_go.append(old := getattr(pool, name))
            setattr(pool, name, type(old)())

    return empty


def _renew_executor(executor: Any) -> None:
    """Its threads are not in the fork."""
    executor._threads, executor._idle_semaphore = set(), threading.Semaphore(0)


def _unpooled_asyncpg(module: Any) -> list[Patch]:
    async def acquire(pool: Any, timeout: float | None) -> Any:
        pool._loop = asyncio.get_running_loop()
        return await pool._get_new_connection()

    async def release(pool: Any, connection: Any, **options: Any) -> None:
        await connection.close()

    return [replaced(module.Pool, "_acquire", acquire), replaced(module.Pool, "release", release)]


def _unpooled_psycopg(module: Any) -> Iterator[Patch]:
    for kind in (module.ConnectionPool, module.AsyncConnectionPool):
        yield replaced(kind, "getconn", lambda pool, timeout=None: pool._connect())
        yield replaced(kind, "putconn", lambda pool, connection: _closed(connection))


def _closed(connection: Any) -> Any:
    connection._pool = None
    return connection.close()


def _on_any_loop(module: Any) -> list[Patch]:
    """An application's lock may have met the test's loop, and its requests now run on another."""
    return [replaced(module._LoopBoundMixin, "_get_loop", lambda _: asyncio.get_running_loop())]


# What to do with each object of a class, by the class's module and name.
_RENEWALS: dict[tuple[str, str], Callable[[Any], None]] = {
    ("sqlalchemy.engine.base", "Engine"): _renew_engine,
    ("sqlalchemy.engine.base", "Connection"): lambda it: _shared_connections.add(id(it)),
    ("sqlalchemy.orm.session", "Session"): _share_no_session,
    ("redis.asyncio.connection", "ConnectionPool"): _emptying("_available_connections", "_in_use_connections"),
    ("psycopg2.pool", "AbstractConnectionPool"): _emptying("_pool", "_used", "_rused"),
    (concurrent.futures.thread.__name__, "ThreadPoolExecutor"): _renew_executor,
}
_PATCHES: dict[str, Callable[[Any], Any]] = {
    "sqlalchemy.orm.session": _binding_to_engines,
    "asyncpg.pool": _unpooled_asyncpg,
    "psycopg_pool": _unpooled_psycopg,
    asyncio.mixins.__name__: _on_any_loop,
}
