"""`asyncgraph draw`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..agent.hosting import Ending
from ..core.text import listing, printable
from ..core.verdict import Evidence
from ..dataflow.check.diagnostics import note_text
from ..dataflow.check.hazards import is_initializer
from ..dataflow.check.notes import Note, never_running
from ..reporting import page
from ..reporting.dot import graphviz, render, to_dot
from ..reporting.page import Drawn
from ..scripts.artist import DRAWN_CALLS, Artist, program_data
from ..scripts.programs import ProgramSearch
from ..scripts.script import Script, is_script
from ..scripts.status import BadInput
from ..scripts.terminal import check_output_path, remark, write


def _interest(drawn: Drawn) -> tuple[int, bool, int]:
    worst = max((race._pairs[0].severity for race in drawn.races), default=0)
    return worst, not any(map(is_initializer, drawn.flow.last_of)), len(drawn.flow.nodes)


def draw_command(
    target: Path,
    output: Path,
    fetches: Sequence[str],
    feeds: Sequence[str],
    line: int | None,
    quiet: bool,
    **options: Any,
) -> int:
    kind = output.suffix.lower().lstrip(".")
    if kind not in ("svg", "png", "dot", "html"):
        raise BadInput(f"Cannot draw to {output}. Name a .svg, .png, .dot or .html file.")
    check_output_path(output, target)
    if kind != "dot":
        graphviz()  # say that it is missing before the script runs

    def finish(
        drawings: list[Drawn], evidence: Evidence, notes: Iterable[Note], program: ProgramSearch | None = None
    ) -> int:
        evidence.varies |= any(not race._is_note for drawn in drawings for race in drawn.races)
        candidates = [drawn for drawn in drawings if line in (None, drawn.line)]
        if not candidates and (program is None or line):
            lines = listing([str(drawn.line) for drawn in drawings if drawn.line], 20)
            where = (
                f" on line {line}; there are on lines {lines}"
                if lines
                else ". A program's waits are drawn to a .html file"
                if kind != "html"
                else ""
            )
            raise BadInput(f"There is no run call to draw{where}.")
        chosen = max(candidates, key=_interest, default=None)
        if kind == "html":
            kept = [each for place, each in enumerate(drawings) if each.races or each is chosen or place < DRAWN_CALLS]
            texts = [note_text(note, is_whole=True) for note in notes]
            if len(kept) < len(drawings):
                texts.append(f"{len(drawings) - len(kept)} more kinds of call have no race, and are not drawn.")
            first = next((place for place, each in enumerate(kept) if each is chosen), 0)
            content = page.page(
                target.name, evidence, kept, first, texts, program_data(program) if program else None
            ).encode()
        else:
            assert chosen is not None
            scene = chosen.scene()
            scene.title += [f"Not examined: {doubt}." for doubt in evidence.doubts]
            scene.has_race = None if evidence.doubts and not scene.has_race else scene.has_race
            content = to_dot(scene).encode() if kind == "dot" else render(scene, kind)
        write(output, content)
        for doubt in evidence.doubts:
            remark(f"warning: {printable(doubt)}")
        remark(printable(f"wrote {output}, showing {chosen.title if chosen else 'the timeline of its waits'}"))
        return 0

    if not is_script(target, fetches, feeds):
        from ..scripts.saved import open_saved

        saved = open_saved(target, fetches, feeds)
        titles = [
            f"{target.name}, fetching {listing([fetch.name for fetch in each._flow.fetches])}" for each in saved.reports
        ]
        drawings = [
            Drawn(title, each._flow, each.races, each._branch_notes)
            for title, each in zip(titles, saved.reports, strict=True)
        ]
        return finish(
            drawings, Evidence(), never_running(saved.graph, {op for each in drawings for op in each.flow.last_of})
        )
    artist = Artist(Script.of(target, options), kind == "html")
    artist.set_output(quiet)

    def conclude(ending: Ending) -> int:
        evidence = artist.conclude(ending)
        evidence.add(artist.found if artist.program is None else Evidence(artist.found.varies))
        return finish(
            artist.drawings(),
            evidence,
            [] if ending.status or ending.was_stopped else artist.idle_updates(),
            artist.program,
        )

    return artist.run_script(conclude)
