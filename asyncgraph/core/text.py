"""Small pieces that all reports share."""

from __future__ import annotations

import os
import reprlib
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from .equality import is_array


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def show_value(value: Any, width: int = 48) -> str:
    if hasattr(type(value), "_as_text"):
        text = value._as_text(width)
    elif is_array(value):
        np = sys.modules["numpy"]
        if isinstance(value, np.generic):
            text = str(value)
        else:
            text = " ".join(np.array2string(value, sys.maxsize, threshold=8, edgeitems=2, floatmode="unique").split())
    elif isinstance(value, list | tuple):
        text = "[" + ", ".join(show_value(item, width) for item in value[:width]) + "]"
    elif isinstance(value, dict):
        text = "{" + ", ".join(f"{key!r}: {show_value(item, width)}" for key, item in value.items()) + "}"
    else:
        text = repr(value) if isinstance(value, str | bytes) else reprlib.repr(value)
    return shorten(printable(text), width)


def show_error(error: BaseException, width: int = 100) -> str:
    return shorten(printable(f"{type(error).__name__}: {getattr(error, 'message', error)}"), width)


def plural(count: int, noun: str) -> str:
    return f"{big_number(count)} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'ch')) else 's'}"


def big_number(count: int) -> str:
    return f"{count:,}" if count.bit_length() <= 128 else f"over 2**{count.bit_length() - 1}"


def listing(names: Sequence[str], limit: int = 3) -> str:
    shown = ", ".join(map(printable, names[:limit]))
    return shown + (f" and {len(names) - limit} more" if len(names) > limit else "")


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned columns. The last cell of a short row may run on."""
    columns = max(map(len, rows))
    widths = [max((len(row[c]) for row in rows if len(row) > c + 1), default=0) for c in range(columns)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip() for row in rows]


def shell_command(words: Sequence[str]) -> str:
    """A command that can be printed and pasted. A word that a terminal would not show is spelled with escapes."""

    def quoted(word: str) -> str:
        if word.isprintable():
            return shlex.quote(word)
        parts = (
            c if c.isprintable() and c not in "'\\" else "".join(f"\\x{b:02x}" for b in os.fsencode(c)) for c in word
        )
        return f"$'{''.join(parts)}'"

    return " ".join(map(quoted, words))
