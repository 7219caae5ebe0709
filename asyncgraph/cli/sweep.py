"""`asyncgraph sweep`: runs the seeds, on local processes or a Dask cluster."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from ..errors import MissingExtraError
from .output import progress, report, report_json
from .script import Script
from .seed_client import SeedJob, run_seed, stop_servers
from .status import BadInput
from .tally import Tally

_CLUSTER_JOBS = 128  # twice as many seeds are handed out at a time
MAX_COPIED_BYTES = 256 * 2**20


def sweep_command(
    script: Path,
    arguments: Sequence[str],
    seeds: int,
    policy: str,
    data_seed: int,
    by: str,
    jobs: int | None,
    cluster: str | None,
    timeout: float,
    copies: Sequence[Path],
    workdir: Path | None,
    tensorflow: bool,
    max_runs: int | None,
    as_json: bool,
) -> int:
    settings = Script(script, list(arguments), policy, 0, data_seed, tensorflow, max_runs)
    settings.load_policy()
    if not hasattr(os, "fork"):
        raise BadInput("sweep forks a process for each seed, which this system cannot do.")
    if tensorflow and not cluster and importlib.util.find_spec("tensorflow") is None:
        raise MissingExtraError.needed("--tensorflow", "tensorflow")
    if workdir is not None and any(workdir.glob("seed-*")):
        raise BadInput(f"{workdir} holds the directories of an earlier sweep. Name another, or remove them.")
    fields = {name: value for name, value in dataclasses.asdict(settings).items() if name != "path"}
    kept = None if workdir is None else str(workdir.resolve())
    job = SeedJob(str(script.resolve()), script.read_bytes(), fields, _read(copies), [os.getcwd()], timeout, kept)
    tally, jobs = Tally(settings, seeds, by), jobs or (_CLUSTER_JOBS if cluster else os.cpu_count() or 1)
    with _executor(cluster, jobs) as executor, contextlib.suppress(KeyboardInterrupt):
        with progress("seeds", seeds) as advance:
            advance(0)
            for done, result in enumerate(_results(executor, job, range(seeds), jobs, details=False), 1):
                tally.add(result)
                advance(done)
        # A second run of some seeds gives the values that differ, and shows whether a seed repeats.
        for result in _results(executor, job, tally.seeds_to_repeat(), jobs, details=True):
            tally.add_repeat(result)
    if as_json:
        report_json("sweep", tally.status(), **tally.as_json())
    else:
        report(tally.as_text())
    return tally.status()


def _read(copies: Sequence[Path]) -> dict[str, bytes]:
    """Each path keeps its place below the current directory; one from elsewhere goes to the top."""
    found: dict[str, Path] = {}
    for given in (Path(os.path.abspath(path)) for path in copies):
        base = Path.cwd() if given.is_relative_to(Path.cwd()) else given.parent
        found |= {str(file.relative_to(base)): file for file in (given, *given.rglob("*")) if file.is_file()}
    if sum(file.stat().st_size for file in found.values()) > MAX_COPIED_BYTES:
        raise BadInput(f"--copy takes up to {MAX_COPIED_BYTES // 2**20} MB. Open larger inputs by absolute path.")
    return {name: file.read_bytes() for name, file in found.items()}


@contextlib.contextmanager
def _executor(cluster: str | None, jobs: int) -> Iterator[futures.Executor]:
    if cluster is None:
        pool = futures.ThreadPoolExecutor(jobs)
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop_servers()
        return
    try:
        import distributed
    except ImportError:
        raise MissingExtraError.needed("--cluster", "cluster") from None
    try:
        client = distributed.Client(cluster, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot reach a Dask scheduler at {cluster}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


def _results(
    executor: futures.Executor, job: SeedJob, seeds: Iterable[int], jobs: int, details: bool
) -> Iterator[dict[str, Any]]:
    remaining = iter(seeds)
    pending: dict[futures.Future[dict[str, Any]], int] = {}
    while True:
        for seed in itertools.islice(remaining, jobs * 2 - len(pending)):
            pending[executor.submit(run_seed, job, seed, details)] = seed
        if not pending:
            return
        for future in futures.wait(pending, return_when=futures.FIRST_COMPLETED).done:
            try:
                yield future.result()
            except Exception as error:
                raise BadInput(f"Seed {pending[future]} could not be run. {type(error).__name__}: {error}") from None
            del pending[future]
