"""A long search spreads over processes or a cluster, and says how much is left."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from helpers import cli, in_threads, interruptible, reruns_of

import asyncgraph as ag
from asyncgraph.search.rerun import Reruns

READERS = """
import threading
value, seen = 0, [None] * {count}
def write():
    global value
    value = 1
def read(place):
    seen[place] = value
threads = [threading.Thread(target=write), *(threading.Thread(target=read, args=[n]) for n in range({count}))]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(sum(seen))
"""


def found_by(report):
    return report["program"]["complete"], {outcome["stdout"] for outcome in report["program"]["outcomes"]}


@pytest.mark.slow
def test_a_cluster_finds_every_outcome_even_when_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    (script := tmp_path / "readers.py").write_text(READERS.format(count=7))
    (needy := tmp_path / "needy.py").write_text("open('input.txt')" + READERS.format(count=1))
    (tmp_path / "input.txt").touch()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        spread = ["--json", "--cluster", cluster.scheduler_address, "--max-seconds", 200]
        process = interruptible([sys.executable, "-m", "asyncgraph", "explore", script, *spread], cwd=tmp_path)
        while cluster.scheduler.n_tasks < 30 and process.poll() is None:
            time.sleep(0.02)
        os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
        assert process.poll() is None
        assert found_by(json.loads(process.communicate(timeout=250)[0])) == (True, {f"{n}\n" for n in range(8)})
        refused = cli("explore", needy, *spread, cwd=tmp_path)
        assert refused.returncode == 2 and "input.txt" in refused.stderr and "--copy" in refused.stderr
        assert cli("explore", needy, *spread, "--copy", "input.txt", cwd=tmp_path).returncode == 1


@pytest.mark.slow
def test_a_terminal_shows_how_much_is_left(tmp_path):
    pty = pytest.importorskip("pty")
    (script := tmp_path / "readers.py").write_text(READERS.format(count=12).replace("sum(seen)", ""))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "asyncgraph", "explore", script, "--max-states", "150", "--max-seconds", "200"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL, stderr=theirs)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while block := terminal.read(4096):
            shown += block
    assert process.wait() == 3
    assert b"orders of the program" in shown and b" more" in shown


def test_the_estimate_comes_down_to_nothing():
    estimates = []

    class Noting(Reruns):
        def _try_branches(self, tree, base):
            count = yield from super()._try_branches(tree, base)
            estimates.append((tree.estimate(), len(tree)))
            return count

    def main():
        box, seen = [0], [None] * 7
        in_threads(lambda: box.__setitem__(0, 1), *(lambda n=n: seen.__setitem__(n, box[0]) for n in range(7)))

    assert reruns_of(main, kind=Noting).evidence.is_stable()
    assert estimates[0][0] is None and estimates[-1] == (0, 0)
    assert all(estimate >= waiting for estimate, waiting in estimates if estimate is not None)


def test_only_the_runs_that_look_for_conflicts_have_hooks():
    has_hooks, box = [], [0]

    async def write():
        await asyncio.sleep(0.001)
        box[0] = 1

    async def main():
        has_hooks.append(len(sys._getframe().f_code.co_consts) > constants)
        await asyncio.gather(write(), write())

    constants = len(main.__code__.co_consts)
    assert ag.explore(main).stable
    assert has_hooks[0] and not has_hooks[-1]
