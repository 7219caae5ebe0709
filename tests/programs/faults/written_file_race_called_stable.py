"""`explore --assume-nothing` should not say stable when its own reruns leave "draft" or "final" in the file that the
script writes.
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = r"""
import asyncio, pathlib
async def save(t):
    await asyncio.sleep(0.01); pathlib.Path("out.txt").write_text(t)
async def main(): await asyncio.gather(save("draft"),save("final"))
asyncio.run(main())
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=25)
    done = subprocess.run(
        [*CLI, "explore", "s.py", "--jobs", "1", "--max-seconds", "10", "--assume-nothing", "-q"], **options
    )
    assert done.returncode in (1, 3), (
        f"exit {done.returncode} under --assume-nothing, though out.txt differs between its runs: {done.stdout!r}"
    )
