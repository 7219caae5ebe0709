"""Gathers the verdicts of `pytest --asyncgraph`, from xdist's workers too, and reports them by cause."""

from __future__ import annotations

import collections
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pytest

from ..core.text import plural, printable
from ..core.verdict import STABLE, UNDECIDED, UNSTABLE, Evidence
from ..pytest_options import option
from ..reporting.programs import race_view
from ..reporting.template import filled_page
from ..scripts.baseline import Baseline, Finding
from ..scripts.review import sarif_of, sarif_result
from ..scripts.status import BadInput
from ..scripts.terminal import JSON_VERSION, check_output_path, write
from ..search.diagnostics import race_text
from ..search.program_races import ProgramRace
from .suite_page import NOTHING_TO_ORDER, TITLE, lets_it_pass, suite_page

_LISTED = 20
_KINDS = (".json", ".sarif", ".html")


def cause_facts(finding: Finding, race: ProgramRace, baseline_folder: Path, is_accepted: bool) -> dict[str, Any]:
    """Plain values, which can leave a worker."""
    entries = sorted(finding.entries(baseline_folder))
    return {
        "key": json.dumps([race.severity, entries, _writing_lines(race)]),
        "entries": entries,
        "is_accepted": is_accepted,
        "is_a_warning": race.severity == "warning",
        "race": finding.as_json() | {"leans_on_timing": race._leans_on_timing},
        "sarif": sarif_result(finding, Path()),
        "view": race_view(race, finding.replay),
        "text": race_text(race),
    }


def _writing_lines(race: ProgramRace) -> list[tuple[str, int]]:
    """A baseline knows a line by its text, so that it may move. Here, two lines of one text are two causes."""
    return sorted({(each.file, each.line) for each in race._own_writes})


def _json_of(evidence: Evidence, races: list[Any], tests: list[Any]) -> str:
    head = {"version": JSON_VERSION, "command": "pytest", "verdict": evidence.verdict(), **evidence.as_json()}
    return json.dumps(head | {"races": races, "tests": tests}, indent=1)


def withdraw(file: Path) -> None:
    """Replace the last session's report before anything runs, since this one may never come to write its own."""
    evidence = Evidence(doubts=["the session did not come to its end"])
    if (kind := file.suffix.lower()) in _KINDS and file.is_file():
        contents = {
            ".json": _json_of(evidence, [], []),
            ".sarif": sarif_of([], evidence),
            ".html": filled_page(TITLE, evidence),
        }
        write(file, contents[kind].encode())


