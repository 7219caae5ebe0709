"""A watchdog `signal.alarm` that the script sets and outlives on stock Python should not kill `explore` before its
verdict.
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = r"""
import asyncio, signal
signal.alarm(2)  # a watchdog
async def f(n):
    for _ in range(3): await asyncio.sleep(0.01)
async def main(): await asyncio.gather(*map(f,range(4))); print("ok")
asyncio.run(main())
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=25)
    assert subprocess.run([sys.executable, "s.py"], **options).returncode == 0
    done = subprocess.run([*CLI, "explore", "s.py", "--jobs", "1", "--max-seconds", "6", "-q"], **options)
    assert done.returncode in (0, 3), f"exit {done.returncode}, and the report is {done.stdout + done.stderr!r}"
