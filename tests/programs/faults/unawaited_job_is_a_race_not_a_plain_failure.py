"""A test that passes on stock Python only because a pool's new thread runs first is reported as a race, not as
failing in every order."""

import pathlib
import subprocess
import sys
import tempfile

TEST = """
from concurrent.futures import ThreadPoolExecutor

def test_it_sends():
    sent = []
    def send(text):
        sent.append(text)
    pool = ThreadPoolExecutor(1)
    pool.submit(send, "hello")
    assert sent == ["hello"]
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)

    def run(*flags):
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "--tb=line", *flags],
            cwd=folder,
            timeout=100,
            capture_output=True,
            text=True,
        )

    print("stock exit status:", run().returncode)
    flagged = run("--asyncgraph").stdout
print(flagged[-600:])
sys.exit("fails in every order" in flagged or "1 unstable" not in flagged)
