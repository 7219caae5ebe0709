"""Looks at a run's outcomes through the fetches and variables that a test cares about."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from ..core import nest
from ..core.equality import exact_key, is_array
from ..core.outcome import OBSERVED, UNRETRIEVED, Subject
from ..core.text import show_error, show_value
from ..search.exploration import Exploration, Outcome


class Judge:
    def __init__(self, exploration: Exploration, only: Any, rtol: float, atol: float) -> None:
        self.exploration = exploration
        self._rtol, self._atol = rtol, atol
        self._structure = exploration._structure if only is None else only
        found = [exploration._subjects(leaf) for leaf in nest.flatten(self._structure)]
        self._shown = [subjects[0] for subjects in found]
        # Under `only=`, a fetched variable is judged by how it ends as well.
        self._judged = self._shown if only is None else [subject for subjects in found for subject in subjects]
        self._judged = self._judged + [each for each in (OBSERVED, UNRETRIEVED) if each in exploration._region_of]

    def sees_a_value(self) -> bool:
        return any(map(self.exploration._has_value, self._judged))

    def close(self, actual: Any, wanted: Any) -> bool:
        if is_array(actual) or isinstance(actual, bytes):
            return self._close_as_arrays(actual, wanted)
        return exact_key(actual) == exact_key(wanted) or self._close_in_parts(actual, wanted)

    def _close_as_arrays(self, actual: Any, wanted: Any) -> bool:
        import numpy as np  # a plain program's search does without it

        actual = np.asarray(actual, object if isinstance(actual, bytes) else None)
        wanted = np.asarray(wanted, object if actual.dtype == object else None)
        if actual.shape != wanted.shape:
            return False
        if actual.dtype == object or wanted.dtype.kind not in "biufc":
            encoded = (item.encode() if isinstance(item, str) else item for item in wanted.flat)
            return all(bool(mine == theirs) for mine, theirs in zip(actual.flat, encoded, strict=True))
        if actual.dtype.kind in "fc":
            wanted = wanted.astype(actual.dtype)  # 0.1 in a test means the float32 nearest to it
        elif not self._rtol and not self._atol:
            return bool(np.array_equal(actual, wanted))
        return bool(np.allclose(actual, wanted, self._rtol, self._atol, equal_nan=True))

    def _close_in_parts(self, actual: Any, wanted: Any) -> bool:
        if isinstance(actual, dict) and isinstance(wanted, dict) and not isinstance(actual, collections.OrderedDict):
            return actual.keys() == wanted.keys() and all(self.close(actual[key], wanted[key]) for key in actual)
        if isinstance(actual, list | tuple) and isinstance(wanted, list | tuple):
            return len(actual) == len(wanted) and all(map(self.close, actual, wanted))
        if isinstance(actual, float) and isinstance(wanted, int | float):
            return actual == wanted or abs(actual - wanted) <= self._atol + self._rtol * abs(wanted)
        with contextlib.suppress(ValueError):  # it holds arrays
            return bool(actual == wanted)
        return False

    def alike(self, first: Outcome, second: Outcome) -> bool:
        if first.error is None or second.error is None:
            subjects, is_same_ending = self._judged, first.error is second.error
        else:  # which of a run's errors comes first is no race
            subjects = list({*first._facts, *second._facts})
            is_same_ending = not self.exploration._tells_errors_apart or type(first.error) is type(second.error)
        return is_same_ending and all(self.close(first._facts.get(each), second._facts.get(each)) for each in subjects)

    def differing_pair(self) -> tuple[Outcome, Outcome] | None:
        exploration = self.exploration
        if exploration._successes and exploration._failures:
            return exploration.outcomes[0], exploration._failures[0]
        for subject in self._judged:
            for (value, choice), (other, other_choice) in itertools.combinations(exploration._options_for(subject), 2):
                if not self.close(value, other):
                    return exploration._outcome_of(choice), exploration._outcome_of(other_choice)
        return next((pair for pair in itertools.pairwise(exploration._failures) if not self.alike(*pair)), None)

    def distinct(self) -> Iterator[Outcome]:
        """One outcome for each combination of the shown values, lazily."""
        exploration = self.exploration
        choices = []
        for options in exploration._regions:
            keys = (tuple(exact_key(option.facts.get(subject)) for subject in self._shown) for option in options)
            choices.append({key: place for place, key in enumerate(keys)}.values())
        for places in itertools.product(*choices) if exploration._successes else ():
            yield exploration._outcome_of(dict(enumerate(places)))
        yield from exploration._failures

    def matches(self, outcome: Outcome, expected: Any) -> bool:
        if _is_error_class(expected) or outcome.error is not None:
            return _is_error_class(expected) and isinstance(outcome.error, expected)
        return all(self.close(outcome._facts.get(subject), value) for subject, value in self._wanted(expected))

    def is_possible(self, expected: Any) -> bool:
        """Regions combine freely, so each is asked apart."""
        exploration = self.exploration
        if _is_error_class(expected) or not exploration._successes:
            return any(self.matches(failure, expected) for failure in exploration._failures)
        wanted = self._wanted(expected)
        return all(
            any(
                all(self.close(facts[subject], value) for subject, value in wanted if subject in facts)
                for facts in group
            )
            for group in (
                [exploration._fixed],
                *([option.facts for option in region] for region in exploration._regions),
            )
        )

    def _wanted(self, expected: Any) -> list[tuple[Subject, Any]]:
        return list(zip(self._shown, _leaves(self._structure, expected), strict=True))

    def show(self, outcome: Outcome) -> str:
        facts, label = outcome._facts, self.exploration._label
        if outcome.error is not None:
            text, others = show_error(outcome.error, 200), list(facts)
        else:
            text = show_value(nest.pack(self._structure, [facts.get(subject) for subject in self._shown]), 200)
            others = [subject for subject in self._judged if subject not in self._shown]
        ends = [f"{s} ends as" if s not in (OBSERVED, UNRETRIEVED) else f"{label(s)}:" for s in others]
        return "; ".join(
            [text, *(f"{end} {show_value(facts.get(s), 200)}" for end, s in zip(ends, others, strict=True))]
        )


def _is_error_class(expected: Any) -> bool:
    return isinstance(expected, type) and issubclass(expected, BaseException)


def _leaves(structure: Any, expected: Any) -> list[Any]:
    """`expected` cut at `structure`'s leaves, where a list may stand for an array."""
    if not isinstance(structure, list | tuple | dict):
        return [expected]
    keys = list(structure) if isinstance(structure, dict) else range(len(structure))
    if not hasattr(expected, "__len__") or len(expected) != len(structure):
        raise ValueError(f"The expected value {expected!r} does not have the nesting of the fetches.")
    return [leaf for key in keys for leaf in _leaves(structure[key], expected[key])]