class SuiteReport:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._tests: dict[str, dict[str, Any]] = {}
        self._failed: dict[str, None] = {}
        self._was_interrupted = False
        self._cut_short: str | None = None  # why some of the tests were not examined
        self._files = [Path(each).absolute() for each in option(config, "report") or ()]
        baseline = option(config, "baseline")
        self._new_baseline = Path(baseline).absolute() if baseline and not Path(baseline).exists() else None
        for file in self._files:
            if file.suffix.lower() not in _KINDS:
                raise pytest.UsageError(f"--asyncgraph-report writes a .json, .sarif or .html file, not {file.name}.")
        try:
            for file in filter(None, [*self._files, self._new_baseline]):
                check_output_path(file)
        except BadInput as error:
            raise pytest.UsageError(error.message) from None
        if self._writes_files():
            for file in self._files:
                withdraw(file)

    def _writes_files(self) -> bool:
        return not (hasattr(self._config, "workerinput") or self._config.getoption("collectonly"))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if "verdict" in (facts := getattr(report, "asyncgraph", {})):
            self._tests[report.nodeid] = facts
        if report.failed:
            self._failed[report.nodeid] = None

    def _causes(self) -> list[dict[str, Any]]:
        causes: dict[str, dict[str, Any]] = {}
        for test, facts in self._tests.items():
            for cause in facts.get("causes", ()):
                causes.setdefault(cause["key"], cause | {"tests": []})["tests"].append(test)
        return sorted(
            causes.values(), key=lambda each: (each["is_accepted"], each["is_a_warning"], -len(each["tests"]))
        )

    def _failed_by_themselves(self) -> dict[str, None]:
        return {test: None for test in self._failed if not _has_a_new_race(self._tests.get(test, {}))}

    def _counts(self, left_out: Collection[str] = ()) -> str:
        counts = collections.Counter(facts["verdict"] for test, facts in self._tests.items() if test not in left_out)
        decided = ", ".join(f"{counts[verdict]} {verdict}" for verdict in (STABLE, UNDECIDED, UNSTABLE))
        requests = sum(facts.get("requests", 0) for facts in self._tests.values())
        overlapped = f"; {plural(requests, 'request')} overlapped" if requests else ""
        return f"{decided}, {counts[NOTHING_TO_ORDER]} with {NOTHING_TO_ORDER}{overlapped}"

    def _evidence(self) -> Evidence:
        evidence = Evidence(any(map(_has_a_new_race, self._tests.values())))
        evidence.doubt(self._cut_short)
        for test, facts in self._tests.items():
            evidence.doubts += [f"{test}: {doubt}" for doubt in facts.get("doubts", ())[:1]]
        evidence.assume(*(each for facts in self._tests.values() for each in facts.get("assumptions", ())))
        if count := sum(map(lets_it_pass, self._causes())):
            evidence.assume(f"no harm comes of {plural(count, 'race')} that the project accepts, or was warned of")
        return evidence

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._cut_short = "some tests could not be collected, and so were not examined"

    def pytest_keyboard_interrupt(self) -> None:
        self._was_interrupted = True  # `pytest.exit` can give any status

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: Any) -> None:
        if error:
            self._cut_short = "a worker crashed, so its test was not examined"

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._writes_files():
            return
        has_ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not self._was_interrupted
        if self._cut_short is None and (not has_ended or session.shouldfail or session.shouldstop):
            self._cut_short = "the session stopped early, so later tests were not examined"
        if not self._tests:
            self._cut_short = self._cut_short or "no test was examined"
        if self._cut_short:  # a baseline would lack the races of the tests that were left out
            self._new_baseline = None
        if self._new_baseline is not None:
            baseline = Baseline(self._new_baseline, is_renewed=True)
            baseline.add({tuple(entry) for cause in self._causes() for entry in cause["entries"]})
            baseline.save()
        for file in self._files:
            write(file, self._content(file.suffix.lower()).encode())

    def _content(self, kind: str) -> str:
        causes, evidence = self._causes(), self._evidence()
        if kind == ".html":
            failed = self._failed_by_themselves()
            return suite_page(evidence, causes, self._tests, failed, self._counts(failed), self._cut_short)
        if failed := self._failed_by_themselves():
            evidence.doubt(f"{plural(len(failed), 'test')} failed, and not by a race that could be named")
        if kind == ".sarif":
            return sarif_of([cause["sarif"] for cause in causes if not cause["is_accepted"]], evidence)
        races = [cause["race"] | {"tests": cause["tests"], "accepted": cause["is_accepted"]} for cause in causes]
        kept = ("verdict", "doubts", "assumptions", "orders", "swept", "requests")
        tests = [
            {"id": test} | {name: facts[name] for name in kept if name in facts} for test, facts in self._tests.items()
        ]
        return _json_of(evidence, races, tests)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if option(self._config, "schedule"):
            return
        lines, evidence, is_verbose = [], self._evidence(), self._config.get_verbosity() > 0
        for cause in self._causes():
            race, accepted = cause["race"], " (accepted)" if cause["is_accepted"] else ""
            sort = "a test that leans on timing" if race["leans_on_timing"] else "a race in the code"
            if cause["is_a_warning"]:  # its tests pass, so nothing else has told of it
                lines += cause["text"].splitlines()[: None if is_verbose else 1]
                lines.append(f"  Repeat with: {race['command']}{accepted}")
                continue
            lines += [cause["text"].splitlines()[0], f"  {sort}{accepted}, in {plural(len(cause['tests']), 'test')}:"]
            lines += _first_few([f"    {test}" for test in cause["tests"]], is_verbose)
        lines += _first_few([f"undecided: {doubt}" for doubt in evidence.doubts], is_verbose)
        for test, facts in self._tests.items() if is_verbose else ():
            lines += (
                [f"asyncgraph's own error in {test}:", *facts["failure"].splitlines()] if "failure" in facts else []
            )
        lines += _first_few([f"assuming: {each}" for each in evidence.assumptions], is_verbose, 5)
        if self._new_baseline is not None and self._tests:
            lines.append(f"wrote {self._new_baseline.name}. From now on, only races that it lacks fail a test")
        if lines:
            terminalreporter.section("asyncgraph")
        for line in [*lines, f"asyncgraph: {self._counts()}"]:
            terminalreporter.write_line(printable(line))


def _has_a_new_race(facts: dict[str, Any]) -> bool:
    causes = facts.get("causes", ())
    is_accepted = any(cause["is_accepted"] for cause in causes) and all(map(lets_it_pass, causes))
    return facts.get("verdict") == UNSTABLE and not is_accepted


def _first_few(lines: list[str], is_verbose: bool, most: int = _LISTED) -> list[str]:
    return (
        lines if is_verbose or len(lines) <= most else [*lines[:most], f"  and {len(lines) - most} more; -v lists them"]
    )
