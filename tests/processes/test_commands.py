"""The commands and the plugin on programs of several processes, and what is left when they end."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import process_programs
import pytest
from helpers import TESTS, cli, interruptible, with_the_command

import asyncgraph as ag

pytestmark = pytest.mark.slow
DEADLOCK = """\
import fcntl, multiprocessing
def move(first, second):
    with open(first) as one, open(second) as other:
        fcntl.flock(one, fcntl.LOCK_EX)
        fcntl.flock(other, fcntl.LOCK_EX)
workers = [multiprocessing.get_context("fork").Process(target=move, args=each) for each in ("ab", "ba")]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
"""
ENDLESS = """\
import multiprocessing, os, sys, time
from multiprocessing import shared_memory

def work(lock, log, spins):
    with open(log, "a") as file:
        print(os.getpid(), file=file)
    while spins:
        pass
    time.sleep(10**9)

if __name__ == "__main__":
    spawn, log = multiprocessing.get_context("spawn"), sys.argv[1]
    lock, block = spawn.Lock(), shared_memory.SharedMemory(create=True, size=1)
    is_a_rerun = os.path.exists(log + ".first")
    if sys.argv[2] == "in a rerun" and not is_a_rerun:
        open(log + ".first", "w").close()
        (worker := spawn.Process(target=abs, args=(1,))).start()
        worker.join()
        sys.exit(block.unlink())
    with open(log, "a") as file:
        print(block.name, lock._semlock.name.replace("/", "sem."), file=file)
    workers = [spawn.Process(target=work, args=(lock, log, spins)) for spins in (False, True)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
"""
SUITE = """\
import multiprocessing, subprocess, sys
import pytest
FORK, LEFT = multiprocessing.get_context("fork"), []
ECHO = [sys.executable, "-c", "print(input() * 2)"]

def add_one(path):
    count = int(path.read_text() or 0)
    path.write_text(str(count + 1))

def test_racy(tmp_path):
    (path := tmp_path / "count.txt").write_text("0")
    workers = [FORK.Process(target=add_one, args=(path,)) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert path.read_text() == "2"

def test_leaves_a_child():
    LEFT[:] = [subprocess.Popen(ECHO, stdin=subprocess.PIPE, stdout=subprocess.PIPE)]

def test_uses_that_child():
    assert LEFT[0].communicate(b"a")[0] == b"aa\\n"

@pytest.fixture(scope="module")
def pool():
    with FORK.Pool(1) as pool:
        yield pool

def test_uses_a_wider_pool(pool):
    assert pool.map(abs, [-1]) == [1]
"""


def test_a_deadlock_says_who_holds_what_and_repeats(tmp_path):
    for name, text in {"a": "", "b": "", "script.py": DEADLOCK}.items():
        (tmp_path / name).write_text(text)
    (race,) = json.loads(cli("explore", "script.py", "--json", cwd=tmp_path).stdout)["races"]
    assert [(each["actor"], each["action"], each["line"]) for each in race["accesses"]] == [
        ("process move #1", "holds the lock of file a", 4),
        ("process move #1", "waits for the lock of file b", 5),
        ("process move #2", "holds the lock of file b", 4),
        ("process move #2", "waits for the lock of file a", 5),
    ]
    assert race["fix"]["verified"]
    replay = cli(*shlex.split(race["command"])[1:], cwd=tmp_path)
    assert replay.returncode == 1 and "process move #2 holds the lock of file b, which it took at" in replay.stderr


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize(
    ("when", "how"),
    [
        ("at first", signal.SIGKILL),
        ("at first", signal.SIGINT),
        ("at first", None),
        ("in a rerun", signal.SIGKILL),
        ("in a rerun", signal.SIGINT),
    ],
)
def test_no_child_semaphore_or_shared_memory_is_left(tmp_path, when, how):
    (folder := tmp_path / "program").mkdir()
    (folder / "script.py").write_text(ENDLESS)
    (log := tmp_path / "log").touch()
    limit = ["--max-seconds", "1"] if how is None else []
    command = [sys.executable, "-m", "asyncgraph", "explore", "script.py", "--jobs", "1", *limit, "--", log, when]
    with interruptible(command, cwd=folder, stderr=subprocess.DEVNULL, process_group=0) as process:
        assert soon(lambda: len(log.read_text().split()) >= 4)
        if how is not None:  # a terminal sends Ctrl-C to the whole group
            (os.killpg if how is signal.SIGINT else os.kill)(process.pid, how)
        assert process.wait(120) != 0
    words = log.read_text().split()
    assert soon(lambda: not any(is_running(word) or os.path.exists(f"/dev/shm/{word}") for word in words))


def test_a_suite_is_searched_and_keeps_the_children_that_it_leaves(tmp_path):
    (tmp_path / "test_it.py").write_text(SUITE)
    command = ["pytest", "-q", "--asyncgraph", "--asyncgraph-report=report.json"]
    output = subprocess.run(command, cwd=tmp_path, env=with_the_command(), capture_output=True, text=True).stdout
    report = json.loads((tmp_path / "report.json").read_text())
    verdicts = {test["id"].partition("::")[2]: test["verdict"] for test in report["tests"]}
    assert "1 failed, 3 passed" in output and "one lock that the processes share" in output
    assert (verdicts["test_racy"], verdicts["test_uses_a_wider_pool"]) == ("unstable", "undecided")
    assert report["races"][0]["resources"] == ["file count.txt"]


@pytest.mark.parametrize(
    "words", [["-c", "import sys; print(sys.argv, sys.path[0], sorted(globals())); 1 / 0", "é x"], ["é x.py", "-c"],
              ["-I", "-W", "error", "-m", "json.tool", "missing"], ["missing.py"]]
)  # fmt: skip
def test_a_subprocess_sees_what_it_would_without_us(tmp_path, words):
    (tmp_path / "é x.py").write_bytes(
        b"\xef\xbb\xbfimport sys\r\nprint(sys.argv, sys.orig_argv, sys.path[0], __file__, sorted(globals()))\r\n"
    )

    def run():
        done = subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True)
        return done.args, done.returncode, done.stdout, done.stderr.splitlines()[-1:]

    assert ag.run(run, seed=0) == run()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="its switch points are named after Python's own functions")
def test_stored_schedules_of_processes_keep_their_outcomes():
    for name, samples in json.loads((TESTS / "formats" / "schedules_v4.json").read_text()).items():
        for schedule, outcome in samples.items():
            assert repr(ag.run(getattr(process_programs, name), schedule=schedule)) == outcome
