"""`asyncgraph sweep`."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..scripts.fork_server import Attempt, Result, warm_up
from ..scripts.pools import Cluster, Servers, cores, make_job, probe
from ..scripts.script import Script
from ..scripts.sweep import Tally
from ..search.guide import Order
from ..search.rerun import Trial, play, shrunk
from .output import progress, report, report_json
from .status import STATUSES, BadInput


def sweep_command(
    script: Path,
    seeds: int,
    by: str | None,
    jobs: int | None,
    cluster: str | None,
    timeout: float,
    copies: Sequence[Path],
    workdir: Path | None,
    assume_nothing: bool,
    as_json: bool,
    **options: Any,
) -> int:
    settings = Script.of(script, options)
    settings.load_policy()
    if math.isnan(timeout):
        raise BadInput("--timeout takes a number of seconds, or inf for no limit.")
    if workdir is not None and any(workdir.glob("seed-*")):
        raise BadInput(f"{workdir} holds the directories of an earlier sweep. Name another, or remove them.")
    job, tally = make_job(settings, copies, workdir), Tally(settings, seeds, by)
    if not cluster and not settings.tensorflow:
        warm_up()
    runner: Servers | Cluster = Cluster(cluster) if cluster else Servers(min(jobs or cores(), seeds))
    with contextlib.closing(runner), contextlib.suppress(KeyboardInterrupt):
        runner.start(job)
        targets = probe(runner, 0, timeout) if "cancel" in settings.faults else ()
        with progress("seeds", seeds) as advance:
            advance(0)
            for done, (_, result) in enumerate(
                runner.results(Attempt(seed, timeout, None, targets) for seed in range(seeds)), 1
            ):
                tally.add(result)
                advance(done)
        # A second run of some seeds gives the values that differ, and shows whether a seed repeats.
        for _, result in runner.results(
            [Attempt(seed, timeout, None, targets, True) for seed in tally.seeds_to_repeat()]
        ):
            tally.add_repeat(result)
        if (failed := tally.failure_to_shrink()) is not None and failed.trial is not None:

            def try_all(orders: list[Order]) -> list[Trial]:
                attempts = [Attempt(failed.seed, timeout, order) for order in orders]
                return [
                    _by_its_ending(result) for _, result in sorted(runner.results(attempts), key=operator.itemgetter(0))
                ]

            tally.shrunk = failed.seed, play(shrunk(_by_its_ending(failed)), try_all)
    evidence = tally.evidence()
    verdict = evidence.verdict(assume_nothing)
    if as_json:
        report_json("sweep", verdict, evidence, **tally.as_json())
    else:
        report(tally.as_text(verdict, evidence))
    return STATUSES[verdict]


def _by_its_ending(result: Result) -> Trial:
    return (result.trial or Trial(None, None, True))._replace(key=(result.status, result.error))
