"""Runs the seeds of a sweep, repeats some of them, and shrinks a failure."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Sequence
from pathlib import Path

from ..search.hunter.aims import Aims
from ..search.orders import Order, Trial
from ..search.rerun import play
from ..search.shrinking import shrunk
from .cluster import Cluster
from .fork_server import Attempt, Result, warm_up
from .inputs import gather
from .pools import Runner, Servers, cores, make_job, probe
from .script import Script
from .sweep import Tally
from .terminal import progress


def run_seeds(
    settings: Script,
    seeds: int,
    by: str | None,
    jobs: int | None,
    cluster: str | None,
    timeout: float,
    copies: Sequence[Path],
    workdir: Path | None,
) -> Tally:
    inputs = gather(copies, takes_directory=not cluster)  # nothing goes to another machine unasked
    job, tally = make_job(settings, inputs, workdir), Tally(settings, seeds, by)
    has_graphs = settings.may_have_graphs()
    if not cluster and not settings.tensorflow and has_graphs:
        warm_up()
    runner: Runner = Cluster(cluster) if cluster else Servers(min(jobs or cores(), seeds))
    with contextlib.closing(runner), contextlib.suppress(KeyboardInterrupt):
        runner.start(job)
        targets = probe(runner, 0, timeout) if "cancel" in settings.faults else ()
        base = Order(faults=tuple(settings.faults), targets=tuple(targets))
        may_aim = settings.policy == "adversarial" and not (workdir or settings.tensorflow) and not has_graphs
        order_for = _aim(runner, base, seeds, timeout) if may_aim else lambda seed: None
        with progress("seeds", seeds) as advance:
            advance(0)
            for done, (_, result) in enumerate(
                runner.results(
                    Attempt(seed, timeout, order_for(seed), targets, follows_files=not seed) for seed in range(seeds)
                ),
                1,
            ):
                tally.add(result)
                advance(done)
        # A second run of some seeds gives the values that differ, and shows whether a seed repeats.
        for _, result in runner.results(
            [Attempt(seed, timeout, order_for(seed), targets, True) for seed in tally.seeds_to_repeat()]
        ):
            tally.add_repeat(result)
        if (failed := tally.failure_to_shrink()) is not None and failed.trial is not None:

            def try_all(orders: list[Order]) -> list[Trial]:
                attempts = [Attempt(failed.seed, timeout, order) for order in orders]
                return [
                    _by_its_ending(result) for _, result in sorted(runner.results(attempts), key=operator.itemgetter(0))
                ]

            tally.shrunk = failed.seed, play(shrunk(_by_its_ending(failed)), try_all)
    return tally


def _aim(runner: Runner, base: Order, seeds: int, timeout: float) -> Callable[[int], Order | None]:
    ((_, watched),) = runner.results([Attempt(0, timeout, base)])
    if watched.trial is None or watched.calls:
        return lambda seed: None
    aims = Aims(watched.trial.analysis)
    return lambda seed: aims.order_for(seed, seeds, base)


def _by_its_ending(result: Result) -> Trial:
    return (result.trial or Trial(None, None, True))._replace(key=(result.status, result.error))
