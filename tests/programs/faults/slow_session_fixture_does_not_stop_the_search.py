"""The time of a one-off session fixture (migrations, say) is not taken for the cost of a rerun, so a cheap racy
test is still searched."""

import pathlib
import subprocess
import sys
import tempfile

TEST = """
import asyncio, subprocess, sys, pytest

@pytest.fixture(scope="session")
def migrated():
    subprocess.run([sys.executable, "-c", "import time; time.sleep(6)"])

def test_last_wins(migrated):
    seen = {}
    async def put(value):
        await asyncio.sleep(0.01)
        seen["value"] = value
    async def main():
        await asyncio.gather(put(1), put(2))
    asyncio.run(main())
    assert seen["value"] == 2
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "--asyncgraph", "--asyncgraph-budget", "10"]
    output = subprocess.run(command, cwd=folder, timeout=100, capture_output=True, text=True).stdout
print(output[-500:])
sys.exit("1 unstable" not in output)
