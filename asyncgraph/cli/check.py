"""`asyncgraph check`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..check.diagnostics import note_json, note_text, race_json, race_text
from ..check.notes import Note, never_running
from ..check.races import Race, find_races
from ..text import listing, plural, printable
from .calls import CallWatcher
from .output import check_output_path, report, report_json, stdout_to_stderr, writing
from .script import Script, is_script
from .status import STABLE, UNSTABLE, VERDICTS, BadInput

if TYPE_CHECKING:
    from .saved import SavedRuns


class _Checked(NamedTuple):
    """A call site of a script, or a set of fetches of a saved graph."""

    heading: str
    where: dict[str, Any]
    races: list[Race]
    notes: list[Note]


class _Findings(NamedTuple):
    runs: list[_Checked]
    notes: list[Note]
    scope: str  # what was looked at, in words
    status_if_clean: int = STABLE
    fixed: Sequence[dict[str, Any]] = ()


def check_command(
    target: Path,
    arguments: Sequence[str],
    fetches: Sequence[str],
    feeds: Sequence[str],
    fix: Path | None,
    strict: bool,
    seed: int,
    data_seed: int,
    tensorflow: bool,
    max_runs: int | None,
    as_json: bool,
) -> int:
    if not is_script(target, fetches, feeds):
        if arguments or tensorflow:
            raise BadInput("Arguments and --tensorflow are for scripts. Give each fetch its own --fetch.")
        found = _check_file(target, fetches, feeds, fix)
    elif fix:
        raise BadInput("--fix is for saved graphs. For a script, follow the printed advice.")
    else:
        with stdout_to_stderr(as_json):
            found = _check_script(Script(target, arguments, "random", seed, data_seed, tensorflow, max_runs))
    races = [race for run in found.runs for race in run.races]
    failing = [race for race in races if strict or not race._is_summary]
    status = UNSTABLE if failing else found.status_if_clean
    if as_json:
        _print_json(found, status)
        return status
    _print_text(found)
    summaries = f", and {plural(len(races) - len(failing), 'summary race')}" if len(races) > len(failing) else ""
    word = "clean" if status == STABLE else VERDICTS[status]
    report(f"{word}: {plural(len(failing), 'race') if failing else 'no race'}{summaries} in {found.scope}")
    return status


def _check_script(script: Script) -> _Findings:
    watcher = CallWatcher(script)
    status, ending = watcher.closing(watcher.run_script())
    runs = [
        _Checked(
            f"{place.heading()}  ({plural(place.calls, 'call')} examined)",
            {"file": place.site.file, "line": place.site.line, "calls": place.calls, "examined": place.calls},
            list(place.races.values()),
            list(place.notes.values()),
        )
        for place in watcher.sites.values()
    ]
    scope = f"{plural(watcher.calls, 'run call')} at {plural(len(runs), 'site')}{ending}"
    return _Findings(runs, watcher.idle_updates(), scope, status)


def _check_file(path: Path, fetches: Sequence[str], feeds: Sequence[str], fix: Path | None) -> _Findings:
    from .saved import open_saved

    if fix:
        check_output_path(fix, path)
    saved = open_saved(path, fetches, feeds)
    runs = []
    for checked in saved.reports:
        names = [fetch.name for fetch in checked._flow.fetches]
        heading = f"{'fetching' if fetches else 'chosen from the file:'} {listing(names, 8)}"
        runs.append(_Checked(heading, {"fetches": names}, checked.races, checked._branch_notes))
    running = {op for checked in saved.reports for op in checked._flow.last_of}
    scope = f"{plural(len(runs), 'run')} of {printable(str(path))}"
    if not fetches and len(saved.file.train_ops()) > 1:
        scope += "; train ops were checked apart, so if one run fetches several, name each with --fetch"
    return _Findings(runs, list(never_running(saved.graph, running)), scope, fixed=_fix(saved, fix) if fix else ())


def _fix(saved: SavedRuns, output: Path) -> list[dict[str, Any]]:
    from ..interop.files import write_graph_file
    from ..interop.library import load_for_analysis
    from ..interop.ordered_copy import ordered_copy

    graph_def, fixed = saved.file.meta.graph_def, []
    for checked in saved.reports:
        copy = ordered_copy(graph_def, checked._flow, checked._solution)
        graph_def.node.extend(copy.nodes)
        feeds = [tensor.name for tensor in checked._flow.feeds]
        again = find_races(copy.fetches, feeds, load_for_analysis(graph_def, [*copy.fetches, *feeds]))
        fixed.append({"file": str(output), "fetches": copy.fetches, "feeds": feeds, "races_left": len(again.races)})
    with writing(output):
        write_graph_file(saved.file, output)
    return fixed


def _print_text(found: _Findings) -> None:
    seen: set[str] = set()
    for run in found.runs:
        texts = [*map(race_text, run.races), *map(note_text, run.notes)]
        fresh = [text for text in texts if text not in seen]
        seen.update(texts)
        repeated = "  the same findings as above" if len(fresh) < len(texts) else "  no race" * (not run.races)
        report("\n".join([run.heading, *[repeated] * bool(repeated), *(f"\n{text}" for text in fresh), ""]))
    for note in found.notes:
        report(note_text(note) + "\n")
    for fixed in found.fixed:
        options = [word for name in fixed["fetches"] for word in ("--fetch", name)]
        options += [word for name in fixed["feeds"] for word in ("--feed", name)]
        left = f"{plural(fixed['races_left'], 'race')} that no edge can order" if fixed["races_left"] else "no race"
        command = shlex.join(["asyncgraph", "check", fixed["file"], *options])
        report(printable(f"wrote {fixed['file']}. These fetches have {left}: {' '.join(fixed['fetches'])}"))
        report(f"  {printable(command)}\n")


def _print_json(found: _Findings, status: int) -> None:
    notes = [*(note for run in found.runs for note in run.notes), *found.notes]
    races: list[dict[str, Any]] = [
        race_json(race) | {"run": place} for place, run in enumerate(found.runs) for race in run.races
    ]
    races.sort(key=lambda race: ["state", "fetch", "summary"].index(race["severity"]))
    runs = [run.where for run in found.runs]
    report_json("check", status, runs=runs, races=races, notes=list(map(note_json, notes)), fixed=list(found.fixed))
