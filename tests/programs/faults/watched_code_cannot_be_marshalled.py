"""The code of a function should still go through `marshal` under `run`, as Keras and some job queues need."""

import pathlib
import subprocess
import tempfile

SCRIPT = """
import marshal, threading
def job(rows):
    return len(rows)
thread = threading.Thread(target=job, args=[[]])
thread.start()
thread.join()
marshal.dumps(job.__code__)
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "program.py").write_text(SCRIPT)
    done = subprocess.run(
        ["asyncgraph", "run", "program.py", "--seed", "0"], cwd=folder, capture_output=True, text=True
    )
assert done.returncode == 0, done.stderr
