"""`check` on scripts: its advice, its verdicts, and the ways to adopt it."""

import json
import shlex
import sys

import pytest
from helpers import GRAPHS, TESTS, apply_edits, cli, write_script

import asyncgraph as ag
from asyncgraph.compat.interop.files import read_graph_file

RUN = """
session = tf.Session()
session.run(tf.global_variables_initializer())
session.run(fetches)
"""
RACE = """
x = tf.Variable(1, name="x")
read = x * 2
write = x.assign(5)
fetches = [read, write]
"""
OTHER_RACE = """
y = tf.Variable(1, name="y")
session.run(y.initializer)
session.run([y.assign(2), y.assign(3)])
"""
HOGWILD = """
import threading
w = tf.Variable(1.0, name="w")
train = tf.train.GradientDescentOptimizer(0.1).minimize(w * w)
session, lock = tf.Session(), threading.Lock()
session.run(w.initializer)
def work():
    session.run(train)
threads = [threading.Thread(target=work) for _ in range(2)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(session.run(w))
"""
ADVISED = {
    "plain": RACE,
    "rebound": RACE.replace("write =", "kept = read\nread = None\nwrite =").replace("[read,", "[kept,"),
    "helper": """
def bump(variable):
    return variable.assign_add(1)
x = tf.Variable(1)
doubled = x * 2
fetches = {"doubled": doubled, "bumped": bump(x)}
""",
    "method": """
class Model:
    def __init__(self):
        self.w = tf.Variable(1.0)
        self.norm = tf.square(self.w)
        self.train = tf.train.GradientDescentOptimizer(0.1).minimize(
            self.w * self.w * 3
        )
model = Model()
fetches = [model.norm, model.train]
""",
    "comprehension": """
own, target = [tf.Variable(1.0), tf.Variable(2.0)], [tf.Variable(0.0), tf.Variable(0.0)]
train = tf.train.AdamOptimizer().minimize(own[0] * own[1], var_list=own)
copy = [t.assign(0.9 * t + 0.1 * o) for t, o in zip(target, own)]
fetches = [train, copy]
""",
    "two optimizers": """
a, b = tf.Variable(1.0), tf.Variable(2.0)
first = tf.train.AdamOptimizer().minimize(a * b * b, var_list=[a])
second = tf.train.GradientDescentOptimizer(0.1).minimize(-a * a * b, var_list=[b])
fetches = [first, second]
""",
}


def check(script, *options, **more):
    return json.loads(cli("check", script, "--json", *options, **more).stdout)


@pytest.mark.parametrize("name", ADVISED)
@pytest.mark.slow
def test_pasted_advice_ends_the_race(tmp_path, name):
    script = write_script(tmp_path, ADVISED[name] + RUN)
    fixes = [race["fix"] for race in check(script)["races"]]
    assert all(fix["edits"] for fix in fixes) or name == "rebound"
    for kind in ("edits", "other_edits"):
        if edits := [edit for fix in fixes for edit in fix[kind]]:
            write_script(tmp_path, ADVISED[name] + RUN)
            apply_edits(edits)
            assert check(script)["verdict"] == "stable", script.read_text()
    assert name != "plain" or fixes[0]["other_edits"]


@pytest.mark.parametrize(
    "comment, status",
    [("# asyncgraph: ignore[fetch]", 0), ("# asyncgraph: ignore", 0), ("# asyncgraph: ignore[state]", 1)],
)
def test_a_comment_silences_its_line(tmp_path, comment, status):
    assert cli("check", write_script(tmp_path, RACE.replace("* 2", f"* 2  {comment}") + RUN)).returncode == status


def test_a_baseline_survives_moved_lines_and_fails_on_new_findings(tmp_path):
    options = "--baseline", tmp_path / "accepted.json"
    assert cli("check", write_script(tmp_path, RACE + RUN), *options).returncode == 0
    assert json.loads(options[1].read_text()) == json.loads((TESTS / "formats" / "baseline_v1.json").read_text())
    options[1].write_bytes((TESTS / "formats" / "baseline_v1.json").read_bytes())
    assert cli("check", write_script(tmp_path, "\n\ntf.constant(0)" + RACE + RUN), *options).returncode == 0
    assert [
        race["resources"] for race in check(write_script(tmp_path, RACE + RUN + OTHER_RACE), *options)["races"]
    ] == [["y"]]


