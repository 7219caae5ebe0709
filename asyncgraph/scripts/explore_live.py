"""`asyncgraph explore` on real TensorFlow: each race is forced both ways."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from ..agent.hosting import Ending
from ..compat.interop.forcing import Measure, Measurement, force, force_calls
from ..compat.interop.live import LiveCall
from ..core.sites import Site
from ..core.text import listing, plural, printable
from ..core.verdict import Evidence
from ..dataflow.analysis.flow import Flow
from ..dataflow.check.between import Side
from ..dataflow.check.diagnostics import headline, source_lines
from ..dataflow.check.races import GraphRace, report_on
from ..runtime.clock import real_time
from ..search.tables import value_json
from .calls import NO_LINE, CallWatcher
from .script import Script
from .status import STATUSES
from .terminal import report, report_json, rule

_NOT_REACHED = Measurement(problem="the time ran out")
_TRIED_CALLS = (1, 2, 5)  # of each line; a race may show nothing while the variables are still zero


@dataclasses.dataclass
class _Forced:
    site: Site
    race: GraphRace
    measurement: Measurement = _NOT_REACHED
    tries: int = 0


class _Forcer(CallWatcher):
    def __init__(self, script: Script, max_seconds: float) -> None:
        super().__init__(script)
        self.forced: dict[GraphRace, _Forced] = {}
        self._max_seconds = max_seconds
        self._seconds: collections.defaultdict[Site, float] = collections.defaultdict(float)
        self._earlier: dict[int, dict[Flow, None]] = {}

    def live_call(self, call: LiveCall) -> None:
        super().live_call(call)
        earlier, site = self._earlier.setdefault(call.session, {}), call.site or NO_LINE
        races = [race for race in report_on(call.flow, call.known).races if race in self.sites[site].races.values()]
        if any([self._try(site, race, functools.partial(force, call, race, list(earlier))) for race in races]):  # noqa: C419
            call.ask_at = next((count for count in _TRIED_CALLS if count > call.count), 0)
        earlier[call.flow] = None

    def live_pair(self, first: LiveCall, second: LiveCall) -> None:
        if (
            race := self._pair(Side(first.flow, first.known, first.site), Side(second.flow, second.known, second.site))
        ) is not None:
            self._try(
                second.site or NO_LINE,
                race,
                functools.partial(force_calls, first, second, race, list(self._earlier[second.session])),
            )

    def _try(self, site: Site, race: GraphRace, measure: Callable[[Measure], Measurement]) -> bool:
        """Whether a later call is worth trying too."""
        if race._is_note:
            return False
        forced = self.forced.setdefault(race, _Forced(site, race))
        if forced.measurement.differs or self._seconds[site] > self._max_seconds:
            return False
        started = real_time()
        forced.measurement, forced.tries = measure(self.conversation.measure), forced.tries + 1
        self._seconds[site] += real_time() - started
        return not forced.measurement.differs and forced.measurement.problem is None


def explore_live(script: Script, max_seconds: float, assume_nothing: bool, quiet: bool, as_json: bool) -> int:
    forcer = _Forcer(script, max_seconds)
    forcer.set_output(quiet, as_json)

    def commands(forced: _Forced) -> list[str]:
        return (
            [script.command("--schedule", each) for each in forced.measurement.schedules]
            if forced.measurement.differs
            else []
        )

    def evidence_of(races: Iterable[_Forced]) -> Evidence:
        evidence = Evidence()
        for forced in races:
            evidence.varies |= forced.measurement.differs
            evidence.doubt(
                None
                if forced.measurement.differs
                else f"the race on {listing(forced.race.resources)}: {forced.measurement.lines()[0]}"
            )
        return evidence

    def conclude(ending: Ending) -> int:
        evidence, every = forcer.evidence(ending), list(forcer.forced.values())
        evidence.add(evidence_of(every))
        evidence.doubt(None if forcer.calls else "the script never called Session.run")
        verdict = (
            "error"
            if ending.status and not (forcer.calls or ending.was_interrupted)
            else evidence.verdict(assume_nothing)
        )
        by_site = [(place, [each for each in every if each.site == place.site]) for place in forcer.sites.values()]
        if as_json:
            runs = [
                {
                    "file": place.site.file,
                    "line": place.site.line,
                    "calls": place.calls,
                    "examined": place.calls,
                    "verdict": evidence_of(races).verdict(),
                }
                | {"races": [_race_json(each, commands(each)) for each in races]}
                for place, races in by_site
            ]
            report_json("explore", verdict, evidence, runs=runs)
            return STATUSES[verdict]
        if not quiet:
            rule("explore")
        for place, races in by_site:
            lines = [f"{place.heading()}  ({plural(place.calls, 'call')})", *(["  no race"] if not races else [])]
            for forced in races:
                lines += [
                    f"race[{forced.race.code}]: {headline(forced.race)}",
                    *(line for a in forced.race.accesses for line in source_lines(a.op)),
                ]
                lines += [printable(f"  {line}") for line in forced.measurement.lines()]
                lines += [
                    printable(f"  replay {number}: {command}") for number, command in enumerate(commands(forced), 1)
                ]
            report("\n".join(lines) + "\n")
        differing = sum(forced.measurement.differs for forced in every)
        found = f"{differing} of {plural(len(every), 'race')} changed a result when forced both ways"
        report(
            "\n".join(
                [
                    f"{verdict}: {found if every else 'no race'}",
                    *evidence.lines(),
                ]
            )
        )
        return STATUSES[verdict]

    return forcer.run_script(conclude)


def _race_json(forced: _Forced, commands: list[str]) -> dict[str, Any]:
    race, measurement = forced.race, forced.measurement
    differences = [
        {name: value_json(value) for name, value in each._asdict().items()} for each in measurement.differences
    ]
    fields = {"code": race.code, "severity": race.severity, "resources": list(race.resources), "tries": forced.tries}
    return fields | {
        "differs": measurement.differs,
        "differences": differences,
        "errors": list(measurement.errors),
        "problem": measurement.problem,
        "commands": commands,
    }
