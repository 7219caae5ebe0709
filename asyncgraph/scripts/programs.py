"""Searches the orders of a whole script's waits and threads, by running it again in other processes."""

from __future__ import annotations

import contextlib
import dataclasses
import fnmatch
import math
import operator
from collections.abc import Sequence
from typing import Any

from ..core.outcome import UNRETRIEVED, Subject, outcome_key
from ..core.stories import tell
from ..core.text import plural, printable, shorten, table
from ..core.verdict import Evidence
from ..search.budget import Budget
from ..search.diagnostics import race_json, race_text
from ..search.explain import explain
from ..search.orders import Order, Trial
from ..search.program_races import ProgramRace
from ..search.rerun import Reruns, play
from .cluster import Cluster
from .fork_server import Attempt, Job, Result
from .pools import Runner, Servers
from .script import Script
from .status import BadInput
from .sweep import FILES_VARY, OUTPUT_VARIES, files_written, first_difference, last_words

_AFTER_A_WITNESS = 30  # more runs, for the other outcomes that lie near
_SHOWN = 8


def seconds_for_a_run(script: Script, search_seconds: float) -> float:
    return script.max_seconds or max(2 * search_seconds, 10)


class ProgramSearch:
    """An outcome is the script's exit status, its output, the files that it writes, and its run calls' values."""

    def __init__(self, script: Script, servers: Servers, job: Job, budget: Budget, first_status: int) -> None:
        self._script, self._servers, self._budget = script, servers, budget
        self._timeout = seconds_for_a_run(script, budget.seconds_left() or 0)
        self._steady_files: set[str] | None = None  # if some file differs even in one order, the others
        self._has_file_patterns = any(pattern != "stderr" for pattern in script.compare)
        self._compares_output = True
        self._left_out = Evidence()  # what is not compared, since it differs even in one order
        self._witnessed_at: int | None = None
        self._first_status = first_status
        self._spare: tuple[Servers, Job] | None = None
        self._quicker: Servers | None = None  # the spare ones, while they are in use
        self._cluster: tuple[Cluster, Job] | None = None
        self._is_spread = False  # over the cluster, for now
        self.reruns = self._new_reruns(servers.width)
        self.races: list[ProgramRace] = []
        self._job = job
        servers.start(job)

    def _new_reruns(self, width: int) -> Reruns:
        base = Order(watches_failures=True, faults=tuple(self._script.faults))
        reruns = Reruns(base, self._budget, self._has_enough, width)
        reruns.starts_warm, reruns.sweeps_until = True, math.inf
        return reruns

    def may_load_ahead(self, libraries: Sequence[str], spare: Servers) -> None:
        """The script imports these among threads. Unless that is part of a race, the spare servers do it only once.

        An import takes steps of its own, so a schedule is always replayed without this.
        """
        self._spare = spare, dataclasses.replace(self._job, preloads=[*self._job.preloads, *libraries])

    def spread_over(self, cluster: Cluster, job: Job) -> None:
        """It runs the search's orders. Replays and explanations stay here, where the printed commands will run."""
        self._cluster = cluster, job

    def left_to_do(self) -> tuple[int | None, str]:
        """For a progress bar: the runs that it may take in all, and the same in words."""
        tree = self.reruns.tree
        if not tree:
            return None, ""
        if (left := tree.estimate()) is None:
            return None, f"at least {len(tree):,} more"
        return self._budget.states + left, f"about {left:,} more"

    def _has_enough(self, reruns: Reruns) -> bool:
        if self._quicker is not None and reruns.unconfirmed:
            return True
        has_failure = any(trial.has_failed for trial in reruns.found.values())
        if len(reruns.found) > 1 and (has_failure or len(reruns.found) > _SHOWN):
            self._witnessed_at = self._witnessed_at or self._budget.states
        return self._witnessed_at is not None and self._budget.states > self._witnessed_at + _AFTER_A_WITNESS

    def _run(self, orders: Sequence[Order]) -> list[Result]:
        attempts = [
            Attempt(self._script.seed, self._timeout, order, (), order.schedule is not None, order.is_checked)
            for order in orders
        ]
        servers: Runner = self._cluster[0] if self._cluster and self._is_spread else self._quicker or self._servers
        if any(order.schedule is not None for order in orders):
            servers = self._servers
        return [result for _, result in sorted(servers.results(attempts), key=operator.itemgetter(0))]

    def _is_compared(self, name: str, result: Result) -> bool:
        """With no pattern for files, each one counts but a database, whose bytes show more than its rows do."""
        if name == "stderr" or self._has_file_patterns:
            return any(fnmatch.fnmatch(name, pattern) for pattern in self._script.compare)
        if self._steady_files is not None:
            return name in self._steady_files
        return name not in result.databases

    def _leaves_out_what_varies(self, first: Result, second: Result) -> bool:
        """Whether two runs in one order differ in something that was compared until now, as a time would."""
        if first.status != second.status:
            return False
        ours, theirs = files_written(first), files_written(second)
        output_varies = self._compares_output and first.stdout_digest != second.stdout_digest
        files_vary = self._steady_files is None and not self._has_file_patterns and ours != theirs
        note = self._left_out.assume if first.calls else self._left_out.doubt
        if output_varies:
            self._compares_output = False
            note(OUTPUT_VARIES)
        if files_vary:
            self._steady_files = {name for name, _ in ours.items() & theirs.items()}
            note(FILES_VARY)
        return output_varies or files_vary

    def _trial(self, result: Result) -> Trial:
        if result.trial is None:  # it crashed, or took too long
            words = " ".join(result.stderr.strip().splitlines()[-1:])
            ended = f"ended early, with {result.status}" if result.status.startswith("exit") else result.status
            return Trial(None, result, True, doubts=[f"a run {ended}{': ' if words else ''}{words}"])
        compared = {name for name in result.outputs if self._is_compared(name, result)}
        facts: dict[Subject, Any] = {"status": result.status, "values": result.digest, UNRETRIEVED: tuple(result.lost)}
        facts |= {f"output {name}": result.outputs[name] for name in compared}
        if self._compares_output:
            facts["stdout"] = result.stdout_digest
        return result.trial._replace(
            key=result.trial.key and outcome_key(result.error, facts),
            outcome=dataclasses.replace(result, trial=None),
            doubts=[*result.trial.doubts, *result.warnings],
            uncompared={name: digest for name, digest in result.outputs.items() if name not in compared},
        )

    def _try_all(self, orders: list[Order]) -> list[Trial]:
        if self._cluster and self._is_spread and self.reruns.width > 1 and len(orders) > 1:
            self.reruns.width = self._cluster[0].width  # workers come and go
        trials = list(map(self._trial, self._run(orders)))
        for place, trial in enumerate(trials if len(orders) > 1 else ()):
            if (
                trial.key not in self.reruns.found and trial.has_failed
            ):  # runs side by side may have met on a port or a file
                trials[place] = self._trial(self._run([orders[place]])[0])
                self.reruns.width = self.reruns.width if trials[place].key == trial.key else 1
        return trials

    def search(self) -> None:
        with contextlib.suppress(KeyboardInterrupt):
            (first,) = self._run([Order()])
            self._leaves_out_what_varies(first, self._second_run(first))
            self._start_cluster(first)
            self._search_orders()
            if len(self.reruns.found) > 1 and self._leaves_out_what_varies(first, self._run([Order()])[0]):
                self._start_again()  # a clock that shows only seconds has moved on
                self._search_orders()
            self.reruns.evidence.add(self._left_out)
            self._is_spread, self.reruns.width = False, min(self.reruns.width, self._servers.width)
            self.races = play(explain(self.reruns), self._try_all)
            return
        self.reruns.evidence.doubt("it was interrupted")

    def _second_run(self, first: Result) -> Result:
        if self._spare is not None and first.trial is not None and not first.trial.analysis.shares_an_import:
            self._quicker, job = self._spare
            self._quicker.start(job)
            (second,) = self._run([Order()])
            if (second.status, second.stdout_digest) == (first.status, first.stdout_digest):
                return second
            self._quicker = None
        return self._run([Order()])[0]

    def _start_cluster(self, first: Result) -> None:
        if self._cluster is None:
            return
        cluster, job = self._cluster
        cluster.start(job)
        self._is_spread, self.reruns.width = True, cluster.width
        (theirs,) = self._run([Order()])
        if self._trial(theirs).key != self._trial(first).key:  # a clock that shows only seconds may have moved on
            self._is_spread = False
            self._leaves_out_what_varies(first, self._run([Order()])[0])
            self._is_spread = True
        if self._trial(theirs).key != self._trial(first).key:
            words = "".join(f": {line}" for line in theirs.stderr.strip().splitlines()[-1:])
            raise BadInput(
                f"In the same order, the script has another result on the cluster than here ({theirs.status}{words}). "
                "Its workers need the same Python and packages, and get only the files that --copy names."
            )

    def _start_again(self) -> None:
        leads_only, self._witnessed_at = self.reruns.leads_only, None
        self.reruns = self._new_reruns(self.reruns.width)
        self.reruns.leads_only = leads_only

    def _search_orders(self) -> None:
        play(self.reruns.search(), self._try_all)
        if self._quicker is not None and self.reruns.unconfirmed:  # the imports' own steps may be why
            self._quicker = None
            self._start_again()
            play(self.reruns.search(), self._try_all)
        elif self._quicker is not None:
            self.reruns.evidence.assume("the libraries that one thread imports on first use load alike in every order")

    @property
    def outcomes(self) -> list[Trial]:
        return sorted(self.reruns.found.values(), key=lambda trial: trial.has_failed)

    def evidence(self) -> Evidence:
        evidence = Evidence(len(self.outcomes) > 1)
        evidence.add(self.reruns.evidence)
        if len(self.outcomes) == 1 and self.outcomes[0].outcome.status != "exit 0":
            if not self._first_status:
                evidence.doubt("it fails in each rerun, though not in its first run, so a rerun may lack what it needs")
            elif evidence.doubts:
                evidence.doubt("it fails in every order that was tried")
            else:
                evidence.always_fails = True
        return evidence

    def command(self, trial: Trial) -> str:
        return (
            self._script.command("--schedule", trial.schedule)
            if trial.schedule
            else "(its schedule was too long to keep)"
        )

    def command_for(self, race: ProgramRace) -> str | None:
        return None if race.schedule is None else self._script.command("--schedule", race.schedule)

    def races_json(self) -> list[dict[str, Any]]:
        return [race_json(race, self.command_for(race)) for race in self.races if not race._is_note]

    def shown(self) -> list[Trial]:
        """The first few, with room kept for a failure."""
        return self.outcomes if len(self.outcomes) <= _SHOWN else [*self.outcomes[: _SHOWN - 1], self.outcomes[-1]]

    def witness(self) -> Trial | None:
        explained = {race.schedule for race in self.races[:1]}
        others = [trial for trial in self.shown() if trial.has_failed] or [
            trial for trial in self.shown() if trial.schedule in explained
        ]
        others = others or self.outcomes[1:2]
        return min(others, key=lambda trial: (trial.schedule not in explained, len(trial.schedule or "")), default=None)

    def rows(self) -> list[list[str]]:
        rows, usual = [["#", "ended", "differs in"]], self.outcomes[0].outcome if self.outcomes else None
        for number, trial in enumerate(self.shown(), 1):
            result, other = (
                trial.outcome,
                self.outcomes[1 % len(self.outcomes)].outcome if trial.outcome is usual else usual,
            )
            difference = first_difference(result, other) if other else None
            told = "" if difference is None else f"{difference['name']}: {difference['values'][0] or '(none)'}"
            if trial.ending or not told:
                files = [name for name, digest in result.outputs.items() if other and other.outputs.get(name) != digest]
                told = trial.ending or ("nothing fails" if other and other.status != "exit 0" else ", ".join(files))
            rows.append([str(number), " ".join([result.status, result.error]).strip(), shorten(printable(told), 100)])
        return rows

    def headline(self) -> str:
        outcomes = ("at least " if self.reruns.evidence.doubts else "") + plural(len(self.outcomes), "outcome")
        return f"the whole program: {outcomes} in {plural(self._budget.states, 'order')} of its waits and threads"

    def as_text(self) -> str:
        count, shown, witness = len(self.outcomes), self.shown(), self.witness()
        lines = [self.headline()]
        if count > 1:
            lines += ["  " + line for line in table(self.rows())]
            if count > len(shown):
                lines.append(f"  and {count - len(shown)} more")
            lines += [f"  replay {number}: {printable(self.command(trial))}" for number, trial in enumerate(shown, 1)]
        for race in self.races:
            lines += ["", race_text(race, self.command_for(race))]
        for trial in list(self.reruns.unconfirmed.values())[:1]:
            seen = trial.ending or "the result differed"
            lines.append(printable(f"warning: in one run {seen}, but its schedule did not repeat that"))
        if witness is not None:
            lanes = self.races[0]._lanes if self.races else ()
            name = f"outcome {shown.index(witness) + 1}"
            lines += [
                "",
                tell(witness.events, witness.notes, f"What happened in {name}", lanes),
                *last_words(name, witness.outcome),
            ]
        else:
            lines += [f"  note: {printable(note)}" for trial in shown for note in trial.notes]
            lines += [line for trial in shown for line in last_words("every order", trial.outcome)]
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        outcomes = [
            {
                "status": trial.outcome.status,
                "error": trial.outcome.error or None,
                "stdout": trial.outcome.stdout,
                "stderr": trial.outcome.stderr,
            }
            | {
                "schedule": trial.schedule,
                "command": self.command(trial),
                "story": tell(trial.events, trial.notes),
                "notes": list(trial.notes),
                "replays": dict(zip(("repeated", "tried"), trial.replays, strict=True)),
            }
            for trial in self.outcomes
        ]
        return {
            "complete": not self.reruns.evidence.doubts,
            "orders": self._budget.states,
            "swept": self.reruns.swept,
            "count": len(outcomes),
            "outcomes": outcomes,
        }
