"""Holds the search to the model of the kernel: `python -m interpreter.compare_processes METHOD FIRST_SEED COUNT`."""

import collections
import functools
import importlib
import sys
import tempfile
from pathlib import Path
from unittest import mock

from helpers import reruns_of

from asyncgraph.watch.instrument import Rewrites
from asyncgraph.watch.patches import watching

from .compare import _Prover, _QuickProver, judged
from .processes import draw, outcomes, source


def compare(seed, method, replays=True):
    with tempfile.TemporaryDirectory() as folder, mock.patch("sys.path", [folder, *sys.path]):
        Path(folder, f"drawn_{seed}.py").write_text(source(draw(seed)))
        main = functools.partial(importlib.import_module(f"drawn_{seed}").main, method)
        try:
            return judged(reruns_of(main, kind=_Prover if replays else _QuickProver), outcomes(draw(seed)))
        finally:
            del sys.modules[f"drawn_{seed}"]


if __name__ == "__main__":
    method, first, count = sys.argv[1], *map(int, sys.argv[2:])
    tally, Rewrites.are_kept = collections.Counter(), True
    with watching:
        for seed in range(first, first + count):
            verdict, reason, runs = compare(seed, method, replays=not seed % 5)
            tally.update({verdict: 1, "runs": runs})
            if reason:
                print(f"{seed}: {verdict} after {runs} runs: {reason}"[:300], flush=True)
    print(dict(tally))
    sys.exit(tally["wrong"] > 0 or tally["unfinished"] * 100 > count)
