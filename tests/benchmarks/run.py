"""Times asyncgraph and its peers on the same work, and prints the ratios: `python tests/benchmarks/run.py`.

A peer that is not installed (tensorflow, detangle) has its rows skipped. Name sections to run only those.
Each section has a process of its own, so that none pays for another's heap or threads.
"""

import os
import subprocess
import sys
from pathlib import Path

os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
sys.path.append(str(Path(__file__).parents[1]))

from awaiting import controlled_tasks, overlap, pipelines
from commands import starting, sweeping
from running import first_runs, heavy_kernels, repeated_runs, scaling, scatters
from searching import coverage, searches
from spreading import long_search
from suites import many_tests
from training import training_steps, watching
from watched import library_code, many_accesses, many_steps, many_tasks

SECTIONS = [starting, sweeping, pipelines, overlap, controlled_tasks, heavy_kernels, scatters, scaling, searches]
SECTIONS += [repeated_runs, first_runs, training_steps, watching, library_code, many_accesses, many_tasks]
SECTIONS += [many_steps, many_tests, long_search, coverage]

if __name__ == "__main__":
    sections = {section.__name__: section for section in SECTIONS}
    if sys.argv[1:2] == ["--here"]:
        sys.exit(sections[sys.argv[2]]())
    print("| measure | figure | target | detail |\n|---|---|---|---|", flush=True)
    for name in sys.argv[1:] or sections:
        # TensorFlow's kernels use every core, so beside them ours may too.
        threads = {} if sections[name] is training_steps else {"OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([sys.executable, __file__, "--here", name], env=os.environ | threads, check=True)
