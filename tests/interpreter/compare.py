"""Holds the search to the interpreter: `python -m interpreter.compare FIRST_SEED COUNT [STEP]`, from `tests/`."""

import collections
import gc
import itertools
import multiprocessing
import runpy
import sys
import tempfile
from pathlib import Path

from helpers import reruns_of

import asyncgraph as ag
from asyncgraph.search.rerun import Reruns
from asyncgraph.watch.patches import watching

from .machine import DEADLOCK, outcomes
from .programs import draw, source

_REPLAYED = 21  # in a long comparison, one program in so many has each outcome replayed from its schedule


def main_of(program, folder):
    (path := Path(folder, "drawn.py")).write_text(source(program))
    return runpy.run_path(str(path))["main"]


def faults_of(program):
    """The interpreter switches threads at every access."""
    return "preempt" if any(actor.kind != "task" for actor in program.actors) else ()


def outcome_of(trial):
    error = trial.outcome.error
    return DEADLOCK if isinstance(error, ag.errors.DeadlockError) else repr(error) if error else trial.outcome.facts[0]


class _Prover(Reruns):
    """It has no spot check, which could turn a miss into a doubt."""

    def _spot_check(self):
        yield from ()
        return True


class _QuickProver(_Prover):
    """It repeats no run."""

    def _warm(self, order, cold):
        self.first = cold
        yield from self._confirm(order, cold)
        return cold

    def _confirm(self, order, trial):
        yield from ()
        self.found[trial.key] = trial


def searched(program, replays=True, **settings):
    with tempfile.TemporaryDirectory() as folder:
        kind = _Prover if replays else _QuickProver
        return reruns_of(main_of(program, folder), faults_of(program), kind=kind, **settings)


def compare(seed, **settings):
    """One of "right", "unfinished" and "wrong", with the reason and the number of runs."""
    return judged(searched(draw(seed), **settings), outcomes(draw(seed)))


def judged(reruns, wanted):
    # Where locks nest in both orders, the hunter also tries delays, which the interpreter does not have.
    found = {outcome_of(trial) for trial in reruns.found.values() if "delay:" not in trial.schedule}
    found |= wanted & set(map(outcome_of, reruns.found.values()))
    doubts = reruns.evidence.doubts
    if found - wanted:
        return "wrong", f"made up {found - wanted}", reruns.runs
    if doubts:
        return "unfinished", f"{len(found)} of {len(wanted)} outcomes: {doubts}", reruns.runs
    return ("wrong", f"missed {wanted - found}", reruns.runs) if wanted - found else ("right", "", reruns.runs)


def compare_all(seeds):
    with watching:
        return [(seed, *compare(seed, replays=not seed % _REPLAYED)) for seed in seeds]


if __name__ == "__main__":
    first, count, step = [*map(int, sys.argv[1:]), 1][:3]
    seeds, tally = range(first, first + count * step, step), collections.Counter()
    for seed in (*range(8), 8134):  # so that the workers find the standard library rewritten, barriers too
        compare(seed)
    gc.freeze()
    gc.set_threshold(20_000)
    # A deadlock can leave threads that never end, and each slows later runs. So no process serves for long.
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        batches = pool.imap_unordered(compare_all, [seeds[start : start + 50] for start in range(0, count, 50)])
        for seed, verdict, reason, runs in itertools.chain.from_iterable(batches):
            tally.update({verdict: 1, "runs": runs})
            if reason:
                print(f"{seed} ({draw(seed).family}): {verdict} after {runs} runs: {reason}"[:300], flush=True)
    print(dict(tally))
    sys.exit(tally["wrong"] > 0 or tally["unfinished"] * 100 > count)
