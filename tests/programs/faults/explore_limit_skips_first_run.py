"""`explore --max-seconds 1`, which the help says is "for the whole program", should not take over 20 s on a service
that polls forever."""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = r"""
import asyncio, hashlib
async def main():
    while True:
        hashlib.pbkdf2_hmac("sha256", b"job", b"salt", 1000)
        await asyncio.sleep(1)
asyncio.run(main())
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=25)
    try:
        subprocess.run([*CLI, "explore", "s.py", "--jobs", "1", "--max-seconds", "1"], **options | {"timeout": 20})
    except subprocess.TimeoutExpired:
        raise AssertionError("still running after 20 s, with a limit of 1 s") from None
