"""Redis. Its copy is a numbered database of the same server that was empty, and is emptied again after each test."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.replacing import Patch, replaced
from ...watch.adapters.redis_keys import COMMANDS, TOUCH_NOTHING
from ...watch.adapters.stores import StoreCall
from .. import sandbox
from ..messages import Change, Refused
from .snapshot import MOST_ROWS, Snapshot, readable, too_large

_CLAIM, _CLAIM_SECONDS = b"asyncgraph:scratch", 600  # a key that holds the number of the client whose copy it is
_NUMBERS = (13, 12, 11, 14, 10, 9, 8, 7, 6)  # projects favour the lowest few, and the highest
_STAY_INSIDE = {*COMMANDS, *TOUCH_NOTHING, *"EXEC EVAL EVALSHA SCRIPT KEYS SCAN DBSIZE FLUSHDB INFO TIME".split()}
_STAY_INSIDE -= {"MOVE", "COPY"}
_TLS_SETTINGS = ("keyfile", "certfile", "cert_reqs", "ca_certs", "ca_data", "ca_path", "check_hostname", "min_version")
_READERS: dict[bytes, list[Any]] = {
    b"string": ["GET"],
    b"list": ["LRANGE", 0, -1],
    b"hash": ["HGETALL"],
    b"set": ["SMEMBERS"],
    b"zset": ["ZRANGE", 0, -1, "WITHSCORES"],
    b"stream": ["XLEN"],
}
_used: set[str] = set()  # the databases that the program has been seen to use


def _name(connection: Any, number: Any) -> str:
    return f"{getattr(connection, 'path', None) or (connection.host, connection.port)}/{number or 0}"


def database_of(call: StoreCall) -> str | None:
    if type(call.connection).__module__.startswith("fakeredis"):
        return None
    _used.add(name := _name(call.connection, call.connection.db))
    return name


def escape_in(call: StoreCall) -> str | None:
    words = call.values
    leaves = words[0] not in _STAY_INSIDE or (words[0] == "SELECT" and words[1:] != [str(call.connection.db)])
    return f"Redis's {words[0]}" if leaves or words[:2] in (["SCRIPT", "FLUSH"], ["CLIENT", "KILL"]) else None


def _connector_of(connection: Any) -> Callable[..., Any]:
    """It opens a plain client with the settings of a sync or an async connection."""
    names = "path host port username password credential_provider".split()
    options = {name: getattr(connection, name) for name in names if getattr(connection, name, None) is not None}
    if "path" in options:
        options = {"unix_socket_path": options.pop("path"), **options}
    if hasattr(connection, "cert_reqs"):
        options |= {"ssl": True} | {f"ssl_{n}": getattr(connection, n) for n in _TLS_SETTINGS if hasattr(connection, n)}
    return functools.partial(sys.modules["redis"].Redis, **options, socket_timeout=10, single_connection_client=True)


def _dumps(client: Any) -> dict[bytes, tuple[bytes, int]]:
    """Each key's value, and the milliseconds that it has left."""
    keys = list(itertools.islice({key: None for key in client.scan_iter(count=1000) if key != _CLAIM}, MOST_ROWS + 1))
    if len(keys) > MOST_ROWS:
        raise too_large()
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.dump(key).pttl(key)
    replies = pipeline.execute()
    return {
        key: (dump, max(left, 0)) for key, dump, left in zip(keys, replies[::2], replies[1::2], strict=True) if dump
    }


def snapshot_of(call: StoreCall) -> Snapshot:
    return _Snapshot(call.connection)


class _Snapshot(Snapshot):
    def __init__(self, connection: Any) -> None:
        self._connect, self._server = _connector_of(connection), _name(connection, 0).rpartition("/")[0]
        self._client: Any = None
        with self._connect(db=int(connection.db or 0)) as client:
            if client.dbsize() > MOST_ROWS:
                raise too_large()
            self._dumps = _dumps(client)

    def _claim(self) -> None:
        """One that a killed session had claimed can be taken too."""
        errors = sys.modules["redis"].exceptions
        for number in [each for each in _NUMBERS if f"{self._server}/{each}" not in _used]:
            with contextlib.suppress(errors.ResponseError, errors.WatchError), contextlib.ExitStack() as stack:
                client = stack.enter_context(self._connect(db=number))
                pipeline = stack.enter_context(client.pipeline())
                pipeline.watch(_CLAIM)
                owner = pipeline.get(_CLAIM)
                if not (pipeline.client_list(client_id=[owner.decode()]) if owner else pipeline.dbsize()):
                    pipeline.multi()
                    pipeline.set(_CLAIM, client.client_id(), ex=_CLAIM_SECONDS).execute()
                    self._client, self._number, self._stack = client, number, stack.pop_all()
                    return
        raise Refused("its Redis server has no empty numbered database to spare for a copy")

    def restore(self, folder: str) -> str:
        if self._client is None:
            self._claim()
        pipeline = self._client.pipeline()
        pipeline.flushdb().set(_CLAIM, self._client.client_id(), ex=_CLAIM_SECONDS)
        for key, (dump, left) in self._dumps.items():
            pipeline.restore(key, left, dump)
        pipeline.execute()
        return f"{self._server}/{self._number}"

    def changes(self) -> dict[str, Change]:
        before, after = ({key: dump for key, (dump, _) in each.items()} for each in (self._dumps, _dumps(self._client)))
        rows = [
            {"key": key.decode(errors="backslashreplace"), "value": self._value(key)}
            for key in {*before, *after}
            if before.get(key) != after.get(key)
        ]
        return {"Redis": Change(rows, is_a_table=False)} if rows else {}

    def _value(self, key: bytes) -> Any:
        command, *rest = _READERS.get(self._client.type(key), ["DUMP"])
        return _decoded(self._client.execute_command(command, key, *rest))

    def release(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with self._stack, contextlib.suppress(sys.modules["redis"].RedisError):
                client.flushdb()


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(_decoded(name)): _decoded(each) for name, each in value.items()}
    if isinstance(value, set | list | tuple):
        return list(map(_decoded, sorted(value) if isinstance(value, set) else value))
    return readable(value) if isinstance(value, bytes) else value


def _redirect(module: Any) -> list[Patch]:
    def redirected(kind: Any) -> Patch:
        connect = vars(kind)["_connect"]

        def choose_the_copy(connection: Any) -> None:
            connection.db = int(sandbox.copy_of("Redis", _name(connection, connection.db)).rpartition("/")[2])

        def connecting(connection: Any) -> Any:
            choose_the_copy(connection)
            with sandbox.allowed():
                return connect(connection)

        async def connecting_async(connection: Any) -> Any:
            choose_the_copy(connection)
            with sandbox.allowed():
                return await connect(connection)

        return replaced(kind, "_connect", connecting_async if inspect.iscoroutinefunction(connect) else connecting)

    return [redirected(module.Connection), redirected(module.UnixDomainSocketConnection)]


REDIRECTS = dict.fromkeys(["redis.connection", "redis.asyncio.connection"], _redirect)
