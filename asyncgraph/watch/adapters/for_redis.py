"""redis-py, sync and async. The adapter says what each command touches, and sends nothing of its own."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import is_a
from ...core.secrets import key_text
from ...runtime.connections import Protocol
from ...runtime.current import program_place
from ...runtime.failures import guarded
from ...runtime.replacing import Patch, replaced
from ..log import READ, WRITE
from .redis_keys import ANSWER_AT_ONCE, COMMANDS, TOUCH_NOTHING
from .stores import Request, StoreCall, announce, is_followed

_SERVER = "Redis"
_OPTIONS = ("NX", "XX", "EX", "PX", "GET", "KEEPTTL")


def _text(word: Any) -> str:
    """As redis-py sends it. It refuses any other type, so nothing else is asked for its text."""
    if is_a(word, bytes | bytearray | memoryview):
        return bytes(memoryview(word)).decode(errors="backslashreplace")
    kind: Any = next((each for each in (str, int, float) if is_a(word, each)), None)
    return "?" if kind is None else str.__str__(word) if kind is str else str(kind.__repr__(word))


def _words_of(command: Sequence[Any]) -> list[str]:
    return [*_text(command[0]).upper().split(), *map(_text, command[1:])]


def _shown(words: list[str]) -> str:
    known = COMMANDS.get(words[0])
    shown = {words[0], *_OPTIONS, *(known.keys_in(words) if known else ())}  # any value may be a secret
    return " ".join(key_text(each)[:60] if each in shown else "?" for each in words[:12])


class _Client(Protocol):
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self._until_exec: list[Request] = []  # EXEC depends on the watched keys, and runs what was queued
        self._is_queueing = False

    def note(self) -> None:
        for request in self.requests:
            request.note()

    def will_send(self, commands: Sequence[Sequence[Any]]) -> None:
        self.requests, self.may_take_long = [], False
        for words in map(_words_of, commands):
            self._is_queueing = words[0] == "MULTI" or (self._is_queueing and words[0] not in ("EXEC", "DISCARD"))
            if words[0] in ("EXEC", "UNWATCH", "DISCARD"):
                self.requests += self._until_exec if words[0] == "EXEC" else ()
                self._until_exec = []
            elif words[0] not in TOUCH_NOTHING:
                self.requests.append(request := self._request(words))
                if words[0] == "WATCH" or self._is_queueing:
                    self._until_exec.append(request)

    def _request(self, words: list[str]) -> Request:
        name = words[0]
        known = COMMANDS.get(name)
        request = Request("redis", _shown(words), _SERVER)
        self.may_take_long |= name not in ANSWER_AT_ONCE if known is None else known.may_block
        self.speaks_unasked |= "SUBSCRIBE" in name or name == "MONITOR"
        if known is None:
            request.touches_everything()
            return request
        for key in known.keys_in(words):
            for action in (READ, WRITE) if known.writes else (READ,):
                request.touches(("key", _SERVER), key, action)
        return request


_clients: weakref.WeakKeyDictionary[Any, _Client] = weakref.WeakKeyDictionary()
_packed: weakref.WeakKeyDictionary[Any, Sequence[Any]] = weakref.WeakKeyDictionary()


@guarded
def _before_sending(connection: Any, commands: Sequence[Any] | None) -> None:
    for words in map(_words_of, commands or [["UNKNOWN"]]) if program_place() is not None or is_followed() else ():
        announce(StoreCall(_SERVER, connection, _shown(words), words))
    writer = getattr(connection, "_writer", None)
    sock = writer.get_extra_info("socket") if writer is not None else getattr(connection, "_sock", None)
    if (place := program_place()) is not None and sock is not None and sock.fileno() >= 0:
        client = _clients.setdefault(connection, _Client())
        client.will_send(commands or [["UNKNOWN"]])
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
