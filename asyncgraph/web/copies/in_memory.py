"""The stores that a fork has in its own memory: Django's local cache, and its outbox of mail."""

from __future__ import annotations

import sys
from typing import NamedTuple

from ..messages import Change, Row
from .snapshot import readable

MAIL = "the mail"


class Contents(NamedTuple):
    cached: dict[str, bytes]
    mails: int


def _outbox() -> list[object]:
    return list(getattr(sys.modules.get("django.core.mail"), "outbox", ()))


def contents() -> Contents:
    caches = getattr(sys.modules.get("django.core.cache.backends.locmem"), "_caches", {})
    cached = {f"{name} {key}": value for name, cache in caches.items() for key, value in cache.items()}
    return Contents(cached, len(_outbox()))


def changes_since(before: Contents) -> dict[str, Change]:
    cached = contents().cached
    keys: list[Row] = [
        {"key": key, "value": readable(cached[key]) if key in cached else None}
        for key in {*before.cached, *cached}
        if before.cached.get(key) != cached.get(key)
    ]
    mails = [
        {name: str(getattr(mail, name, "")) for name in ("to", "subject", "body")} for mail in _outbox()[before.mails :]
    ]
    found: dict[str, list[Row]] = {"the local cache": keys, MAIL: mails}
    return {name: Change(rows, is_a_table=False) for name, rows in found.items() if rows}
