"""`asyncgraph check`."""

from __future__ import annotations

import collections
import dataclasses
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..agent.hosting import Ending
from ..core.race import Race
from ..core.sites import Site
from ..core.text import listing, plural, printable
from ..core.verdict import FAILED, STABLE, Evidence
from ..scripts.baseline import Baseline, Finding
from ..scripts.explorer import Checker
from ..scripts.review import as_github, as_sarif
from ..scripts.script import Script, is_script
from ..scripts.status import FAILED_AT_ONCE, STATUSES, BadInput
from ..scripts.terminal import check_output_path, remark, report, report_json, rule, write

if TYPE_CHECKING:
    from ..dataflow.check.notes import Note
    from ..dataflow.check.races import GraphRace
    from ..scripts.saved import SavedRuns


@dataclasses.dataclass
class _Checked:
    """A call site of a script, or a set of fetches of a saved graph."""

    heading: str
    where: dict[str, Any]
    findings: list[Finding]


@dataclasses.dataclass
class _Check:
    target: Path
    strict: bool
    form: str
    ignored: Sequence[str]
    baseline: Baseline | None
    assume_nothing: bool

    def conclude(
        self,
        runs: list[_Checked],
        notes: list[Note],
        evidence: Evidence,
        scope: str,
        fixed: Sequence[dict[str, Any]] = (),
        is_error: bool = False,
    ) -> int:
        others = _Checked("", {}, [Finding(note, None) for note in notes])
        self._leave_out_accepted([*runs, others], evidence)
        findings = [finding for run in (*runs, others) for finding in run.findings]
        races = [finding.found for finding in findings if isinstance(finding.found, Race)]
        failing = [race for race in races if not race._is_note or (self.strict and race.severity == "summary")]
        logged = [race for race in races if race.severity == "summary" and race not in failing]
        evidence.varies = bool(failing)
        verdict = "error" if is_error and not failing else evidence.verdict(self.assume_nothing)
        if self.form == "json":
            listed: list[dict[str, Any]] = [
                each.as_json() | {"run": place}
                for place, run in enumerate(runs)
                for each in run.findings
                if isinstance(each.found, Race)
            ]
            listed.sort(key=lambda race: ["state", "fetch", "summary", "note"].index(race["severity"]))
            noted = [each.as_json() for each in findings if not isinstance(each.found, Race)]
            report_json(
                "check",
                verdict,
                evidence,
                runs=[run.where for run in runs],
                races=listed,
                notes=noted,
                fixed=list(fixed),
            )
        elif self.form != "text":
            report((as_sarif if self.form == "sarif" else as_github)(findings, evidence, self.target))
        elif verdict == "error":
            report(FAILED_AT_ONCE)
        else:
            _print_text(runs, others, fixed)
            summaries = f", and {plural(len(logged), 'summary race')}" if logged else ""
            found = plural(len(failing), "race") if failing else "no race"
            found = "the same failure" if verdict == FAILED else found
            report(
                "\n".join(
                    [f"{'clean' if verdict == STABLE else verdict}: {found}{summaries} in {scope}", *evidence.lines()]
                )
            )
        return STATUSES[verdict]

    def _leave_out_accepted(self, runs: list[_Checked], evidence: Evidence) -> None:
        counts: collections.Counter[str] = collections.Counter()
        for run in runs:
            for finding in list(run.findings):
                is_ignored = finding.code in self.ignored or finding.is_ignored()
                if is_ignored or (self.baseline is not None and self.baseline.accepts(finding)):
                    run.findings.remove(finding)
                    counts["ignored" if is_ignored else "in the baseline"] += isinstance(finding.found, Race)
        evidence.assume(
            *(
                f"{plural(count, 'race')} {how} {'does' if count == 1 else 'do'} no harm"
                for how, count in counts.items()
                if count
            )
        )
        if self.baseline is not None and self.baseline.is_new:
            self.baseline.save()
            remark("wrote the baseline. From now on, only findings that it lacks are reported")


