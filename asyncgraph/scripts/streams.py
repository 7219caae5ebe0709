"""Our own stdout and stderr, kept apart from those that a script may wrap, close or redirect."""

from __future__ import annotations

import os
import sys
from typing import TextIO

from ..agent.hosting import flush_streams

_own: dict[int, TextIO] = {}


def keep_streams() -> None:
    """Before a script runs."""
    for number, stream in ((1, sys.stdout), (2, sys.stderr)):
        stream.flush()
        if number not in _own:
            _own[number] = os.fdopen(os.dup(number), "w", encoding=stream.encoding, errors="backslashreplace")


def take_streams_back() -> None:
    """After it. What its threads still print goes nowhere."""
    flush_streams()
    _replaced.extend((sys.stdout, sys.stderr))  # freeing a wrapper would close the stream under it
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115


_replaced: list[TextIO] = []


def own_stream(number: int) -> TextIO:
    return _own.get(number) or (sys.stdout if number == 1 else sys.stderr)


def forget_streams() -> None:
    """In a forked process, which must not hold the command's open."""
    while _own:
        _own.popitem()[1].close()
