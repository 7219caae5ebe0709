"""Hides what differs between equal runs: times, salts, tokens, and the ids that a server gives out."""

from __future__ import annotations

import collections
import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from ..core.secrets import key_text
from .messages import Answer, Change, Outcome

_TIME = re.compile(
    r"\b(\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\.?|Z|[+-]\d\d(:?\d\d)?)?"
    r"|(?<![\w.])[1-3]\d{9}(\d{3})?(\.\d+)?(?!\w)",
    re.IGNORECASE,
)
_WORD = re.compile(r"""[^\s"'<>,;&?{}\[\]()]+""")
_NAMES_AN_ID = re.compile(r"(^|_)(id|pk)s?$|[a-z]Ids?$")
_NUMBER_IN_A_TEXT = re.compile(r"""(?<=[/=#:"'_-])\d+(?![\w.])""")
_DEEPEST = 50
_HIDDEN, _NEW = "*", "<new>"


class Mask:
    """It learns from pairs of equal runs. A *field* is a column, or a place in a body."""

    def __init__(self) -> None:
        self._varying: set[str] = set()  # the fields
        self._steady: dict[str, set[str]] = collections.defaultdict(set)  # in each field, the words that both runs had
        self._new_ids: set[str] = set()
        self._generated: set[str] = set()  # the names of their columns

    def note_ids(self, outcome: Outcome) -> None:
        for change in outcome.changes.values():
            for column, ids in change.new_ids.items():
                self._generated.add(column)
                self._new_ids |= ids

    def learn(self, one: Outcome, twin: Outcome) -> None:
        first, second = _words_by_field(one), _words_by_field(twin)
        for field in {*first, *second}:
            self._steady[field] |= first[field].keys() & second[field].keys()
            if first[field] != second[field]:
                self._varying.add(field)

    def answer(self, answer: Answer) -> Hashable:
        return answer.status, self.location(answer), self._value("body", answer.body)

    def location(self, answer: Answer) -> Hashable:
        return self._value("location", key_text(answer.location))

    def change(self, name: str, change: Change) -> Hashable:
        """A row of which only a masked part has changed has not changed."""
        added, removed = (
            collections.Counter(self._value(name, row) for row in rows) for rows in (change.added, change.removed)
        )
        return frozenset((added - removed).items()), frozenset((removed - added).items())

    def stored(self, outcome: Outcome) -> dict[str, Hashable]:
        changes = {name: self.change(name, change) for name, change in outcome.changes.items()}
        return {name: change for name, change in changes.items() if change != (frozenset(), frozenset())}

    def _value(self, field: str, value: Any, depth: int = 0) -> Hashable:
        if isinstance(value, dict) and depth < _DEEPEST:
            names = {name: key_text(str(name)) for name in value}
            return frozenset((names[n], self._value(f"{field}.{names[n]}", value[n], depth + 1)) for n in value)
        if isinstance(value, list | tuple) and depth < _DEEPEST:
            return tuple(self._value(field, each, depth + 1) for each in value)
        text, name = _without_times(value), field.rpartition(".")[2]
        if text in self._new_ids and (name in self._generated or _NAMES_AN_ID.search(name)):
            return _NEW
        if field in self._varying:
            text = _WORD.sub(lambda word: word[0] if word[0] in self._steady[field] else _HIDDEN, text)
        return _NUMBER_IN_A_TEXT.sub(lambda number: _NEW if number[0] in self._new_ids else number[0], text)


def _without_times(value: Any) -> str:
    return _TIME.sub(_HIDDEN, str(value))


def _leaves(field: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and depth < _DEEPEST:
        for name, each in value.items():
            yield from _leaves(f"{field}.{key_text(str(name))}", each, depth + 1)
    elif isinstance(value, list | tuple) and depth < _DEEPEST:
        for each in value:
            yield from _leaves(field, each, depth + 1)
    else:
        yield field, value


def _words_by_field(outcome: Outcome) -> dict[str, collections.Counter[str]]:
    parts: list[Iterable[tuple[str, Any]]] = []
    for answer in outcome.answers:
        parts += [_leaves("body", answer.body), [("location", key_text(answer.location))]]
    parts += [_leaves(name, [*change.added, *change.removed]) for name, change in outcome.changes.items()]
    words: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for part in parts:
        for field, value in part:
            words[field].update(_WORD.findall(_without_times(value)))
    return words
