"""Lets the pytest plugin count a property test's examples, without importing the code that checks them."""

from __future__ import annotations

from contextvars import ContextVar

# For each example of the running test, why it was undecided, or None if it was not.
EXAMPLES: ContextVar[list[str | None] | None] = ContextVar("examples", default=None)
