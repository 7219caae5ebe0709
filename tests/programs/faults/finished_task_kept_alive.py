"""A finished task and its result should be freed under `check` as on stock Python: the manual says that watching
keeps no object alive."""

import pathlib
import subprocess
import tempfile

SCRIPT = """
import asyncio, gc, weakref
class Reply:
    pass
async def fetch():
    await asyncio.sleep(0.001)
    return Reply()
async def main():
    reply = weakref.ref(await asyncio.create_task(fetch()))
    await asyncio.sleep(0.01)
    gc.collect()
    print("freed", reply() is None)
asyncio.run(main())
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "program.py").write_text(SCRIPT)
    done = subprocess.run(["asyncgraph", "check", "program.py"], cwd=folder, capture_output=True, text=True)
assert "freed True" in done.stdout, done.stdout + done.stderr
