"""Times asyncgraph and its peers on the same work, and prints the ratios: `python tests/benchmarks/run.py`.

A peer that is not installed (tensorflow, detangle) has its rows skipped. Name sections to run only those.
"""

import gc
import os
import sys
from pathlib import Path

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
sys.path.append(str(Path(__file__).parents[1]))

from awaiting import controlled_tasks, overlap, pipelines
from commands import starting, sweeping
from running import first_runs, heavy_kernels, repeated_runs, scaling, scatters
from searching import coverage, searches
from training import training_steps, watching

import asyncgraph as ag

SECTIONS = [starting, sweeping, pipelines, overlap, controlled_tasks, heavy_kernels, scatters, scaling, searches]
SECTIONS += [repeated_runs, first_runs, training_steps, watching, coverage]

if __name__ == "__main__":
    print("| measure | figure | target | detail |\n|---|---|---|---|")
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
            ag.reset_default_graph()
            gc.collect()
