"""A clock that was captured at import, as in field(default_factory=time.monotonic), should agree with
time.monotonic() in a seeded test.
"""

import pathlib
import subprocess
import sys
import tempfile

TEST = """
import asyncio, dataclasses, time, pytest

@dataclasses.dataclass
class Entry:
    made: float = dataclasses.field(default_factory=time.monotonic)

@pytest.mark.asyncio
async def test_a_new_entry_is_fresh():
    await asyncio.sleep(1.5)
    entry = Entry()
    assert time.monotonic() - entry.made < 1
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short"]
    options = dict(cwd=folder, capture_output=True, text=True, timeout=9)
    plain = subprocess.run(command, **options)
    done = subprocess.run([*command, "--asyncgraph-seeds=1"], **options)
assert plain.returncode == 0, "it fails without seeds too"
assert done.returncode == 0, f"a false alarm under seeds:\n{done.stdout[-1200:]}"
