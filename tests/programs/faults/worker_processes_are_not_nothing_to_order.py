"""A test whose two worker processes race on a Redis key is not counted as having "nothing to order"."""

import pathlib
import subprocess
import sys
import tempfile

TEST = """
import multiprocessing, os, redis

def work():
    store = redis.from_url(os.environ["REDIS_URL"])
    store.set("ag:total", int(store.get("ag:total")) + 1)

def test_two_workers():
    store = redis.from_url(os.environ["REDIS_URL"])
    store.set("ag:total", 0)
    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert int(store.get("ag:total")) in (1, 2)
"""
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "test_it.py").write_text(TEST)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "--asyncgraph"]
    output = subprocess.run(command, cwd=folder, timeout=100, capture_output=True, text=True).stdout
print(output[-700:])
sys.exit("1 with nothing to order" in output)
