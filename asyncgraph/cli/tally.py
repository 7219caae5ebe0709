"""Groups a sweep's seeds by their results, and reports the groups."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from ..text import plural, printable, shorten, table
from .script import Script
from .status import STABLE, UNDECIDED, UNSTABLE, VERDICTS

_SHOWN_GROUPS, _REPEATED_GROUPS, _BAR_WIDTH = 12, 4, 30
_OTHER_VARIATION = (
    "gave two different results, so the script has another source of variation, "
    "such as threads, the clock or an unseeded generator"
)


@dataclasses.dataclass
class _Group:
    status: str
    digest: str
    stderr: str
    seeds: list[int] = dataclasses.field(default_factory=list)
    repeat: dict[str, Any] | None = None


class Tally:
    def __init__(self, script: Script, wanted: int, by: str) -> None:
        self._script, self._wanted, self._by = script, wanted, by
        self._groups: dict[tuple[str, str], _Group] = {}
        self._done = self._calls = 0
        self._unrepeatable: list[int] = []
        self._warnings: dict[str, None] = {}

    def _key(self, result: dict[str, Any]) -> tuple[str, str]:
        """Where a crash or a time limit caught a seed is no part of its result."""
        if not result["status"].startswith("exit"):
            return result["status"], ""
        return result["status"], result["stdout_digest"] if self._by == "stdout" else result.get("digest", "")

    def add(self, result: dict[str, Any]) -> None:
        key = self._key(result)
        self._groups.setdefault(key, _Group(*key, result["stderr"])).seeds.append(result["seed"])
        self._done += 1
        self._calls += result.get("calls", 0)
        self._warnings |= dict.fromkeys(result.get("warnings", ()))

    def groups(self) -> list[_Group]:
        return sorted(self._groups.values(), key=lambda group: (-len(group.seeds), min(group.seeds)))

    def seeds_to_repeat(self) -> list[int]:
        return [min(group.seeds) for group in self.groups() if group.status.startswith("exit")][:_REPEATED_GROUPS]

    def add_repeat(self, result: dict[str, Any]) -> None:
        group = next(group for group in self._groups.values() if result["seed"] in group.seeds)
        if self._key(result) == (group.status, group.digest):
            group.repeat = result
        else:
            self._unrepeatable.append(result["seed"])

    def status(self) -> int:
        if len(self._groups) > 1 or self._unrepeatable:
            return UNSTABLE
        return UNDECIDED if self._doubt() else STABLE

    def _doubt(self) -> str | None:
        if self._done < self._wanted:
            return f"interrupted after {self._done} of {plural(self._wanted, 'seed')}"
        if any(group.status != "exit 0" for group in self._groups.values()):
            return "no seed finished. Each starts in an empty directory; bring input files with --copy"
        if self._warnings:
            return "the seeds do not vary all of the order, so ask `asyncgraph check`"
        return "the script never called Session.run" if self._by == "values" and not self._calls else None

    def _first_difference(self) -> dict[str, Any] | None:
        repeats = [group.repeat for group in self.groups() if group.repeat is not None]
        if len(repeats) < 2:
            return None
        seeds = [repeat["seed"] for repeat in repeats[:2]]
        first, second = repeats[:2]
        calls = zip(first.get("details", ()), second.get("details", ()), strict=False)
        for number, ((site, values), (_, others)) in enumerate(calls, 1):
            for (name, digest, shown), (_, other_digest, other) in zip(values, others, strict=False):
                if digest != other_digest:
                    return {"call": number, "site": site, "name": name, "seeds": seeds, "values": [shown, other]}
        lines = itertools.zip_longest(first["stdout"].splitlines(), second["stdout"].splitlines(), fillvalue="")
        for number, pair in enumerate(lines, 1):
            if pair[0] != pair[1]:
                return {
                    "call": None,
                    "site": None,
                    "name": f"stdout line {number}",
                    "seeds": seeds,
                    "values": list(pair),
                }
        return None

    def _command(self, group: _Group) -> str:
        return dataclasses.replace(self._script, seed=min(group.seeds)).command()

    def as_json(self) -> dict[str, Any]:
        groups = [
            {
                "status": g.status,
                "digest": g.digest,
                "count": len(g.seeds),
                "seeds": sorted(g.seeds),
                "command": self._command(g),
            }
            for g in self.groups()
        ]
        return {
            "seeds": self._wanted,
            "finished": self._done,
            "by": self._by,
            "groups": groups,
            "first_difference": self._first_difference(),
            "unrepeatable_seeds": sorted(self._unrepeatable),
            "warnings": list(self._warnings),
        }

    def as_text(self) -> str:
        groups, status = self.groups(), self.status()
        rows = [["#", "seeds", "", "ended", "repeat with"]]
        for number, group in enumerate(groups[:_SHOWN_GROUPS], 1):
            bar = "#" * max(round(_BAR_WIDTH * len(group.seeds) / len(groups[0].seeds)), 1)
            rows.append([str(number), str(len(group.seeds)), bar, group.status, printable(self._command(group))])
        lines = table(rows) if groups else []
        if len(groups) > _SHOWN_GROUPS:
            lines.append(f"and {plural(len(groups) - _SHOWN_GROUPS, 'more group')}")
        for number, group in enumerate(groups[:_SHOWN_GROUPS], 1):
            if group.stderr.strip():
                lines += [
                    f"group {number} ends with:",
                    *("  " + printable(line) for line in group.stderr.splitlines()[-4:]),
                ]
        if (difference := self._first_difference()) is not None:
            where = f" in run call {difference['call']}, at {difference['site']}" if difference["call"] else ""
            lines.append(printable(f"first difference{where}: {difference['name']}"))
            pairs = zip(difference["seeds"], difference["values"], strict=True)
            lines += [f"  seed {seed}: {shorten(printable(value), 120)}" for seed, value in pairs]
        lines += [f"warning: {printable(warning)}" for warning in self._warnings]
        lines += [f"warning: seed {seed} {_OTHER_VARIATION}" for seed in sorted(self._unrepeatable)[:1]]
        summary = f"{plural(len(groups), 'result')} from {plural(self._done, 'seed')}"
        if status == STABLE:
            summary += "; that is a sample, and `asyncgraph check` or `explore` gives a proof"
        elif status == UNDECIDED or self._done < self._wanted:
            summary += f"; {self._doubt()}"
        return "\n".join([*lines, f"{VERDICTS[status]}: {summary}"])
