"""--asyncgraph-seeds should govern a plain test that runs a loop, as Starlette's TestClient does, or say that it left
it out.
"""

import pathlib
import subprocess
import sys
import tempfile

TEST = """
import asyncio

async def main():
    saved = []
    async def save(name):
        await asyncio.sleep(0.01)
        saved.append(name)
    await asyncio.gather(save("draft"), save("final"))
    return saved[-1]

def test_last_save_wins():
    assert asyncio.run(main()) == "final"
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--asyncgraph-seeds=10"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=18)
assert "seed" in done.stdout or "asyncgraph" in done.stdout, (
    f"no test was governed, and all it said was {done.stdout!r}"
)
