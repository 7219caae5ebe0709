"""A sequential test that repeats a function with no loop in it, only a handled exception, passes under --asyncgraph
(it fails on Python 3.12)."""

import pathlib
import subprocess
import sys
import tempfile

TEST = """
import asyncio, os

def refuse_in_a_loop(work, *args, **kwargs):
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        if not os.environ.get("ANY_FLAG"):
            raise TypeError("a loop is running")
    return work(*args, **kwargs)

def nest(depth):
    return refuse_in_a_loop(nest, depth - 1) if depth else 0

def test_plain():
    assert nest(8) == 0
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)
    sys.exit(
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "--tb=line", "--asyncgraph"], cwd=folder, timeout=100
        ).returncode
    )
