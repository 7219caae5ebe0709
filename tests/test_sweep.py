"""`asyncgraph sweep`."""

import json
import os
import shlex
import signal
import sys
import time

import pytest
from helpers import cli, interruptible, write_script

RACE = """
import os, sys, time
x = tf.Variable(0)
session = tf.Session()
session.run(x.initializer)
session.run(tf.group([tf.assign(x, n) for n in (1, 2, 3)]))
winner = session.run(x)
"""


def sweep(script, *options, **settings):
    result = cli("sweep", script, "--json", *options, **settings)
    return result.returncode, json.loads(result.stdout)


def groups(report):
    return {(group["status"], tuple(group["seeds"])) for group in report["groups"]}


@pytest.mark.slow
def test_groups_their_first_difference_and_their_commands(tmp_path):
    script = write_script(tmp_path, RACE + "print(winner > 1, file=sys.stdout); print(winner, file=sys.stderr)")
    status, report = sweep(script, "--seeds", 12)
    assert (status, [group["count"] for group in report["groups"]]) == (1, [4, 4, 4])
    difference = report["first_difference"]
    assert (difference["call"], difference["site"], difference["name"]) == (2, "script.py:7", "variable Variable")
    winners = [cli(*shlex.split(group["command"])[1:]).stderr.split()[-1] for group in report["groups"]]
    assert winners[:2] == difference["values"]
    assert len(sweep(script, "--seeds", 12, "--by", "stdout")[1]["groups"]) == 2
    assert sweep(script, "--seeds", 12, "--max-runs", 1)[0] == 0


def test_seeds_share_no_state_and_no_files(tmp_path):
    source = """
    import os, numpy
    print(hasattr(numpy, "mark"), sorted(os.listdir()), tf.constant(0).name, open("data/in.txt").read())
    numpy.mark = open("out.txt", "w").write("mine")
    """
    script = write_script(tmp_path, source)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "in.txt").write_text("input")
    options = ["--seeds", 6, "--jobs", 1, "--by", "stdout"]
    assert sweep(script, *options, "--copy", "data", "--workdir", "kept", cwd=tmp_path)[0] == 0
    assert sorted(path.parent.name for path in tmp_path.rglob("out.txt")) == [f"seed-{n}" for n in range(6)]
    assert cli("sweep", script, "--workdir", "kept", cwd=tmp_path).returncode == 2
    assert sweep(script, *options, cwd=tmp_path)[0] == 0
    assert not (tmp_path / "out.txt").exists()


@pytest.mark.slow
def test_a_crashed_or_hung_seed_is_a_group_of_its_own(tmp_path):
    script = write_script(tmp_path, RACE + "[None, os.abort, lambda: time.sleep(99), list][winner]()")
    status, report = sweep(script, "--seeds", 3, "--timeout", 3)
    assert (status, sorted(group["status"] for group in report["groups"])) == (
        1,
        ["crashed (Aborted)", "exit 0", "timed out"],
    )


@pytest.mark.slow
def test_a_seed_that_times_out_as_it_starts_is_killed_too(tmp_path):
    script = write_script(tmp_path, "import time\ntime.sleep(2)\nopen('survived', 'w')")
    _, report = sweep(script, "--seeds", 100, "--timeout", 1e-5, "--workdir", tmp_path / "seeds")
    assert [(group["status"], group["count"]) for group in report["groups"]] == [("timed out", 100)]
    time.sleep(3)
    assert not list(tmp_path.glob("seeds/*/survived"))


def test_a_seed_that_does_not_repeat_is_called_out(tmp_path):
    script = write_script(tmp_path, "import time\ntf.Session().run(tf.constant(time.time_ns()))")
    assert "another source of variation" in cli("sweep", script, "--seeds", 2).stdout


def sweep_in_background(tmp_path, *options):
    script = write_script(tmp_path, RACE + "time.sleep(0.05)")
    command = [sys.executable, "-m", "asyncgraph", "sweep", script, "--json", "--workdir", tmp_path / "seeds", *options]
    return script, interruptible(command)


def wait_for_some_seeds(tmp_path, process):
    while len(list(tmp_path.glob("seeds/*"))) < 8 and process.poll() is None:
        time.sleep(0.02)


def test_ctrl_c_prints_what_is_known(tmp_path):
    _, process = sweep_in_background(tmp_path, "--seeds", "100000", "--jobs", "2")
    wait_for_some_seeds(tmp_path, process)
    process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate(timeout=60)[0])
    assert 0 < report["finished"] == sum(group["count"] for group in report["groups"]) < 100_000


@pytest.mark.slow
def test_a_cluster_gives_the_same_groups_even_when_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 0, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        script, process = sweep_in_background(tmp_path, "--seeds", "60", "--cluster", cluster.scheduler_address)
        while not cluster.scheduler.tasks and process.poll() is None:
            time.sleep(0.02)
        source = script.read_text()
        script.unlink()  # before there are workers, so that they have only what was sent to them
        cluster.scale(2)
        client.wait_for_workers(2, timeout=60)
        victim = next(iter(client.run(os.getpid).values()))
        wait_for_some_seeds(tmp_path, process)
        os.kill(victim, signal.SIGKILL)
        assert process.poll() is None
        report = json.loads(process.communicate(timeout=200)[0])
    script.write_text(source)
    assert groups(report) == groups(sweep(script, "--seeds", 60)[1])


@pytest.mark.slow
@pytest.mark.parametrize("pinned", ["seed=7", "policy='fifo'"])
def test_a_race_whose_order_the_script_fixes_is_undecided_not_stable(tmp_path, pinned):
    status, report = sweep(write_script(tmp_path, RACE.replace("Session()", f"Session({pinned})")), "--seeds", 8)
    assert (status, len(report["groups"])) == (3, 1)
    assert report["warnings"] == ["the run call at script.py:7 can race, but the script fixes its order"]
    calm = RACE.replace("Session()", f"Session({pinned})").replace("(1, 2, 3)", "(1,)")
    assert sweep(write_script(tmp_path, calm), "--seeds", 8)[0] == 0
