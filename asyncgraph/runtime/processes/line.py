"""The sockets between a child and the root."""

from __future__ import annotations

import _socket
import contextlib
import errno
import fcntl
import os
import resource
import signal
from collections.abc import Callable
from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ..replacing import copy_of_builtin

real_fstat, real_close, real_fcntl = map(copy_of_builtin, (os.fstat, os.close, fcntl.fcntl))
_HEADER = 8  # bytes, which give a message's length
_open_sockets: dict[Line, None] = {}


class Line:
    """It takes a high descriptor, so that the program's own have the numbers that they would have without it."""

    def __init__(self, descriptor: int) -> None:
        floor = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 1024) // 2
        self.descriptor: int = real_fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, floor)
        real_close(descriptor)
        self._inode = real_fstat(self.descriptor).st_ino
        _open_sockets[self] = None

    @classmethod
    def to(cls, address: str) -> Line:
        return cls._unix(lambda socket: socket.connect(address))

    @classmethod
    def listening_at(cls, address: str) -> Line:
        return cls._unix(lambda socket: (socket.bind(address), socket.listen(_socket.SOMAXCONN)))

    @classmethod
    def _unix(cls, prepare: Callable[[Any], Any]) -> Line:
        socket = _socket.socket(_socket.AF_UNIX)
        try:
            socket.setblocking(True)
            prepare(socket)
            return cls(socket.detach())
        finally:
            socket.close()

    def _is_ours(self) -> bool:
        """The program may have closed every descriptor, and opened a file that has our number."""
        try:
            return self in _open_sockets and real_fstat(self.descriptor).st_ino == self._inode
        except OSError:
            return False

    def _call(self, method: str, *arguments: Any) -> Any:
        if not self._is_ours():
            raise ConnectionError(errno.EBADF, "The line is closed.")
        socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, self.descriptor)
        try:
            socket.setblocking(True)
            return getattr(socket, method)(*arguments)
        finally:
            socket.detach()

    def accept(self) -> tuple[Line, int]:
        """A caller's line, and its process id, which comes first in its credentials."""
        line = Line(self._call("_accept")[0])
        return line, line._call("getsockopt", _socket.SOL_SOCKET, _socket.SO_PEERCRED)

    def send(self, message: bytes) -> None:
        self._call("sendall", len(message).to_bytes(_HEADER) + message, _socket.MSG_NOSIGNAL)

    def receive(self) -> bytes:
        return self._read(int.from_bytes(self._read(_HEADER)))

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (more := self._call("recv", size - len(data))):
                raise ConnectionError(errno.EPIPE, "The other end has gone.")
            data += more
        return bytes(data)

    def die_when_it_closes(self) -> None:
        """Have the kernel kill this process once the other end has gone, whatever the process is doing then."""
        real_fcntl(self.descriptor, fcntl.F_SETOWN, os.getpid())
        real_fcntl(self.descriptor, fcntl.F_SETSIG, signal.SIGKILL)
        real_fcntl(self.descriptor, fcntl.F_SETFL, os.O_ASYNC)

    def close(self) -> None:
        if self._is_ours():
            real_close(self.descriptor)
        _open_sockets.pop(self, None)


def _close_all() -> None:
    """A copy in a fork would keep the other end from seeing that its owner has gone."""
    for line in list(_open_sockets):
        with contextlib.suppress(OSError):
            line.close()


os.register_at_fork(after_in_child=_close_all)
