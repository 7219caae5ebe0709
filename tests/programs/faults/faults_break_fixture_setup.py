"""Injected faults should strike the test's body, and spare the connect deadline of a fixture that sets it up."""

import pathlib
import subprocess
import sys
import tempfile

TEST = """
import asyncio, pytest

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.fixture
async def connection():
    async with asyncio.timeout(60):  # as in asyncpg.connect
        for _ in range(5):
            await asyncio.sleep(0.001)

@pytest.mark.anyio
async def test_nothing(connection):
    pass
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--asyncgraph-seeds=10",
        "--asyncgraph-fault=timeout",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=18)
assert done.returncode == 0, done.stdout.splitlines()[-1]
