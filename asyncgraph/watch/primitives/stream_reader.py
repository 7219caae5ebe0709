"""asyncio's `StreamReader`. A read follows the arrival of its first bytes, whether or not it had to wait for them.

How the bytes are cut up shows only in `read`, which has no rule.
"""

from __future__ import annotations

from typing import Any

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...core.introspection import stored_attribute
from ..log import Hook, state
from .rules import Primitive, follow, soft


def _fed(hook: Hook, reader: Any) -> None:
    if type(unread := stored_attribute(reader, "_buffer")) is bytearray and not unread:
        state.listener.signal(reader, replaces=True)


PRIMITIVE = Primitive(
    {
        "asyncio.streams": {
            r"StreamReader\.feed_data$": soft("self", on_entry=_fed),
            r"StreamReader\.(readline|readuntil|readexactly)$": soft("self", on_return=follow),
            r"StreamReader\.(set_transport|feed_eof|_wait_for_data|_wakeup_waiter)$": soft(),
        }
    }
)
