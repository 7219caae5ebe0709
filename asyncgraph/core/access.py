"""Accesses, and the one definition of conflict.

The law of this project rests on it: only two steps that conflict, and that no edge orders, can change a result.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any


def conflict(writes: bool, other_writes: bool, commutes: Hashable = None, other_commutes: Hashable = None) -> bool:
    """Whether two uses of one resource can give another result when they swap.

    They can if at least one writes, unless both carry the same `commutes` mark, as two integer adds do.
    """
    if commutes is not None and commutes == other_commutes:
        return False
    return writes or other_writes


@dataclasses.dataclass(slots=True, unsafe_hash=True)
class Access:
    """One step's use of one resource: a variable, a queue, an attribute, a key, a row."""

    step: Any
    resource: Any
    writes: bool
    commutes: Hashable = dataclasses.field(default=None, kw_only=True)

    def conflicts_with(self, other: Access) -> bool:
        return self.resource == other.resource and conflict(self.writes, other.writes, self.commutes, other.commutes)
