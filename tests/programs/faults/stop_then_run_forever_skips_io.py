"""stop() before run_forever() should poll once and run the callbacks of ready I/O, as the docs of run_forever
promise.
"""

import pathlib
import subprocess
import sys
import tempfile

SCRIPT = """
import asyncio, socket
loop, (ours, theirs), seen = asyncio.new_event_loop(), socket.socketpair(), []
theirs.send(b"x")
loop.add_reader(ours, lambda: seen.append(ours.recv(1)))
loop.stop()
loop.run_forever()
assert seen == [b"x"], seen
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "s.py").write_text(SCRIPT)
    options = dict(cwd=folder, capture_output=True, text=True, timeout=8)
    assert subprocess.run([sys.executable, "s.py"], **options).returncode == 0, "it fails on plain Python too"
    for seed in range(6):
        command = [sys.executable, "-m", "asyncgraph", "run", "s.py", "--policy", "adversarial", "--seed", str(seed)]
        try:
            done = subprocess.run(command, **options)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"seed {seed} hangs, and plain Python ends at once") from None
        assert done.returncode == 0, f"seed {seed} fails a program that Python always passes:\n{done.stderr[-900:]}"
