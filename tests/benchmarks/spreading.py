"""A long search on one core and on two, and on one Dask worker and on two."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import peer, row

# It has 2,048 classes of orders, and 8 outcomes.
PROGRAM = """
import threading
value, seen = 0, [None] * 11
def write():
    global value
    value = 1
def read(place):
    seen[place] = value
threads = [threading.Thread(target=write), *(threading.Thread(target=read, args=[n]) for n in range(11))]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(seen[:3])
"""


def search(folder, *options):
    """Its seconds and its report."""
    command = [sys.executable, "-P", "-m", "asyncgraph", "explore", "program.py", "--json", "--max-seconds", "600"]
    start = time.perf_counter()
    done = subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True)
    return time.perf_counter() - start, json.loads(done.stdout)


def on_workers(distributed, folder, count):
    """Each worker has a core of its own, which it shares with the scheduler and the command."""
    options = {"n_workers": count, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        return search(folder, "--cluster", cluster.scheduler_address)


def compare(measure, run):
    cores, results = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        os.sched_setaffinity(0, cores[:count])
        results.append(run(count))
    os.sched_setaffinity(0, cores)
    (one, first), (two, second) = [(seconds, report["program"]) for seconds, report in results]
    assert first["complete"] and second["complete"]
    assert {each["stdout"] for each in first["outcomes"]} == {each["stdout"] for each in second["outcomes"]}
    detail = f"{one:.1f} against {two:.1f} s; {first['orders']:,} and {second['orders']:,} runs"
    row(measure, f"{one / two:.2f}", "at least 1.7", detail)


def long_search():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(PROGRAM)
        compare("a long `explore`, one core over two", lambda count: search(folder, "--jobs", str(count)))
        if distributed := peer("distributed"):
            compare("the same, one Dask worker over two", lambda count: on_workers(distributed, folder, count))
        Path(folder, "program.py").write_text(PROGRAM.replace("seen[:3]", ""))
        for runs in (30, 300):
            doubts = " ".join(search(folder, "--max-states", str(runs))[1]["doubts"])
            row(f"its branches that are waiting after {runs} runs", re.search(r"at least ([\d,]+) more", doubts)[1])
