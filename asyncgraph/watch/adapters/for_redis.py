"""redis-py, sync and async. The server's `COMMAND INFO` says which keys a command reads or writes."""

from __future__ import annotations

import functools
import importlib
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...runtime.connections import Protocol
from ...runtime.current import program_place
from ...runtime.replacing import Patch, replaced
from ..log import READ, WRITE
from .stores import Request, unwatched

_SERVER = "Redis"
_TOUCH_NOTHING = ("AUTH", "HELLO", "CLIENT", "SELECT", "PING", "ECHO", "MULTI", "UNWATCH", "DISCARD", "COMMAND", "QUIT")
_HAVE_SECRETS = ("ACL", "CONFIG", "MIGRATE")


class _Command(NamedTuple):
    flags: frozenset[str]
    first_key: int
    last_key: int
    step: int


_commands: dict[str, _Command | None] = {}


def _text(word: Any) -> str:
    return bytes(word).decode(errors="backslashreplace") if isinstance(word, bytes | memoryview) else str(word)


def _ask_about(name: str, connection: Any) -> _Command | None:
    redis = importlib.import_module("redis")
    options = {each: getattr(connection, each, None) for each in ("username", "password")} | {"socket_timeout": 2}
    with unwatched():
        if hasattr(connection, "path"):
            asker = redis.UnixDomainSocketConnection(path=connection.path, **options)
        else:
            asker = redis.Connection(host=connection.host, port=connection.port, **options)
        try:
            asker.send_command("COMMAND", "INFO", name)
            _, _, flags, first, last, step, *_ = asker.read_response()[0]
            return _Command(frozenset(map(_text, flags)), first, last, step)
        except (redis.RedisError, TypeError, ValueError):  # then the command counts as touching every key
            return None
        finally:
            asker.disconnect()


class _Client(Protocol):
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self._until_exec: list[Request] = []  # EXEC depends on the watched keys, and runs what was queued
        self._is_queueing = False

    def note(self) -> None:
        for request in self.requests:
            request.note()

    def will_send(self, commands: Sequence[Sequence[Any]], connection: Any) -> None:
        self.requests, self.may_take_long = [], False
        for command in commands:
            words = [*_text(command[0]).upper().split(), *map(_text, command[1:])]
            self._is_queueing = words[0] == "MULTI" or (self._is_queueing and words[0] not in ("EXEC", "DISCARD"))
            if words[0] in ("EXEC", "UNWATCH", "DISCARD"):
                self.requests += self._until_exec if words[0] == "EXEC" else ()
                self._until_exec = []
            elif words[0] not in _TOUCH_NOTHING:
                self.requests.append(request := self._request(words, connection))
                if words[0] == "WATCH" or self._is_queueing:
                    self._until_exec.append(request)

    def _request(self, words: list[str], connection: Any) -> Request:
        name = words[0]
        request = Request(
            "redis", name if name in _HAVE_SECRETS else " ".join(each[:60] for each in words[:12]), _SERVER
        )
        if name not in _commands:
            _commands[name] = _ask_about(name, connection)
        known = _commands[name]
        self.may_take_long |= known is None or not known.flags.isdisjoint(("blocking", "pubsub"))
        self.speaks_unasked |= "SUBSCRIBE" in name or name == "MONITOR"
        if known is None or not known.first_key or "movablekeys" in known.flags:
            request.touches_everything()
            return request
        end = known.last_key + 1 if known.last_key >= 0 else len(words) + known.last_key + 1
        for key in words[known.first_key : end : known.step]:
            for action in (READ, WRITE) if "write" in known.flags else (READ,):
                request.touches(("key", _SERVER), key, action)
        return request


_clients: weakref.WeakKeyDictionary[Any, _Client] = weakref.WeakKeyDictionary()
_packed: weakref.WeakKeyDictionary[Any, Sequence[Any]] = weakref.WeakKeyDictionary()


def _before_sending(connection: Any, commands: Sequence[Any] | None) -> None:
    writer = getattr(connection, "_writer", None)
    sock = writer.get_extra_info("socket") if writer is not None else getattr(connection, "_sock", None)
    if (place := program_place()) is not None and sock is not None and sock.fileno() >= 0:
        client = _clients.setdefault(connection, _Client())
        client.will_send(commands or [["UNKNOWN"]], connection)
        place[0].world.connections.of(sock.fileno()).protocol = client


def _patches_of(kind: Any, is_async: bool) -> list[Patch]:
    send_command, pack_commands, send = kind.send_command, kind.pack_commands, kind.send_packed_command

    @functools.wraps(send_command)
    def sending_one(connection: Any, *words: Any, **options: Any) -> Any:
        _packed[connection] = [words]
        return send_command(connection, *words, **options)

    def packing(connection: Any, commands: Any) -> Any:
        _packed[connection] = commands = list(commands)
        return pack_commands(connection, commands)

    # Connecting and the health check send commands of their own, so they come before the declaration.
    def sending(connection: Any, packed: Any, check_health: bool = True) -> Any:
        commands = _packed.pop(connection, None)
        if not connection._sock:
            connection.connect()
        if check_health:
            connection.check_health()
        _before_sending(connection, commands)
        return send(connection, packed, check_health=False)

    async def sending_async(connection: Any, packed: Any, check_health: bool = True) -> Any:
        commands = _packed.pop(connection, None)
        if not connection.is_connected:
            await connection.connect()
        if check_health:
            await connection.check_health()
        _before_sending(connection, commands)
        return await send(connection, packed, check_health=False)

    return [
        replaced(kind, "send_command", sending_one),
        replaced(kind, "pack_commands", packing),
        replaced(kind, "send_packed_command", sending_async if is_async else sending),
    ]


def patches(module: Any) -> list[Patch]:
    return _patches_of(module.AbstractConnection, "asyncio" in module.__name__)
