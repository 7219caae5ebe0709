"""Names the pairs of lines that conflict in a run."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, cast

from ..watch.names import is_outside, is_own, state_name
from ..watch.parts import SeenAccess
from .orders import Lead


class Leads(dict[Hashable, Lead]):
    """It names each pair of places once."""

    def of(self, one: SeenAccess, other: SeenAccess) -> Lead:
        key = one.hook, other.hook, one.resource[0] if is_outside(one) else None
        if key not in self:
            # C code makes iterators unseen, so a conflict on one is most often two of them with one id.
            is_an_iterator = one.thing is not None and "iterator" in one.thing.name
            is_users = (is_own(one) or is_own(other)) and not is_an_iterator
            sort = cast("Any", one.resource[0])[0] if is_outside(one) else ""
            self[key] = Lead(one.hook.site, other.hook.site, state_name(one, other), is_users, sort)
        return self[key]


def lead_key(lead: Lead) -> str:
    """A lead is a pair of lines, in the order in which they ran."""
    state = lead.sort if lead.first.line else lead.state
    return f"{lead.first.file}:{lead.first.line} {lead.second.file}:{lead.second.line} {state}"
