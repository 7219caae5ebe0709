"""The one rule for a verdict, which every command, assertion and page uses.

A *doubt* is something that happened and was not examined. An *assumption* is something that the user chose.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from ..dataflow.analysis.flow import Flow
from .text import listing, printable

STABLE, UNSTABLE, UNDECIDED = "stable", "unstable", "undecided"


@dataclasses.dataclass
class Evidence:
    varies: bool = False  # there is a witness, or two unordered accesses
    doubts: list[str] = dataclasses.field(default_factory=list)
    assumptions: list[str] = dataclasses.field(default_factory=list)

    def doubt(self, *reasons: str | None) -> None:
        self.doubts = list(dict.fromkeys([*self.doubts, *filter(None, reasons)]))

    def assume(self, *choices: str | None) -> None:
        self.assumptions = list(dict.fromkeys([*self.assumptions, *filter(None, choices)]))

    def add(self, other: Evidence) -> None:
        self.varies |= other.varies
        self.doubt(*other.doubts)
        self.assume(*other.assumptions)

    def verdict(self, assume_nothing: bool = False) -> str:
        if self.varies:
            return UNSTABLE
        return UNDECIDED if self.doubts or (assume_nothing and self.assumptions) else STABLE

    def is_stable(self) -> bool | None:
        return {STABLE: True, UNSTABLE: False, UNDECIDED: None}[self.verdict()]

    def lines(self) -> list[str]:
        return [f"  not examined: {printable(each)}" for each in self.doubts] + [
            f"  assuming: {printable(each)}" for each in self.assumptions
        ]

    def as_json(self) -> dict[str, Any]:
        return {"doubts": self.doubts, "assumptions": self.assumptions}


def undeclared_ops(flow: Flow) -> str | None:
    """The assumption that a run's Python ops call for, if any."""
    functions = {
        op.attrs["token"] for op in flow.last_of if "_function" in op.attrs and op.attrs["_function"].is_undeclared
    }
    if not functions:
        return None
    return f"no shared state in {listing(sorted(map(repr, functions)), 5)} (declare reads=, writes= or pure=True)"
