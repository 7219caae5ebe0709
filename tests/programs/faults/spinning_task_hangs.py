"""`run --max-seconds 1` should stop a task that spins without awaiting, as the manual promises for a program that
never ends (`explore` hangs on it too).
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = r"""
import asyncio
async def main():
    await asyncio.sleep(0.01)
    while True: pass
asyncio.run(main())
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=25)
    try:
        subprocess.run([*CLI, "run", "s.py", "--seed", "0", "--max-seconds", "1"], **options | {"timeout": 15})
    except subprocess.TimeoutExpired:
        raise AssertionError("still running after 15 s, with a limit of 1 s") from None
