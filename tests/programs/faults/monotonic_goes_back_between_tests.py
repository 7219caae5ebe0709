"""time.monotonic() should never go backwards from one seeded test to the next, since wider fixtures keep its
readings.
"""

import pathlib
import subprocess
import sys
import tempfile

TEST = """
import asyncio, time, pytest

@pytest.fixture(scope="module")
def stamps():
    return []

@pytest.mark.asyncio
@pytest.mark.parametrize("turn", [1, 2])
async def test_stamps_rise(stamps, turn):
    stamps.append(time.monotonic())
    await asyncio.sleep(1)
    stamps.append(time.monotonic())
    assert stamps == sorted(stamps)
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short"]
    options = dict(cwd=folder, capture_output=True, text=True, timeout=9)
    plain = subprocess.run(command, **options)
    done = subprocess.run([*command, "--asyncgraph-seeds=1"], **options)
assert plain.returncode == 0, "it fails without seeds too"
assert done.returncode == 0, f"a false alarm under seeds:\n{done.stdout[-1200:]}"
