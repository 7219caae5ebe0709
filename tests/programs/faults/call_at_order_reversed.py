"""Callbacks that one task gives to call_at for different times should run in that order, which no load can change on
asyncio's heap.
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = """
import asyncio
async def main():
    loop, seen = asyncio.get_running_loop(), []
    when = loop.time() + 0.01
    loop.call_at(when, seen.append, 1)
    loop.call_at(when + 0.002, seen.append, 2)
    await asyncio.sleep(0.1)
    assert seen == [1, 2], seen
asyncio.run(main())
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=8)
    assert subprocess.run([sys.executable, "s.py"], **options).returncode == 0, "it fails on plain Python too"
    for seed in range(6):
        command = [sys.executable, "-m", "asyncgraph", "run", "s.py", "--policy", "adversarial", "--seed", str(seed)]
        try:
            done = subprocess.run(command, **options)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"seed {seed} hangs, and plain Python ends at once") from None
        assert done.returncode == 0, f"seed {seed} fails a program that Python always passes:\n{done.stderr[-900:]}"
