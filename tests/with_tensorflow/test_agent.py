"""Scripts under --python, on TensorFlow 1.15 or 2.x. Those in `programs/live` are model-labelled."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from helpers import PROGRAMS, apply_edits, cli, interruptible, labelled, with_the_command, write_script

pytestmark = pytest.mark.tensorflow

RACE = """
x = tf.Variable(1.0, name="x")
read, add = x * 1.0, tf.assign_add(x, 1.0)
"""
SESSION = """
session = tf.Session()
session.run(tf.global_variables_initializer())
"""


def needs_version_1():
    if "TENSORFLOW_PYTHON" not in os.environ:
        pytest.skip("needs TensorFlow 1.15")


def reported(command, script, python, *options):
    result = cli(command, script, "--python", python, "--json", "--quiet", *options)
    assert "Traceback" not in result.stderr, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("case", labelled("live"), ids=lambda case: case["case"])
def test_a_race_is_found_and_measured_and_ordinary_code_is_clean(case, python):
    if case["runs_on"] != "both":
        needs_version_1()
    if case["verdict"] == "race":
        report = reported("explore", case["script"], python)
        assert [race for run in report["runs"] for race in run["races"]]
        assert report["verdict"] == ("undecided" if case["case"] == "dataset_scratch" else "unstable")
    assert reported("check", case["script"], python, "--", "--fixed")["verdict"] == "stable"


@pytest.mark.parametrize(
    "call",
    [
        SESSION + "session.make_callable([read, add])()",
        SESSION + "handle = session.partial_run_setup([read, add])\nsession.partial_run(handle, [read, add])",
        SESSION + "(read + add).eval(session=session)",
        "with tf.train.Supervisor().managed_session() as session:\n    session.run([read, add])",
        "step = tf.train.get_or_create_global_step().assign_add(1)\nwith tf.control_dependencies([step]):\n"
        "    loss = read + add\ntf.contrib.slim.learning.train(loss, None, number_of_steps=2)",
    ],
    ids=["callable", "partial_run", "eval", "Supervisor", "slim"],
)
def test_every_way_in_is_seen(tmp_path, python, call):
    if "contrib" in call:
        needs_version_1()
    assert reported("check", write_script(tmp_path, RACE + call), python)["races"][0]["resources"] == ["x"]


def test_turning_off_eager_execution_keeps_resource_variables(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import tensorflow.compat.v1 as tf\ntf.disable_eager_execution()\nprint(tf.Variable(1).op.type)")
    assert cli("run", script, "--tensorflow").stdout == "VarHandleOp\n"


def test_orders_are_swept_recorded_and_replayed(tmp_path, python):
    script = write_script(tmp_path, RACE + SESSION + "print(session.run([read, add])[0])")
    groups = json.loads(cli("sweep", script, "--python", python, "--seeds", 4, "--json").stdout)["groups"]
    assert len(groups) == 2
    ((race,),) = [run["races"] for run in reported("explore", script, python)["runs"] if run["races"]]
    outputs = []
    for command in race["commands"]:
        words = [*shlex.split(command), "--record", tmp_path / "order.json"]
        outputs.append(subprocess.run(words, capture_output=True, text=True, env=with_the_command()).stdout)
        assert cli("replay", tmp_path / "order.json", "--python", python).stdout == outputs[-1]
    assert sorted(outputs) == ["1.0\n", "2.0\n"]


@pytest.mark.parametrize("name", ["wgan_clip", "target_blend", "two_optimizers", "read_beside_add"])
def test_pasted_advice_ends_the_race(tmp_path, python, name):
    script = tmp_path / "script.py"
    script.write_bytes((PROGRAMS / "live" / f"{name}.py").read_bytes())
    apply_edits([edit for race in reported("check", script, python)["races"] for edit in race["fix"]["edits"]])
    assert reported("check", script, python)["verdict"] == "stable"


def test_max_runs_ends_a_script_with_threads(tmp_path, python):
    source = """
import threading
def work():
    while True:
        session.run(add)
threads = [threading.Thread(target=work) for _ in range(2)]
[thread.start() for thread in threads], [thread.join() for thread in threads]"""
    report = reported("check", write_script(tmp_path, RACE + SESSION + source), python, "--max-runs", 200)
    assert report["assumptions"]


def is_gone(pid):
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        if not state or state.startswith("Z"):
            return True
        time.sleep(0.05)
    return False


def test_a_script_that_fails_or_dies_is_reported_plainly(tmp_path, python):
    failed = cli("check", write_script(tmp_path, "1 / 0"), "--python", python)
    assert failed.returncode == 2
    assert failed.stderr.strip().endswith("ZeroDivisionError: division by zero")
    died = cli("check", write_script(tmp_path, "import os\nos.kill(os.getpid(), 9)"), "--python", python)
    assert (died.returncode, died.stderr.splitlines()[-1]) == (2, "Error: The script's interpreter died (Killed).")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_prints_the_findings_and_no_agent_outlives_the_command(tmp_path, python, sent):
    ending = "session.run([read, add])\nimport os, time\nprint(os.getpid(), flush=True)\ntime.sleep(600)"
    script = write_script(tmp_path, RACE + SESSION + ending)
    process = interruptible([sys.executable, "-m", "asyncgraph", "check", script, "--python", python])
    agent = int(process.stdout.readline())
    process.send_signal(sent)
    assert ("race[fetch]" in process.communicate(timeout=30)[0]) == (sent == signal.SIGINT)
    assert is_gone(agent)
