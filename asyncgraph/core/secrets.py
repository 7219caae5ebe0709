"""Names a row or a key for a report. The key may be a session's cookie or a one-time code, which is left out."""

from __future__ import annotations

import re

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

_WORDS = "token|secret|pass|session|cookie|hash"
_SECRET_COLUMN = re.compile(f"{_WORDS}|(^|_)key$")
_AFTER_A_SECRET_WORD = re.compile(rf"((?:{_WORDS}|code|otp|nonce|key)\w*[:/=]).{{6,}}", re.IGNORECASE)
_LONG_RUN = re.compile(r"[\w+=-]{16,}")
_LEADING_WORDS = re.compile(r"([a-z]{3,}[_-])*")
_MIXED = re.compile(r"(?=[a-zA-Z0-9]{8})[a-zA-Z0-9]*?([a-zA-Z]\d|\d[a-zA-Z]|[a-z][A-Z]{2})")


def key_text(key: str) -> str:
    """Without what follows a word such as "session:", and without the parts that look random."""
    return _LONG_RUN.sub(_unless_random, _AFTER_A_SECRET_WORD.sub(r"\1...", key))


def _unless_random(run: re.Match[str]) -> str:
    words = _LEADING_WORDS.match(run[0])
    return f"{words[0] if words else ''}..." if _MIXED.search(run[0]) else run[0]


def row_text(table: str, column: str, value: object) -> str:
    """The rows that have this value in this column."""
    if isinstance(value, str):
        value = "..." if _SECRET_COLUMN.search(column) else key_text(value)
    return f"{table}[{column} = {value}]"
