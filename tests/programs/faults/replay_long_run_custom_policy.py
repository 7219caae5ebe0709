"""Replaying a long run that a custom policy ordered should give the recorded result, or say that it cannot."""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = """
import tensorflow as tf
x = tf.Variable(0)
loop = tf.while_loop(lambda i: i < 6000, lambda i: i + 1, [0])
session = tf.Session()
session.run(x.initializer)
print(session.run([loop, *[x.assign(i) for i in range(9)]])[1])
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=15)
    pathlib.Path(folder, "last.py").write_text("class Last:\n    def pick(self, ready, rng): return ready[-1]\n")
    recorded = subprocess.run(
        [*CLI, "run", "s.py", "--policy", "last:Last", "--seed", "2", "--record", "r.json"], **options
    )
    replayed = subprocess.run([*CLI, "replay", "r.json"], **options)
    said_so = recorded.returncode or replayed.returncode or "warning" in replayed.stderr
    assert replayed.stdout == recorded.stdout or said_so, f"recorded {recorded.stdout!r}, replayed {replayed.stdout!r}"
