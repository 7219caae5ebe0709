"""Three workers drain a queue, and one of them can get exactly jobs 0 and 2, also under `preempt`."""

import json
import pathlib
import subprocess

PROGRAM = """
import queue
import threading

jobs, shares = queue.Queue(), [[], [], []]
for job in [0, 1, 2, 3, None, None, None]:
    jobs.put(job)


def work(share):
    while (job := jobs.get()) is not None:
        share.append(job)


threads = [threading.Thread(target=work, args=[share]) for share in shares]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
assert [0, 2] not in shares
"""
pathlib.Path("program.py").write_text(PROGRAM)
done = subprocess.run(
    ["asyncgraph", "explore", "program.py", "--json", "--fault", "preempt"], capture_output=True, text=True
)
report = json.loads(done.stdout)
assert report["verdict"] == "unstable", report["verdict"]
