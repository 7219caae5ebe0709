"""A program that deadlocks in every order has that as its finding: it is not undecided, and gets no advice about
`--copy`."""

import json
import pathlib
import subprocess

PROGRAM = """
import threading

lock = threading.Lock()


def take_and_keep():
    lock.acquire()


threads = [threading.Thread(target=take_and_keep) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
"""
pathlib.Path("program.py").write_text(PROGRAM)
done = subprocess.run(["asyncgraph", "explore", "program.py", "--json"], capture_output=True, text=True)
report = json.loads(done.stdout)
assert done.returncode == 1 and "--copy" not in done.stdout, (done.returncode, report["verdict"], report["doubts"])
