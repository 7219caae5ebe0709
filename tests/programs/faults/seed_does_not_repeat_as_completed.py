"""One seed should give one output for `concurrent.futures.as_completed`, which now follows the addresses of its
futures."""

import pathlib
import subprocess
import tempfile

SCRIPT = """
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
with ThreadPoolExecutor(3) as pool:
    futures = [pool.submit(int, n) for n in range(8)]
    time.sleep(1)
    print([future.result() for future in as_completed(futures)])
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "program.py").write_text(SCRIPT)
    command = ["asyncgraph", "run", "program.py", "--seed", "0"]
    outputs = {subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout for _ in range(8)}
assert len(outputs) == 1, outputs
