"""The replay command that `explore` prints should give the script the same arguments, also a tab or an ideographic
space.
"""

import pathlib
import shlex
import subprocess
import sys
import tempfile

SCRIPT = r"""
import asyncio, sys
log = []
async def add(name):
    await asyncio.sleep(0.01)
    log.append(name)
async def main():
    await asyncio.gather(add("a"), add("b"))
asyncio.run(main())
print(log, ascii(sys.argv[1:]))
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=25)
    given = ["--sep", "\t", "\u5c71\u7530\u3000\u592a\u90ce"]
    done = subprocess.run([*CLI, "explore", "s.py", "--jobs", "1", "-q", "--", *given], **options)
    command = next(line for line in done.stdout.splitlines() if "replay 2: " in line).split(": asyncgraph", 1)[1]
    again = subprocess.run(["bash", "-c", shlex.join(CLI) + command], **options)
    assert ascii(given) in again.stdout, f"given {ascii(given)}, but the replay prints {again.stdout!r}"
