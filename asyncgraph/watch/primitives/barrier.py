"""A barrier. Each arrival is one event, and any two conflict, since `wait` tells each thread its place in the line."""

from __future__ import annotations

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]

from .rules import Primitive

PRIMITIVE = Primitive({"threading": {}, "asyncio.locks": {}}, atomic={"threading": ("Barrier",)})
