"""`explore --assume-nothing` should not say stable for two pool threads that fill one cache with no lock, which stock
Python does once or twice.
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = r"""
import hashlib
from concurrent.futures import ThreadPoolExecutor
cache={}; made=[]
def get(k):
    if k not in cache:
        v=hashlib.pbkdf2_hmac("sha256",b"x",b"y",2000); made.append(k); cache[k]=v
    return cache[k]
with ThreadPoolExecutor(2) as p: list(p.map(get,"aa"))
print(len(made))
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=25)
    done = subprocess.run(
        [*CLI, "explore", "s.py", "--jobs", "1", "--max-seconds", "10", "--assume-nothing", "-q"], **options
    )
    assert done.returncode in (1, 3), (
        f"exit {done.returncode} under --assume-nothing, though threads were never preempted: {done.stdout!r}"
    )
