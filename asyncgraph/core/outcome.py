"""How one run ended, and the one definition of when two runs ended alike."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any

from .equality import exact_key

Subject = int | str  # a fetch by its position, or anything else by its name
OBSERVED, UNRETRIEVED = "observed state", "unretrieved errors"  # no op has such a name


def outcome_key(
    error: BaseException | str | None, facts: Mapping[Subject, Any], ignoring: Collection[Subject] = ()
) -> tuple[Hashable, frozenset[Hashable]]:
    """Equal for two runs that raised the same class of error, if any, and agree on every fact.

    The facts are what the caller compares: fetched or returned values, final variables, a script's output.
    """
    compared = frozenset((subject, exact_key(value)) for subject, value in facts.items() if subject not in ignoring)
    return _error_key(error), compared


def _error_key(error: BaseException | str | None) -> Hashable:
    """Only the class counts, since it is no race which op or task is the first to raise it."""
    if isinstance(error, BaseExceptionGroup):
        return frozenset(map(_error_key, error.exceptions))
    return type(error).__qualname__ if isinstance(error, BaseException) else error or None
