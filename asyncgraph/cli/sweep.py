"""`asyncgraph sweep`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..scripts.script import Script
from ..scripts.status import STATUSES, BadInput
from ..scripts.sweeping import run_seeds
from ..scripts.terminal import report, report_json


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
    tally = run_seeds(settings, seeds, by, jobs, cluster, timeout, copies, workdir)
    evidence = tally.evidence()
    verdict = evidence.verdict(assume_nothing)
    if as_json:
        report_json("sweep", verdict, evidence, **tally.as_json())
    else:
        report(tally.as_text(verdict, evidence))
    return STATUSES[verdict]
