"""A thread's call_soon_threadsafe on a loop that closes meanwhile should succeed or raise RuntimeError, as asyncio
documents.
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = """
import asyncio, threading
errors = []
def report(loop):
    try:
        loop.call_soon_threadsafe(int)
    except RuntimeError:
        pass
    except Exception as error:
        errors.append(error)
async def main():
    thread = threading.Thread(target=report, args=(asyncio.get_running_loop(),))
    thread.start()
    return thread, asyncio.get_running_loop().call_soon_threadsafe
thread, kept = asyncio.run(main())
thread.join()
assert not errors, errors
try:
    kept(int)
except RuntimeError:
    pass
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=8)
    assert subprocess.run([sys.executable, "s.py"], **options).returncode == 0, "it fails on plain Python too"
    for seed in range(4):
        command = [sys.executable, "-m", "asyncgraph", "run", "s.py", "--policy", "adversarial", "--seed", str(seed)]
        try:
            done = subprocess.run(command, **options)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"seed {seed} hangs, and plain Python ends at once") from None
        assert done.returncode == 0, f"seed {seed} fails a program that Python always passes:\n{done.stderr[-900:]}"
