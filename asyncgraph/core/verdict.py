"""The one rule for a verdict, which every command, assertion and page uses.

- Unstable needs a witness that was replayed, or in a graph two unordered accesses.
- A *doubt* is something that happened and was not examined. It makes the verdict undecided.
- An *assumption* is a limit that the run met and that the verdict rests on. It is printed with "stable".
"""

from __future__ import annotations

import dataclasses
from typing import Any

from .text import printable

STABLE, UNSTABLE, UNDECIDED, FAILED, ERROR = "stable", "unstable", "undecided", "failed", "error"


@dataclasses.dataclass
class Evidence:
    varies: bool = False
    doubts: list[str] = dataclasses.field(default_factory=list)
    assumptions: list[str] = dataclasses.field(default_factory=list)
    is_unfinished: bool = False  # a search or a session starts so, and stays so unless it reaches its end
    never_began: bool = False  # the program failed before it did anything that has an order
    always_fails: bool = False  # a search that ended found one outcome, and that is a failure

    def doubt(self, *reasons: str | None) -> None:
        self.doubts = list(dict.fromkeys([*self.doubts, *filter(None, reasons)]))

    def assume(self, *limits: str | None) -> None:
        self.assumptions = list(dict.fromkeys([*self.assumptions, *filter(None, limits)]))

    def add(self, other: Evidence) -> None:
        self.varies |= other.varies
        self.is_unfinished |= other.is_unfinished
        self.always_fails |= other.always_fails
        self.doubt(*other.doubts)
        self.assume(*other.assumptions)

    def verdict(self, assume_nothing: bool = False) -> str:
        """The only place that grants "stable"."""
        if self.varies:
            return UNSTABLE
        if self.never_began:
            return ERROR
        if self.always_fails:
            return FAILED
        if self.is_unfinished or self.doubts or (assume_nothing and self.assumptions):
            return UNDECIDED
        return STABLE

    def is_stable(self) -> bool | None:
        return {STABLE: True, UNSTABLE: False}.get(self.verdict())

    def lines(self) -> list[str]:
        """What qualifies the verdict. A witness needs no assumption, so then only the doubts are given."""
        lines = [f"  not examined: {printable(each)}" for each in self.doubts]
        if not self.varies:
            lines += [f"  assuming: {printable(each)}" for each in self.assumptions]
        return lines

    def as_json(self) -> dict[str, Any]:
        return {"doubts": self.doubts, "assumptions": self.assumptions}
