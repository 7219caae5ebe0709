"""Writes a file so that a failure leaves the old one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import IO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file beside `path`, which takes its place when the block has ended."""
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
        with open(path, "wb") as stream:
            yield stream
        return
    real = os.path.realpath(path)
    beside = os.path.join(os.path.dirname(real), f".{os.path.basename(real)[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(beside, "xb") as file:
            yield file
        with contextlib.suppress(FileNotFoundError):
            os.chmod(beside, os.stat(real).st_mode)
        os.replace(beside, real)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(beside)