@pytest.mark.slow
def test_review_formats_and_project_settings(tmp_path):
    write_script(tmp_path, RACE + RUN + "print('noise')")
    (run,) = json.loads(cli("check", "script.py", "--format", "sarif", cwd=tmp_path).stdout)["runs"]
    (result,) = run["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (result["ruleId"], place["artifactLocation"]["uri"]) == ("fetch", "script.py")
    github = cli("check", "script.py", "--format", "github", "--quiet", cwd=tmp_path)
    assert github.stdout.startswith(f"::error file=script.py,line={place['region']['startLine']}")
    assert "noise" not in github.stdout + github.stderr
    (tmp_path / "pyproject.toml").write_text("[tool.asyncgraph]\nignore = ['fetch']\n")
    assert cli("check", "script.py", cwd=tmp_path).stdout.startswith("noise\n")
    assert cli("check", "script.py", cwd=tmp_path).returncode == 0


@pytest.mark.slow
def test_threads_race_unless_a_lock_orders_them_or_it_is_meant(tmp_path):
    (race,) = check(write_script(tmp_path, HOGWILD))["races"]
    assert (race["code"], race["resources"]) == ("threads", ["w"])
    assert len(json.loads(cli("sweep", tmp_path / "script.py", "--seeds", 20, "--json").stdout)["groups"]) > 1
    for line in ("with lock: session.run(train)", "session.run(train)  # asyncgraph: ignore[threads]"):
        assert check(write_script(tmp_path, HOGWILD.replace("session.run(train)", line)))["verdict"] == "stable"


def test_tasks_race_with_both_calls_lines(tmp_path):
    source = """
    import asyncio
    x = tf.Variable(0)
    session, read, write = tf.Session(), x + 0, x.assign(1)
    session.run(x.initializer)
    async def reader():
        await session.run_async(read)
    async def writer():
        await session.run_async(write)
    async def main():
        await asyncio.gather(reader(), writer())
    asyncio.run(main())
    """
    text = cli("check", write_script(tmp_path, source)).stdout
    assert "race[threads]" in text
    assert "script.py:8" in text and "script.py:10" in text


@pytest.mark.slow
def test_what_was_not_examined_is_undecided_and_what_was_chosen_is_an_assumption(tmp_path):
    clean = "fetches = tf.constant(1)" + RUN
    assert check(write_script(tmp_path, clean + "1 / 0"))["verdict"] == "undecided"
    script = write_script(tmp_path, clean + "while True: session.run(fetches)")
    assert "--max-runs" in check(script, "--max-runs", 5)["assumptions"][0]
    assert cli("check", script, "--max-runs", 5, "--assume-nothing").returncode == 3
    plain = cli("check", write_script(tmp_path, "import asyncio\nasyncio.run(asyncio.sleep(1))"))
    assert (plain.returncode, "of the program" in plain.stdout) == (0, True)


def test_a_file_that_names_no_train_op_gets_a_command(tmp_path):
    meta = read_graph_file(GRAPHS / "made_gan.meta").meta
    meta.ClearField("collection_def")
    (tmp_path / "a b.meta").write_bytes(meta.SerializeToString())
    command = shlex.split(cli("check", tmp_path / "a b.meta").stderr.partition("run: ")[2])
    assert command[3:] == ["--fetch", "train_critic", "--fetch", "train_maker"]
    assert cli(*command[1:]).returncode == 1


def test_an_interpreter_that_is_missing_or_lacks_tensorflow_is_explained(tmp_path):
    script, bare = write_script(tmp_path, ""), tmp_path / "bare"
    bare.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -S "$@"\n')
    bare.chmod(0o755)
    for python, words in ((tmp_path / "none", "Cannot start the interpreter"), (bare, "cannot import TensorFlow")):
        result = cli("check", script, "--python", python)
        assert (result.returncode, words in result.stderr, "Traceback" in result.stderr) == (2, True, False)


def test_batch_norm_is_judged_by_the_value_of_its_flag():
    training, x = ag.placeholder(ag.bool, (), "training"), ag.placeholder(ag.float32, [None, 2])
    y, updates = ag.layers.batch_normalization(x, training=training), ag.get_collection(ag.GraphKeys.UPDATE_OPS)
    assert ag.find_races([y, updates], [training, x]).races == []
    (race,) = ag.find_races([ag.global_variables()[2] * 1, updates], [training, x]).races
    assert race.only_when == (("training", True),)
