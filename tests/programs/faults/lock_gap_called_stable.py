"""`explore` should find the thread race between two `with lock:` blocks (check in one, act in the next), since a lock
is a point where the turn passes.
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = r"""
import hashlib, threading
from concurrent.futures import ThreadPoolExecutor
lock, stock = threading.Lock(), {"lamp": 1}
def buy(_):
    with lock:
        has_some = stock["lamp"] > 0
    if has_some:
        hashlib.pbkdf2_hmac("sha256", b"card", b"salt", 2000)
        with lock:
            stock["lamp"] -= 1
with ThreadPoolExecutor(2) as pool:
    list(pool.map(buy, range(2)))
print(stock)
"""
CLI = [sys.executable, "-m", "asyncgraph"]
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=25)
    done = subprocess.run([*CLI, "explore", "s.py", "--jobs", "1", "--max-seconds", "10", "-q"], **options)
    assert done.returncode == 1, f"stock Python leaves 0 or -1 lamps, but exit {done.returncode}: {done.stdout!r}"
