"""Findings that a project has accepted: by a comment, by their code, or in a baseline."""

from __future__ import annotations

import ast
import json
import linecache
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ..agent.places import is_library
from ..core.race import Race
from ..core.sites import Site, chain_of
from ..core.source import statement_at
from ..search import diagnostics
from ..search.program_races import ProgramRace
from .stored import field, items, stored
from .terminal import write

if TYPE_CHECKING:
    from ..dataflow.check.hazards import Pair
    from ..dataflow.check.notes import Note
    from ..dataflow.check.races import GraphRace
    from ..dataflow.graph.ops import Operation

FORMAT, VERSION = "asyncgraph-baseline", 1

_COMMENT = re.compile(r"#.*\basyncgraph:\s*ignore(?:\[([^\]]*)\])?")

Entry = tuple[str, ...]  # a code, a resource, a file and the text of a line; no number, so that lines may move


class Finding(NamedTuple):
    found: Race | Note
    call: Site | None
    replay: str | None = None  # the command that repeats a program's race

    @property
    def code(self) -> str:
        return self.found.code if isinstance(self.found, Race) else self.found.kind

    @property
    def is_note(self) -> bool:
        return not isinstance(self.found, Race) or self.found._is_note

    @property
    def text(self) -> str:
        if isinstance(self.found, ProgramRace):
            return diagnostics.race_text(self.found, self.replay)
        from ..dataflow.check.diagnostics import note_text, race_text

        return race_text(cast("GraphRace", self.found)) if isinstance(self.found, Race) else note_text(self.found)

    def as_json(self) -> dict[str, Any]:
        if isinstance(self.found, ProgramRace):
            return diagnostics.race_json(self.found, self.replay)
        from ..dataflow.check.diagnostics import note_json, race_json

        return race_json(cast("GraphRace", self.found)) if isinstance(self.found, Race) else note_json(self.found)

    @property
    def sites(self) -> list[Site]:
        """Its lines, the best one to point at first."""
        if isinstance(self.found, ProgramRace):
            own = [access.called_from if is_library(access.file) else access._site for access in self.found.accesses]
            return list(dict.fromkeys(filter(None, [*own, *(access._site for access in self.found.accesses)])))
        ops = [access.op for access in self.found.accesses] if isinstance(self.found, Race) else self.found.ops
        return list(dict.fromkeys([*(op.site for op in reversed(ops) if op.site), *self.calls]))

    @property
    def calls(self) -> list[Site]:
        return [site for site in dict.fromkeys([self.call, *getattr(self.found, "_calls", ())]) if site and site.line]

    def is_ignored(self) -> bool:
        """By a comment on a call's line, or on that of one side of each racing pair."""
        from ..dataflow.check.races import GraphRace

        def is_silenced(op: Operation) -> bool:
            return op.site is not None and any(_silences(site, self.code) for site in chain_of(op.site))

        if isinstance(self.found, ProgramRace):
            return any(_silences(site, self.code) for site in self.sites)
        if any(_silences(site, self.code) for site in self.calls):
            return True
        if not isinstance(self.found, GraphRace):
            return all(map(is_silenced, self.found.ops))
        silenced = {op for op in self.found.ops if is_silenced(op)}
        shown = {access.op for access in self.found.accesses}
        return bool(silenced & shown) and all(
            silenced & {a.step.operation for a in pair[:2]} or _is_beside(pair, self.found)
            for pair in self.found._pairs
        )

    def entries(self, folder: Path) -> set[Entry]:
        from ..dataflow.check.races import GraphRace

        def entry(resource: str, site: Site | None, name: str) -> Entry:
            stem = re.sub(r"_\d+(?=/|$)", "", resource)
            if site is None:
                return self.code, resource, "", name
            statement = statement_at(site)
            text = ast.unparse(statement.node).partition("\n")[0] if statement else site.source
            return self.code, stem, Path(os.path.relpath(site.file, folder)).as_posix(), text

        if isinstance(self.found, ProgramRace):
            # A race is known by its state, and by the user's lines that write it.
            files = {
                Path(os.path.relpath(site.file, folder)).as_posix() for site in self.sites if not is_library(site.file)
            }
            state = self.found.resources[0]
            if self.code == "request":  # its row or key is that of whichever test came first
                state = re.sub(r"\d+", "0", state) if state.startswith("key ") else state.partition("[")[0]
            lines = {entry(state, access._site, "") for access in self.found._own_writes}
            if self.code == "request" and not lines:  # a framework's `save` writes for many routes
                callers = [access.called_from for access in self.found.accesses if "read" not in access.action]
                lines = {entry(state, caller, "") for caller in callers if caller}
            return lines or {(self.code, state, file, "") for file in files or [""]}
        if not isinstance(self.found, GraphRace):
            return {entry("", op.site, op.name) for op in self.found.ops}
        accesses = {(a.resource.name, a.step.operation) for pair in self.found._pairs for a in pair[:2]}
        calls = {entry(name, site, "") for name in self.found.resources for site in self.calls}
        return calls | {entry(name, op.site, op.name) for name, op in accesses}


def _is_beside(pair: Pair, race: GraphRace) -> bool:
    """A read and its write are often several pairs of ops, made by the lines that are shown."""
    shown = {access.op.site for access in race.accesses}
    return {access.step.operation.site for access in pair[:2]} <= shown


def _silences(site: Site, code: str) -> bool:
    statement = statement_at(site)
    comments = [
        _COMMENT.search(linecache.getline(site.file, line)) for line in (statement.lines if statement else [site.line])
    ]
    return any(found[1] is None or code in re.split(r"[\s,]+", found[1]) for found in comments if found)


class Baseline:
    """A file that does not exist yet is written, with all that is found now."""

    def __init__(self, path: Path, is_renewed: bool) -> None:
        self._path, self._folder = path.resolve(), path.resolve().parent
        self.is_new = is_renewed or not path.exists()
        self._entries = set() if self.is_new else _read(path)

    def accepts(self, finding: Finding) -> bool:
        entries = finding.entries(self._folder)
        if self.is_new:
            self._entries |= entries
        return entries <= self._entries

    def add(self, entries: set[Entry]) -> None:
        self._entries |= entries

    def save(self) -> None:
        findings = [dict(zip(_FIELDS, entry, strict=True)) for entry in sorted(self._entries)]
        write(
            self._path,
            json.dumps({"format": FORMAT, "version": VERSION, "findings": findings}, indent=1).encode() + b"\n",
        )


_FIELDS = ("code", "resource", "file", "source")


def _read(path: Path) -> set[Entry]:
    with stored(path, FORMAT, "baseline", VERSION) as fields:
        return {tuple(field(each, name, str) for name in _FIELDS) for each in items(fields, "findings", dict)}
