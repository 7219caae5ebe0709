"""A first `pytest --asyncgraph-baseline` run that Ctrl-C cuts short should not write a baseline that lacks today's
races."""

import pathlib
import subprocess
import tempfile

TEST = """
import asyncio, os, signal
def test_first():
    pass
def test_the_user_presses_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
def test_racy():
    async def main():
        return await next(asyncio.as_completed([asyncio.create_task(asyncio.sleep(1, n)) for n in (1, 2)]))
    assert asyncio.run(main()) == 1
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)
    command = ["pytest", "-q", "--asyncgraph", "--asyncgraph-baseline", "races.json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 2, done.stdout
    assert not pathlib.Path(folder, "races.json").exists(), done.stdout