def check_command(
    target: Path,
    fetches: Sequence[str],
    feeds: Sequence[str],
    fix: Path | None,
    strict: bool,
    as_json: bool,
    form: str,
    ignored: Sequence[str],
    baseline: Path | None,
    update_baseline: bool,
    assume_nothing: bool,
    quiet: bool,
    search_seconds: float,
    copies: Sequence[Path],
    jobs: int | None,
    **options: Any,
) -> int:
    if update_baseline and baseline is None:
        raise BadInput("--update-baseline needs --baseline FILE.")
    if baseline is not None:
        check_output_path(baseline, target)
    form, script = "json" if as_json else form, Script.of(target, options)
    check = _Check(
        target, strict, form, ignored, Baseline(baseline, update_baseline) if baseline else None, assume_nothing
    )
    if not is_script(target, fetches, feeds):
        if script.arguments or (script.tensorflow and not script.python):
            raise BadInput("Arguments and --tensorflow are for scripts. Give each fetch its own --fetch.")
        return _check_file(check, fetches, feeds, fix)
    if fix:
        raise BadInput("--fix is for saved graphs. For a script, follow the printed advice.")
    watcher = Checker(script, search_seconds, copies, jobs)
    watcher.set_output(quiet, form != "text")

    def conclude(ending: Ending) -> int:
        evidence = watcher.conclude(ending)
        runs = [
            _Checked(
                f"{place.heading()}  ({plural(place.calls, 'call')} examined)",
                {"file": place.site.file, "line": place.site.line, "calls": place.calls, "examined": place.calls},
                _findings(place.races.values(), place.notes.values(), place.site),
            )
            for place in watcher.sites.values()
        ]
        scope = f"{plural(watcher.calls, 'run call')} at {plural(len(runs), 'site')}"
        if (program := watcher.program) is not None:
            findings = [Finding(race, None, program.command_for(race)) for race in program.races]
            heading = program.as_text() if evidence.always_fails else program.headline()
            runs.append(_Checked(heading, {"file": str(target), "orders": program.reruns.runs}, findings))
            scope = plural(program.reruns.runs, "order") + " of the program"
            if evidence.varies and all(finding.is_note for finding in findings):
                evidence.doubt("its outcomes differ, but no race could be named; `asyncgraph explore` lists them")
        if form == "text" and not quiet:
            rule("check")
        notes = [] if ending.was_stopped or ending.status else watcher.idle_updates()
        is_error = bool(ending.status) and not (watcher.calls or ending.was_interrupted or watcher.has_waits)
        return check.conclude(runs, notes, evidence, scope, is_error=is_error)

    return watcher.run_script(conclude)


def _check_file(check: _Check, fetches: Sequence[str], feeds: Sequence[str], fix: Path | None) -> int:
    from ..dataflow.check.notes import never_running
    from ..scripts.saved import open_saved

    if fix:
        check_output_path(fix, check.target)
    saved, runs = open_saved(check.target, fetches, feeds), []
    for checked in saved.reports:
        names = [fetch.name for fetch in checked._flow.fetches]
        heading = f"{'fetching' if fetches else 'chosen from the file:'} {listing(names, 8)}"
        runs.append(_Checked(heading, {"fetches": names}, _findings(checked.races, checked._branch_notes, None)))
    running, evidence = {op for checked in saved.reports for op in checked._flow.last_of}, Evidence()
    if not fetches and len(saved.file.train_ops()) > 1:
        evidence.assume("train ops were checked apart, so if one run fetches several, name each with --fetch")
    scope = f"{plural(len(runs), 'run')} of {printable(str(check.target))}"
    return check.conclude(
        runs, list(never_running(saved.graph, running)), evidence, scope, _fix(saved, fix) if fix else ()
    )


def _fix(saved: SavedRuns, output: Path) -> list[dict[str, Any]]:
    from ..compat.interop.files import graph_file_bytes
    from ..compat.interop.library import load_for_analysis
    from ..compat.interop.ordered_copy import ordered_copy
    from ..dataflow.check.races import find_races

    graph_def, fixed = saved.file.meta.graph_def, []
    for checked in saved.reports:
        copy = ordered_copy(graph_def, checked._flow, checked._solution)
        graph_def.node.extend(copy.nodes)
        feeds = [tensor.name for tensor in checked._flow.feeds]
        again = find_races(copy.fetches, feeds, load_for_analysis(graph_def, [*copy.fetches, *feeds]))
        fixed.append({"file": str(output), "fetches": copy.fetches, "feeds": feeds, "races_left": len(again.races)})
    write(output, graph_file_bytes(saved.file, output))
    return fixed


def _print_text(runs: list[_Checked], others: _Checked, fixes: Sequence[dict[str, Any]]) -> None:
    seen: set[str] = set()
    for run in runs:
        texts = [finding.text for finding in run.findings]
        fresh = [text for text in texts if text not in seen]
        seen.update(texts)
        has_race = any(isinstance(finding.found, Race) and finding.found.severity != "note" for finding in run.findings)
        repeated = "  the same findings as above" if len(fresh) < len(texts) else "" if has_race else "  no race"
        report("\n".join([run.heading, *filter(None, [repeated]), *(f"\n{text}" for text in fresh), ""]))
    for finding in others.findings:
        report(finding.text + "\n")
    for fixed in fixes:
        options = [word for name in fixed["fetches"] for word in ("--fetch", name)]
        options += [word for name in fixed["feeds"] for word in ("--feed", name)]
        left = f"{plural(fixed['races_left'], 'race')} that no edge can order" if fixed["races_left"] else "no race"
        command = shlex.join(["asyncgraph", "check", fixed["file"], *options])
        report(printable(f"wrote {fixed['file']}. These fetches have {left}: {' '.join(fixed['fetches'])}"))
        report(f"  {printable(command)}\n")


def _findings(races: Iterable[GraphRace], notes: Iterable[Note], call: Site | None) -> list[Finding]:
    return [Finding(race, call) for race in races] + [Finding(note, call) for note in notes]
