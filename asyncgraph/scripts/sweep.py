"""Groups a sweep's seeds by their results, and reports the groups."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
from typing import Any, NamedTuple

from ..core.outcome import UNRETRIEVED, Subject, outcome_key
from ..core.stories import tell
from ..core.text import plural, printable, shorten, table
from ..core.verdict import Evidence
from ..search.orders import Trial
from .fork_server import NEVER_ENDED, TIMED_OUT, Result
from .host import later_calls
from .script import Script

_SHOWN_GROUPS, _REPEATED_GROUPS, _BAR_WIDTH = 12, 4, 30
_IGNORED = {"stdout": ("values", UNRETRIEVED, "files"), "values": ("stdout", "files"), "both": ("files",), "all": ()}
_OTHER_VARIATION = (
    "gave two different results, so the script has another source of variation, "
    "such as the clock, the outside world or an unseeded generator"
)
OUTPUT_VARIES = "what the script prints differs even in one order, as a time would, so that was not compared"
FILES_VARY = "a file that it writes differs even in one order, as a time would, so that was not compared"


class _Group(NamedTuple):
    first: Result
    digest: str
    seeds: list[int]


class Tally:
    """With no `by`, a script is judged by its values, and also by its output where that can show more."""

    def __init__(self, script: Script, wanted: int, by: str | None) -> None:
        self._script, self._wanted, self._by = script, wanted, by
        self._results: dict[int, Result] = {}
        self._repeats: dict[int, Result] = {}
        self.shrunk: tuple[int, Trial] | None = None

    def add(self, result: Result) -> None:
        self._results[result.seed] = result

    def add_repeat(self, result: Result) -> None:
        self._repeats[result.seed] = result

    def _wants_output(self) -> bool:
        results = self._results.values()
        return (
            self._script.tensorflow
            or any(each.has_waits for each in results)
            or not any(each.calls for each in results)
        )

    def _output_varies(self) -> bool:
        pairs = [(self._results[seed], again) for seed, again in self._repeats.items()]
        return (
            not self._by
            and self._wants_output()
            and any(_key(a, "values") == _key(b, "values") and a.stdout_digest != b.stdout_digest for a, b in pairs)
        )

    def _wants_files(self) -> bool:
        """What a script with a graph saves follows from the values that are compared."""
        return not self._by and not any(each.calls for each in self._results.values())

    def _files_vary(self) -> bool:
        pairs = [(self._results[seed], again) for seed, again in self._repeats.items()]
        return self._wants_files() and any(files_written(a) != files_written(b) for a, b in pairs)

    def _compared(self) -> str:
        if self._by or not self._wants_output() or self._output_varies():
            return self._by or "values"
        return "all" if self._wants_files() and not self._files_vary() else "both"

    def groups(self) -> list[_Group]:
        groups, by = dict[tuple[str, str], _Group](), self._compared()
        for seed, result in sorted(self._results.items()):
            key = _key(result, by)
            groups.setdefault(key, _Group(result, key[1], [])).seeds.append(seed)
        return sorted(groups.values(), key=lambda group: (-len(group.seeds), group.seeds[0]))

    def seeds_to_repeat(self) -> list[int]:
        ended = [group for group in self.groups() if group.first.status.startswith("exit")]
        failed = [group for group in ended if group.first.status != "exit 0"][:1]
        return list(dict.fromkeys(group.seeds[0] for group in (*ended[:_REPEATED_GROUPS], *failed)))

    def _unrepeatable(self) -> list[int]:
        by = self._compared()
        return sorted(
            seed
            for seed, again in self._repeats.items()
            if again.status != TIMED_OUT and _key(again, by) != _key(self._results[seed], by)
        )

    def failure_to_shrink(self) -> Result | None:
        repeats = [
            self._repeats.get(group.seeds[0]) for group in self.groups() if group.seeds[0] not in self._unrepeatable()
        ]
        return next((each for each in repeats if each and each.status != "exit 0" and each.has_waits), None)

    def _warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for result in self._results.values() for warning in result.warnings))

    def evidence(self) -> Evidence:
        results, groups = self._results.values(), self.groups()
        ended = [group for group in groups if group.first.status not in (NEVER_ENDED, TIMED_OUT)]
        evidence = Evidence(len(ended) > 1 or bool(self._unrepeatable()))
        if late := sum(len(group.seeds) for group in groups if group.first.status == TIMED_OUT):
            evidence.doubt(f"{plural(late, 'seed')} ran out of time; raise --timeout")
        evidence.assume(*(each for result in results for each in result.assumptions))
        if len(results) < self._wanted:
            evidence.doubt(f"interrupted after {len(results)} of {plural(self._wanted, 'seed')}")
        elif not any(each.status == "exit 0" for each in results):
            evidence.doubt("every seed fails, so what comes after the failure never ran")
        evidence.doubt(*self._warnings())
        has_calls = any(each.calls for each in results)
        if self._output_varies():
            (evidence.assume if has_calls else evidence.doubt)(OUTPUT_VARIES)
        evidence.doubt(FILES_VARY if self._files_vary() else None)
        if self._by != "stdout" and not has_calls and (self._by or not any(each.has_waits for each in results)):
            evidence.doubt("the script never called Session.run" + ("" if self._by else " and has no waits"))
        evidence.assume(
            f"a sample of {plural(len(results), 'seed')} stands for every order; `asyncgraph explore` gives a proof"
        )
        evidence.assume(later_calls(self._script) if any(each.was_stopped for each in results) else None)
        return evidence

    def _first_difference(self) -> dict[str, Any] | None:
        unrepeatable = self._unrepeatable()
        repeats = [
            self._repeats[g.seeds[0]]
            for g in self.groups()
            if g.seeds[0] in self._repeats and g.seeds[0] not in unrepeatable
        ]
        if len(repeats) < 2 or (difference := first_difference(*repeats[:2])) is None:
            return None
        return difference | {"seeds": [repeat.seed for repeat in repeats[:2]]}

    def _command(self, seed: int, *options: str) -> str:
        aimed = self._results[
            seed
        ].trial  # such a seed's order comes from a watched run, so only its schedule repeats it
        if not options and aimed is not None and aimed.schedule is not None:
            options = ("--schedule", aimed.schedule)
        return dataclasses.replace(self._script, seed=seed).command(*options)

    def _shrunk_json(self) -> dict[str, Any] | None:
        if self.shrunk is None:
            return None
        seed, trial = self.shrunk
        command = self._command(seed, *(("--schedule", trial.schedule) if trial.schedule else ()))
        return {"seed": seed, "story": tell(trial.events, trial.notes), "command": command}

    def as_json(self) -> dict[str, Any]:
        groups = [
            {
                "status": g.first.status,
                "digest": g.digest,
                "count": len(g.seeds),
                "seeds": g.seeds,
                "command": self._command(g.seeds[0]),
            }
            for g in self.groups()
        ]
        return {
            "seeds": self._wanted,
            "finished": len(self._results),
            "by": self._by or "values",
            "compared": "both" if self._compared() == "all" else self._compared(),
            "groups": groups,
            "first_difference": self._first_difference(),
            "shrunk": self._shrunk_json(),
            "unrepeatable_seeds": self._unrepeatable(),
            "warnings": self._warnings(),
        }

    def as_text(self, verdict: str, evidence: Evidence) -> str:
        groups = self.groups()
        rows = [["#", "seeds", "", "ended", "repeat with"]]
        for number, (first, _, seeds) in enumerate(groups[:_SHOWN_GROUPS], 1):
            bar = "#" * max(round(_BAR_WIDTH * len(seeds) / len(groups[0].seeds)), 1)
            rows.append(
                [str(number), str(len(seeds)), bar, printable(first.status), printable(self._command(seeds[0]))]
            )
        lines = table(rows) if groups else []
        if len(groups) > _SHOWN_GROUPS:
            lines.append(f"and {plural(len(groups) - _SHOWN_GROUPS, 'more group')}")
        for number, group in enumerate(groups[:_SHOWN_GROUPS], 1):
            lines += last_words(f"group {number}", group.first)
        if (difference := self._first_difference()) is not None:
            where = f" in run call {difference['call']}, at {difference['site']}" if difference["call"] else ""
            lines.append(printable(f"first difference{where}: {difference['name']}"))
            pairs = zip(difference["seeds"], difference["values"], strict=True)
            lines += [f"  seed {seed}: {shorten(printable(value), 120)}" for seed, value in pairs]
        if (short := self._shrunk_json()) is not None:
            lines += [
                short["story"].replace(
                    "happened:", f"happened under seed {short['seed']}, with the fewest reorderings:", 1
                ),
                f"Replay with: {printable(short['command'])}",
            ]
        lines += [f"warning: seed {seed} {_OTHER_VARIATION}" for seed in self._unrepeatable()[:1]]
        summary = f"{verdict}: {plural(len(groups), 'result')} from {plural(len(self._results), 'seed')}"
        return "\n".join([*lines, summary, *evidence.lines()])


def files_written(result: Result) -> dict[str, str]:
    return {name: digest for name, digest in result.outputs.items() if name not in ("stderr", *result.databases)}


def _key(result: Result, by: str) -> tuple[str, str]:
    """Where a crash or a time limit caught a seed is no part of its result."""
    if not result.status.startswith("exit"):
        return result.status, ""
    facts: dict[Subject, Any] = {
        "values": result.digest,
        UNRETRIEVED: tuple(result.lost),
        "stdout": result.stdout_digest,
        "files": tuple(files_written(result).items()),
    }
    ignored = _IGNORED[by]
    error, compared = outcome_key(result.error if by != "stdout" else None, facts, ignored)
    return result.status, hashlib.blake2b(
        repr([error, sorted(map(repr, compared))]).encode(), digest_size=16
    ).hexdigest()


def last_words(who: str, result: Result) -> list[str]:
    lines = [line for line in result.stderr.splitlines() if line.strip(" ^~")]
    start = max((place for place, line in enumerate(lines) if line.startswith("  File")), default=len(lines) - 4)
    shown = [*lines[max(start, 0) :][:12], *(f"nobody retrieved {each}" for each in result.lost)]
    return [f"{who} ends with:", *("  " + printable(line) for line in shown)] if shown else []


def first_difference(first: Result, second: Result) -> dict[str, Any] | None:
    for number, ((site, values), (_, others)) in enumerate(zip(first.details, second.details, strict=False), 1):
        for (name, digest, shown), (_, other_digest, other) in zip(values, others, strict=False):
            if digest != other_digest:
                return {"call": number, "site": site, "name": name, "values": [shown, other]}
    lines = itertools.zip_longest(first.stdout.splitlines(), second.stdout.splitlines(), fillvalue="")
    for number, pair in enumerate(lines, 1):
        if pair[0] != pair[1]:
            return {"call": None, "site": None, "name": f"stdout line {number}", "values": list(pair)}
    return None
