"""`explore --assume-nothing` should not say stable when 45 sleeps of 1 ms race one of 55 ms, which stock asyncio ends
either way.
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = r"""
import asyncio
log=[]
async def a():
    for _ in range(45): await asyncio.sleep(0.001)
    log.append("a")
async def b():
    await asyncio.sleep(0.055); log.append("b")
async def main(): await asyncio.gather(a(),b())
asyncio.run(main()); print(log)
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=25)
    done = subprocess.run(
        [*CLI, "explore", "s.py", "--jobs", "1", "--max-seconds", "10", "--assume-nothing", "-q"], **options
    )
    assert done.returncode in (1, 3), (
        f"exit {done.returncode} under --assume-nothing, though each real sleep overshoots: {done.stdout!r}"
    )
