"""A race, in a graph or in a program: the state, both accesses, and what fixes it."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from .sites import Site


class Edit(NamedTuple):
    """Put `text` in place of lines `first` to `last` of a file. To insert, `last` is one less than `first`."""

    file: str
    first: int
    last: int
    text: str


@dataclasses.dataclass(frozen=True)
class RaceAccess:
    """One side of a race.

    In a graph, `op` makes it, and `path` lists the ops that hand the variable to it. In a program, `actor` names the
    task or thread. `file` and `line` say where; if that is in a library, `called_from` is your own line that led there.
    """

    op: Any
    action: str  # what it does, in words
    resource: str
    path: tuple[Any, ...] = ()
    assumed: bool = False  # it could not be seen into, so it is counted as a write
    actor: str = ""
    file: str = ""
    line: int = 0
    called_from: Site | None = None
    statement: str = ""  # the SQL statement or the command, if the state is a server's

    @property
    def _site(self) -> Site | None:
        return Site(self.file, self.line) if self.file else None

    @property
    def _as_told(self) -> RaceAccess:
        """What the standard library does for the user's line is told as that line's."""
        if self.called_from is None or not Site(self.file, self.line).is_in_stdlib:
            return self
        return dataclasses.replace(self, file=self.called_from.file, line=self.called_from.line, called_from=None)


@dataclasses.dataclass(frozen=True)
class Fix:
    """What ends a race: `edges` and `serial_loops` in a graph, or `advice` and `edits` in the source.

    `verified` says that the race was gone when the fix was tried. `other_edits` give the opposite order, where that is
    possible too.
    """

    edges: tuple[tuple[Any, Any], ...]  # (first, then)
    serial_loops: tuple[str, ...]  # frames that need parallel_iterations=1
    advice: tuple[str, ...]
    verified: bool
    _loops: tuple[Any, ...] = dataclasses.field(default=(), repr=False)
    edits: tuple[Edit, ...] = ()
    other_edits: tuple[Edit, ...] = ()

    def apply(self) -> None:
        """Make the fix in the graph itself. It then holds for every run of these ops."""
        for first, then in self.edges:
            then._add_control_input(first)
        for loop in self._loops:
            loop.make_serial()

    def __str__(self) -> str:
        return "\n".join(self.advice)


class Race:
    """Racing accesses with one cause. `resources` names the state, and `accesses` shows who touches it.

    In a graph, `severity` is "state", "fetch" or "summary", and `code` is that, "threads" or "dataset". `kind` says
    what is shared, and `ops` who shares it. In a program, `code` is "result" or "deadlock", and `schedule` replays it.
    """

    code: str
    severity: str
    kind: str
    resources: tuple[str, ...]
    accesses: tuple[RaceAccess, ...]
    ops: tuple[Any, ...] = ()
    across_iterations = False
    only_when: tuple[tuple[str, bool], ...] = ()  # the values of boolean placeholders that it needs
    function: str | None = None  # the graph's library function that it lies in, if any
    schedule: str | None = None

    @property
    def fix(self) -> Fix:
        """What ends it."""
        raise NotImplementedError

    @property
    def _is_note(self) -> bool:
        """Whether it changes no result, and so does not make a verdict unstable."""
        return self.severity in ("summary", "note")
