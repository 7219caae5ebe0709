"""A condition has no rules, since every order of its waits and notices can matter.

One that the program uses is watched like the program's own code. One inside another primitive is part of that.
"""

from __future__ import annotations

from types import FrameType

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from ...runtime.frames import module_of
from .rules import Primitive, as_its_caller


def past_conditions(frame: FrameType | None) -> FrameType | None:
    """The frame of whoever uses the condition, if this one is a condition's."""
    while frame is not None and frame.f_code.co_qualname.startswith("Condition.") and module_of(frame) == "threading":
        frame = frame.f_back
    return frame


PRIMITIVE = Primitive(
    {module: {r"Condition\.(?!__init__)": as_its_caller()} for module in ("threading", "asyncio.locks")}
)
